"""Recognizes activations and normalizations that a framework spelled out as arithmetic."""

import math
from collections.abc import Callable
from functools import wraps

import numpy as np

from ..graph import (
    Builder,
    Model,
    Node,
    Value,
    attributes,
    dims,
    dtype,
    ints,
    is_constant,
    operands,
    producer,
    rank,
    sole_producer,
)
from ..graph.neutral_operands import broadcasts_to, unchanged_operand
from ..graph.rewriting import Rule, Rules, rewrite
from ..graph.sizes import ratio
from ..graph.values import is_static, known_dims
from . import shapes
from .matching import Pattern, match, op_types

Fusion = Callable[..., Value | None]

rewrites = Rules()
_FUSIONS: list[tuple[Pattern, Fusion]] = []


def fuse(model: Model) -> None:
    """Applies the fusions. It comes before the layout pass, which would put transposes inside an expression."""
    present = {*model.op_counts(), "Clip"}
    fusions = [_rule(pattern, fusion) for pattern, fusion in _FUSIONS if op_types(pattern) <= present]
    merges = [rule for rule in shapes.rewrites if rule.function is shapes.merge_reshapes]
    rewrite(model, [*fusions, *rewrites, *merges])


def fuses(*patterns: Pattern) -> Callable[[Fusion], Fusion]:
    """Registers a fusion. It gets what the pattern's names stand for, if the result is float32 of the rank of `x`."""

    def register(fusion: Fusion) -> Fusion:
        _FUSIONS.extend((pattern, fusion) for pattern in patterns)
        return fusion

    return register


def _rule(pattern: Pattern, fusion: Fusion) -> Rule:
    @wraps(fusion)
    def apply(op: Builder, node: Node) -> Value | None:
        y = node.outputs[0]
        found = match(pattern, y)
        if found is None or dtype(y) != np.float32 or known_dims(y) is None or rank(y) != rank(found["x"]):
            return None
        return fusion(op, **found)

    return Rule((pattern[0],), apply, commutative=False, whole_node=True)


@rewrites("Mul", "Div", "Add", "Sub", whole_node=True)
def drop_neutral_operand(op: Builder, node: Node) -> Value | None:
    """x * 1, x / 1, x + 0, x - 0  ->  x"""
    return unchanged_operand(node)


@rewrites("Reshape", whole_node=True)
def dense_on_last_axis(op: Builder, node: Node) -> Value | None:
    """Reshape(MatMul(Reshape(x, [-1, k]), w), [.., n])  ->  MatMul(x, w)"""
    product = sole_producer(operands(node)[0], "MatMul")
    flatten = product and producer(operands(product)[0], "Reshape")
    if product is None or flatten is None:
        return None
    x, w = operands(flatten)[0], operands(product)[1]
    before, matrix, after = known_dims(x), known_dims(w), known_dims(node.outputs[0])
    if not before or not after or len(before) != len(after) or matrix != (before[-1], after[-1]):
        return None
    # The number of rows stays, so if all sizes but one are known to be equal, that one is too.
    return op.MatMul(x, w) if sum(a != b for a, b in zip(before[:-1], after[:-1], strict=True)) <= 1 else None


@rewrites("Reshape", whole_node=True)
def repeat_as_resize(op: Builder, node: Node) -> Value | None:
    """Reshape(Tile(Unsqueeze(x)))  ->  Resize(x), where that repeats the rows or the columns of an NHWC image."""
    found = match(("Reshape", ("Tile", ("Unsqueeze", "x", "#axis"), "counts"), "target"), node.outputs[0])
    if found is None or found["axis"] not in (2, 3) or not is_constant(found["counts"]):
        return None
    x, counts, after = found["x"], list(ints(found["counts"])), known_dims(node.outputs[0])
    count = counts.pop(found["axis"]) if len(counts) == 5 else 0
    if count < 1 or set(counts) != {1} or dtype(x) != np.float32 or after is None or len(after) != rank(x):
        return None
    scales = [count if axis == found["axis"] - 1 else 1 for axis in range(4)]
    if list(map(ratio, after, dims(x))) != scales:
        return None
    image, factors = op.relayout(x, "NHWC", "NCHW"), np.array([1, 1, *scales[1:3]], np.float32)
    y = op.Resize(image, None, factors, nearest_mode="floor", coordinate_transformation_mode="asymmetric")
    return op.relayout(y, "NCHW", "NHWC")


