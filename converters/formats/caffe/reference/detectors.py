"""The forks' layers that make, select or pool boxes."""

import itertools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from ....core.arrays import Array
from ....core.protobuf.schemas import Message
from ...numpy_kernels import clip_boxes, move_boxes, sigmoid, softmax, suppress_boxes, tile_anchors
from ..schema import python_settings
from .call import Call, check, choice, computes
from .dialect import aspect_ratios


@computes("ROIPooling")
def roi_pooling(call: Call, x: Array, rois: Array) -> Any:
    block = call.layer.roi_pooling_param
    y = np.zeros((len(rois), x.shape[1], block.pooled_h, block.pooled_w), np.float32)
    for top, (image, *corners) in zip(y, rois.reshape(len(rois), 5), strict=True):
        check(-1 < image < len(x), f"a region is of image {image:g}, and there are {len(x)}")
        scaled = np.array(corners) * np.float32(block.spatial_scale)
        left, upper, right, lower = (int(value + math.copysign(0.5, value)) for value in scaled.tolist())
        rows, columns = _bins(upper, lower, block.pooled_h), _bins(left, right, block.pooled_w)
        for (row, down), (column, across) in itertools.product(enumerate(rows), enumerate(columns)):
            if (cells := x[int(image), :, down, across]).size:
                top[:, row, column] = cells.max((1, 2))
    return y


def _bins(first: int, last: int, count: int) -> list[slice]:
    """Returns the cells of each bin. It computes in float32, whose rounding decides where a bin ends."""
    edges = np.arange(count + 1, dtype=np.float32) * (np.float32(max(last - first + 1, 1)) / np.float32(count))
    return [slice(max(first + math.floor(a), 0), max(first + math.ceil(b), 0)) for a, b in itertools.pairwise(edges)]


@computes("PSROIPooling")
def position_sensitive_pooling(call: Call, x: Array, rois: Array) -> Any:
    block = call.layer.psroi_pooling_param
    size, scale = block.group_size, np.float32(block.spatial_scale)
    maps = x.reshape(len(x), block.output_dim, size, size, *x.shape[2:])
    y = np.zeros((len(rois), block.output_dim, size, size), np.float32)
    for top, (image, *corners) in zip(y, rois.reshape(len(rois), 5), strict=True):
        check(-1 < image < len(x), f"a region is of image {image:g}, and there are {len(x)}")
        whole = np.array([int(value + math.copysign(0.5, value)) for value in map(float, corners)], np.float32)
        start, end = whole[:2] * scale, (whole[2:] + 1) * scale
        step = np.maximum(end - start, np.float32(0.1)) / np.float32(size)
        edges = (np.arange(size + 1, dtype=np.float32)[:, None] * step + start).clip(0)
        (lefts, uppers), (rights, lowers) = np.floor(edges[:-1].T).astype(int), np.ceil(edges[1:].T).astype(int)
        for row, column in np.ndindex(size, size):
            cells = maps[int(image), :, row, column, uppers[row] : lowers[row], lefts[column] : rights[column]]
            if cells.size:
                top[:, row, column] = cells.mean((1, 2))
    return y


@computes("PriorBox", "PriorBoxClustered")
def prior_box(call: Call, x: Array, image: Array) -> Any:
    block, is_ssd = call.layer.prior_box_param, call.layer.type == "PriorBox"
    fork = call.dialect.reading("priors", call.dialect.priors) if is_ssd else "ssd"
    extent = np.array(
        [block.img_w or block.img_size or image.shape[3], block.img_h or block.img_size or image.shape[2]]
    )
    steps = np.array([block.step_w or block.step, block.step_h or block.step])
    steps = steps if steps.all() else extent / x.shape[:1:-1]
    offsets = np.transpose([block.offset_w or [block.offset], block.offset_h or [block.offset]])
    offsets = np.array([[0.5, 0.5], [0.5, 1]]) if fork == "textboxes" else offsets
    boxes = _boxes_around_zero(block, fork)[:, None] + np.tile(offsets * steps, 2)
    cells = np.stack(np.meshgrid(np.arange(x.shape[3]), np.arange(x.shape[2])), -1).reshape(-1, 1, 1, 2)
    corners = (np.tile(cells * steps, 2) + boxes) / np.tile(extent, 2)
    is_opencv = is_ssd and (block.offset_h or block.width)
    clips = block.clip if block.HasField("clip") else fork == "textboxes" or is_opencv
    variances = np.broadcast_to(block.variance or 0.1, corners.shape)
    return np.stack([corners.clip(0, 1) if clips else corners, variances]).reshape(1, 2, -1)


