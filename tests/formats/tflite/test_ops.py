"""Each builtin operator, with seeded shapes and options, against LiteRT's interpreter."""

import numpy as np
import pytest

from modelport.formats.tflite.ops import lowers
from tests.support.tflite import Graph, schema

TYPES = schema.TensorType
SEEDS = 4


class Draw:
    """Draws a test's sizes, options and numbers."""

    def __init__(self, seed):
        self.random, self.graph = np.random.default_rng(seed), Graph()

    def __call__(self, low, high):
        return int(self.random.integers(low, high + 1))

    def flag(self):
        return bool(self(0, 1))

    def shape(self, rank=None):
        return [self(2, 5) for _ in range(rank or self(1, 4))]

    def array(self, *shape):
        return (3 * self.random.standard_normal(shape or self.shape())).astype(np.float32)

    def x(self, *shape):
        return self.graph.input(self.array(*shape))

    def integers(self, low, high, *shape):
        return self.graph.input(self.random.integers(low, high + 1, shape).astype(np.int32))

    def flags(self, *shape):
        return self.graph.input(self.array(*shape) > 0)

    def window(self, axes="WH", dilates=False):
        options = {"padding": self(0, 1), **{f"stride{axis}": self(1, 3) for axis in axes}}
        return options | {f"dilation{axis}Factor": self(1, 2) for axis in axes if dilates}

    def fused(self):
        return {"fusedActivationFunction": self(0, 3)}


CASES = {}


def case(*ops):
    def register(function):
        CASES.update(dict.fromkeys(ops, function))
        return function

    return register


def table(op):
    return op.title().replace("_", "")


@case("ABS", "CEIL", "COS", "ELU", "EXP", "FLOOR", "HARD_SWISH", "L2_NORMALIZATION", "LOGISTIC", "LOG_SOFTMAX")
@case("MATRIX_DIAG", "NEG", "RELU", "RELU6", "RELU_0_TO_1", "RELU_N1_TO_1", "ROUND", "SIGN", "SIN", "SQUARE", "TANH")
def _(op, d, apply):
    apply(op, d.x())


@case("LOG", "SQRT", "RSQRT", "POW")
def _(op, d, apply):
    apply(op, d.graph.input(np.abs(d.array(3, 4))), *[d.x(4)] if op == "POW" else [])


@case("ADD", "SUB", "MUL", "DIV")
def _(op, d, apply):
    if d.flag():
        apply(op, d.x(2, 1, 4), d.x(3, 1), options=table(op), **d.fused())
    else:
        apply(op, d.integers(-20, 20, 3, 4), [2, -3, 5, 7], to=["int32"], options=table(op), **d.fused())


@case("MAXIMUM", "MINIMUM", "SQUARED_DIFFERENCE", "FLOOR_DIV", "FLOOR_MOD", "ATAN2", "ADD_N", "PRELU")
def _(op, d, apply):
    apply(op, d.x(2, 3, 4), d.array(2, 3, 4) if op in ("ATAN2", "ADD_N") else d.array(1, 4))


@case("EQUAL", "NOT_EQUAL", "LESS", "LESS_EQUAL", "GREATER", "GREATER_EQUAL")
def _(op, d, apply):
    apply(op, d.integers(0, 2, 3, 4), d.integers(0, 2, 4), to=["bool"])


@case("LOGICAL_AND", "LOGICAL_OR", "LOGICAL_NOT")
def _(op, d, apply):
    apply(op, *(d.flags(3, 4) for _ in range(1 if op == "LOGICAL_NOT" else 2)), to=["bool"])


@case("BITWISE_XOR", "RIGHT_SHIFT")
def _(op, d, apply):
    apply(op, d.integers(-999, 999, 3, 4), d.integers(0, 9, 3, 4), to=["int32"])


@case("SOFTMAX", "LEAKY_RELU", "GELU", "FAKE_QUANT", "LOCAL_RESPONSE_NORMALIZATION")
def _(op, d, apply):
    fields = {
        "SOFTMAX": {"beta": d(1, 3) / 2},
        "LEAKY_RELU": {"alpha": d(-2, 5) / 4},
        "GELU": {"approximate": d.flag()},
        "FAKE_QUANT": {"min": -d(1, 4), "max": d(1, 4), "numBits": d(4, 8)},
    }.get(op, {"radius": d(1, 3), "bias": 1.5, "alpha": 0.1, "beta": 0.7})
    apply(op, d.x(*d.shape(4)), options=table(op), **fields)


