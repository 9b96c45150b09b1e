"""TensorFlow passes axes and sizes as tensors of either integer type. These give them the form that ONNX wants."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from ....core.errors import InputError, UnsupportedError
from ....graph import Builder, Value, constant, dims, ints, is_constant, rank, static_dim
from ....graph.values import from_front

Size: TypeAlias = int | Value
"""A number, or a vector of one element where it is known only at run time."""

Type: TypeAlias = np.dtype[Any]
INT32, INT64, FLOAT32 = np.dtype(np.int32), np.dtype(np.int64), np.dtype(np.float32)
END = np.iinfo(np.int64).max
INEXACT = "no conversion would be exact"
"""Ends a refusal that must not go to tf2onnx, which would write something similar instead."""


@dataclass(frozen=True, eq=False)
class Complex:
    """A complex tensor, as two real ones of one shape."""

    real: Value
    imaginary: Value

    @staticmethod
    def part_type(whole: Type) -> Type:
        """Returns the type of each part of a complex type."""
        return np.zeros((), whole).real.dtype

    def power(self, op: Builder) -> Value:
        """Returns the square of the magnitude."""
        return op.Add(op.Mul(self.real, self.real), op.Mul(self.imaginary, self.imaginary))


def vector(op: Builder, x: Value) -> Value:
    """Returns `x` as a flat int64 tensor."""
    return op.constant(constant(x).ravel(), INT64) if is_constant(x) else op.Reshape(op.cast(x, INT64), [-1])


def scalar(op: Builder, x: Value) -> Value:
    """Reshapes a tensor of one element to no axes."""
    return op.Reshape(x, [])


def integer(x: Value) -> int:
    """Returns the one number in a constant."""
    if len(numbers := ints(x)) != 1:
        raise InputError(f"it is given {len(numbers)} numbers where it takes one")
    return numbers[0]


def zipped(what: str, *sequences: Collection[Any]) -> list[tuple[Any, ...]]:
    """Zips sequences that come from the file, and refuses them if their lengths differ."""
    if len({len(sequence) for sequence in sequences}) > 1:
        raise InputError(f"its {what} differ in length: {[len(sequence) for sequence in sequences]}")
    return list(zip(*sequences, strict=True))


def axis_of(x: Value, axis: Value | int) -> int:
    """Returns an axis of `x`, counted from the front."""
    return from_front(axis if isinstance(axis, int) else integer(axis), rank(x))


def size_of(op: Builder, x: Value, axis: int) -> Size:
    """Returns the size of an axis, as a number if that is known."""
    axis = axis_of(x, axis)
    return size if isinstance(size := dims(x)[axis], int) else op.Gather(op.Shape(x), [axis])


def elements(op: Builder, x: Value) -> list[Size]:
    """Returns each element of a short tensor, as a number if that is known."""
    if is_constant(x):
        return list(ints(x))
    flat = vector(op, x)
    known = op.contents(flat) or [None] * static_dim(flat, 0)
    return [size if isinstance(size, int) else op.Gather(flat, [index]) for index, size in enumerate(known)]


def joined(op: Builder, sizes: Iterable[Size]) -> Value:
    """Joins sizes into one int64 vector."""
    sizes = list(sizes)
    if all(isinstance(size, int) for size in sizes):
        return op.constant(sizes, INT64)
    return op.Concat(*([size] if isinstance(size, int) else size for size in sizes), axis=0)


def calculate(op: Builder, op_type: str, a: Size, b: Size) -> Size:
    """Applies an arithmetic operator to two sizes, at once where both are numbers."""
    (result,) = elements(op, op.apply(op_type, joined(op, [a]), joined(op, [b])))
    return result


class Cut(NamedTuple):
    """The slice start:end:step along one axis."""

    axis: int
    start: Size
    end: Size
    step: int = 1


def sliced(op: Builder, x: Value, cuts: Sequence[Cut]) -> Value:
    """Slices `x`. Constant cuts are made apart from the others, so that the sizes they give stay known."""
    cuts = [cut for cut in cuts if not _takes_all(op, x, cut)]
    fixed = [cut for cut in cuts if isinstance(cut.start, int) and isinstance(cut.end, int)]
    for group in filter(None, (fixed, [cut for cut in cuts if cut not in fixed])):
        axes, starts, ends, steps = zip(*group, strict=True)
        x = op.Slice(x, joined(op, starts), joined(op, ends), axes, None if set(steps) == {1} else steps)
    return x


def _takes_all(op: Builder, x: Value, cut: Cut) -> bool:
    if (cut.start, cut.step) != (0, 1):
        return False
    size = dims(x)[axis_of(x, cut.axis)]
    if isinstance(cut.end, int):
        return cut.end >= (size if isinstance(size, int) else END)
    return op.contents(cut.end) == [size]


def reversed_along(op: Builder, x: Value, axes: Iterable[int]) -> Value:
    """Reverses `x` along each of `axes`."""
    return sliced(op, x, [Cut(axis, -1, -END, -1) for axis in axes if dims(x)[axis] not in (0, 1)])


def padded(op: Builder, x: Value, sides: Sequence[Sequence[Size]], fill: Any = None, mode: str | None = None) -> Value:
    """Pads `x`. `sides` has a pair of amounts for each axis."""
    amounts = [pair[side] for side in (0, 1) for pair in sides]
    return x if all(amount == 0 for amount in amounts) else op.Pad(x, joined(op, amounts), fill, mode=mode)


def pairs(op: Builder, x: Value) -> list[tuple[Size, Size]]:
    """Returns the rows of a table of paddings or crops."""
    flat = elements(op, x)
    return zipped("starts and ends", flat[::2], flat[1::2])


def channels_first(data_format: str) -> str:
    """Returns NCHW for NHWC, and NCDHW for NDHWC."""
    if data_format not in ("NHWC", "NCHW", "NDHWC", "NCDHW"):
        raise UnsupportedError(f"the layout {data_format} is not supported")
    return "NC" + data_format.strip("NC")
