"""Each operator computes in PyTorch what ONNX Runtime does, with fixed and with open sizes."""

import itertools

import numpy as np
import pytest

from modelport.core.tables import table
from modelport.formats.pytorch.writer import write
from modelport.graph import composites
from tests.formats.pytorch.writing import assert_like_onnx_runtime, assert_ruff_accepts
from tests.support.graphs import build, noise

END = np.iinfo(np.int64).max
IMAGE = (2, 4, 9, 8)


def ints(op, x, dtype=np.int64):
    return op.cast(op.Mul(x, 3), dtype)


def size(op, x, axis):
    return op.Shape(x, start=axis, end=axis + 1)


def unary(op, x):
    small = op.Mul(op.Tanh(x), 0.9)
    special = {"Acosh": op.Add(small, 2), "Log": op.Add(small, 2), "Sqrt": op.Add(small, 2)}
    special |= {"Det": op.Slice(x, [0, 0], [3, 3], [2, 3]), "Round": x}
    return [op.apply(name, special.get(name, small)) for name in table("pytorch")["functions"]]


def binary(op, x):
    y, results = op.ReduceMean(x, [1]), []
    for name in table("pytorch")["operators"]:
        if name in ("And", "Or", "Xor"):
            results.append(op.apply(name, op.Greater(x, 0), op.Less(y, 0)))
        else:
            results += [op.apply(name, ints(op, x), ints(op, y)), op.apply(name, 2, ints(op, x))]
    return results


def activations(op, x):
    return [
        *(
            op.apply(name, x, alpha=0.3)
            for name in ("LeakyRelu", "Elu", "Celu", "Selu", "HardSigmoid", "ThresholdedRelu")
        ),
        *(op.apply(name, x, axis=1) for name in ("Softmax", "LogSoftmax", "Hardmax", "LpNormalization")),
        *(op.PRelu(x, noise(*shape)) for shape in ((4, 1, 1), (1,), (2, 4, 1, 1))),
        op.PRelu(op.Transpose(x, perm=(0, 2, 3, 1)), noise(4)),
        op.Selu(x),
        op.Shrink(x, bias=0.2),
        op.Clip(x, 0, 6),
        op.Clip(x, None, op.ReduceMean(x, keepdims=0)),
        op.Clip(x, np.finfo(np.float32).min, np.finfo(np.float32).max),
        op.Mul(x, op.Sigmoid(x)),
        op.Mul(x, op.HardSigmoid(x, alpha=1 / 6)),
        op.Mul(x, op.HardSigmoid(x)),
        composites.gelu(op, x),
        composites.gelu(op, x, approximate=True),
        op.Div(x, op.Sqrt(op.Max(op.ReduceSumSquare(x, [1]), 9.0))),
    ]


def arithmetic(op, x):
    n = ints(op, x)
    return [
        *(op.Div(n, -2), op.Mod(n, -4), op.Mod(x, 1.5, fmod=1), op.Div(1, x), op.Neg(op.Sub(-1, x))),
        *(op.Pow(op.Abs(x), -0.75), op.Pow(2, x), op.Pow(n, 2), op.Max(x, 0.5, op.Neg(x)), op.Min(0.5, x)),
        *(op.Sum(x, x, noise(8 if x.shape[3] == 8 else 1)), op.Mean(x, op.Abs(x)), op.Where(op.Less(x, 0), 1.0, 2.0)),
        *(op.Add(op.ReduceMax(x, keepdims=0), np.ones((1, 1), np.float32)), op.IsInf(op.Div(x, 0), detect_negative=0)),
        *(op.cast(x, bool), op.Not(op.cast(n, bool)), op.BitShift(op.cast(op.Abs(n), np.uint8), 1, direction="LEFT")),
    ]


def convolutions(op, x):
    windows = [
        {"pads": (1, 2, 1, 2), "dilations": (2, 1)},
        {"pads": (0, 1, 2, 0), "strides": (2, 3)},
        *({"auto_pad": mode, "strides": (s, s)} for mode in ("SAME_UPPER", "SAME_LOWER", "VALID") for s in (1, 2)),
    ]
    line = op.ReduceMean(x, [3], keepdims=0)
    return [
        *(op.Conv(x, noise(6, 2, 3, 2), noise(6), group=2, **window) for window in windows),
        *(op.ConvTranspose(x, noise(4, 3, 3, 4), noise(6), group=2, **window) for window in windows),
        op.ConvTranspose(x, noise(4, 3, 3, 3), strides=(2, 2), pads=(1, 0, 1, 2), output_padding=(1, 1)),
        op.Conv(line, noise(2, 4, 3), pads=(2, 0)),
        op.Conv(op.Unsqueeze(x, [4]), noise(2, 4, 2, 2, 1)),
        op.Conv(x, op.Slice(x, [0, 0], [2, 2], [2, 3]), kernel_shape=(2, 2)),
    ]