@case("CONV_2D")
def _(op, d, apply):
    groups, width = d(1, 2), d(1, 3)
    x, kernel = d.x(2, d(5, 9), d(5, 9), groups * width), d.array(4, d(1, 3), d(1, 3), width)
    apply(op, x, kernel, d.array(4), options="Conv2D", **d.window(dilates=True), **d.fused())


@case("DEPTHWISE_CONV_2D")
def _(op, d, apply):
    many, options = d(1, 3), d.window(dilates=True) | d.fused()
    x, kernel = d.x(2, d(5, 9), d(5, 9), 3), d.array(1, d(1, 3), d(1, 3), 3 * many)
    apply(op, x, kernel, d.array(3 * many), options="DepthwiseConv2D", depthMultiplier=many, **options)


@case("CONV_3D")
def _(op, d, apply):
    kernel, options = d.array(d(1, 3), d(1, 3), d(1, 3), 2, 3), d.window("DWH", dilates=True) | d.fused()
    apply(op, d.x(1, 5, 6, 7, 2), kernel, d.array(3), options="Conv3D", **options)


@case("TRANSPOSE_CONV", "CONV_3D_TRANSPOSE")
def _(op, d, apply):
    axes = "HW" if op == "TRANSPOSE_CONV" else "DHW"
    options, window, sizes = d.window(axes), [d(1, 4) for _ in axes], [d(5, 9) for _ in axes]
    counts = [
        -(-(size - options["padding"] * (extent - 1)) // options[f"stride{axis}"])
        for axis, size, extent in zip(axes, sizes, window, strict=True)
    ]
    kernel, name = (d.array(3, *window, 2), "TransposeConv") if axes == "HW" else (d.array(*window, 3, 2), "Conv3D")
    apply(op, [2, *sizes, 3], kernel, d.x(2, *counts, 2), d.array(3), options=name, **options, **d.fused())


@case("MAX_POOL_2D", "AVERAGE_POOL_2D", "L2_POOL_2D")
def _(op, d, apply):
    options = {"filterWidth": d(1, 4), "filterHeight": d(1, 4), **d.window(), **d.fused()}
    apply(op, d.x(2, d(4, 9), d(4, 9), 3), options="Pool2D", **options)


@case("FULLY_CONNECTED")
def _(op, d, apply):
    keeps = d.flag()
    weights, bias = d.array(5, 4 if keeps else [4, 12, 6][d(0, 2)]), d.array(5) if d.flag() else None
    apply(op, d.x(2, 3, 4), weights, bias, options=table(op), keepNumDims=keeps, **d.fused())


@case("BATCH_MATMUL")
def _(op, d, apply):
    apply(op, d.x(2, 1, 4, 4), d.x(3, 4, 4), options="BatchMatMul", adjX=d.flag(), adjY=d.flag())


@case("RESIZE_BILINEAR", "RESIZE_NEAREST_NEIGHBOR")
def _(op, d, apply):
    mode, x = d(0, 2), d.x(2, d(1, 7), d(2, 7), 3)
    apply(op, x, [d(1, 14), d(1, 14)], options=table(op), alignCorners=mode == 1, halfPixelCenters=mode == 2)


@case("MEAN", "SUM", "REDUCE_MAX", "REDUCE_MIN", "REDUCE_PROD", "REDUCE_ANY", "REDUCE_ALL")
def _(op, d, apply):
    x, to = (d.flags(2, 3, 4), "bool") if op in ("REDUCE_ANY", "REDUCE_ALL") else (d.x(2, 3, 4), "float32")
    apply(op, x, [d(-3, 2) for _ in range(d(1, 2))], to=[to], options="Reducer", keepDims=d.flag())


@case("ARG_MAX", "ARG_MIN")
def _(op, d, apply):
    to = ["int32", "int64"][d(0, 1)]
    apply(op, d.integers(0, 3, 3, 4, 5), [d(-3, 2)], to=[to], options=table(op), outputType=getattr(TYPES, to.upper()))


@case("CUMSUM")
def _(op, d, apply):
    apply(op, d.x(3, 4), np.int32(d(-2, 1)), options="Cumsum", exclusive=d.flag(), reverse=d.flag())


@case("TOPK_V2")
def _(op, d, apply):
    apply(op, d.x(3, 6), np.int32(d(1, 6)), to=["float32", "int32"])


@case("RESHAPE")
def _(op, d, apply):
    if d.flag():
        apply(op, d.x(2, 3, 4), [-1, 6])
    else:
        apply(op, d.x(2, 3, 4), options="Reshape", newShape=[4, -1, 2])


@case("STRIDED_SLICE")
def _(op, d, apply):
    step = [1, 2, -1][d(0, 2)]
    masks = {"beginMask": d(0, 3), "endMask": d(0, 7), "shrinkAxisMask": 4 * d(0, 1), "newAxisMask": d(0, 1)}
    begin, end = [d(0, 1), 1 if step > 0 else -1, d(-3, 2)], [3, -1 if step > 0 else 0, 4]
    apply(op, d.x(4, 5, 4), begin, end, [1, step, 1], options=table(op), **masks)


@case("CONCATENATION", "PACK")
def _(op, d, apply):
    count = {"valuesCount": 2} if op == "PACK" else {}
    apply(op, d.x(2, 3, 4), d.x(2, 3, 4), options=table(op), axis=d(-3, 2), **count)


@case("GATHER")
def _(op, d, apply):
    apply(op, d.x(2, 3, 4), d.integers(0, 2, 2, 5), options="Gather", axis=d(1, 2), batchDims=d(0, 1))


@case("PAD", "PADV2", "MIRROR_PAD")
def _(op, d, apply):
    options = {"options": "MirrorPad", "mode": d(0, 1)} if op == "MIRROR_PAD" else {}
    apply(op, d.x(3, 4, 5), [[d(0, 2), d(0, 2)] for _ in range(3)], *[d.array(1)] if op == "PADV2" else [], **options)


@case("DYNAMIC_UPDATE_SLICE")
def _(op, d, apply):
    apply(op, d.x(3, 4, 2), d.x(d(1, 2), d(1, 4), d(1, 2)), d.integers(-1, 4, 3))


@case("UNSORTED_SEGMENT_SUM", "UNSORTED_SEGMENT_MAX", "UNSORTED_SEGMENT_MIN", "UNSORTED_SEGMENT_PROD")
def _(op, d, apply):
    apply(op, d.x(6, 2), d.graph.input(d.random.permutation(np.int32([-1, 0, 1, 1, 2, 2]))), np.int32(3))


@case("NON_MAX_SUPPRESSION_V4", "NON_MAX_SUPPRESSION_V5")
def _(op, d, apply):
    corners, is_v5 = d.array(20, 2), op.endswith("5")
    boxes = d.graph.input(np.concatenate([corners, corners + 4], 1))
    limits = [np.int32(d(3, 15)), np.float32(0.3), np.float32(0), *[np.float32(0)] * is_v5]
    apply(op, boxes, d.x(20), *limits, to=["int32", *["float32"] * is_v5, "int32"])


@case("RFFT2D", "REAL", "IMAG", "COMPLEX_ABS")
def _(op, d, apply):
    spectrum = apply("RFFT2D", d.x(2, d(1, 5), d(5, 20)), [1 << d(0, 2), 1 << d(2, 4)], to=["complex64"])
    apply("CAST" if op == "RFFT2D" else op, apply("RESHAPE", spectrum, [2, -1], to=["complex64"]))


SIMPLE = {
    "BATCH_TO_SPACE_ND": lambda d: ([d.x(6, 2, 3, 2), [2, 3], [[d(0, 1), 1], [0, d(0, 2)]]], {}),
    "BROADCAST_ARGS": lambda d: ([d.graph.input(np.int32([3, 1, d(1, 4)])), [5, 1]], {"to": ["int32"]}),
    "BROADCAST_TO": lambda d: ([d.x(3, 1), [2, 3, d(1, 4)]], {"version": 2}),
    "BUCKETIZE": lambda d: ([d.x()], {"to": ["int32"], "options": "Bucketize", "boundaries": [-1, 0, 2.5]}),
    "CAST": lambda d: ([d.x()], {"to": [["int32", "bool", "int64"][d(0, 2)]]}),
    "DEPTH_TO_SPACE": lambda d: ([d.x(2, 2, 3, 8)], {"options": "DepthToSpace", "blockSize": 2}),
    "EMBEDDING_LOOKUP": lambda d: ([d.integers(0, 4, 3), d.array(5, 4)], {}),
    "EXPAND_DIMS": lambda d: ([d.x(2, 3), np.int32(d(-3, 2))], {}),
    "FILL": lambda d: ([d.shape(), d.graph.input(np.array(d(1, 9), np.float32))], {}),
    "GATHER_ND": lambda d: ([d.x(3, 4, 5), d.integers(0, 2, 4, d(1, 3))], {}),
    "MATRIX_SET_DIAG": lambda d: ([d.x(2, *[(3, 4), (4, 3), (3, 3)][d(0, 2)]), d.x(2, 3)], {}),
    "ONE_HOT": lambda d: (
        [d.integers(-1, 4, 2, 3), np.int32(4), np.float32(2), np.float32(-1)],
        {"options": "OneHot", "axis": d(-1, 1)},
    ),
    "RANGE": lambda d: ([d.integers(0, 3), np.int32(9), np.int32(d(1, 3))], {"to": ["int32"]}),
    "REVERSE_SEQUENCE": lambda d: ([d.x(2, 4, 3), d.integers(1, 4, 2)], {"options": "ReverseSequence", "seqDim": 1}),
    "REVERSE_V2": lambda d: ([d.x(2, 3, 4), [d(0, 2)]], {}),
    "SCATTER_ND": lambda d: ([d.integers(0, 2, 4, 1), d.x(4, 2), [3, 2]], {}),
    "SEGMENT_SUM": lambda d: ([d.x(4, 2), [0, d(0, 1), 1, 2]], {}),
    "SELECT": lambda d: ([d.flags(*[3, 3][: d(1, 2)]), d.x(3, 3), d.x(3, 3)], {}),
    "SELECT_V2": lambda d: ([d.flags(3), d.x(3, 3), d.x(3, 1)], {}),
    "SLICE": lambda d: ([d.x(4, 5), [d(0, 2), 1], [-1, d(1, 4)]], {}),
    "SPACE_TO_BATCH_ND": lambda d: ([d.x(2, 3, 4, 2), [2, 3], [[1, 0], [1, 1]]], {}),
    "SPACE_TO_DEPTH": lambda d: ([d.x(2, 4, 6, 3)], {"options": "SpaceToDepth", "blockSize": 2}),
    "SPARSE_TO_DENSE": lambda d: ([[[0, d(0, 2)], [2, 1]], [3, 3], d.x(2), np.float32(7)], {}),
    "SPLIT": lambda d: ([np.int32(d(-2, 1)), d.x(4, 6)], {"to": ["float32"] * 2, "options": "Split", "numSplits": 2}),
    "SPLIT_V": lambda d: (
        [d.x(4, 6), [d(1, 3), -1], np.int32(d(-2, 1))],
        {"to": ["float32"] * 2, "options": "SplitV", "numSplits": 2},
    ),
    "SQUEEZE": lambda d: ([d.x(1, 3, 1)], {"options": "Squeeze", "squeezeDims": [[], [0], [-1]][d(0, 2)]}),
    "TILE": lambda d: ([d.x(2, 3), [d(1, 3), 2]], {}),
    "TRANSPOSE": lambda d: ([d.x(*d.shape(4)), d.random.permutation(4).tolist()], {}),
    "UNIQUE": lambda d: ([d.integers(0, 4, 9)], {"to": ["int32"] * 2, "options": "Unique"}),
    "UNPACK": lambda d: ([d.x(2, 2, 2)], {"to": ["float32"] * 2, "options": "Unpack", "num": 2, "axis": d(-3, 2)}),
    "WHERE": lambda d: ([d.flags(3, 4)], {"to": ["int64"]}),
}


@case(*SIMPLE)
def _(op, d, apply):
    inputs, settings = SIMPLE[op](d)
    apply(op, *inputs, **settings)


@case("SHAPE", "RANK", "ZEROS_LIKE")
def _(op, d, apply):
    options = {"options": "Shape", "outType": TYPES.INT32} if op == "SHAPE" else {}
    apply("ADD", x := d.integers(0, 9, 2, 2), apply(op, x, to=["int32"], **options), to=["int32"], options="Add")


def _lstm_inputs(d, width, has_extras, narrowed=4):
    """The 17 parameters of one direction, and the width of its output."""
    is_coupled, has_peepholes, projects = (has_extras and d.flag() for _ in range(3))
    units, output = 4, narrowed if projects else 4
    shapes = [
        *[(units, width)] * 4,
        *[(units, output)] * 4,
        *[(units,) if has_peepholes else None] * 3,
        *[(units,)] * 4,
    ]
    shapes += [(output, units), (output,)] if projects else [None, None]
    absent = (0, 4, 8, 11) if is_coupled else ()
    return [None if shape is None or at in absent else d.array(*shape) / 4 for at, shape in enumerate(shapes)], output


def _states(d, *widths):
    return [d.graph.tensor(shape=[2, width], isVariable=True) for width in widths]


@case("UNIDIRECTIONAL_SEQUENCE_LSTM", "BIDIRECTIONAL_SEQUENCE_LSTM")
def _(op, d, apply):
    has_extras, time_major = d.flag(), d.flag()
    options = {"timeMajor": time_major, "fusedActivationFunction": [4, 4, 1][d(0, 2)], "projClip": d(0, 1)}
    options["cellClip"] = [0, 0.5, 10][d(0, 2)]
    x = d.x(*[5, 2] if time_major else [2, 5], 3)
    forward, width = _lstm_inputs(d, 3, has_extras, 3 if op.startswith("UNI") else 4)
    if op.startswith("UNI"):
        norms = [gate if gate is None else d.array(4) / 3 for gate in forward[:4]] if has_extras and d.flag() else []
        apply(op, x, *forward, *_states(d, width, 4), *norms, options="UnidirectionalSequenceLSTM", **options)
        return
    # With merged outputs and the batch first, the kernel steps through its states by the merged width, past their end.
    (backward, other), merges = _lstm_inputs(d, 3, has_extras), d.flag() and time_major
    inputs, to = [*forward, *backward, *_states(d, width, 4, other, 4), *[None] * 9], ["float32"] * (2 - merges)
    apply(op, x, *inputs, to=to, options="BidirectionalSequenceLSTM", mergeOutputs=merges, **options)


@case("UNIDIRECTIONAL_SEQUENCE_RNN", "BIDIRECTIONAL_SEQUENCE_RNN")
def _(op, d, apply):
    options = {"timeMajor": d.flag(), "fusedActivationFunction": [4, 1][d(0, 1)]}
    x = d.x(*[5, 2] if options["timeMajor"] else [2, 5], 3)
    forward, backward = ([d.array(4, 3) / 4, d.array(4, 4) / 4, d.array(4), *_states(d, 4)] for _ in range(2))
    if op.startswith("UNI"):
        apply(op, x, *forward, options="SequenceRNN", **options)
    else:
        apply(
            op,
            x,
            *forward,
            *backward,
            None,
            None,
            None,
            to=["float32"] * 2,
            options="BidirectionalSequenceRNN",
            **options,
        )


@case("WHILE")
def _(op, d, apply):
    condition, body = Graph(d.graph), Graph(d.graph)
    for graph in (condition, body):
        count, x = graph.input(np.int32(0)), graph.input(d.array(3))
    condition.apply("LESS", count, np.int32(d(1, 6)), to=["bool"])
    body.stored.outputs = [body.apply("ADD", count, np.int32(1), to=["int32"], options="Add"), body.apply("COS", x)]
    start = d.integers(0, 2) if d.flag() else np.int32(0)
    apply(op, start, d.x(3), to=["int32", "float32"], options="While", condSubgraphIndex=1, bodySubgraphIndex=2)


@case("IF", "STABLEHLO_COMPOSITE")
def _(op, d, apply):
    for inner in ("SIN", "EXP"):
        graph = Graph(d.graph)
        graph.apply(inner, graph.input(d.array(3)))
    if op == "IF":
        apply(op, d.flags(1), d.x(3), options="If", thenSubgraphIndex=1, elseSubgraphIndex=2)
    else:
        options = {"name": "wave", "decompositionSubgraphIndex": d(1, 2), "compositeAttributes": [0, 0, 1]}
        apply(op, d.x(3), options="StableHLOComposite", **options)


@pytest.mark.parametrize("op", CASES)
def test_an_operator_computes_what_litert_does(op, check):
    for seed in range(3 * SEEDS if "LSTM" in op else SEEDS):
        draw = Draw([seed, *op.encode()])
        CASES[op](op, draw, draw.graph.apply)
        check(draw.graph, tolerance=1e-4 if "LSTM" in op else 1e-5)


def test_every_builtin_operator_has_a_case():
    refused = {"LSTM", "READ_VARIABLE", "RNN", "SVDF", "VAR_HANDLE"}
    assert {op for op in lowers if op.isupper()} - CASES.keys() == {*refused, "DENSIFY", "DEQUANTIZE", "QUANTIZE"}
