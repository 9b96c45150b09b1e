"""The sections that decode boxes.

Each transposes first, to (batch, cells, anchors, fields). After the Exp, whose result can be infinite, Caffe would
need more layers for that.
"""

from collections.abc import Sequence
from typing import TypeAlias

import numpy as np

from ....core.errors import UnsupportedError
from ....core.signature import Dims
from ....graph import Builder, Value, dims, static_dim
from ..ambiguities import CLASSES
from .registry import as_image, lowers

Anchors: TypeAlias = Sequence[tuple[float, float]]


@lowers("yolo")
def yolo(op: Builder, x: Value, image: Value | None = None, *, anchors: Anchors, classes: int, scale_x_y: float,
         new_coords: int, image_size: Dims) -> Value:  # fmt: skip
    """With `new_coords`, the layer before has applied the sigmoid, and a size is (2 * x) ** 2 anchors."""
    x = as_image(op, x)
    xy, wh, *scores = _fields(op, x, anchors, [2, 2, 1, classes])
    if new_coords:
        wh, anchors = op.Mul(wh, wh), [(4 * width, 4 * height) for width, height in anchors]
    else:
        xy, wh, scores = op.Sigmoid(xy), op.Exp(wh), [op.Sigmoid(score) for score in scores]
    sizes = _sizes(op, wh, anchors, _extent(op, image_size, image))
    return _rows(op, _centers(op, xy, x, scale_x_y), sizes, *scores)


@lowers("region")
def region(op: Builder, x: Value, *, anchors: Anchors, classes: int, scores: str | None) -> Value:
    """Its anchors are in cells."""
    if scores is None:
        raise UnsupportedError(f"it has no softmax=1, and {CLASSES.explain()}")
    x = as_image(op, x)
    xy, wh, objectness, *rest = _fields(op, x, anchors, [2, 2, 1, classes])
    if scores != "linear":
        rest = [op.Softmax(part, axis=3) if scores == "softmax" else op.Sigmoid(part) for part in rest]
    sizes = _sizes(op, op.Exp(wh), anchors, _extent(op, dims(x)[2:], x))
    return _rows(op, _centers(op, op.Sigmoid(xy), x), sizes, op.Sigmoid(objectness), *rest)


@lowers("Gaussian_yolo")
def gaussian_yolo(op: Builder, x: Value, image: Value | None = None, *, anchors: Anchors, classes: int,
                  scale_x_y: float, yolo_point: str, image_size: Dims) -> Value:  # fmt: skip
    """An uncertainty follows each coordinate, and their mean lowers the probabilities."""
    x = as_image(op, x)
    fields = _fields(op, x, anchors, [*[1] * 9, classes])
    xy, wh, deviations = (op.Concat(*part, axis=3) for part in (fields[0:4:2], fields[4:8:2], fields[1:8:2]))
    sizes = _sizes(op, op.Exp(wh), anchors, _extent(op, image_size, image))
    centers = _centers(op, op.Sigmoid(xy), x, scale_x_y)
    if yolo_point != "center":
        centers = op.Add(centers, op.Mul(sizes, 0.5 if yolo_point == "left_top" else -0.5))
    certainty = op.ReduceMean(op.Sigmoid(op.Neg(deviations)), [3])
    probabilities = [op.Mul(op.Sigmoid(part), certainty) for part in fields[9:]]
    return _rows(op, centers, sizes, op.Sigmoid(fields[8]), *probabilities)


@lowers("detection")
def detection(op: Builder, x: Value, *, side: int, classes: int, softmax: int) -> Value:
    """YOLOv1's vector, which starts with the classes of each cell. Its boxes are not decoded."""
    x, count = op.Flatten(x, axis=1), side * side * classes
    if not softmax or not classes:
        return x
    scores, boxes = op.several("Split", 2, x, [count, static_dim(x, 1) - count], axis=1)
    return op.Concat(op.Flatten(op.Softmax(op.Reshape(scores, [0, -1, classes]), axis=2), axis=1), boxes, axis=1)


def _fields(op: Builder, x: Value, anchors: Anchors, widths: list[int]) -> Sequence[Value]:
    """Splits the channels of each anchor. A net with no classes has no such field."""
    widths = [width for width in widths if width]
    # Split as rows: with cells and anchors on one axis, the layout pass cannot move the Transpose further down.
    rows = op.Reshape(op.Transpose(x, perm=[0, 2, 3, 1]), [0, -1, sum(widths)])
    parts = op.several("Split", len(widths), rows, widths, axis=2)
    return [op.Reshape(part, [0, -1, len(anchors), width]) for part, width in zip(parts, widths, strict=True)]


def _extent(op: Builder, sizes: Dims, x: Value | None) -> Value:
    """Returns [width, height] of `x`. It is measured at run time only if `sizes` are open."""
    if all(isinstance(size, int) for size in sizes):
        return op.constant(sizes[::-1], np.float32)
    return op.cast(op.Gather(op.Shape(x), [3, 2]), np.float32)


def _centers(op: Builder, xy: Value, x: Value, scale: float = 1) -> Value:
    """Returns (cell + scale * xy - (scale - 1) / 2) / grid."""
    height, width = dims(x)[2:]
    grid = _extent(op, (height, width), x)
    if isinstance(height, int) and isinstance(width, int):
        cells = op.constant(np.dstack(np.meshgrid(range(width), range(height))).reshape(-1, 1, 2), np.float32)
    else:
        columns, rows = (op.Gather(op.Shape(x), axis) for axis in (3, 2))
        index = op.Unsqueeze(op.Range(0, op.Mul(rows, columns), 1), [1, 2])
        cells = op.cast(op.Concat(op.Mod(index, columns), op.Div(index, columns), axis=2), np.float32)
    return op.Add(op.Mul(xy, op.Div(scale, grid)), op.Div(op.Sub(cells, (scale - 1) / 2), grid))


def _sizes(op: Builder, wh: Value, anchors: Anchors, extent: Value) -> Value:
    return op.Mul(wh, op.Div(np.array(anchors, np.float32), extent))


def _rows(op: Builder, centers: Value, sizes: Value, objectness: Value, classes: Value | None = None) -> Value:
    """Returns (batch, cells * anchors, 5 + classes)."""
    scores = [] if classes is None else [op.Mul(classes, objectness)]
    boxes = op.Concat(centers, sizes, objectness, *scores, axis=3)
    return op.Reshape(boxes, [0, -1, static_dim(boxes, 3)])