def pooling(op, x):
    results = [op.GlobalAveragePool(x), op.GlobalMaxPool(x), op.GlobalLpPool(x)]
    pads = [{"pads": p} for p in ((0, 0, 0, 0), (1, 1, 1, 1), (0, 0, 1, 1), (1, 0, 0, 2), (2, 2, 2, 2), (1, 1, 2, 2))]
    windows = [{**p, "ceil_mode": mode} for p in pads for mode in (0, 1) if not (mode and 2 in p["pads"])]
    for window in [*windows, {"auto_pad": "SAME_UPPER"}, {"auto_pad": "SAME_LOWER"}]:
        window |= {"kernel_shape": (3, 3), "strides": (2, 2)}
        results += [op.MaxPool(x, **window), *(op.AveragePool(x, count_include_pad=n, **window) for n in (0, 1))]
        if "pads" in window:
            results += op.several("MaxPool", 2, x, **window)
    y, places = op.several("MaxPool", 2, x, kernel_shape=(2, 2), strides=(2, 2))
    return [
        *results,
        op.Reshape(op.MaxUnpool(y, places, op.Shape(x), kernel_shape=(2, 2), strides=(2, 2)), [-1]),
        op.MaxPool(x, kernel_shape=(2, 2), dilations=(2, 3), pads=(1, 1, 1, 1)),
        op.MaxPool(ints(op, x, np.int8), kernel_shape=(2, 2), pads=(0, 0, 1, 1)),
        op.LpPool(x, kernel_shape=(2, 3), p=3, pads=(1, 0, 0, 1)),
    ]


def normalization(op, x):
    gamma, beta, last = noise(4), noise(4, seed=1), op.Transpose(x, perm=(0, 2, 3, 1))
    statistics = (noise(4, seed=2), np.abs(noise(4, seed=3)))
    return [
        op.BatchNormalization(x, gamma, beta, *statistics, epsilon=0.01),
        op.BatchNormalization(op.ReduceMean(x, [2, 3], keepdims=0), gamma, beta, *statistics, epsilon=0.0),
        op.InstanceNormalization(x, gamma, beta),
        composites.group_norm(op, x, 2, op.constant(gamma), op.constant(beta), 1e-3),
        *op.several("LayerNormalization", 3, last, gamma, beta),
        op.LayerNormalization(last, gamma),
        op.LRN(x, size=3, alpha=0.3, bias=2.0),
    ]


def products(op, x):
    rows, last = op.ReduceMean(x, [2, 3], keepdims=0), op.Transpose(x, perm=(0, 2, 3, 1))
    return [
        op.Add(noise(5), op.MatMul(last, noise(4, 5))),
        op.MatMul(noise(3, 4), op.Transpose(rows)),
        op.Gemm(rows, noise(5, 4), noise(1, 5), transB=1),
        op.Gemm(rows, noise(4, 5), noise(1), alpha=2.0, beta=0.5),
        op.Gemm(rows, rows, transA=1),
        op.Einsum(x, noise(4, 3), equation="nchw,cd->ndw"),
    ]


def reductions(op, x):
    names = ["Sum", "Mean", "Max", "Min", "L1", "L2", "SumSquare", "LogSumExp", "Prod"]
    forms = [([1], 1), ([0, -3], 0), (None, 0)]
    n, small = ints(op, x, np.int32), op.Add(op.Mul(x, 0.01), 1)
    return [
        *(op.apply(f"Reduce{name}", small, axes, keepdims=keep) for name in names for axes, keep in forms),
        *(op.apply(f"Reduce{name}", n, [1]) for name in ("Sum", "Mean", "Max", "Prod")),
        *(op.ReduceLogSum(small, [2]), op.ReduceSum(x, noop_with_empty_axes=1)),
        *(op.apply(name, n, axis=2, select_last_index=last) for name in ("ArgMax", "ArgMin") for last in (0, 1)),
        *op.several("TopK", 2, n, [3], axis=2),
        *op.several("TopK", 2, n, [2], largest=0),
        *(op.CumSum(n, np.int64(2), exclusive=a, reverse=b) for a in (0, 1) for b in (0, 1)),
        op.DFT(op.Unsqueeze(x, [4]), axis=2, onesided=1),
        op.STFT(op.Reshape(x, [2, -1, 1]), np.int64(5), noise(16)),
    ]


