"""Ops that move blocks of an image into the channels or the batch, and back."""

import math
from functools import partial

import numpy as np

from ....core.errors import InputError
from ....graph import Builder, Value, dtype, ints, rank
from .operands import END, Cut, Size, calculate, channels_first, joined, padded, pairs, size_of, sliced, vector, zipped
from .registry import lowers


def _by_blocks(op_type: str, op: Builder, x: Value, *, block_size: int, data_format: str = "NHWC") -> Value:
    """The row and the column within a block are the slow part of the channel's index, as is ONNX's default."""
    layout, input_dtype = channels_first(data_format), dtype(x)
    if (
        input_dtype.kind != "f" and input_dtype.itemsize < 8
    ):  # runtimes move only floats, and these hold such a type exactly
        x = op.cast(x, np.float32 if input_dtype.itemsize < 4 else np.float64)
    y = op.apply(op_type, op.relayout(x, data_format, layout), blocksize=block_size)
    return op.cast(op.relayout(y, layout, data_format), input_dtype)


for _op in ("DepthToSpace", "SpaceToDepth"):
    lowers(_op)(partial(_by_blocks, _op))


def _pad_leading(op: Builder, x: Value, sides: list[tuple[Size, Size]]) -> Value:
    """Pads the axes right after the batch."""
    return padded(op, x, [(0, 0), *sides, *[(0, 0)] * (rank(x) - 1 - len(sides))])


@lowers("atrous padding")
def pad_and_crop(op: Builder, x: Value, paddings: Value, crops: Value) -> Value:
    return _pad_leading(op, x, pairs(op, op.Sub(vector(op, paddings), vector(op, crops))))


def _blocks(block_shape: Value) -> tuple[int, ...]:
    if min(blocks := ints(block_shape), default=0) < 1:
        raise InputError(f"{list(blocks)} is no shape of a block")
    return blocks


def _reshaped(op: Builder, x: Value, sizes: list[Size]) -> Value:
    return op.Reshape(x, joined(op, sizes), allowzero=None if all(isinstance(s, int) and s for s in sizes) else 1)


@lowers("SpaceToBatchND")
def space_to_batch(op: Builder, x: Value, block_shape: Value, paddings: Value) -> Value:
    """[batch, rows * r, columns * c, ..]  ->  [r * c * batch, rows, columns, ..]"""
    blocks, x = _blocks(block_shape), _pad_leading(op, x, pairs(op, paddings))
    batch, *sizes = (size_of(op, x, axis) for axis in range(rank(x)))
    outer = [calculate(op, "Div", size, block) for size, block in zip(sizes, blocks, strict=False)]
    rest, end = sizes[len(blocks) :], 1 + 2 * len(blocks)
    x = _reshaped(op, x, [batch, *(size for pair in zipped("axes and blocks", outer, blocks) for size in pair), *rest])
    x = op.Transpose(x, perm=[*range(2, end, 2), 0, *range(1, end, 2), *range(end, end + len(rest))])
    return _reshaped(op, x, [calculate(op, "Mul", batch, math.prod(blocks)), *outer, *rest])


@lowers("BatchToSpaceND")
def batch_to_space(op: Builder, x: Value, block_shape: Value, crops: Value) -> Value:
    blocks = _blocks(block_shape)
    count = len(blocks)
    total, *sizes = (size_of(op, x, axis) for axis in range(rank(x)))
    batch = calculate(op, "Div", total, math.prod(blocks))
    x = _reshaped(op, x, [*blocks, batch, *sizes])
    paired = [axis for index in range(count) for axis in (count + 1 + index, index)]
    x = op.Transpose(x, perm=[count, *paired, *range(2 * count + 1, count + 1 + len(sizes))])
    whole = [calculate(op, "Mul", size, block) for size, block in zip(sizes, blocks, strict=False)]
    cuts = [
        Cut(axis, before, (-after or END) if isinstance(after, int) else calculate(op, "Sub", size, after))
        for axis, (size, (before, after)) in enumerate(zipped("blocks and crops", whole, pairs(op, crops)), 1)
    ]
    return sliced(op, _reshaped(op, x, [batch, *whole, *sizes[count:]]), cuts)


@lowers("SpaceToBatch")
def space_to_batch_2d(op: Builder, x: Value, paddings: Value, *, block_size: int) -> Value:
    return space_to_batch(op, x, op.constant([block_size] * 2), paddings)


@lowers("BatchToSpace")
def batch_to_space_2d(op: Builder, x: Value, crops: Value, *, block_size: int) -> Value:
    return batch_to_space(op, x, op.constant([block_size] * 2), crops)
