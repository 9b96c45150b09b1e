"""Linear maps along one axis, which most data movement comes down to."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from .....core.arrays import Array
from .....core.errors import UnsupportedError
from .....graph import Builder, Value, constant, rank, static_shape
from .infinity import may_be_infinite

_MOST_PIECES = 16
_LARGEST_CROPPING_KERNEL = 3
_MOST_MATRIX_ELEMENTS = 1 << 26


def resized(x: Value, axis: int, size: int) -> list[int]:
    """Returns the shape of `x`, with another size along `axis`."""
    return [size if index == axis else own for index, own in enumerate(static_shape(x))]


def along(x: Value, axis: int, numbers: Any) -> Array:
    """Shapes a vector to broadcast along one axis of `x`."""
    return np.reshape(numbers, [-1] + [1] * (rank(x) - axis - 1)).astype(np.float32)


def as_image(op: Builder, x: Value, start: int, stop: int) -> Value:
    """Reshapes `x` to four axes, of which the height is its axes from `start` to `stop`."""
    shape = static_shape(x)
    parts = shape[: min(start, 1)], shape[1:start], shape[start:stop], shape[stop:]
    return op.Reshape(x, [math.prod(part) for part in parts])


def cut(op: Builder, x: Value, axis: int, start: int, stop: int) -> Value:
    """Returns x[start:stop] along one axis."""
    return x if (start, stop) == (0, static_shape(x)[axis]) else op.Slice(x, [start], [stop], [axis])


def crop(op: Builder, x: Value, starts: Sequence[int], sizes: Sequence[int]) -> Value:
    """Cuts the spatial axes. A thin border goes by one depthwise Conv, in place of two Slices and a Silence."""
    kernel = [own - size + 1 for own, size in zip(static_shape(x)[2:], sizes, strict=True)]
    if rank(x) == 4 and min(kernel) > 1 and max(kernel) <= _LARGEST_CROPPING_KERNEL and not may_be_infinite(x):
        one_hot = np.zeros((static_shape(x)[1], 1, *kernel), np.float32)
        one_hot[:, :, starts[0], starts[1]] = 1
        return op.Conv(x, one_hot, group=len(one_hot))
    for axis, (start, size) in enumerate(zip(starts, sizes, strict=True), 2):
        x = cut(op, x, axis, start, start + size)
    return x


def take(op: Builder, x: Value, axis: int, indices: Array) -> Value:
    """`np.take`: by a stride if it has one, by Slice and Concat if it has few runs, or else by a matrix."""
    steps = np.diff(indices)
    if len(steps) > 1 and steps[0] > 1 and (steps == steps[0]).all():
        return _every(op, cut(op, x, axis, indices[0], indices[-1] + 1), axis, int(steps[0]), len(indices))
    runs = [(int(run[0]), int(run[-1]) + 1) for run in np.split(indices, np.flatnonzero(steps != 1) + 1)]
    if (len(set(runs)) <= _MOST_PIECES and len(runs) <= 4 * _MOST_PIECES) or may_be_infinite(x):
        pieces = {run: cut(op, x, axis, *run) for run in dict.fromkeys(runs)}
        return op.Concat(*(pieces[run] for run in runs), axis=axis)
    matrix = blank_matrix(len(indices), static_shape(x)[axis])
    matrix[np.arange(len(indices)), indices] = 1
    return multiply(op, x, axis, op.constant(matrix))


def _every(op: Builder, x: Value, axis: int, step: int, count: int) -> Value:
    """A pooling of one cell."""
    if rank(x) == 4 and axis >= 2:
        return op.AveragePool(x, kernel_shape=(1, 1), strides=(step, 1) if axis == 2 else (1, step))
    return op.Reshape(_every(op, as_image(op, x, axis, axis + 1), 2, step, count), resized(x, axis, count))


def multiply(op: Builder, x: Value, axis: int, matrix: Value) -> Value:
    """y[.., i, ..] = sum over j of matrix[i, j] * x[.., j, ..]: an InnerProduct, or a 1x1 Convolution."""
    shape, (rows, columns) = static_shape(x), static_shape(matrix)
    if axis == rank(x) - 1:
        return op.MatMul(x, op.Transpose(matrix))
    image = x if (axis, rank(x)) == (1, 4) else op.Reshape(x, [math.prod(shape[:axis]), columns, -1, 1])
    return op.Reshape(op.Conv(image, op.Reshape(matrix, [rows, columns, 1, 1])), resized(x, axis, rows))


def check_matrix(rows: int, columns: int) -> None:
    """Refuses a matrix that is too large to write."""
    if rows * columns > _MOST_MATRIX_ELEMENTS:
        raise UnsupportedError(f"it would take a matrix of {rows:,} by {columns:,} weights")


def blank_matrix(rows: int, columns: int) -> Array:
    """Returns a matrix of zeros, or refuses one that is too large."""
    check_matrix(rows, columns)
    return np.zeros((rows, columns), np.float32)


def identity_matrix(size: int) -> Array:
    """Returns an identity matrix, or refuses one that is too large."""
    matrix = blank_matrix(size, size)
    np.fill_diagonal(matrix, 1)
    return matrix


def number(value: Value | None, default: float) -> float:
    """Returns the one constant that an optional operand holds, or the default."""
    return default if value is None else float(constant(value).item())
