"""The layers of Caffe's forks."""

import itertools
import math
from typing import Any

import numpy as np

from ....core.arrays import Array
from ....core.protobuf.schemas import Message
from .call import LAYERS, Call, along, check, choice, computes, same_shape
from .layers import leaky, standardized

LAYERS["ReLU6"] = lambda call, x: np.minimum(leaky(x, call.layer.relu6_param.negative_slope), 6)


@computes("Permute")
def permute(call: Call, x: Array) -> Any:
    order = list(call.layer.permute_param.order)
    return np.moveaxis(x, order, range(len(order)))


@computes("ShuffleChannel")
def shuffle_channel(call: Call, x: Array) -> Any:
    return x[:, np.arange(x.shape[1]).reshape(call.layer.shuffle_channel_param.group, -1).T.ravel()]


@computes("Axpy")
def axpy(call: Call, a: Array, x: Array, y: Array) -> Any:
    same_shape(x, y)
    check(a.shape[:2] == x.shape[:2], "its first bottom needs one number for each item and channel")
    return along(a.reshape(x.shape[:2]), x, 0) * x + y


@computes("CropCenter")
def crop_center(call: Call, x: Array) -> Any:
    margins = zip(call.layer.crop_center_param.crop_size, x.shape, strict=True)
    y = x[tuple(slice(margin, max(size - margin, 0)) for margin, size in margins)]
    check(y.size, "it leaves nothing")
    return y


@computes("ContinuationIndicator")
def continuation_indicator(call: Call) -> Any:
    block = call.layer.continuation_indicator_param
    return np.vstack([np.zeros(block.batch_size), np.ones((block.time_step - 1, block.batch_size))])


@computes("BN")
def fork_batch_norm(call: Call, x: Array) -> Any:
    block = call.layer.bn_param
    gamma, beta, *statistics = call.blobs(*[[x.shape[1]]] * (2 if len(call.stored) == 2 else 4), by_count=True)
    if statistics and call.is_training and not block.frozen:
        x = standardized(x, block.eps)
    elif statistics:
        is_pspnet = call.stored[3].values.shape == (1, x.shape[1], 1, 1)
        if call.dialect.reading("bn", "variance" if is_pspnet else None) == "variance":
            x = standardized(x, block.eps, *statistics)
        else:
            x = (x - along(statistics[0], x)) * along(statistics[1], x)
    elif choice(block, "bn_mode") == "LEARN":  # SegNet's
        x = standardized(x, 1e-9)
    return x * along(gamma, x) + along(beta, x)


@computes("Normalize")
def normalize(call: Call, x: Array) -> Any:
    block = call.layer.norm_param
    (scale,) = call.blobs([1 if block.channel_shared else x.shape[1]], by_count=True)
    squares = np.square(x).sum(tuple(range(1, x.ndim)) if block.across_spatial else 1, keepdims=True)
    return x / np.sqrt(squares + block.eps) * along(scale, x)


@computes("Interp")
def interp(call: Call, x: Array, like: Array | None = None) -> Any:
    block = call.layer.interp_param
    check(x.ndim == 4, "it takes four axes")
    for axis, stated in ((2, block.height), (3, block.width)):
        size = x.shape[axis] + block.pad_beg + block.pad_end
        check(size > 0, "its pads leave nothing")
        count = stated or (size - 1) // block.shrink_factor * block.zoom_factor + 1
        positions = np.linspace(0, size - 1, count if like is None else like.shape[axis])
        below = positions.astype(int)
        above, share = np.minimum(below + 1, size - 1), along((positions - below).astype(np.float32), x, axis)
        x = x.take(below - block.pad_beg, axis) * (1 - share) + x.take(above - block.pad_beg, axis) * share
    return x


@computes("Upsample")
def upsample(call: Call, x: Array, mask: Array | None = None) -> Any:
    block = call.layer.upsample_param
    check(x.ndim == 4 and block.scale % 1 == 0, "it takes four axes and a whole scale")
    if mask is None:
        return x.repeat(int(block.scale), 2).repeat(int(block.scale), 3)
    same_shape(x, mask)
    height = x.shape[2] * int(block.scale_h or block.scale) - block.pad_out_h
    width = x.shape[3] * int(block.scale_w or block.scale) - block.pad_out_w
    if block.upsample_h and block.upsample_w:
        height, width = block.upsample_h, block.upsample_w
    check(np.all((mask >= 0) & (mask < height * width)), "its mask points outside its top")
    y = np.zeros((*x.shape[:2], height * width), np.float32)
    np.put_along_axis(y, mask.reshape(*x.shape[:2], -1).astype(int), x.reshape(*x.shape[:2], -1), 2)
    return y.reshape(*x.shape[:2], height, width)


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


