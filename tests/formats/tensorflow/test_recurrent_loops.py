"""Loops over standard cells become LSTM, GRU and RNN; any other cell stays right."""

import numpy as np
import pytest
import tensorflow as tf
import tf_keras
from tf_keras.src.layers.rnn import legacy_cells as cells
from tf_keras.src.layers.rnn.legacy_cell_wrappers import DropoutWrapper

from modelport.core.errors import UnsupportedError
from tests.support.graphs import noise, run_onnx
from tests.support.tensorflow import assert_same, check, load, session, trace, v1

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
    "dropout": (lambda: DropoutWrapper(cells.LSTMCell(4), *[tf.constant(1.0)] * 3), {"LSTM": 1}),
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


@pytest.mark.parametrize("rounds", [0, 2])
@pytest.mark.parametrize("with_lengths", [False, True])
@pytest.mark.parametrize("kind", ["LSTM", "GRU"])
def test_the_data_may_ask_for_no_steps(kind, with_lengths, rounds):
    def cell(x, h, c):
        if kind == "GRU":
            weights = {"w_ru": noise(6, 6) / 4, "w_c": noise(6, 3) / 4, "b_ru": noise(6), "b_c": noise(3)}
            return tf.raw_ops.GRUBlockCell(x=x, h_prev=h, **weights).h, c
        i, o, f, g = tf.split(tf.concat([x, h], 1) @ (noise(6, 12) / 4), 4, 1)
        c = tf.sigmoid(f) * c + tf.sigmoid(i) * tf.tanh(g)
        return tf.sigmoid(o) * tf.tanh(c), c

    def network(x, count):
        def step(index, h, c, outputs, last):
            new = cell(tf.gather(x, index), h, c)
            if with_lengths:
                ended = (index >= LENGTHS)[:, None]
                output = tf.where(ended, 0.0, new[0])
                new = [a if a is b else tf.where(ended, a, b) for a, b in zip((h, c), new, strict=True)]
            else:
                output = new[0]
            return index + 1, *new, outputs.write(index, output), output

        outputs = tf.TensorArray(x.dtype, 5, element_shape=[4, 3])
        _, h, c, outputs, last = tf.while_loop(lambda i, *_: i < count, step, (0, x[0], x[1], outputs, x[2]))
        return h, c, outputs.stack(), last

    model = check(network, X.transpose(1, 0, 2), np.array(rounds, np.int32), tolerance=1e-4)
    assert recurrent_ops(model.op_counts()) == {kind: 1}


def test_a_wide_state_without_weights_is_given_no_matrix():
    model = check(lambda x: tf.scan(lambda h, row: tf.tanh(h + row), x, x[0]), noise(2, 1, 400), open_axes=[0])
    assert recurrent_ops(model.op_counts()) == {"Loop": 1}


@pytest.mark.parametrize(("rows", "lengths"), [(1, 5), (5, 1)])
def test_one_row_or_one_length_for_the_whole_batch(rows, lengths):
    def network(x, ends):
        sequence = x[:, :rows]

        def step(i, h):
            new = tf.tanh(tf.gather(sequence, i) + h @ (noise(3, 3) / 4))
            return i + 1, tf.where((i >= ends)[:, None], h, new)

        return tf.while_loop(lambda i, _: i < 4, step, (0, x[0]))[1]

    check(network, X, np.full(lengths, 3, np.int32))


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


def cudnn_step(mode, from_input, from_state, h, c):
    """The equations in cuDNN's manual, with the gates in the order of its buffer."""

    def sigmoid(x):
        return 1 / (1 + np.exp(-x))

    if mode == "lstm":
        i, f, g, o = np.split(from_input + from_state, 4)
        c = sigmoid(f) * c + sigmoid(i) * np.tanh(g)
        return sigmoid(o) * np.tanh(c), c
    if mode == "gru":
        r, z, _ = np.split(sigmoid(from_input + from_state), 3)
        return (1 - z) * np.tanh(np.split(from_input, 3)[2] + r * np.split(from_state, 3)[2]) + z * h, c
    return np.tanh(from_input + from_state) if mode == "rnn_tanh" else (from_input + from_state).clip(0), c


@pytest.mark.parametrize("lengths", [[4, 4, 4, 4, 4], [4, 1, 2, 3, 4]], ids=["whole", "lengths"])
@pytest.mark.parametrize("sides", [1, 2])
@pytest.mark.parametrize(("mode", "gates"), [("lstm", 4), ("gru", 3), ("rnn_tanh", 1), ("rnn_relu", 1)])
def test_stacked_cudnn(mode, gates, sides, lengths):
    rng, units, x = np.random.default_rng(0), 2, X
    h, c = rng.normal(size=(2, 3 * sides, 5, units)).astype(np.float32)
    last_h, last_c, matrices, biases = h.copy(), c.copy(), [], []
    for layer in range(3):
        y = np.zeros((4, 5, sides, units), np.float32)
        for side in range(sides):
            w, r, b = (rng.normal(0, 0.5, (gates * units, width)) for width in (x.shape[2], units, 2))
            matrices += [w, r]
            biases += list(b.T)
            for example, length in enumerate(lengths):
                at = layer * sides + side, example
                for t in range(length)[:: -1 if side else 1]:
                    sums = w @ x[t, example] + b[:, 0], r @ last_h[at] + b[:, 1]
                    last_h[at], last_c[at] = cudnn_step(mode, *sums, last_h[at], last_c[at])
                    y[t, example, side] = last_h[at]
        x = y.reshape(4, 5, -1)

    def network(x, time_major=True):
        swap = (0, 1, 2) if time_major else (1, 0, 2)
        return tf.raw_ops.CudnnRNNV3(
            input=tf.transpose(x, swap),
            input_h=h.transpose(swap),
            input_c=c.transpose(swap),
            params=np.concatenate([each.ravel() for each in matrices + biases], dtype=np.float32),
            sequence_lengths=lengths,
            rnn_mode=mode,
            direction=["unidirectional", "bidirectional"][sides - 1],
            time_major=time_major,
        )[: 3 if mode == "lstm" else 2]

    graph, outputs = trace(network, [X])
    expected = dict(zip(outputs, [x, last_h, last_c], strict=False))
    assert_same(run_onnx(load(graph, outputs=outputs), {"x0": X}), expected, 1e-4)
    with pytest.raises(UnsupportedError, match="with the batch first"):
        load(trace(lambda x: network(x, time_major=False), [X])[0], outputs=outputs)
