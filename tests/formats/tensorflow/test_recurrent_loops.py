"""Loops over standard cells become LSTM, GRU and RNN; any other cell stays right."""

import numpy as np
import pytest
import tensorflow as tf
import tf_keras
from tf_keras.src.layers.rnn import legacy_cells as cells

from tests.support.graphs import noise, run_onnx
from tests.support.tensorflow import assert_same, load, session, trace, v1

X, LENGTHS = noise(4, 5, 3), np.int32([4, 0, 1, 3])
MASK = np.array([[1, 0, 1, 1, 0], [0, 0, 0, 0, 0], [0, 1, 1, 1, 1], [1, 1, 0, 0, 0]], bool)
layers = tf_keras.layers


def converted(function, arrays, open_axes):
    """Gives the variables seeded values, and holds the frozen graph to TensorFlow. Returns the counts of its ops."""
    graph, outputs = trace(function, arrays, open_axes)
    feeds, rng = {f"x{index}": array for index, array in enumerate(arrays)}, np.random.default_rng(0)
    with graph.as_default(), session(graph) as running:
        for variable in v1.global_variables():
            running.run(variable.initializer, {variable.initializer.inputs[1]: rng.normal(0, 0.5, variable.shape)})
        expected = running.run({name: f"{name}:0" for name in outputs}, {f"{k}:0": v for k, v in feeds.items()})
        frozen = v1.graph_util.convert_variables_to_constants(running, graph.as_graph_def(), outputs)
    model = load(frozen, outputs=outputs)
    assert_same(run_onnx(model, {name: feeds[name] for name in model.inputs}), expected, 1e-4)
    return model.op_counts()


CELLS = {
    "lstm": (lambda: cells.LSTMCell(4, forget_bias=0.7), {"LSTM": 1}),
    "basic_lstm": (lambda: cells.BasicLSTMCell(3, activation=tf.nn.relu), {"LSTM": 1}),
    "gru": (lambda: cells.GRUCell(3), {"GRU": 1}),
    "rnn": (lambda: cells.BasicRNNCell(4), {"RNN": 1}),
    "stacked": (lambda: cells.MultiRNNCell([cells.GRUCell(3), cells.LSTMCell(3)]), {"GRU": 1, "LSTM": 1}),
    "peepholes": (lambda: cells.LSTMCell(4, use_peepholes=True), {"Loop": 1}),
    "clipped": (lambda: cells.LSTMCell(4, cell_clip=0.3), {"Loop": 1}),
    "projected": (lambda: cells.LSTMCell(4, num_proj=4), {"Loop": 1}),
}


def recurrent_ops(counts):
    return {op: counts[op] for op in ("LSTM", "GRU", "RNN", "Loop") if counts[op]}


@pytest.mark.usefixtures("control_flow_version")
@pytest.mark.parametrize("with_lengths", [False, True])
@pytest.mark.parametrize("name", CELLS)
def test_dynamic_rnn(name, with_lengths):
    def network(x, lengths):
        return v1.nn.dynamic_rnn(cell(), x, lengths if with_lengths else None, dtype=x.dtype)

    cell, expected = CELLS[name]
    assert recurrent_ops(converted(network, [X, LENGTHS], (0, 1))) == expected


@pytest.mark.parametrize("seed", range(18))
def test_random_keras_layers(seed):
    rng = np.random.default_rng(seed)
    kind, masked = ("LSTM", "GRU", "RNN")[seed % 3], seed % 2
    flags = ["return_sequences", "go_backwards", "use_bias", "zero_output_for_mask"] + ["reset_after"] * (kind == "GRU")
    settings = {flag: bool(rng.integers(2)) for flag in flags} | {"activation": str(rng.choice(["tanh", "relu"]))}
    if kind != "RNN":
        settings["implementation"] = int(rng.integers(1, 3))
        settings["recurrent_activation"] = str(rng.choice(["sigmoid", "hard_sigmoid"]))
    of_cell = {name: settings.pop(name) for name in settings.keys() - {*flags[:2], "zero_output_for_mask"}}

    def network(x, mask):
        cell = getattr(layers, f"{kind.replace('RNN', 'SimpleRNN')}Cell")(3, **of_cell)
        state = [tf.tanh(x[:, index]) for index in range(1 + (kind == "LSTM"))] if seed % 4 < 2 else None
        return layers.RNN(cell, return_state=True, **settings)(x, mask=mask if masked else None, initial_state=state)

    assert recurrent_ops(converted(network, [X, MASK], [(), (0,), (0, 1)][rng.integers(3)])) == {kind: 1}


def test_a_block_lstm_of_open_length():
    def network(x):
        zeros, weights = tf.zeros([tf.shape(x)[1], 2]), dict.fromkeys(["wci", "wcf", "wco"], noise(2))
        steps = tf.cast(tf.shape(x)[0], tf.int64) - 1
        return tf.raw_ops.BlockLSTM(
            seq_len_max=steps, x=x, cs_prev=zeros, h_prev=zeros, w=noise(5, 8), b=noise(8), cell_clip=-1, **weights
        ).h

    assert recurrent_ops(converted(network, [X], (0, 1))) == {"LSTM": 1}


@pytest.mark.parametrize("kind", ["lstm", "gru"])
@pytest.mark.parametrize("mask", [None, np.arange(5) < np.array([[5], [2], [1], [3]])], ids=["whole", "lengths"])
def test_cudnn(kind, mask):
    """No CPU has the kernel. Keras holds its cuDNN path and its plain one to be the same layer."""
    module, gates = getattr(tf_keras.src.layers.rnn, kind), 4 if kind == "lstm" else 3
    weights = [noise(3, 2 * gates), noise(2, 2 * gates), noise(8) if kind == "lstm" else noise(2, 6)]

    def network(path):
        def run(x):
            states = [x[:, 0, :2], x[:, 1, :2]][: 1 + (kind == "lstm")]
            settings = {"mask": None if mask is None else tf.constant(mask), "time_major": False, "go_backwards": False}
            settings |= {"sequence_lengths": None, "return_sequences": True}
            settings |= {"zero_output_for_mask": True} if path == "standard" else {}
            return getattr(module, f"{path}_{kind}")(x, *states, *map(tf.constant, weights), **settings)[1:-1]

        return trace(run, [X], [0])

    (graph, outputs), (plain, _) = network("gpu"), network("standard")
    with session(plain) as running:
        expected = running.run({name: f"{name}:0" for name in outputs}, {"x0:0": X})
    assert_same(run_onnx(load(graph, outputs=outputs), {"x0": X}), expected, 1e-4)
