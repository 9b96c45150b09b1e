"""Models that keep state, run for several steps beside LiteRT's interpreter."""

import numpy as np
import pytest

import modelport
from tests.support.graphs import assert_close, noise, run_onnx
from tests.support.tflite import Graph, interpret, lite

TANH = {"fusedActivationFunction": 4}


def handle(graph, name):
    return graph.apply("VAR_HANDLE", to=["resource"], options="VarHandle", sharedName=name.encode())


def assign(graph, name, value):
    graph.apply("ASSIGN_VARIABLE", handle(graph, name), value, to=[])


def read(graph, name, *tensor, **quantization):
    return graph.apply("READ_VARIABLE", handle(graph, name), to=[graph.tensor(*tensor, **quantization)])


def with_variables(**values):
    graph = Graph()
    initializer = Graph(graph)
    for name, value in values.items():
        assign(initializer, name, value)
    graph.apply("CALL_ONCE", to=[], options="CallOnce", initSubgraphIndex=initializer.index)
    return graph


def assert_streams(graph, folder, first=None, steps=0):
    """Carries the state from run to run. `first` has the states that do not start as zero."""
    path, target = graph.save(folder / "model.tflite"), folder / "model.onnx"
    report = modelport.convert(path, target, explicit_state=True)
    assert report.parity and modelport.verify(target, against=path, explicit_state=True)
    specs = modelport.load(path, explicit_state=True).inputs
    states = {
        name: np.full(spec.shape.numpy(), (first or {}).get(name, 0), spec.dtype.numpy())
        for name, spec in specs.items()
        if name not in graph.feeds
    }
    assert states
    interpreter = lite.Interpreter(
        str(path), experimental_op_resolver_type=lite.OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES
    )
    interpreter.allocate_tensors()
    ((name, x),), random = graph.feeds.items(), np.random.default_rng(0)
    for _ in range(6):
        x = random.permutation(x.ravel()).reshape(x.shape)
        interpreter.set_tensor(graph.stored.inputs[0], x)
        interpreter.invoke()
        actual = run_onnx(target, {name: x, **states})
        states = {state: actual[f"{state}_next"] for state in states}
        for index in graph.stored.outputs:
            np.testing.assert_allclose(1.0 * actual[f"t{index}"], interpreter.get_tensor(index), atol=steps or 1e-5)
    return report


def ring_buffer():
    graph, steps = with_variables(ring=np.full((1, 3), -128, np.int8)), {"scale": 0.1, "zero": -128}
    x = graph.input(np.int8([[5, -90]]), **steps)
    old = read(graph, "ring", "int8", (1, 3), **steps)
    joined = graph.apply("CONCATENATION", old, x, to=[graph.tensor("int8", **steps)], options="Concatenation", axis=1)
    assign(graph, "ring", graph.apply("SLICE", joined, [0, 2], [1, 3], to=[graph.tensor("int8", **steps)]))
    graph.apply("DEQUANTIZE", joined)
    return graph


def test_state_is_refused_unless_it_is_asked_for(tmp_path):
    with pytest.raises(modelport.UnsupportedError, match=r"keeps state.*--explicit-state"):
        modelport.load(ring_buffer().save(tmp_path / "model.tflite"))


def test_a_variable_becomes_an_input_and_an_output(tmp_path):
    report = assert_streams(ring_buffer(), tmp_path, {"ring": -128})
    assert "fill each state with -128." in " ".join(report.notes)


def test_each_read_gives_the_latest_value(tmp_path):
    graph = with_variables(total=np.ones(3, np.float32), gain=noise(3))
    x, early, again = graph.input(noise(3, seed=1)), *(read(graph, "total", "float32", (3,)) for _ in range(2))
    assign(graph, "total", graph.apply("ADD", early, x))
    late = read(graph, "total", "float32", (3,))
    assign(graph, "total", graph.apply("MUL", late, read(graph, "gain", "float32", (3,))))
    graph.apply("CONCATENATION", again, late, options="Concatenation")
    assert_streams(graph, tmp_path, {"total": 1})


def test_a_variable_that_is_only_read_is_a_weight(tmp_path):
    graph = with_variables(kernel=noise(4, 3))
    x, kernel = graph.input(noise(2, 3, seed=1)), read(graph, "kernel", "float32", (4, 3))
    graph.apply("FULLY_CONNECTED", x, kernel, None, options="FullyConnected")
    path = graph.save(tmp_path / "model.tflite")
    assert modelport.convert(path, tmp_path / "model.onnx").parity
    assert_close(run_onnx(tmp_path / "model.onnx", graph.feeds), interpret(path, graph.feeds))
    modelport.convert(path, tmp_path / "weights.npz")
    assert_close(*np.load(tmp_path / "weights.npz").values(), noise(4, 3))


def test_a_variable_that_a_branch_assigns_is_refused(tmp_path):
    graph = with_variables(total=np.zeros(3, np.float32))
    body = Graph(graph)
    assign(body, "total", inner := body.input(noise(3)))
    body.apply("NEG", inner)
    x, total = graph.input(noise(3)), read(graph, "total", "float32", (3,))
    branches = {"thenSubgraphIndex": body.index, "elseSubgraphIndex": body.index}
    graph.apply("IF", np.array(True), x, options="If", **branches)
    graph.apply("ADD", x, total)
    with pytest.raises(modelport.UnsupportedError, match="a branch"):
        modelport.load(graph.save(tmp_path / "model.tflite"), explicit_state=True)


