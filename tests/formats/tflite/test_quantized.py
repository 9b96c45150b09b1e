"""Quantized, half-precision and sparse tensors, against LiteRT's interpreter."""

import numpy as np
import onnx
import pytest

import modelport
from tests.support.graphs import assert_close, noise, run_onnx
from tests.support.tflite import Graph, interpret, made, schema

SCHEMES = {"int8": (0.05, -7), "uint8": (0.05, 121), "int16": (0.0002, 0)}
STRIDES = {"strideW": 2, "strideH": 1}


def integers(dtype, *shape, seed=0):
    limits = np.iinfo(dtype)
    return np.random.default_rng(seed).integers(limits.min + 1, limits.max, shape, endpoint=True).astype(dtype)


def quantized_input(graph, dtype, *shape, seed=0):
    scale, zero = SCHEMES[dtype]
    return graph.input(integers(dtype, *shape, seed=seed), scale=scale, zero=zero)


@pytest.mark.parametrize("fused", [0, 1, 3])
@pytest.mark.parametrize("dtype", SCHEMES)
@pytest.mark.parametrize("op", ["CONV_2D", "DEPTHWISE_CONV_2D", "FULLY_CONNECTED", "TRANSPOSE_CONV"])
def test_a_weighted_layer_is_within_a_step_and_keeps_its_integers(op, dtype, fused, check):
    graph, (scale, zero) = Graph(), SCHEMES[dtype]
    shape = {"DEPTHWISE_CONV_2D": (1, 3, 2, 4), "FULLY_CONNECTED": (4, 4)}.get(op, (4, 3, 2, 4))
    scales = np.array([0.003] if dtype == "uint8" else [0.001, 0.002, 0.003, 0.004])
    weights = graph.constant(
        integers("uint8" if dtype == "uint8" else "int8", *shape),
        scale=scales,
        zero=130 * (dtype == "uint8"),
        axis=3 * (op == "DEPTHWISE_CONV_2D"),
    )
    bias = graph.constant(
        np.array([900, -500, 0, 4000], "int64" if dtype == "int16" else "int32"), scale=scale * scales
    )
    x, y = quantized_input(graph, dtype, 2, 5, 6, 4), graph.tensor(dtype, scale=1.5 * scale, zero=zero)
    inputs = ([2, 5, 12, 4], weights, x, bias) if op == "TRANSPOSE_CONV" else (x, weights, bias)
    settings = {"options": op.title().replace("_", ""), **({} if op == "FULLY_CONNECTED" else STRIDES)}
    graph.apply(op, *inputs, to=[y], fusedActivationFunction=fused, **settings)
    # With 64-bit sums, the kernels round their multiplier to 16 bits.
    written = onnx.load(check(graph, steps=2 if dtype == "int16" else 1)).graph
    stored = {tensor.name: tensor.data_type for tensor in written.initializer if np.prod(tensor.dims) >= 16}
    assert set(stored.values()) <= {onnx.TensorProto.INT8, onnx.TensorProto.UINT8}
    assert all(node.op_type == "DequantizeLinear" for node in written.node if node.input[0] in stored)


@pytest.mark.parametrize("dtype", ["int8", "uint8"])
@pytest.mark.parametrize(
    ("op", "operands", "settings"),
    [
        ("ADD", [None], {"options": "Add", "fusedActivationFunction": 1}),
        ("MUL", [None], {"options": "Mul"}),
        ("SUB", [None], {"options": "Sub"}),
        ("MEAN", [[1, 2]], {"options": "Reducer"}),
        ("HARD_SWISH", [], {}),
        ("LEAKY_RELU", [], {"options": "LeakyRelu", "alpha": 0.2}),
        ("RELU6", [], {}),
        ("QUANTIZE", [], {}),
        ("RESHAPE", [[2, -1]], {}),  # copies the integers, though its result has another scale
        ("RESIZE_BILINEAR", [[7, 9]], {"options": "ResizeBilinear"}),
    ],
)
def test_an_operator_that_changes_the_scale_is_within_a_step(op, operands, settings, dtype, check):
    graph = Graph()
    others = [operand or quantized_input(graph, dtype, 4, seed=1) for operand in operands]
    y = graph.tensor(dtype, scale=0.07, zero=SCHEMES[dtype][1] + 9)
    graph.apply(op, quantized_input(graph, dtype, 2, 5, 6, 4), *others, to=[y], **settings)
    check(graph, steps=1)