@fuses(
    ("Max", ("Min", "x", "#high"), "#low"),
    ("Min", ("Max", "x", "#low"), "#high"),
    ("Min", ("Relu", "x"), "#high"),
)
def fuse_clip(op: Builder, x: Value, high: float, low: float = 0) -> Value | None:
    """Max(Min(x, high), low)  ->  Clip(x, low, high)"""
    return op.Clip(x, low, high) if low <= high else None


@fuses(("Max", ("Mul", "x", "#slope"), "x"))
def fuse_leaky_relu(op: Builder, x: Value, slope: float) -> Value | None:
    """Max(x * slope, x)  ->  LeakyRelu(x)"""
    return op.LeakyRelu(x, alpha=slope) if 0 < slope < 1 else None


_RELU, _NEGATIVE_PART = ("Relu", "x"), ("Relu", ("Neg", "x"))


@fuses(
    ("Add", _RELU, ("Mul", ("Mul", "slope", ("Sub", "x", ("Abs", "x"))), 0.5)),
    ("Add", _RELU, ("Mul", "slope", ("Neg", _NEGATIVE_PART))),
    ("Add", ("Max", "x", 0), ("Mul", "slope", ("Min", "x", 0))),
    ("Sub", _RELU, ("Mul", "slope", _NEGATIVE_PART)),
)
def fuse_prelu(op: Builder, x: Value, slope: Value) -> Value | None:
    """Relu(x) - slope * Relu(-x)  ->  PRelu(x, slope)"""
    return op.PRelu(x, slope) if broadcasts_to(slope, dims(x)) else None


@fuses(("Add", _RELU, ("Mul", "slope", _NEGATIVE_PART)))
def fuse_negated_prelu(op: Builder, x: Value, slope: Value) -> Value | None:
    """Relu(x) + slope * Relu(-x)  ->  PRelu(x, -slope)"""
    return op.PRelu(x, op.Neg(slope)) if broadcasts_to(slope, dims(x)) else None


_RAMP = ("Clip", ("Add", "x", "#shift"), 0, "#top")


@fuses(("Div", _RAMP, "#top"), ("Mul", _RAMP, "#factor"))
def fuse_hard_sigmoid(op: Builder, x: Value, shift: float, top: float, factor: float | None = None) -> Value | None:
    """Clip(x + 3, 0, 6) / 6  ->  HardSigmoid(x)"""
    if top <= 0 or (factor is not None and np.float32(1 / top) != factor):
        return None
    return op.HardSigmoid(x, alpha=1 / top, beta=shift / top)


@fuses(("Div", ("Mul", "x", _RAMP), "#top"), ("Mul", ("Mul", "x", _RAMP), "#factor"))
def fuse_hard_swish(op: Builder, x: Value, **ramp: float) -> Value | None:
    """x * Clip(x + 3, 0, 6) / 6  ->  x * HardSigmoid(x)"""
    gate = fuse_hard_sigmoid(op, x, **ramp)
    return gate and op.Mul(x, gate)


@fuses(("Sub", 1, ("Erf", ("Mul", ("Neg", "x"), "#factor"))))
def gelu_by_erf(op: Builder, x: Value, factor: float) -> Value | None:
    """1 - Erf(-x / sqrt 2)  ->  Erf(x / sqrt 2) + 1, the spelling in which runtimes recognize GELU."""
    return op.Add(op.Erf(op.Div(x, math.sqrt(2))), 1) if np.float32(math.sqrt(0.5)) == factor else None


def _mean(value: Pattern | str) -> Pattern:
    return ("ReduceMean", value, "axes")


def _square(value: Pattern | str) -> Pattern:
    return ("Mul", value, value)


_CENTRED = ("Sub", "x", _mean("x"))


def _normalizations(variance: Pattern) -> list[Pattern]:
    deviation = ("Sqrt", ("Add", variance, "#epsilon"))
    factors = [("Reciprocal", deviation), ("Mul", ("Reciprocal", deviation), "scale")]
    return [
        ("Div", _CENTRED, deviation),
        *(("Mul", _CENTRED, factor) for factor in factors),
        *(("Add", ("Mul", "x", factor), ("Sub", "shift", ("Mul", _mean("x"), factor))) for factor in factors),
        *(("Add", ("Mul", "x", factor), ("Add", ("Mul", ("Neg", _mean("x")), factor), "shift")) for factor in factors),
    ]


