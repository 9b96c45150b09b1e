"""What detectors share: anchors on a grid, and moving, clipping and selecting boxes.

A box is a row of left, top, right and bottom. `extra` is 1 where a box includes its last pixel, as in Faster R-CNN.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from .builder import Builder
from .values import Value, dims, rank

_ALL = np.iinfo(np.int32).max


def positions(op: Builder, x: Value, axis: int) -> Value:
    """Returns 0, 1, 2 ... along an axis of `x`, as floats."""
    if isinstance(size := dims(x)[axis], int):
        return op.constant(np.arange(size, dtype=np.float32))
    return op.Range(0, op.Squeeze(op.cast(op.Shape(x, start=axis, end=axis + 1), np.float32), [0]), 1)


def cells(op: Builder, image: Value) -> Value:
    """Returns the column and the row of each cell of an NCHW image, as (H, W, 1, 2)."""
    across = op.Mul(op.Reshape(positions(op, image, 3), [-1, 1, 1]), [1, 0])
    return op.Add(across, op.Mul(op.Reshape(positions(op, image, 2), [-1, 1, 1, 1]), [0, 1]))


def anchor_grid(op: Builder, image: Value, anchors: Any, stride: float) -> Value:
    """Returns the anchors of one cell, repeated in each cell of an image, as (H * W * anchors, 4)."""
    origins = op.Mul(cells(op, image), stride)
    return op.Reshape(op.Add(op.Concat(origins, origins, axis=3), anchors), [-1, 4])


def by_anchor(op: Builder, image: Value, *width: int) -> Value:
    """Returns an image's values by row, column and channel: in rows of `width`, or else flat."""
    return op.Reshape(op.Transpose(image, perm=(0, 2, 3, 1)), [-1, *width])


def halves(op: Builder, boxes: Value) -> tuple[Value, Value]:
    """Returns the first two and the last two of four numbers."""
    axis = [rank(boxes) - 1]
    return op.Slice(boxes, [0], [2], axis), op.Slice(boxes, [2], [4], axis)


def moved(
    op: Builder, boxes: Value, deltas: Value, extra: int, most_growth: float | None = None
) -> tuple[Value, Value]:
    """Returns the corners of boxes whose centres move by a share of their size, and whose sizes grow by exp(delta)."""
    (low, high), (shift, growth) = halves(op, boxes), halves(op, deltas)
    size = op.Add(op.Sub(high, low), extra)
    centre = op.Add(op.Mul(shift, size), op.Add(low, op.Mul(size, 0.5)))
    reach = op.Mul(op.Mul(op.Exp(growth if most_growth is None else op.Min(growth, most_growth)), size), 0.5)
    return op.Sub(centre, reach), op.Add(centre, reach)


def clipped(op: Builder, corners: Sequence[Value], last: Value) -> list[Value]:
    """Returns the corners, each kept between 0 and `last`."""
    return [op.Max(op.Min(corner, last), 0) for corner in corners]


def holds_for_both(op: Builder, condition: Value) -> Value:
    """Returns, for a condition of shape (n, 2), whether it holds across and down."""
    return op.And(op.Gather(condition, 0, axis=1), op.Gather(condition, 1, axis=1))


def indices_of(op: Builder, condition: Value) -> Value:
    """Returns the positions at which a vector is true."""
    return op.Reshape(op.NonZero(condition), [-1])


def best(op: Builder, scores: Value, count: int) -> Any:
    """Returns the `count` largest along the last axis, or all of them in order if it is negative, and their indices."""
    axis = rank(scores) - 1
    available = op.Shape(scores, start=axis)
    return op.several("TopK", 2, scores, available if count < 0 else op.Min(available, count), axis=axis)


def survivors(op: Builder, boxes: Value, scores: Value, overlap: float, above: float = 0, count: int = 0) -> Value:
    """Returns the indices of the boxes that non-maximum suppression keeps, best first: `count` at most, if positive."""
    limits = [count if count > 0 else _ALL], [float(overlap)], [float(above)]
    chosen = op.NonMaxSuppression(op.Unsqueeze(boxes, [0]), op.Unsqueeze(scores, [0, 1]), *limits)
    return op.Gather(chosen, 2, axis=1)


def ranks(op: Builder, is_valid: Value) -> Value:
    """Returns scores for boxes that are in order already: falling and positive, and 0 for those that are not valid.

    So no runtime has a tie to settle, and the threshold can be 0. OpenCV takes no lower one.
    """
    ones = op.cast(is_valid, np.float32)
    return op.Mul(op.CumSum(ones, op.constant(0), reverse=1), ones)