def _boxes_around_zero(block: Message, fork: str) -> Array:
    def box(width: float, height: float, x: float = 0, y: float = 0) -> list[float]:
        return [x - width / 2, y - height / 2, x + width / 2, y + height / 2]

    whole: Any = np.array if fork == "textboxes" or block.offset_h else np.trunc
    boxes = list(map(box, block.width, block.height))
    for small, large in itertools.zip_longest(whole(block.min_size), whole(block.max_size)):
        if fork == "faceboxes":
            density = {32: 4, 64: 2}.get(small, 1)
            shifts = (np.arange(density) - density // 2) * 32 / density
            boxes += [box(small - 1, small - 1, x, y) for y, x in itertools.product(shifts, shifts)]
        else:
            boxes.append(box(small, small))
        boxes += [] if large is None else [box(*np.sqrt([small * large] * 2))]
        boxes += [box(*small * np.sqrt([ratio, 1 / ratio])) for ratio in aspect_ratios(block)[1:]]
    return np.array(boxes)


@computes("DetectionOutput")
def detection_output(call: Call, offsets: Array, confidences: Array, priors: Array, like: Array | None = None) -> Any:
    block = call.layer.detection_output_param
    adapts = block.nms_param.eta < 1 and block.nms_param.nms_threshold > 0.5
    check(not adapts, "its settings are not supported")
    corners, variances = priors[0, 0].reshape(-1, 4), priors[0, -1].reshape(-1, 4)
    offsets = offsets.reshape(len(offsets), len(corners), 1 if block.share_location else block.num_classes, 4)
    confidences = confidences.reshape(len(offsets), len(corners), block.num_classes)
    rows = []
    for image, (moves, scores) in enumerate(zip(offsets, confidences, strict=True)):
        box_sets = [_decode(block, moves[:, index], corners, variances) for index in range(moves.shape[1])]
        if block.clip:
            limits = (1, 1) if like is None else np.subtract(like.shape[2:], 1)
            box_sets = [clip_boxes(boxes, *limits) for boxes in box_sets]
        found = []
        for label in range(block.num_classes):
            if label != block.background_label_id:
                boxes = box_sets[0 if block.share_location else label]
                found += [
                    [image, label, scores[i, label], *boxes[i]] for i in _suppress(block, boxes, scores[:, label])
                ]
        if block.keep_top_k > -1:
            found = sorted(sorted(found, key=lambda row: -row[2])[: block.keep_top_k], key=lambda row: row[1])
        rows += found
    return np.array(rows or [[image, *[-1] * 6] for image in range(len(offsets))]).reshape(1, 1, -1, 7)


def _decode(block: Message, moves: Array, priors: Array, variances: Array) -> Any:
    moves = moves if block.variance_encoded_in_target else moves * variances
    sizes = priors[:, 2:] - priors[:, :2] + (0 if block.normalized_bbox else 1)
    if choice(block, "code_type") == "CENTER_SIZE":
        centres, sizes = priors[:, :2] + sizes / 2 + moves[:, :2] * sizes, np.exp(moves[:, 2:]) * sizes
        boxes = np.hstack([centres - sizes / 2, centres + sizes / 2])
    else:
        boxes = priors + moves * (np.tile(sizes, 2) if choice(block, "code_type") == "CORNER_SIZE" else 1)
    return boxes


def _suppress(block: Message, boxes: Array, scores: Array) -> list[int]:
    """Returns the boxes that non-maximum suppression keeps, best first."""
    waiting = np.argsort(-scores, kind="stable")
    if block.HasField("confidence_threshold") or not block.normalized_bbox:
        waiting = waiting[scores[waiting] > block.confidence_threshold]
    if block.nms_param.top_k > -1:
        waiting = waiting[: block.nms_param.top_k]
    return suppress_boxes(boxes, waiting, block.nms_param.nms_threshold, 0 if block.normalized_bbox else 1)


def _anchors(base: float, ratios: Sequence[float], scales: Sequence[float], rounded: Any) -> Array:
    boxes, centre = [], (base - 1) / 2
    for ratio, scale in itertools.product(ratios, scales):
        width = rounded(math.sqrt(base * base / ratio))
        across, down = (width * scale - 1) / 2, (rounded(width * ratio) * scale - 1) / 2
        boxes.append([centre - across, centre - down, centre + across, centre + down])
    return np.array(boxes, np.float32)


def _proposed(scores: Array, deltas: Array, info: Array, anchors: Array, stride: float) -> tuple[Array, Array]:
    """Returns each anchor's box, within the image, and its score."""
    check(len(scores) == 1 and scores.shape[1] == 2 * len(anchors), "it takes one image, and two scores for an anchor")
    boxes = move_boxes(tile_anchors(anchors, scores.shape[2:], stride), deltas[0].transpose(1, 2, 0).reshape(-1, 4), 1)
    return clip_boxes(boxes, *info.ravel()[:2] - 1), scores[0, len(anchors) :].transpose(1, 2, 0).ravel()


def _regions(call: Call, boxes: Array, scores: Array, kept: Any) -> list[Array]:
    return [np.insert(boxes[kept], 0, 0, axis=1), scores[kept, None]][: len(call.layer.top)]


@computes("Proposal")
def proposal(call: Call, scores: Array, deltas: Array, info: Array) -> Any:
    block = call.layer.proposal_param
    anchors = _anchors(block.base_size, block.ratio, block.scale, lambda size: int(size + 0.5))
    boxes, scores = _proposed(scores, deltas, info, anchors, block.feat_stride)
    scores = scores * (boxes[:, 2:] - boxes[:, :2] + 1 >= block.min_size * info.ravel()[3:1:-1]).all(1)
    order = np.argsort(-scores, kind="stable")[: block.pre_nms_topn]
    return _regions(call, boxes, scores, suppress_boxes(boxes, order, block.nms_thresh, 1, block.post_nms_topn))


@computes("ProposalLayer", "SSHProposalLayer")
def python_proposal(call: Call, scores: Array, deltas: Array, info: Array) -> Any:
    get, is_ssh = python_settings(call.layer.python_param.param_str).get, call.source.op == "SSHProposalLayer"
    anchors = _anchors(get("base_size", 16), get("ratios", [0.5, 1, 2]), get("scales", [8, 16, 32]), round)
    boxes, scores = _proposed(scores, deltas, info, anchors, get("feat_stride", 16))
    order = np.argsort(-scores, kind="stable")
    shortest = (boxes[:, 2:] - boxes[:, :2] + 1).min(1)
    order = order[shortest[order] >= get("min_size", 0 if is_ssh else 16) * info.flat[2]]
    if (count := int(get("pre_nms_topn", 1000 if is_ssh else 6000))) > 0:
        order = order[:count]
    kept = order if is_ssh else suppress_boxes(boxes, order, get("nms_thresh", 0.7), 1, get("post_nms_topn", 300))
    return _regions(call, boxes, scores, kept)


@computes("TextProposalLayer")
def text_proposal(call: Call, scores: Array, deltas: Array, info: Array) -> Any:
    stride = python_settings(call.layer.python_param.param_str).get("feat_stride", 16)
    heights = (11, 16, 23, 33, 48, 68, 97, 139, 198, 283)
    anchors = np.array([[0, int(7.5 - height // 2), 15, int(7.5 + height // 2)] for height in heights], np.float32)
    boxes = tile_anchors(anchors, scores.shape[2:], stride)
    shift, growth = deltas.transpose(0, 2, 3, 1).reshape(len(boxes), 2).T
    size, centre = boxes[:, 3] - boxes[:, 1] + 1, (boxes[:, 1] + boxes[:, 3]) / 2
    boxes[:, 1], boxes[:, 3] = (centre + size * (shift + side * np.exp(growth) / 2) for side in (-1, 1))
    tops = [clip_boxes(boxes, *info.ravel()[:2] - 1), scores[:, 10:].transpose(0, 2, 3, 1).reshape(len(boxes), 1)]
    return tops[: len(call.layer.top)]


@computes("YoloDetectionOutput", "Yolov3DetectionOutput")
def yolo_detection_output(call: Call, *heads: Array) -> Any:
    is_v3 = call.layer.type == "Yolov3DetectionOutput"
    block = call.layer.yolov3_detection_output_param if is_v3 else call.layer.yolo_detection_output_param
    found = []
    for index, head in enumerate(heads):
        check(len(head) == 1, "it takes one image")
        height, width = head.shape[2:]
        row, column = np.indices((height, width), np.float32)
        for box, values in enumerate(head.reshape(block.num_box, 5 + block.num_classes, height, width)):
            anchor = block.mask[index * (len(block.mask) // block.mask_group_num) + box] if is_v3 else box
            unit = block.anchors_scale[index] if is_v3 else 1
            x, y = (column + sigmoid(values[0])) / width, (row + sigmoid(values[1])) / height
            w = np.exp(values[2]) * block.biases[2 * anchor] / (unit * width)
            h = np.exp(values[3]) * block.biases[2 * anchor + 1] / (unit * height)
            scores = sigmoid(values[4]) * (sigmoid(values[5:]) if is_v3 else softmax(values[5:], 0))
            passes = (np.greater if is_v3 else np.greater_equal)(scores.max(0), np.float32(block.confidence_threshold))
            columns = [0 * x, scores.argmax(0) + 1, scores.max(0), x - w / 2, y - h / 2, x + w / 2, y + h / 2]
            found.append(np.stack(columns, -1)[passes])
    rows = np.concatenate(found)
    kept = suppress_boxes(rows[:, 3:], np.argsort(-rows[:, 2], kind="stable"), np.nextafter(block.nms_threshold, 0))
    return np.reshape(rows[kept] if kept else [0, *[-1] * 6], (1, 1, -1, 7))