@fuses(
    *_normalizations(_mean(_square(_CENTRED))),
    *_normalizations(("Max", ("Sub", _mean(_square(_CENTRED)), _square(_mean(_CENTRED))), 0)),
)
def fuse_normalization(
    op: Builder, x: Value, axes: Value, epsilon: float, scale: Value | None = None, shift: Value | None = None
) -> Value | None:
    """(x - mean) / Sqrt(variance + eps)  ->  LayerNorm(x) over the last axes, InstanceNorm(x) over an image's."""
    if not is_constant(axes) or not ints(axes):
        return None
    sizes = dims(x)
    reduced = sorted({axis % len(sizes) for axis in ints(axes) if sizes[axis] != 1})
    if reduced and all(axis in reduced or sizes[axis] == 1 for axis in range(reduced[0], len(sizes))):
        if not is_static(sizes[reduced[0] :]):
            return None
        y = _layer_norm(op, x, reduced[0], epsilon)
    elif reduced == [1, 2] and len(sizes) == 4 and isinstance(channels := sizes[3], int):
        planes = op.relayout(x, "NHWC", "NCHW")
        y = op.InstanceNormalization(planes, [1] * channels, [0] * channels, epsilon=epsilon)
        y = op.relayout(y, "NCHW", "NHWC")
    else:
        return None
    y = op.Mul(y, scale) if scale else y
    return op.Add(y, shift) if shift else y


def _layer_norm(op: Builder, x: Value, axis: int, epsilon: float) -> Value:
    """Where `x` was reshaped only to be normalized, the axes that it had before are normalized instead."""
    count = math.prod(map(int, dims(x)[axis:]))
    if (reshape := producer(x, "Reshape")) and (before := known_dims(inner := operands(reshape)[0])):
        for start in reversed(range(len(before))):
            if is_static(before[start:]) and math.prod(map(int, before[start:])) == count:
                y = _plain_layer_norm(op, inner, start, epsilon)
                return op.Reshape(y, operands(reshape)[1], **attributes(reshape))
    return _plain_layer_norm(op, x, axis, epsilon)


def _plain_layer_norm(op: Builder, x: Value, axis: int, epsilon: float) -> Value:
    ones = np.ones(list(map(int, dims(x)[axis:])), np.float32)
    return op.LayerNormalization(x, ones, axis=axis - rank(x), epsilon=epsilon)


@rewrites("Mul", commutative=True)
def fold_layer_norm_scale(op: Builder, y: Value, factor: Value) -> Value | None:
    """LayerNorm(x, scale) * k  ->  LayerNorm(x, scale * k)"""
    if (norm := _open_layer_norm(y, factor)) is None:
        return None
    return op.LayerNormalization(norm.inputs[0], op.Mul(norm.inputs[1], _trimmed(op, factor, norm)), **attributes(norm))


@rewrites("Add", commutative=True)
def fold_layer_norm_shift(op: Builder, y: Value, term: Value) -> Value | None:
    """LayerNorm(x, scale) + k  ->  LayerNorm(x, scale, k)"""
    if (norm := _open_layer_norm(y, term)) is None:
        return None
    shift = op.Expand(_trimmed(op, term, norm), dims(operands(norm)[1]))
    return op.LayerNormalization(*norm.inputs, shift, **attributes(norm))


def _open_layer_norm(y: Value, operand: Value) -> Node | None:
    """The LayerNorm without a shift that makes `y`, if `operand` is a constant that varies only as its scale does."""
    norm = sole_producer(y, "LayerNormalization")
    if norm is None or len(norm.inputs) != 2 or len(norm.outputs) != 1 or not is_constant(scale := operands(norm)[1]):
        return None
    return norm if known_dims(y) and broadcasts_to(operand, (1,) * (rank(y) - rank(scale)) + dims(scale)) else None


def _trimmed(op: Builder, operand: Value, norm: Node) -> Value:
    return op.Reshape(operand, dims(operand)[-rank(operands(norm)[1]) :])