@pytest.mark.parametrize("dtype", SCHEMES)
def test_a_float_model_may_be_quantized_inside(dtype, check):
    graph, (scale, zero) = Graph(), SCHEMES[dtype]
    x = graph.apply("QUANTIZE", graph.input(9 * noise(3, 4)), to=[graph.tensor(dtype, scale=scale, zero=zero)])
    graph.apply("DEQUANTIZE", graph.apply("PAD", x, [[1, 0], [0, 2]], to=[graph.tensor(dtype, scale=scale, zero=zero)]))
    check(graph)


@pytest.mark.parametrize("dtype", ["int8", "uint8", "int4"])
def test_dynamic_range_weights_are_applied_to_floats(dtype, tmp_path):
    graph, x, weights = Graph(), noise(2, 64), integers("int8", 8, 64) >> 4
    stored = weights.ravel()[::2] & 15 | weights.ravel()[1::2] << 4 if dtype == "int4" else weights
    graph.apply(
        "FULLY_CONNECTED",
        graph.input(x),
        graph.constant(stored, dtype, (8, 64), scale=0.1),
        None,
        options="FullyConnected",
    )
    path = graph.save(tmp_path / "model.tflite")
    assert "rounds the inputs" in " ".join(modelport.convert(path, tmp_path / "model.onnx").notes)
    assert "dynamic-range layers in float32" in str(modelport.verify(tmp_path / "model.onnx", against=path))
    (actual,), (expected,) = (
        run_onnx(tmp_path / "model.onnx", graph.feeds).values(),
        interpret(path, graph.feeds).values(),
    )
    assert_close(actual, x @ weights.T * 0.1)
    assert_close(actual, expected, 0.02)


@pytest.mark.parametrize("scale", [0.1, [0.1, 0.2, 0.3]])
def test_a_quantized_embedding_gives_floats(scale, check):
    graph = Graph()
    graph.apply("EMBEDDING_LOOKUP", graph.input(np.int32([2, 0])), graph.constant(integers("int8", 3, 4), scale=scale))
    check(graph)


@pytest.mark.parametrize("block", [None, 2])
def test_sparse_half_precision_weights_are_spread_out(block, check):
    def compressed(**vectors):
        fields = {name: made(schema.Uint8VectorT, values=values) for name, values in vectors.items()}
        return made(schema.DimensionMetadataT, format=1, arraySegmentsType=3, arrayIndicesType=3, **fields)

    graph, levels = Graph(), [made(schema.DimensionMetadataT, denseSize=3)]
    levels.append(compressed(arraySegments=[0, 2, 2, 3], arrayIndices=[0, 2, 1]))
    levels += [made(schema.DimensionMetadataT, denseSize=block)] if block else []
    sparsity = made(
        schema.SparsityParametersT, traversalOrder=[*range(len(levels))], blockMap=block and [1], dimMetadata=levels
    )
    stored = graph.constant(noise(3 * (block or 1)).astype(np.float16), shape=(3, 6), sparsity=sparsity)
    graph.apply(
        "ADD",
        graph.input(noise(3, 6)),
        graph.apply("DEQUANTIZE", graph.apply("DENSIFY", stored, to=["float16"])),
        options="Add",
    )
    check(graph)