@computes("PriorBox")
def prior_box(call: Call, x: Array, image: Array) -> Any:
    block = call.layer.prior_box_param
    extent = np.array(
        [block.img_w or block.img_size or image.shape[3], block.img_h or block.img_size or image.shape[2]]
    )
    steps = np.array([block.step_w or block.step, block.step_h or block.step])
    ratios = [1.0]
    for ratio in block.aspect_ratio:
        if not np.isclose(ratios, ratio, rtol=0, atol=1e-6).any():
            ratios += [ratio, 1 / ratio][: 1 + block.flip]
    sizes: list[Array] = []
    for small, large in itertools.zip_longest(np.trunc(block.min_size), np.trunc(block.max_size)):
        boxes = [small * np.sqrt([ratio, 1 / ratio]) for ratio in ratios]
        sizes += boxes if large is None else [boxes[0], np.sqrt([small * large] * 2), *boxes[1:]]
    cells = np.stack(np.meshgrid(np.arange(x.shape[3]), np.arange(x.shape[2])), -1).reshape(-1, 1, 2)
    centres, reach = (cells + block.offset) * (steps if steps.all() else extent / x.shape[:1:-1]), np.array(sizes) / 2
    corners = np.concatenate([(centres - reach) / extent, (centres + reach) / extent], -1)
    variances = np.broadcast_to(block.variance or 0.1, corners.shape)
    return np.stack([corners.clip(0, 1) if block.clip else corners, variances]).reshape(1, 2, -1)


@computes("DetectionOutput")
def detection_output(call: Call, offsets: Array, confidences: Array, priors: Array) -> Any:
    block = call.layer.detection_output_param
    adapts = block.nms_param.eta < 1 and block.nms_param.nms_threshold > 0.5
    check(block.normalized_bbox and not adapts, "its settings are not supported")
    corners, variances = priors[0].reshape(2, -1, 4)
    offsets = offsets.reshape(len(offsets), len(corners), 1 if block.share_location else block.num_classes, 4)
    confidences = confidences.reshape(len(offsets), len(corners), block.num_classes)
    rows = []
    for image, (moves, scores) in enumerate(zip(offsets, confidences, strict=True)):
        box_sets = [_decode(block, moves[:, index], corners, variances) for index in range(moves.shape[1])]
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
    sizes = priors[:, 2:] - priors[:, :2]
    if choice(block, "code_type") == "CENTER_SIZE":
        centres, sizes = (priors[:, :2] + priors[:, 2:]) / 2 + moves[:, :2] * sizes, np.exp(moves[:, 2:]) * sizes
        boxes = np.hstack([centres - sizes / 2, centres + sizes / 2])
    else:
        boxes = priors + moves * (np.tile(sizes, 2) if choice(block, "code_type") == "CORNER_SIZE" else 1)
    return boxes.clip(0, 1) if block.clip else boxes


def _suppress(block: Message, boxes: Array, scores: Array) -> list[int]:
    """Returns the boxes that non-maximum suppression keeps, best first."""
    waiting = np.argsort(-scores, kind="stable")
    if block.HasField("confidence_threshold"):
        waiting = waiting[scores[waiting] > block.confidence_threshold]
    if block.nms_param.top_k > -1:
        waiting = waiting[: block.nms_param.top_k]
    areas, kept = np.prod(boxes[:, 2:] - boxes[:, :2], axis=1), []
    while len(waiting):
        best, waiting = waiting[0], waiting[1:]
        kept.append(best)
        sides = np.minimum(boxes[waiting, 2:], boxes[best, 2:]) - np.maximum(boxes[waiting, :2], boxes[best, :2])
        shared = np.prod(np.maximum(sides, 0), axis=1)
        waiting = waiting[~(shared / (areas[best] + areas[waiting] - shared) > block.nms_param.nms_threshold)]
    return kept
