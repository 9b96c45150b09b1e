"""Names, signatures, cuts, weights, the reference runner, refusals and the manual."""

import subprocess
import sys

import numpy as np
import pytest

import modelport
from modelport.core.options import ReadOptions
from modelport.formats.access import open_runner
from modelport.formats.registry import identify
from modelport.formats.tflite.ops import quantization
from tests.support.graphs import assert_close, noise, run_onnx
from tests.support.tflite import Graph, interpret, made, schema

STEPS = {"strideW": 1, "strideH": 1}


def convnet():
    """The image is t0, the kernel t1, and the convolution's result t3."""
    graph = Graph()
    y = graph.apply("CONV_2D", graph.input(noise(1, 5, 6, 3)), noise(4, 2, 3, 3), noise(4), options="Conv2D", **STEPS)
    graph.apply("TANH", y)
    return graph


def quantized_net():
    graph, random = Graph(), np.random.default_rng(0)
    x = graph.input(random.integers(-128, 128, (4, 16)).astype(np.int8), scale=0.02, zero=3)
    weights = graph.constant(random.integers(-127, 128, (32, 16)).astype(np.int8), scale=0.004)
    y = graph.tensor("int8", (4, 32), scale=0.05, zero=-5)
    graph.apply("FULLY_CONNECTED", x, weights, None, to=[y], options="FullyConnected")
    return graph


@pytest.fixture
def path(tmp_path):
    return convnet().save(tmp_path / "model.tflite")


def test_neither_reading_nor_parity_imports_tensorflow(path):
    program = "import modelport, sys; modelport.convert(*sys.argv[1:]); assert 'tensorflow' not in sys.modules"
    subprocess.run([sys.executable, "-c", program, path, path.with_suffix(".onnx")], check=True)


def test_the_reference_runs_in_another_interpreter(path):
    assert (
        sys.executable
        in modelport.convert(path, path.with_suffix(".onnx"), reference_python=sys.executable).parity.reference
    )


def test_tensorflow_s_interpreter_serves_without_litert(path, monkeypatch):
    pytest.importorskip("tensorflow")
    monkeypatch.setitem(sys.modules, "ai_edge_litert", None)
    assert modelport.convert(path, path.with_suffix(".onnx")).parity.reference.startswith("TensorFlow Lite")


def test_inner_tensors_can_be_fed_fetched_and_cut_at(path):
    runner, feeds, x = open_runner(identify([path]), ReadOptions()), convnet().feeds, noise(1, 5, 6, 4)
    assert [step[:4] for step in runner.steps(["t0"], ["t4"])] == [
        ("t3", "CONV_2D", ("t0",), ("t3",)),
        ("t4", "TANH", ("t3",), ("t4",)),
    ]
    assert_close(np.tanh(runner.run(feeds, ["t3"])["t3"]), interpret(path, feeds)["t4"])
    assert_close(runner.run({"t3": x}, ["t4"])["t4"], np.tanh(x))
    modelport.convert(path, target := path.with_suffix(".onnx"), inputs="t3[1,5,6,4]")
    assert_close(run_onnx(target, {"t3": x})["t4"], np.tanh(x))
    with pytest.raises(modelport.InputError, match="no tensor is named 'Relu'"):
        modelport.load(path, outputs="Relu")


def test_each_signature_has_its_own_graph_and_names(tmp_path):
    first = Graph()
    first.model.signatureDefs = []
    for graph, op in ((first, "SIN"), (Graph(first), "COS")):
        graph.apply(op, graph.input(noise(3)))
        inputs, outputs = ([made(schema.TensorMapT, name=key, tensorIndex=at)] for at, key in enumerate(["x", "y"]))
        first.model.signatureDefs.append(
            made(schema.SignatureDefT, inputs=inputs, outputs=outputs, signatureKey=op, subgraphIndex=graph.index)
        )
    path, target = first.save(tmp_path / "model.tflite"), tmp_path / "model.onnx"
    for options, function in (({}, np.sin), ({"signature": "COS"}, np.cos)):
        assert "more signatures" in " ".join(modelport.convert(path, target, **options).notes)
        assert_close(run_onnx(target, {"x": noise(3)}), {"y": function(noise(3))})
        assert modelport.verify(target, against=path, **options)
    with pytest.raises(modelport.UnsupportedError, match="It has 'SIN', 'COS'"):
        modelport.load(path, signature="other")


@pytest.mark.parametrize("name", [None, "same"])
def test_tensors_need_no_names_of_their_own(name, tmp_path):
    graph = convnet()
    for tensor in graph.stored.tensors:
        tensor.name = name
    assert modelport.convert(graph.save(tmp_path / "model.tflite"), tmp_path / "model.onnx").parity