def test_an_integer_lstm_saturates_its_gates_as_the_kernel_does(check):
    """Large inputs hold the forget gate at sigmoid(8), not at 1."""
    graph, hidden = Graph(), {"scale": 1 / 128, "zero": -1}
    x = graph.input(integers("int8", 1, 1, 3).repeat(30, 1), scale=0.2)
    matrices = [graph.constant(integers("int8", 8, (3, 8)[at // 4], seed=at), scale=0.004) for at in range(8)]
    biases = [graph.constant(np.zeros(8, np.int32), scale=0.0008) for _ in range(4)]
    states = [
        graph.tensor("int8", (1, 8), isVariable=True, **hidden),
        graph.tensor("int16", (1, 8), 2**-11, isVariable=True),
    ]
    inputs, y = [x, *matrices, *[None] * 3, *biases, None, None, *states], graph.tensor("int8", **hidden)
    options = {"options": "UnidirectionalSequenceLSTM", "fusedActivationFunction": 4, "cellClip": 10}
    graph.apply("UNIDIRECTIONAL_SEQUENCE_LSTM", *inputs, to=[y], **options)
    graph.stored.operators[0].intermediates = [graph.tensor("int8", (0,), **hidden) for _ in range(5)]
    check(graph, steps=1)


def centred(zero):
    """Pixels less 127.5, so that every result lies halfway between two steps."""
    graph = Graph()
    x = graph.input(integers("int8", 1, 32, 32, 3), scale=2 / 255, zero=-128)
    one, y = graph.constant(np.int8(127), scale=1 / 255, zero=-128), graph.tensor("int8", scale=2 / 255, zero=zero)
    graph.apply("SUB", x, one, to=[y], options="Sub")
    return graph


def test_parity_lets_ties_fall_either_way_but_sees_a_wrong_zero_point(tmp_path):
    assert modelport.convert(centred(-1).save(tmp_path / "model.tflite"), tmp_path / "model.onnx").parity
    for zero in (-2, 0):
        assert not modelport.verify(centred(zero).save(tmp_path / "other.tflite"), against=tmp_path / "model.onnx")


def test_the_mean_of_a_whole_image_does_not_drift(check):
    graph, ramp = Graph(), np.linspace(100, -120, 256 * 256 * 32).round().astype(np.int8)
    x, y = graph.input(ramp.reshape(1, 256, 256, 32), scale=0.024, zero=-10), graph.tensor("int8", scale=2e-5)
    graph.apply("MEAN", x, [1, 2, 3], to=[y], options="Reducer")
    check(graph, steps=1)


def test_parity_tries_bytes_that_do_not_saturate_a_layer(tmp_path):
    graph = Graph()
    x, weights = graph.input(integers("int8", 1, 500), scale=0.1, zero=-128), np.ones((1, 500), np.int8)
    y, bias = graph.tensor("int8", scale=0.4), graph.constant(np.int32([-4000]), scale=0.01)
    graph.apply("FULLY_CONNECTED", x, graph.constant(weights, scale=0.1), bias, to=[y], options="FullyConnected")
    graph.stored.tensors[y].quantization.zeroPoint = [20]
    graph.apply("RELU", y, to=[graph.tensor("int8", scale=0.05, zero=-128)])
    assert modelport.convert(graph.save(tmp_path / "model.tflite"), tmp_path / "model.onnx").parity


def test_parity_tries_the_whole_range_of_16_bits(tmp_path):
    def saved(op, name, scale=2**-15):
        graph = Graph()
        x = graph.input(integers("int16", 4, 64), scale=2**-12)
        graph.apply(op, x, to=[graph.tensor("int16", scale=scale)])
        return graph.save(tmp_path / name)

    assert modelport.convert(saved("TANH", "tanh.tflite"), tmp_path / "model.onnx").parity
    # Near zero, these agree.
    assert not modelport.verify(saved("QUANTIZE", "clip.tflite"), against=tmp_path / "model.onnx")

    # Only a function that is interpolated in a table may be several steps off.
    assert modelport.convert(saved("QUANTIZE", "right.tflite", 2**-12 * 1.1), tmp_path / "right.onnx").parity
    assert not modelport.verify(saved("QUANTIZE", "wrong.tflite", 2**-12 * 1.1003), against=tmp_path / "right.onnx")


@pytest.mark.parametrize("op", ["FULLY_CONNECTED", "EMBEDDING_LOOKUP"])
def test_weights_may_have_a_scale_for_each_block(op, tmp_path):
    graph, weights, scales = Graph(), integers("int8", 8, 96) >> 4, (abs(noise(8, 3)) + 0.5).astype(np.float16)
    x = graph.input(noise(2, 96) if op == "FULLY_CONNECTED" else np.int32([5, 0]))
    stored = graph.constant(weights.ravel()[::2] & 15 | weights.ravel()[1::2] << 4, "int4", (8, 96))
    details = made(schema.BlockwiseQuantizationT, scales=graph.constant(scales), zeroPoints=-1, blockSize=32)
    graph.stored.tensors[stored].quantization = made(schema.QuantizationParametersT, detailsType=2, details=details)
    graph.apply(
        op, x, stored, *[None] * (op == "FULLY_CONNECTED"), options=op == "FULLY_CONNECTED" and "FullyConnected"
    )
    path, target = graph.save(tmp_path / "model.tflite"), tmp_path / "model.onnx"
    assert modelport.convert(path, target).parity
    assert_close(run_onnx(target, graph.feeds), interpret(path, graph.feeds), 0.02)  # the kernel rounds its input
    sizes = {np.prod(tensor.dims): tensor.data_type for tensor in onnx.load(target).graph.initializer}
    assert sizes[weights.size] == onnx.TensorProto.INT8
    modelport.convert(path, tmp_path / "weights.npz")
    assert_close(*np.load(tmp_path / "weights.npz").values(), weights * scales.astype(np.float32).repeat(32, 1))
