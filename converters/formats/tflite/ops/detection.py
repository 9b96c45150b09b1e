"""TFLite_Detection_PostProcess: decodes an SSD's boxes, and keeps the best."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from ....core.errors import InputError, UnsupportedError
from ....core.limits import MAX_IMPLIED_BYTES, check_tensor
from ....graph import Builder, Value, rank, static_dim
from ...tensorflow.ops.operands import FLOAT32
from ..schema import Operator
from .custom_options import named_options
from .quantization import as_constant
from .registry import lowers

_SCALES = ("y_scale", "x_scale", "h_scale", "w_scale")


@lowers("TFLite_Detection_PostProcess")
def post_process(op: Builder, offsets: Value, scores: Value, anchors: Value, *, node: Operator) -> Sequence[Value]:
    """Returns boxes, classes, scores and their count, for one image. Rows that no detection fills are zero."""
    options = named_options(
        node,
        max_detections=int,
        max_classes_per_detection=int,
        num_classes=int,
        detections_per_class=100,
        use_regular_nms=False,
        **dict.fromkeys(("nms_score_threshold", "nms_iou_threshold", *_SCALES), float),
    )
    most, classes, total = options["max_detections"], options["num_classes"], static_dim(scores, 2)
    per_box = options["max_classes_per_detection"]
    check_tensor("its result", [most, max(options["detections_per_class"], per_box)], 16, MAX_IMPLIED_BYTES)
    if rank(offsets) != 3 or not 0 < classes <= total <= classes + 1 or min(most, per_box) < 1:
        raise InputError("its inputs do not fit its options")
    if per_box > classes and not options["use_regular_nms"]:
        raise UnsupportedError(
            "it gives a box more classes than there are, and the interpreter leaves those rows unset"
        )
    boxes = _decoded(op, op.Gather(offsets, 0), as_constant(op, anchors), [options[name] for name in _SCALES])
    scores = op.Slice(op.Gather(scores, 0), [total - classes], [total], [1])  # without the background
    found = (_by_class if options["use_regular_nms"] else _by_best_class)(op, boxes, scores, options)
    used, length = op.Shape(found[0]), most * per_box
    count = used if options["use_regular_nms"] else op.Div(used, per_box)
    rows = [op.Gather(boxes, found[0]), op.cast(found[1], FLOAT32), found[2]]
    filled = [op.Pad(x, op.Concat([0], op.Sub(length, used), axis=0), None, [0]) for x in rows]
    shapes = ([1, length, 4], [1, length], [1, length])
    return [*map(op.Reshape, filled, shapes), op.cast(count, FLOAT32)]


def _decoded(op: Builder, offsets: Value, anchors: Value, scales: Sequence[float]) -> Value:
    """Rows of centre and size become corners. Further columns are keypoints, which the operator does not give."""
    shift, growth, centre, size = (op.Slice(x, [at], [at + 2], [1]) for x in (offsets, anchors) for at in (0, 2))
    middle = op.Add(op.Mul(op.Div(shift, scales[:2]), size), centre)
    half = op.Mul(op.Exp(op.Div(growth, scales[2:])), op.Mul(size, 0.5))
    return op.Concat(op.Sub(middle, half), op.Add(middle, half), axis=1)


def _suppressed(op: Builder, boxes: Value, by_class: Value, most: int, options: dict[str, Any]) -> Value:
    """Rows of class and box. A score that equals the threshold stays, where ONNX would drop it."""
    least = np.nextafter(np.array([options["nms_score_threshold"]], FLOAT32), -math.inf)
    least[np.abs(least) < np.finfo(FLOAT32).tiny] = -np.finfo(FLOAT32).tiny  # a runtime may take a subnormal for zero
    inputs = (op.Unsqueeze(x, [0]) for x in (boxes, by_class))
    return op.Slice(op.NonMaxSuppression(*inputs, [most], [options["nms_iou_threshold"]], least), [1], [3], [1])


def _by_best_class(op: Builder, boxes: Value, scores: Value, options: dict[str, Any]) -> tuple[Value, Value, Value]:
    """The default: each box competes once, with the score of its best class. It gets a row for each of its best."""
    best = op.ReduceMax(scores, [1], keepdims=0)
    kept = op.Gather(_suppressed(op, boxes, op.Unsqueeze(best, [0]), options["max_detections"], options), 1, axis=1)
    if (per_box := options["max_classes_per_detection"]) == 1:
        return kept, op.ArgMax(op.Gather(scores, kept), axis=1, keepdims=0), op.Gather(best, kept)
    top, labels = (op.Gather(x, kept) for x in op.several("TopK", 2, scores, [per_box], axis=1))
    repeated = op.Expand(op.Unsqueeze(kept, [1]), [1, per_box])
    return op.Reshape(repeated, [-1]), op.Reshape(labels, [-1]), op.Reshape(top, [-1])


def _by_class(op: Builder, boxes: Value, scores: Value, options: dict[str, Any]) -> tuple[Value, Value, Value]:
    """Each class is suppressed by itself, and the best survivors of all are kept."""
    by_class = op.Transpose(scores)
    rows = _suppressed(op, boxes, by_class, options["detections_per_class"], options)
    survivors = op.GatherND(by_class, rows)
    best, order = op.several("TopK", 2, survivors, op.Min(op.Shape(survivors), options["max_detections"]))
    rows = op.Gather(rows, order)
    return op.Gather(rows, 1, axis=1), op.Gather(rows, 0, axis=1), best