def shapes(op, x):
    height, width = size(op, x, 2), size(op, x, 3)
    return [
        *(op.Flatten(x, axis=axis) for axis in (0, 1, 3, 4)),
        op.Reshape(x, [0, 2, -1]),
        op.Reshape(x, op.Concat([-1], op.Mul(height, 2), width, axis=0)),
        op.Div(op.Sub(height, 20), 3),
        op.Size(x),
        op.Squeeze(op.Unsqueeze(x, [-1, 1]), [1, 5]),
        *op.several("Split", 2, x, [1, 3], axis=1),
        *op.several("Split", 2, x, axis=2, num_outputs=2),
        op.Tile(x, [1, 2, 1, 3]),
        op.Expand(op.ReduceMax(x, [2]), op.Concat([3, 1, 1], height, [1], axis=0)),
        op.Expand(op.ReduceMax(x, [2]), op.Shape(x)),
        op.Add(op.ConstantOfShape(op.Shape(x), value=np.array([2.5], np.float32)), x),
        op.Range(np.int64(1), op.Squeeze(width), np.int64(2)),
        op.Range(np.int64(20), op.Squeeze(width), np.int64(1)),
        *(op.Trilu(x, np.int64(1)), op.EyeLike(op.Flatten(x), k=1)),
        *(op.DepthToSpace(op.Concat(x, op.Abs(x), axis=1), blocksize=2, mode=mode) for mode in ("DCR", "CRD")),
        op.SpaceToDepth(op.Slice(x, [0, 0], [4, 6], [2, 3]), blocksize=2),
        *(
            op.Pad(x, pads, mode=m)
            for m in ("reflect", "edge")
            for pads in ([0, 0, 1, 2, 0, 0, 3, 0], [0, 2, 1, 0] * 2)
        ),
        op.Pad(x, [1, -1, 0, 2], 1.5, [1, -1]),
        op.Col2Im(op.Reshape(op.Slice(x, [0, 0], [3, 4], [2, 3]), [0, 4, 12]), [3, 5], [2, 2], pads=(1, 0, 0, 0)),
    ]


def indexing(op, x):
    channels = op.Sub(op.ArgMax(x, axis=1), 2)
    places = np.array([[0, 1], [1, -1]])
    rows = op.GatherND(x, places)
    bounds = [(1, END, 2), (-3, -1, 1), (END, -END, -1), (-2, 0, -3), (-99, -END, -1), (5, 2, 1)]
    return [
        *(op.Slice(x, [start], [end], [-2], [step]) for start, end, step in bounds if x.shape[2] == 9 or start != -99),
        op.Slice(x, op.Sub(size(op, x, 2), 3), size(op, x, 3), [2]),
        *(op.Gather(x, index, axis=axis) for index in (np.int64(-1), [2, 0], places) for axis in (1, -1)),
        op.Gather(op.constant(noise(4, 3), name="table"), op.ArgMax(x, axis=1)),
        op.GatherElements(x, channels, axis=1),
        *(op.ScatterElements(x, channels, op.ReduceMax(x, [1]), axis=1, reduction=r) for r in ("none", "add", "min")),
        *(op.ScatterND(x, places, op.Neg(rows), reduction=r) for r in ("none", "mul")),
        *(rows, op.GatherND(x, places[:, None], batch_dims=1), op.NonZero(op.Greater(x, 2))),
        op.Compress(x, np.array([True, False, True]), axis=1),
        op.OneHot(channels, np.int64(3), np.array([-1, 2], np.float32), axis=1),
        op.ReverseSequence(x, [3, 1], batch_axis=0, time_axis=1),
    ]


def resizing(op, x):
    coordinates = ["asymmetric", "half_pixel", "pytorch_half_pixel", "align_corners"]
    modes = [{"nearest_mode": mode} for mode in ("floor", "ceil", "round_prefer_floor", "round_prefer_ceil")]
    modes += [{"mode": "linear"}, {"mode": "cubic"}, {"mode": "cubic", "cubic_coeff_a": -0.5, "exclude_outside": 1}]
    targets = [([1.0, 1, 2, 3], None), ([1.0, 1, 0.6, 1.5], None), (None, [2, 4, 1, 13])]
    return [
        *(
            op.Resize(x, None, scales, sizes, coordinate_transformation_mode=coordinate, **mode)
            for coordinate, mode, (scales, sizes) in itertools.product(coordinates, modes, targets)
        ),
        op.Resize(x, None, None, [2, 4, 4, 3], mode="linear", antialias=1, exclude_outside=1),
    ]