def test_weights_may_lie_behind_the_flatbuffer(tmp_path):
    graph, kernel = convnet(), noise(4, 2, 3, 3).tobytes()
    graph.model.buffers[1] = made(schema.BufferT, offset=4096, size=len(kernel))
    path = graph.save(tmp_path / "model.tflite")
    path.write_bytes(path.read_bytes().ljust(4096, b"\0") + kernel)
    modelport.convert(path, tmp_path / "model.onnx")
    assert_close(run_onnx(tmp_path / "model.onnx", graph.feeds), interpret(path, graph.feeds))


def test_a_sequence_shorter_than_a_kernel_is_no_mismatch(tmp_path):
    graph = Graph()
    x = graph.input(noise(1, 1, 600, 1), shapeSignature=[1, 1, -1, 1])
    graph.stored.tensors[x].shape = [1, 1, 1, 1]
    graph.apply("CONV_2D", x, noise(2, 1, 300, 1), noise(2), options="Conv2D", padding=1, strideW=160, strideH=1)
    assert modelport.convert(graph.save(tmp_path / "model.tflite"), tmp_path / "model.onnx").parity


def test_parity_passes_rounding_but_not_a_wrong_scale(tmp_path, monkeypatch):
    path, target = quantized_net().save(tmp_path / "model.tflite"), tmp_path / "model.onnx"
    assert modelport.convert(path, target).parity
    monkeypatch.setattr(
        "modelport.formats.tflite.ops.registry.quantize",
        lambda op, x, steps: quantization.quantize(op, x, steps._replace(scale=steps.scale * np.float32(1.05))),
    )
    with pytest.raises(modelport.MismatchError):
        modelport.convert(path, target)


def test_weights_have_roles_and_real_values(path, tmp_path):
    kernel, bias = modelport.load_weights(path).values()
    assert (kernel.role, bias.role) == ("conv", "bias")
    assert_close(kernel.to_layout("OIHW").numpy(), noise(4, 2, 3, 3).transpose(0, 3, 1, 2))
    graph = quantized_net()
    (dense,) = modelport.load_weights(graph.save(tmp_path / "int8.tflite")).values()
    assert_close(dense.numpy(), graph.model.buffers[1].data.view(np.int8).reshape(32, 16) * 0.004)


def test_a_depthwise_kernel_is_exported_for_another_framework(tmp_path):
    graph, kernel = Graph(), noise(1, 2, 3, 6)
    graph.apply("DEPTHWISE_CONV_2D", graph.input(noise(1, 5, 6, 3)), kernel, None, options="DepthwiseConv2D", **STEPS)
    modelport.convert(graph.save(tmp_path / "model.tflite"), tmp_path / "weights.npz", layout="pytorch")
    (exported,) = np.load(tmp_path / "weights.npz").values()
    assert_close(exported, kernel.transpose(3, 0, 1, 2))


def test_an_unknown_operator_or_option_is_named(tmp_path):
    graph = Graph()
    x = graph.apply("edgetpu-custom-op", graph.input(noise(2, 3)), custom=b"")
    graph.apply("FULLY_CONNECTED", x, noise(2, 3), None, options="FullyConnected", quantSpec=[1])
    with pytest.raises(modelport.UnsupportedError, match=r"(?s)edgetpu-custom-op.*unknown attribute number 5"):
        modelport.load(graph.save(tmp_path / "model.tflite"))


def test_a_subgraph_that_calls_itself_is_damage(tmp_path):
    graph = Graph()
    graph.apply("WHILE", graph.input(noise(3)), options="While")
    with pytest.raises(modelport.InputError, match="without end"):
        modelport.load(graph.save(tmp_path / "model.tflite"))


def test_a_file_that_is_cut_off_says_so(path):
    path.write_bytes(path.read_bytes()[:300])
    with pytest.raises(modelport.InputError, match="cut off"):
        modelport.load(path)


def test_a_clipped_lstm_of_open_length_is_a_loop(tmp_path):
    graph, target = Graph(), tmp_path / "model.onnx"
    x = graph.input(noise(1, 7, 3), shapeSignature=[1, -1, 3])
    matrices = [noise(4, (3, 4)[at // 4], seed=at) for at in range(8)]
    states = [graph.tensor(shape=(1, 4), isVariable=True) for _ in range(2)]
    inputs = [x, *matrices, *[None] * 3, *noise(4, 4), None, None, *states]
    options = {"options": "UnidirectionalSequenceLSTM", "fusedActivationFunction": 4, "cellClip": 0.5}
    graph.apply("UNIDIRECTIONAL_SEQUENCE_LSTM", *inputs, **options)
    modelport.convert(path := graph.save(tmp_path / "model.tflite"), target)
    assert_close(run_onnx(target, graph.feeds), interpret(path, graph.feeds), 1e-4)
