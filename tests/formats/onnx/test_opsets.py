"""Every opset must compute what the neutral one does, as ONNX Runtime runs it."""

import numpy as np
import onnx
import pytest
from onnx.parser import parse_model

import modelport
from modelport.formats.onnx.writer import to_bytes
from tests.support.graphs import assert_close, build, noise, run_onnx

OPSETS = [13, 14, 15, 16, 17, 19, 20, 21]
REDUCTIONS = ["L1", "L2", "LogSum", "LogSumExp", "Max", "Mean", "Min", "Prod", "Sum", "SumSquare"]


def at_run_time(op, x, numbers, kind=np.int64):
    zero = op.cast(op.Mul(op.ReduceMax(x, keepdims=0), 0.0), kind)
    return op.Add(zero, np.array(numbers, kind))


def narrow(op, x):
    pixels = op.cast(op.Mul(op.Abs(x), 30.0), np.uint8)
    return [op.Add(pixels, pixels), op.Mul(pixels, pixels), op.Relu(op.cast(x, np.int32))]


CASES = {
    "reductions": lambda op, x: [op.apply(f"Reduce{kind}", op.Abs(x), [1, -1], keepdims=0) for kind in REDUCTIONS],
    "reduce all": lambda op, x: op.ReduceMean(x),
    "reduce nothing": lambda op, x: op.ReduceMax(x, noop_with_empty_axes=1),
    "uneven split": lambda op, x: op.several("Split", 3, x, axis=3, num_outputs=3),
    "uneven split of a dynamic axis": lambda op, x: op.several("Split", 2, x, axis=0, num_outputs=2),
    "pad": lambda op, x: op.Pad(x, [1, 2, 0, 3], None, [-1, 2], mode="reflect"),
    "pad at run time": lambda op, x: op.Pad(x, at_run_time(op, x, [1, 2]), 7.0, [1]),
    "resize by scales": lambda op, x: op.Resize(x, None, [2.0, 1.5], axes=(3, 2), mode="linear"),
    "resize to sizes": lambda op, x: op.Resize(x, None, None, [9, 4], axes=(2, 3), antialias=0),
    "part of a shape": lambda op, x: [op.Shape(x, end=-1), op.Shape(op.Transpose(x), start=2)],
    "reshape": lambda op, x: op.Reshape(x, at_run_time(op, x, [7, 60, 1]), allowzero=1),
    "reshape to empty": lambda op, x: op.Reshape(op.Slice(x, [0], [0]), at_run_time(op, x, [2, 0, 3]), allowzero=1),
    "activations": lambda op, x: [op.HardSwish(x), op.Mish(x)],
    "layer norm": lambda op, x: [
        op.LayerNormalization(x, noise(7), noise(7, seed=1), epsilon=0.1),
        op.LayerNormalization(x, noise(5, 7), axis=2),
    ],
    "triangles": lambda op, x: [op.Trilu(x), op.Trilu(x, -1, upper=0), op.Trilu(op.Greater(x, 0.0), 2)],
    "narrow integers": narrow,
    "batch norm": lambda op, x: op.BatchNormalization(
        x, *[np.abs(noise(4, seed=i)) for i in range(4)], training_mode=0
    ),
    "average pool": lambda op, x: [
        op.AveragePool(x, kernel_shape=(3, 2), strides=(2, 2), pads=(1, 0, 0, 0), ceil_mode=1, count_include_pad=counts)
        for counts in (0, 1)
    ],
    "lstm": lambda op, x: op.LSTM(
        op.ReduceSum(x, [0], keepdims=0), noise(1, 8, 7), noise(1, 8, 2), hidden_size=2, layout=0
    ),
    "scatter": lambda op, x: op.ScatterND(x, [[1, 2, 3, 4]], [5.0], reduction="none"),
    "roi align": lambda op, x: op.RoiAlign(
        x, [[1.0, 0.5, 4, 3]], [1], coordinate_transformation_mode="output_half_pixel"
    ),
    "quantized": lambda op, x: op.DequantizeLinear(op.QuantizeLinear(x, 0.1, np.int8(3)), 0.1, np.int8(3)),
}
NEWER = {
    "grid sample": (16, lambda op, x: op.GridSample(x, noise(3, 2, 6, 2) / 4, mode="bicubic")),
    "dft": (17, lambda op, x: op.DFT(op.Unsqueeze(x, [4]), axis=2)),
    "adding scatter": (16, lambda op, x: op.ScatterND(x, [[1, 2, 3, 4]] * 2, [5.0, 6.0], reduction="add")),
    "largest scatter": (18, lambda op, x: op.ScatterND(x, [[1, 2, 3, 4]], [5.0], reduction="max")),
    "antialias": (18, lambda op, x: op.Resize(x, None, [1, 1, 0.5, 0.5], mode="linear", antialias=1)),
    "centred roi align": (16, lambda op, x: op.RoiAlign(x, [[1.0, 0.5, 4, 3]], [1])),
    "run-time axes": (18, lambda op, x: op.Reshape(op.ReduceMean(x, at_run_time(op, x, [1])), [-1])),
}
FEEDS = {"x": noise(3, 4, 5, 7)}


def assert_same_at(opset, function):
    model = build(function, x=("batch", 4, 5, 7))
    written = to_bytes(model, opset)
    assert [entry.version for entry in onnx.load_from_string(written).opset_import] == [opset]
    assert_close(run_onnx(written, FEEDS), run_onnx(model, FEEDS))


@pytest.mark.parametrize("name", CASES)
def test_every_opset_computes_the_same(name):
    for opset in OPSETS:
        assert_same_at(opset, CASES[name])


@pytest.mark.parametrize("name", NEWER)
def test_what_an_opset_cannot_say_is_refused_by_name(name):
    first, function = NEWER[name]
    for opset in OPSETS:
        if opset >= first:
            assert_same_at(opset, function)
        else:
            with pytest.raises(modelport.UnsupportedError, match=rf"at opset {opset}:\n  \w+ \('layer"):
                assert_same_at(opset, function)


def test_operands_that_became_attributes_are_not_left_behind():
    model = build(lambda op, x: op.ReduceMean(x, [1]), x=(2, 3))
    assert not onnx.load_from_string(to_bytes(model, 13)).graph.initializer


def test_bodies_of_loops_and_branches_are_adapted(tmp_path, cli):
    source = parse_model("""
        <ir_version: 8, opset_import: ["" : 18]>
        main (float[2, 3] x) => (float[2, 3] y) <int64 count = {3}, bool go = {1}, int64[1] axes = {1}> {
            y = Loop(count, go, x) <body = body (int64 i, bool again, float[2, 3] a) => (bool more, float[2, 3] b) {
                more = Identity(again)
                mean = ReduceMean(a, axes)
                bent = Mish(a)
                b = Add(bent, mean)
            }>
        }""")
    onnx.save(source, tmp_path / "loop.onnx")
    assert cli("convert", tmp_path / "loop.onnx", "-o", tmp_path / "old.onnx", "--opset", 13).code == 0
    feeds = {"x": noise(2, 3)}
    assert_close(run_onnx(tmp_path / "old.onnx", feeds), run_onnx(tmp_path / "loop.onnx", feeds))
    assert onnx.load(tmp_path / "old.onnx").opset_import[0].version == 13
