"""Shapes, new tensors, and ops that move elements without computing."""

import math
from functools import partial

import numpy as np

from ....graph import Builder, Ints, Value, constant, dims, dtype, ints, is_constant, rank
from ....graph.values import from_front, is_static, known_dims
from .operands import (
    END,
    INT32,
    Cut,
    Type,
    axis_of,
    calculate,
    elements,
    integer,
    joined,
    padded,
    pairs,
    reversed_along,
    scalar,
    size_of,
    sliced,
    vector,
    zipped,
)
from .registry import lowers


@lowers("Shape", "VariableShape")
def shape(op: Builder, x: Value, *, out_type: Type = INT32) -> Value:
    return op.cast(op.Shape(x), out_type)


@lowers("ShapeN")
def shapes(op: Builder, *inputs: Value, out_type: Type = INT32) -> list[Value]:
    return [shape(op, x, out_type=out_type) for x in inputs]


@lowers("Size")
def size(op: Builder, x: Value, *, out_type: Type = INT32) -> Value:
    if is_static(known_dims(x)):
        return op.constant(math.prod(map(int, dims(x))), out_type)
    return op.cast(op.Size(x), out_type)


@lowers("Rank")
def rank_(op: Builder, x: Value) -> Value:
    return op.constant(rank(x), INT32)


@lowers("Reshape")
def reshape(op: Builder, x: Value, target: Value) -> Value:
    """To TensorFlow a zero is a size like any other."""
    target = vector(op, target)
    return op.Reshape(x, target, allowzero=None if is_constant(target) and 0 not in ints(target) else 1)


@lowers("Squeeze")
def squeeze(op: Builder, x: Value, *, squeeze_dims: Ints = ()) -> Value:
    """With no axes named, an open size goes too if it turns out to be 1, and so the result's rank is unknown."""
    if not squeeze_dims and not is_static(known_dims(x)):
        return op.Squeeze(x)
    axes = {from_front(axis, rank(x)) for axis in squeeze_dims} or {a for a, size in enumerate(dims(x)) if size == 1}
    return op.Squeeze(x, sorted(axes)) if axes else x


@lowers("ExpandDims")
def expand_dims(op: Builder, x: Value, axis: Value) -> Value:
    return op.Unsqueeze(x, [integer(axis)])


@lowers("Transpose")
def transpose(op: Builder, x: Value, perm: Value) -> Value:
    return op.Transpose(x, perm=[from_front(axis, rank(x)) for axis in ints(perm)])


@lowers("InvertPermutation")
def invert_permutation(op: Builder, perm: Value) -> Value:
    return op.constant(np.argsort(constant(perm)), dtype(perm))


@lowers("ListDiff")
def list_difference(op: Builder, x: Value, y: Value, *, out_idx: Type = INT32) -> list[Value]:
    """TensorFlow 1's tensordot finds its free axes so."""
    (places,) = np.nonzero(np.isin(constant(x), constant(y), invert=True))
    return [op.Gather(x, op.constant(places, np.int64)), op.constant(places, out_idx)]


@lowers("ConcatV2")
def concat(op: Builder, *inputs: Value) -> Value:
    *parts, axis = inputs
    along = axis_of(parts[0], axis)
    return op.Concat(*([x for x in parts if dims(x)[along] != 0] or parts[:1]), axis=along)


@lowers("Concat")
def concat_v1(op: Builder, axis: Value, *parts: Value) -> Value:
    return concat(op, *parts, axis)


@lowers("Pack")
def pack(op: Builder, *parts: Value, axis: int = 0) -> Value:
    axis = from_front(axis, rank(parts[0]) + 1)
    return op.Concat(*(op.Unsqueeze(x, [axis]) for x in parts), axis=axis)


@lowers("Fill", ignores={"index_type"})
def fill(op: Builder, target: Value, value: Value) -> Value:
    return op.Expand(scalar(op, value), vector(op, target))


def _filled_like(number: int, op: Builder, x: Value) -> Value:
    return op.Expand(op.constant(number, dtype(x)), op.Shape(x))


