"""Operators that move or pick elements, where they differ from TensorFlow's."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from ....core.errors import InputError, UnsupportedError
from ....graph import Builder, Ints, Value, dims, dtype, rank, static_dim
from ....graph.values import known_dims
from ...tensorflow.ops import arithmetic, arrays, detection, indexing, resizing, slicing
from ...tensorflow.ops.operands import INT64, joined, scalar, size_of, vector
from ..schema import Operator
from .registry import lowers, result_type


@lowers("RESHAPE")
def reshape(op: Builder, x: Value, target: Value | None = None, *, new_shape: Ints) -> Value:
    """The option counts unless a vector gives the shape. In the option, [0] stands for a scalar."""
    if target is None or len(known_dims(target) or ()) != 1:
        target = op.constant([] if tuple(new_shape) == (0,) else new_shape, INT64)
    return arrays.reshape(op, x, target)


@lowers("CONCATENATION")
def concatenation(op: Builder, first: Value, *rest: Value, axis: int) -> Value:
    if not all(rest) or any(rank(x) != rank(first) for x in rest):
        raise InputError("its inputs differ in rank")
    return arrays.concat(op, first, *rest, op.constant(axis))


@lowers("SPLIT")
def split(op: Builder, axis: Value, x: Value, *, num_split: int, result_count: int) -> Sequence[Value]:
    if not 0 < num_split == result_count:
        raise InputError(f"it has {result_count} results for {num_split} parts")
    return slicing.split(op, axis, x, num_split=num_split)


@lowers("UNPACK")
def unpack(op: Builder, x: Value, *, num: int, axis: int, result_count: int) -> Sequence[Value]:
    if not 0 < num == result_count:
        raise InputError(f"it has {result_count} results for {num} parts")
    return slicing.unpack(op, x, num=num, axis=axis)


@lowers("CAST")
def cast(op: Builder, x: Value, *, node: Operator) -> Value:
    return arithmetic.cast(op, x, DstT=result_type(node))


@lowers("GATHER")
def gather(op: Builder, x: Value, indices: Value, *, axis: int, batch_dims: int) -> Value:
    return indexing.gather(op, x, indices, op.constant(axis), batch_dims=batch_dims)


@lowers("STRIDED_SLICE")
def strided_slice(
    op: Builder, x: Value, begin: Value, end: Value, strides: Value, *, offset: bool, **masks: int
) -> Value:
    """With `offset`, each end counts from its start."""
    if unknown := [name for name in masks if not name.endswith("_mask")]:
        raise UnsupportedError(f"unknown attribute {', '.join(unknown)}")
    return slicing.strided_slice(op, x, begin, op.Add(begin, end) if offset else end, strides, **masks)


@lowers("RESIZE_NEAREST_NEIGHBOR")
def nearest(op: Builder, x: Value, size: Value, *, align_corners: bool, half_pixel_centers: bool) -> Value:
    if align_corners and half_pixel_centers:
        raise UnsupportedError("it both aligns corners and centres pixels, which TensorFlow forbids")
    return resizing.nearest(op, x, size, align_corners=align_corners, half_pixel_centers=half_pixel_centers)


@lowers("DYNAMIC_UPDATE_SLICE")
def update_slice(op: Builder, x: Value, update: Value, starts: Value) -> Value:
    """A start is moved back until the update fits. Leading axes index the rows that are replaced."""
    starts = op.Max(op.Min(vector(op, starts), op.Sub(op.Shape(x), op.Shape(update))), 0)
    depth = max((axis + 1 for axis in range(rank(x)) if dims(x)[axis] != dims(update)[axis]), default=0)
    if not depth:
        return update
    grid, indices = joined(op, [*(size_of(op, update, axis) for axis in range(depth)), 1]), []
    for axis in range(depth):
        steps = op.Range(0, scalar(op, joined(op, [size_of(op, update, axis)])), 1)
        along = op.Unsqueeze(steps, range(1, depth + 1 - axis))
        indices.append(op.Add(op.Expand(along, grid), op.Gather(starts, axis)))
    return op.ScatterND(x, op.Concat(*indices, axis=depth), update)


@lowers("SPARSE_TO_DENSE")
def sparse_to_dense(op: Builder, indices: Value, shape: Value, values: Value, default: Value) -> Value:
    rows = op.cast(indices if rank(indices) == 2 else op.Reshape(indices, [-1, 1]), INT64)
    updates = op.Expand(values, joined(op, [size_of(op, rows, 0)]))
    return op.ScatterND(op.Expand(scalar(op, default), vector(op, shape)), rows, updates)


@lowers("SEGMENT_SUM")
def segment_sum(op: Builder, x: Value, segments: Value) -> Value:
    return indexing.segment_sum(op, x, segments, op.Add(op.ReduceMax(segments), 1))


def _by_segment(reduction: str, op: Builder, x: Value, segments: Value, count: Value) -> Value:
    """A negative segment is dropped: here it goes to one more row, which is then cut off."""
    limits = np.finfo(dtype(x)) if dtype(x).kind == "f" else np.iinfo(dtype(x))
    empty = op.constant({"max": limits.min, "min": limits.max, "mul": 1}[reduction], dtype(x))
    rows = vector(op, count)
    shape = joined(op, [op.Add(rows, 1), *(size_of(op, x, axis) for axis in range(rank(segments), rank(x)))])
    indices = op.Unsqueeze(op.Max(op.cast(segments, INT64), -1), [-1])
    return op.Slice(op.ScatterND(op.Expand(empty, shape), indices, x, reduction=reduction), [0], rows, [0])


for _name, _reduction in {"MAX": "max", "MIN": "min", "PROD": "mul"}.items():
    lowers(f"UNSORTED_SEGMENT_{_name}")(partial(_by_segment, _reduction))


@lowers("MATRIX_DIAG")
def diagonal_matrix(op: Builder, diagonal: Value) -> Value:
    offset, rows, columns = map(op.constant, (0, -1, -1))
    return indexing.diagonal_matrix(op, diagonal, offset, rows, columns, op.constant(0, dtype(diagonal)))


@lowers("MATRIX_SET_DIAG")
def set_diagonal(op: Builder, x: Value, diagonal: Value) -> Value:
    rows, columns = static_dim(x, -2), static_dim(x, -1)
    is_diagonal = op.Equal(op.Unsqueeze(op.Range(0, rows, 1), [1]), op.Range(0, columns, 1))
    return arithmetic.select(op, is_diagonal, op.Unsqueeze(diagonal, [-1 if rows <= columns else -2]), x)


@lowers("RIGHT_SHIFT")
def right_shift(op: Builder, x: Value, bits: Value) -> Value:
    """ONNX shifts only unsigned integers. The count is clipped to the width of the type."""
    if dtype(x).kind not in "iu" or dtype(x).itemsize > 4:
        raise InputError(f"it cannot shift {dtype(x)}")
    width = 8 * dtype(x).itemsize
    divisor = op.Gather(1 << np.arange(width, dtype=INT64), op.Clip(op.cast(bits, INT64), 0, width - 1))
    return op.cast(arithmetic.floor_div(op, op.cast(x, INT64), divisor), dtype(x))


@lowers("NON_MAX_SUPPRESSION_V4")
def suppress(op: Builder, boxes: Value, scores: Value, most: Value, overlap: Value, least: Value) -> Sequence[Value]:
    return detection.suppress_with_count(op, boxes, scores, most, overlap, least, pad_to_max_output_size=True)


lowers("NON_MAX_SUPPRESSION_V5")(partial(detection.suppress_with_scores, pad_to_max_output_size=True))