def regions(op, x):
    boxes = np.array([[0, 1, 1, 12, 9], [1, -3, 2.5, 5, 30], [1, 4, 4, 4, 4], [0, 40, 40, 50, 50]], np.float32)
    corners = op.Reshape(op.Transpose(x, perm=(0, 2, 3, 1)), [2, -1, 4])
    scores = op.Reshape(op.Sin(op.Mul(x, 9)), [2, 4, -1])
    return [
        op.MaxRoiPool(x, boxes, pooled_shape=(3, 2), spatial_scale=0.5),
        *(
            op.RoiAlign(x, boxes[:, 1:], [0, 1, 1, 0], output_height=3, sampling_ratio=ratio, spatial_scale=0.5, **mode)
            for ratio in (0, 2)
            for mode in ({}, {"coordinate_transformation_mode": "output_half_pixel"})
        ),
        op.NonMaxSuppression(corners, scores, [9], [0.2], [0.1]),
        op.NonMaxSuppression(op.Abs(corners), scores, [END], [0.3], center_point_box=1),
        op.NonMaxSuppression(corners, scores, [5], [0.5], [9.0]),
        op.GridSample(x, noise(2, 3, 3, 2) / 3, padding_mode="border"),
    ]


def quantization(op, x):
    scale, zero = np.float32(0.0625), np.uint8(120)
    q, scales, zeros = op.QuantizeLinear(x, scale, zero), np.abs(noise(4)), np.arange(4, dtype=np.int8)
    w, last = (noise(3, 4, 2, 2) * 9 + 100).astype(np.uint8), op.Transpose(q, perm=(0, 2, 3, 1))
    return [
        op.DequantizeLinear(op.QuantizeLinear(x, scales, zeros), scales, zeros),
        *op.several("DynamicQuantizeLinear", 3, x),
        op.ConvInteger(q, w, zero, zero, pads=(1, 0, 0, 1)),
        op.MatMulInteger(last, w[:, :, 0, 0].T, zero),
        op.QLinearConv(q, scale, zero, w, scale, zero, np.float32(1), zero, np.arange(3, dtype=np.int32)),
        op.QLinearMatMul(last, scale, zero, w[:, :, 0, 0].T, scale, zero, np.float32(1), zero),
    ]


def recurrent(op, x):
    sequence, results = op.Transpose(op.ReduceMean(x, [3], keepdims=0), perm=(2, 0, 1)), []
    for (name, gates), direction in itertools.product(
        {"LSTM": 4, "GRU": 3, "RNN": 1}.items(), ("forward", "reverse", "bidirectional")
    ):
        count = 1 + (direction == "bidirectional")
        w, r, b = (noise(count, *shape) / 4 for shape in ((3 * gates, 4), (3 * gates, 3), (6 * gates,)))
        state, lengths = noise(count, 2, 3), np.array([3, 5], np.int32)
        unusual = {"LSTM": ["HardSigmoid", "Tanh", "Softsign"], "GRU": ["HardSigmoid", "Tanh"], "RNN": ["Relu"]}[name]
        settings = {"activations": unusual * count, "activation_alpha": [0.3] * count, "activation_beta": [0.4] * count}
        forms = [([], {}), ([b, None, state], {}), ([b, lengths], {}), ([b], settings), ([b], {"clip": 0.5})]
        if name == "GRU":
            forms += [(operands, {"linear_before_reset": 1}) for operands in ([b, None, state], [b, lengths])]
        if name == "LSTM":
            forms += [([b, None, None, state], {}), ([b, None, state, state, noise(count, 9)], {})]
        for operands, more in forms:
            outputs = 2 + (name == "LSTM")
            results += op.several(name, outputs, sequence, w, r, *operands, hidden_size=3, direction=direction, **more)
    return results


CASES = [
    *(unary, binary, activations, arithmetic, convolutions, pooling, normalization, products, reductions, shapes),
    *(indexing, resizing, regions, quantization, recurrent),
]


@pytest.mark.parametrize("is_open", [False, True], ids=["fixed", "open"])
@pytest.mark.parametrize("case", CASES)
def test_it_computes_what_onnx_runtime_does(case, is_open, tmp_path):
    model = build(case, x=(2, 4, "height", "width") if is_open else IMAGE)
    feeds = [{"x": noise(*shape)} for shape in (IMAGE, (2, 4, 6, 11))[: 1 + is_open]]
    assert_like_onnx_runtime(model, tmp_path / "model.py", *feeds)


def test_ruff_leaves_all_of_it_as_it_is(tmp_path):
    for case in CASES:
        write(build(case, x=(2, 4, "height", "width")), tmp_path / f"{case.__name__}.py")
    assert_ruff_accepts(tmp_path)