lowers("ZerosLike")(partial(_filled_like, 0))
lowers("OnesLike")(partial(_filled_like, 1))


@lowers("BroadcastTo")
def broadcast_to(op: Builder, x: Value, target: Value) -> Value:
    return op.Expand(x, vector(op, target))


@lowers("BroadcastArgs")
def broadcast_args(op: Builder, a: Value, b: Value) -> Value:
    first, second = elements(op, a), elements(op, b)
    x, y = (joined(op, [1] * (len(other) - len(own)) + own) for own, other in ((first, second), (second, first)))
    return op.cast(op.Where(op.Equal(x, 1), y, x), dtype(a))


@lowers("Tile")
def tile(op: Builder, x: Value, multiples: Value) -> Value:
    return op.Tile(x, vector(op, multiples)) if rank(x) else x


@lowers("Range")
def range_(op: Builder, start: Value, limit: Value, delta: Value) -> Value:
    return op.Range(*(scalar(op, x) for x in (start, limit, delta)))


@lowers("LinSpace")
def linspace(op: Builder, start: Value, stop: Value, count: Value) -> Value:
    steps = op.cast(op.Range(0, count, 1), dtype(start))
    return op.Add(start, op.Mul(steps, op.Div(op.Sub(stop, start), op.cast(op.Max(op.Sub(count, 1), 1), dtype(start)))))


@lowers("Pad", "PadV2")
def pad(op: Builder, x: Value, paddings: Value, value: Value | None = None) -> Value:
    return padded(op, x, pairs(op, paddings), value)


@lowers("MirrorPad")
def mirror_pad(op: Builder, x: Value, paddings: Value, *, mode: str) -> Value:
    """SYMMETRIC repeats the edge, which ONNX has no mode for beyond one cell."""
    sides = pairs(op, paddings)
    if mode == "REFLECT" or all(amount in (0, 1) for pair in sides for amount in pair):
        return padded(op, x, sides, mode="reflect" if mode == "REFLECT" else "edge")
    for axis, (before, after) in enumerate(sides):
        if (before, after) != (0, 0):
            mirrored = reversed_along(op, x, [axis])
            start = calculate(op, "Sub", size_of(op, x, axis), before)
            edges = (sliced(op, mirrored, [cut]) for cut in (Cut(axis, start, END), Cut(axis, 0, after)))
            x = concat(op, next(edges), x, next(edges), op.constant(axis))
    return x


@lowers("ReverseV2")
def reverse(op: Builder, x: Value, axes: Value) -> Value:
    return reversed_along(op, x, [axis_of(x, axis) for axis in ints(axes)])


@lowers("Reverse")
def reverse_v1(op: Builder, x: Value, chosen: Value) -> Value:
    return reversed_along(op, x, np.flatnonzero(constant(chosen)).tolist())


@lowers("ReverseSequence")
def reverse_sequence(op: Builder, x: Value, lengths: Value, *, seq_dim: int, batch_dim: int = 0) -> Value:
    """ONNX wants the batch and the steps to be the first two axes."""
    leading = [axis_of(x, batch_dim), axis_of(x, seq_dim)]
    perm = leading + [axis for axis in range(rank(x)) if axis not in leading]
    y = op.ReverseSequence(op.Transpose(x, perm=perm), vector(op, lengths), batch_axis=0, time_axis=1)
    return op.Transpose(y, perm=np.argsort(perm).tolist())


@lowers("Roll")
def roll(op: Builder, x: Value, shifts: Value, axes: Value) -> Value:
    for shift, axis in zipped("shifts and axes", elements(op, shifts), [axis_of(x, axis) for axis in ints(axes)]):
        length = size_of(op, x, axis)
        middle = calculate(op, "Sub", length, calculate(op, "Mod", shift, calculate(op, "Max", length, 1)))
        parts = (sliced(op, x, [cut]) for cut in (Cut(axis, middle, END), Cut(axis, 0, middle)))
        x = op.Reshape(concat(op, *parts, op.constant(axis)), op.Shape(x), allowzero=1)
    return x
