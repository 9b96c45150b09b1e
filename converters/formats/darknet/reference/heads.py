"""The heads: rows of x, y, width, height, objectness, and each class's probability times the objectness."""

import numpy as np

from ....core.arrays import Array
from ...numpy_kernels import sigmoid, softmax
from .call import LAYERS, Call, image


def _by_cell(call: Call, x: Array) -> Array:
    """Returns (batch, rows, columns, anchors, fields)."""
    x = np.moveaxis(image(x), 1, -1)
    return x.reshape(*x.shape[:3], len(call.settings["anchors"]), -1)


def _boxes(call: Call, offsets: Array, factors: Array, anchor_space: tuple[int, ...]) -> Array:
    """Returns the boxes for offsets in their cells, and for multiples of their anchors."""
    _, rows, columns, *_ = offsets.shape
    scale, anchors = call.settings.get("scale_x_y", 1), np.array(call.settings["anchors"])
    offsets = offsets * scale - 0.5 * (scale - 1)
    x = (np.arange(columns)[:, None] + offsets[..., 0]) / columns
    y = (np.arange(rows)[:, None, None] + offsets[..., 1]) / rows
    width, height = factors[..., 0] * anchors[:, 0] / anchor_space[1], factors[..., 1] * anchors[:, 1] / anchor_space[0]
    return np.stack([x, y, width, height], -1)


def _rows(boxes: Array, objectness: Array, classes: Array) -> Array:
    rows = np.concatenate([boxes.astype(objectness.dtype), objectness, objectness * classes], -1)
    return rows.reshape(len(rows), -1, rows.shape[-1])


@LAYERS("yolo")
def yolo(call: Call, x: Array) -> Array:
    raw = _by_cell(call, x)
    if call.settings["new_coords"]:
        values, factors = raw, 4 * raw[..., 2:4] ** 2
    else:
        values, factors = sigmoid(raw), np.exp(raw[..., 2:4])
    return _rows(_boxes(call, values[..., :2], factors, call.image_size), values[..., 4:5], values[..., 5:])


@LAYERS("region")
def region(call: Call, x: Array) -> Array:
    raw = _by_cell(call, x)
    classes = raw[..., 5:]
    if call.settings["softmax"]:
        classes = softmax(classes, -1) if classes.size else classes
    elif call.classes is None:
        raise ValueError("it has no softmax=1, so it needs --assume classes=logistic or classes=linear")
    elif call.classes == "logistic":
        classes = sigmoid(classes)
    boxes = _boxes(call, sigmoid(raw[..., :2]), np.exp(raw[..., 2:4]), raw.shape[1:3])
    return _rows(boxes, sigmoid(raw[..., 4:5]), classes)


@LAYERS("Gaussian_yolo")
def gaussian_yolo(call: Call, x: Array) -> Array:
    raw = _by_cell(call, x)
    values = sigmoid(raw)
    boxes = _boxes(call, values[..., [0, 2]], np.exp(raw[..., [4, 6]]), call.image_size)
    if call.settings["yolo_point"] == "left_top":
        boxes[..., :2] += boxes[..., 2:] / 2
    elif call.settings["yolo_point"] == "right_bottom":
        boxes[..., :2] -= boxes[..., 2:] / 2
    certainty = sigmoid(-raw[..., [1, 3, 5, 7]]).mean(-1, keepdims=True)  # 1 - sigmoid would cancel
    return _rows(boxes, values[..., 8:9], values[..., 9:] * certainty)


@LAYERS("detection")
def detection(call: Call, x: Array) -> Array:
    y, cells, classes = x.reshape(len(x), -1).copy(), call.settings["side"] ** 2, call.settings["classes"]
    if call.settings["softmax"] and classes:
        y[:, : cells * classes] = softmax(y[:, : cells * classes].reshape(-1, classes), 1).reshape(len(y), -1)
    return y