@pytest.mark.parametrize(("first", "reason"), [({}, "no first value"), ({"total": noise(3)}, "one number throughout")])
def test_a_state_must_have_a_known_start(first, reason, tmp_path):
    graph = with_variables(**first)
    assign(graph, "total", y := graph.apply("ADD", graph.input(noise(3)), read(graph, "total", "float32", (3,))))
    graph.apply("NEG", y)
    with pytest.raises(modelport.UnsupportedError, match=reason):
        modelport.load(graph.save(tmp_path / "model.tflite"), explicit_state=True)


def state(graph, *shape):
    return graph.tensor(shape=shape, isVariable=True)


def lstm_weights(seed=0):
    matrices = [noise(4, (3, 4)[at // 4], seed=seed + at) for at in range(8)]
    return [*matrices, *[None] * 3, *noise(4, 4, seed=seed), None, None]


@pytest.mark.parametrize("clip", [0, 0.5])
@pytest.mark.parametrize(("op", "shape"), [("LSTM", (2, 3)), ("UNIDIRECTIONAL_SEQUENCE_LSTM", (2, 5, 3))])
def test_an_lstm_carries_its_state(op, shape, clip, tmp_path):
    graph, options = Graph(), "LSTM" if op == "LSTM" else "UnidirectionalSequenceLSTM"
    inputs = [graph.input(noise(*shape)), *lstm_weights(), state(graph, 2, 4), state(graph, 2, 4)]
    graph.apply(op, *inputs, options=options, cellClip=clip, **TANH)
    assert_streams(graph, tmp_path)


def test_a_bidirectional_lstm_carries_four_states(tmp_path):
    graph = Graph()
    inputs = [graph.input(noise(5, 2, 3)), *lstm_weights(), *lstm_weights(9), *(state(graph, 2, 4) for _ in range(4))]
    settings = {"options": "BidirectionalSequenceLSTM", **TANH}
    graph.apply("BIDIRECTIONAL_SEQUENCE_LSTM", *inputs, *[None] * 9, to=["float32"] * 2, **settings)
    assert_streams(graph, tmp_path)


def test_an_rnn_carries_its_state(tmp_path):
    graph = Graph()
    inputs = graph.input(noise(2, 3)), noise(4, 3), noise(4, 4), noise(4), state(graph, 2, 4)
    graph.apply("RNN", *inputs, options="RNN", **TANH)
    assert_streams(graph, tmp_path)
    with pytest.raises(modelport.UnsupportedError, match="keeps state"):
        modelport.load(tmp_path / "model.tflite")


@pytest.mark.parametrize("rank", [1, 2])
def test_an_svdf_remembers_its_features(rank, tmp_path):
    graph = Graph()
    inputs = graph.input(noise(2, 3)), noise(6, 3), noise(6, 4), noise(6 // rank), state(graph, 2, 24)
    graph.apply("SVDF", *inputs, options="SVDF", rank=rank, fusedActivationFunction=1)
    assert_streams(graph, tmp_path)


def test_an_integer_svdf_is_within_a_step(tmp_path):
    graph = Graph()
    inputs = [
        graph.input((40 * noise(2, 8)).astype(np.int8), scale=0.02, zero=5),
        graph.constant((40 * noise(6, 8)).astype(np.int8), scale=0.01),
        graph.constant((4000 * noise(6, 4)).astype(np.int16), scale=1e-4),
        graph.constant(np.int32([3e6, -4e6, 0]), scale=1),
        graph.tensor("int16", (2, 24), 1e-3, isVariable=True),
    ]
    y = graph.tensor("int8", scale=0.03, zero=-9)
    graph.apply("SVDF", *inputs, to=[y], options="SVDF", rank=2, fusedActivationFunction=1)
    assert_streams(graph, tmp_path, steps=1)


def test_an_svdf_that_would_crash_the_interpreter_is_refused(tmp_path):
    graph, steps = Graph(), {"scale": 0.1}
    x, *weights = (make(np.ones((2, 2), np.int8), **steps) for make in (graph.input, graph.constant, graph.constant))
    narrow, y = graph.tensor("int8", (2, 4), isVariable=True, **steps), graph.tensor("int8", **steps)
    graph.apply("SVDF", x, *weights, None, narrow, to=[y], options="SVDF", rank=1, fusedActivationFunction=1)
    path = graph.save(tmp_path / "model.tflite")
    with pytest.raises(modelport.UnsupportedError, match="8 bits"):
        modelport.load(path, explicit_state=True)
    with pytest.raises(modelport.UnverifiedError, match="8 bits"):
        modelport.verify(path, against=path)


def test_a_recurrent_layer_in_a_subgraph_is_refused(tmp_path):
    graph = Graph()
    body = Graph(graph)
    inputs = body.input(noise(2, 5, 3)), noise(4, 3), noise(4, 4), noise(4), state(body, 2, 4)
    body.apply("UNIDIRECTIONAL_SEQUENCE_RNN", *inputs, options="SequenceRNN", **TANH)
    x = graph.input(noise(2, 5, 3))
    graph.apply("IF", np.array(True), x, options="If", thenSubgraphIndex=body.index, elseSubgraphIndex=body.index)
    with pytest.raises(modelport.UnsupportedError, match="from one call to the next"):
        modelport.load(graph.save(tmp_path / "model.tflite"), explicit_state=True)
