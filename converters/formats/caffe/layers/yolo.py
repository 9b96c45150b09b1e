"""The layers of YOLO's ports to Caffe."""

import numpy as np

from ....core.arrays import Array
from ....core.errors import InputError, UnsupportedError
from ....graph import Builder, Floats, Ints, Value, composites, dims, proposals, static_dim
from ..sizes import image_dims, require_one_image, shown
from .registry import lowers


@lowers("Reorg")
def reorg(op: Builder, x: Value, *, stride: int, reverse: bool = False) -> Value:
    """Darknet's layer, in its order."""
    image_dims(x)
    if not reverse:
        return composites.reorg(op, x, stride)
    if stride < 1 or static_dim(x, 1) % stride**2:
        raise InputError(f"a stride of {stride} does not divide {shown(dims(x))}")
    return op.DepthToSpace(x, blocksize=stride)


@lowers("Yolov3DetectionOutput")
def yolov3_detection_output(
    op: Builder,
    *heads: Value,
    num_classes: int,
    biases: Floats,
    mask: Ints,
    anchors_scale: Ints,
    num_box: int = 3,
    mask_group_num: int = 2,
    confidence_threshold: float = 0.01,
    nms_threshold: float = 0.45,
) -> Value:
    """Each head has a group of `mask`, which picks its anchors, and its own stride in `anchors_scale`."""
    if not 0 < len(heads) == mask_group_num <= len(anchors_scale) or len(mask) < len(heads) * num_box:
        raise InputError("each bottom needs a group of masks, one for each box, and an anchors_scale")
    if max(mask) >= len(biases) // 2 or 0 in anchors_scale:
        raise InputError("each mask needs a pair of biases, and each anchors_scale must be positive")
    anchors = np.reshape(biases[: len(biases) // 2 * 2], (-1, 2))[list(mask)]
    boxes, scores = [], []
    for index, head in enumerate(heads):
        own = anchors[index * (len(mask) // len(heads)) :][:num_box] / anchors_scale[index]
        corners, objectness, logits = _decoded(op, head, own, num_classes)
        boxes.append(corners)
        scores.append(op.Mul(op.Sigmoid(logits), objectness))
    return _detections(op, boxes, scores, confidence_threshold, nms_threshold)


@lowers("YoloDetectionOutput", ignores={"side", "coords"})
def yolo_detection_output(
    op: Builder,
    first: Value,
    second: Value | None = None,
    *,
    num_classes: int,
    biases: Floats,
    num_box: int = 5,
    confidence_threshold: float = 0.01,
    nms_threshold: float = 0.45,
) -> Value:
    """YOLOv2's: the anchors are in cells, and the classes share a softmax."""
    if not 0 < 2 * num_box <= len(biases):
        raise InputError("it needs a pair of biases for each box")
    boxes, scores = [], []
    for head in filter(None, (first, second)):
        if image_dims(head)[2] != dims(head)[3]:
            raise UnsupportedError("the fork takes its bottom for a square: give a square size in --inputs")
        corners, objectness, logits = _decoded(op, head, np.reshape(biases[: 2 * num_box], (-1, 2)), num_classes)
        boxes.append(corners)
        scores.append(op.Mul(op.Softmax(logits, axis=1), objectness))
    return _detections(op, boxes, scores, _just_below(confidence_threshold), nms_threshold)


def _decoded(op: Builder, head: Value, anchors: Array, classes: int) -> tuple[Value, Value, Value]:
    """Returns each box's corners as shares of the image, its objectness, and the logits of its classes."""
    require_one_image(head)
    if classes < 1 or image_dims(head)[1] != len(anchors) * (5 + classes):
        raise InputError(f"{shown(dims(head))} does not hold {len(anchors)} boxes of {classes} classes in each cell")
    rows = op.Reshape(op.Transpose(head, perm=(0, 2, 3, 1)), [-1, len(anchors), 5 + classes])
    shift, growth, objectness, logits = op.several("Split", 4, rows, [2, 2, 1, classes], axis=2)
    grid = op.cast(op.Gather(op.Shape(head), [3, 2]), np.float32)
    centre = op.Div(op.Add(op.Sigmoid(shift), op.Reshape(proposals.cells(op, head), [-1, 1, 2])), grid)
    reach = op.Mul(op.Exp(growth), op.Div(op.constant(anchors / 2, np.float32), grid))
    corners = op.Reshape(op.Concat(op.Sub(centre, reach), op.Add(centre, reach), axis=2), [-1, 4])
    return corners, op.Reshape(op.Sigmoid(objectness), [-1, 1]), op.Reshape(logits, [-1, classes])


def _detections(op: Builder, boxes: list[Value], scores: list[Value], above: float, overlap: float) -> Value:
    """Returns SSD's rows, best first, with labels from 1. Suppression ignores classes, so only a box's best counts."""
    corners, by_class = op.Concat(*boxes, axis=0), op.Concat(*scores, axis=0)
    score, label = op.ReduceMax(by_class, [1]), op.Add(op.cast(op.ArgMax(by_class, axis=1), np.float32), 1)
    kept = proposals.survivors(op, corners, op.Reshape(score, [-1]), _just_below(overlap), above)
    rows = op.Gather(op.Concat(op.Mul(label, 0), label, score, corners, axis=1), kept)
    rows = op.Concat(rows, [[0] + [-1] * 6], axis=0)  # this row remains if there is no other
    return op.Unsqueeze(op.Slice(rows, [0], op.Max(op.Shape(kept), 1), [0]), [0, 1])


def _just_below(threshold: float) -> float:
    """The fork compares with >=, and ONNX with >."""
    return float(np.nextafter(np.float32(threshold), np.float32(0)))
