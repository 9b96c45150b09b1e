"""Detectron's operators on boxes. A region is a box after the number of its image."""

import math
from collections.abc import Sequence

import numpy as np

from ....core.errors import InputError, UnsupportedError
from ....graph import Builder, Floats, Value, dims, proposals, static_dim
from .registry import lowers

_MOST_GROWTH = math.log(1000 / 16)
_FOR_ROTATED = {"angle_bound_on", "angle_bound_lo", "angle_bound_hi", "clip_angle_thresh"}
_FOR_SOFT_NMS = {"soft_nms_method", "soft_nms_sigma", "soft_nms_min_score_thres"}
_NO_ROTATION = "rotated boxes are not supported, since ONNX cannot suppress them"


@lowers("GenerateProposals", "GenerateProposalsCPP", ignores=_FOR_ROTATED)
def generate_proposals(
    op: Builder,
    scores: Value,
    deltas: Value,
    image_info: Value,
    anchors: Value,
    *,
    spatial_scale: float = 1 / 16,
    pre_nms_topN: int = 6000,
    post_nms_topN: int = 300,
    nms_thresh: float = 0.7,
    min_size: float = 16,
    legacy_plus_one: int = 1,
    correct_transform_coords: int = 1,
) -> list[Value]:
    """Unlike Caffe's layer, it takes the best candidates first, and then drops the small ones."""
    if static_dim(anchors, 1) != 4:
        raise UnsupportedError(_NO_ROTATION)
    if spatial_scale <= 0:
        raise InputError("its spatial_scale must be positive")
    count, extra = static_dim(image_info, 0), _extra(legacy_plus_one, correct_transform_coords)
    grid = proposals.anchor_grid(op, deltas, anchors, 1 / spatial_scale)
    images = zip(*(_by_image(op, x, count) for x in (scores, deltas, image_info)), strict=True)
    regions, probabilities = [], []
    for index, (odds, moves, info) in enumerate(images):
        odds, places = proposals.best(op, proposals.by_anchor(op, odds), pre_nms_topN or -1)
        moves, size = op.Gather(proposals.by_anchor(op, moves, 4), places), op.Gather(info, [1, 0], axis=1)
        low, high = _transformed(op, op.Gather(grid, places), moves, op.Floor(size), extra)
        sides = op.Add(op.Sub(high, low), extra)
        is_large = op.GreaterOrEqual(sides, op.Mul(op.Gather(info, [2], axis=1), float(min_size)))
        is_inside = op.Less(op.Add(low, op.Mul(sides, 0.5)), size)
        ranks = proposals.ranks(op, proposals.holds_for_both(op, op.And(is_large, is_inside)))
        boxes = op.Concat(low, high, axis=1)
        kept = proposals.survivors(op, _areas(op, boxes, extra), ranks, nms_thresh, count=post_nms_topN)
        regions.append(op.Pad(op.Gather(boxes, kept), [0, 1, 0, 0], float(index)))
        probabilities.append(op.Gather(odds, kept))
    return [op.Concat(*regions, axis=0), op.Concat(*probabilities, axis=0)]


def _by_image(op: Builder, x: Value, count: int) -> Sequence[Value]:
    return [x] if dims(x)[0] == count == 1 else op.several("Split", count, x, [1] * count)


def _extra(legacy_plus_one: int, correct_transform_coords: int) -> int:
    if not correct_transform_coords:
        raise UnsupportedError("early releases of Caffe2 obey correct_transform_coords: 0, and later ones ignore it")
    return int(bool(legacy_plus_one))


def _transformed(op: Builder, boxes: Value, deltas: Value, size: Value, extra: int) -> list[Value]:
    """Returns the two corners of the moved boxes, within an image of that width and height."""
    low, high = proposals.moved(op, boxes, deltas, extra, _MOST_GROWTH)
    return proposals.clipped(op, [low, op.Sub(high, extra)], op.Sub(size, extra))


def _areas(op: Builder, boxes: Value, extra: int) -> Value:
    """Returns the boxes as ONNX must see them. In Caffe2, any two of no area suppress each other."""
    if extra:
        return op.Add(boxes, [0, 0, 1, 1])
    low, high = proposals.halves(op, boxes)
    return op.Where(op.Equal(op.ReduceProd(op.Sub(high, low), [-1]), 0), [-2, -2, -1, -1], boxes)


@lowers("BBoxTransform", ignores=_FOR_ROTATED)
def bbox_transform(
    op: Builder,
    regions: Value,
    deltas: Value,
    image_info: Value,
    *,
    weights: Floats = (1, 1, 1, 1),
    apply_scale: int = 1,
    rotated: int = 0,
    legacy_plus_one: int = 1,
    correct_transform_coords: int = 1,
) -> list[Value]:
    """Each region's box for each class, in the image before it was resized, and the number of regions in each image."""
    if rotated:
        raise UnsupportedError(_NO_ROTATION)
    if len(weights) != 4 or static_dim(deltas, 1) % 4:
        raise InputError("it needs four weights, and four deltas for each class")
    width, first = static_dim(deltas, 1), op.Slice(regions, [0], [1], [1])
    image = first if static_dim(regions, 1) == 5 else op.Mul(first, 0)
    info = op.Gather(image_info, op.cast(image, np.int64))
    zoom = op.Gather(info, [2], axis=2)
    size = op.Floor(op.Add(op.Div(op.Gather(info, [1, 0], axis=2), zoom), 0.5))
    boxes = op.Div(op.Unsqueeze(op.Slice(regions, [-4], [5], [1]), [1]), zoom)
    moves = op.Div(op.Reshape(deltas, [0, width // 4, 4]), list(weights))
    boxes = op.Concat(*_transformed(op, boxes, moves, size, _extra(legacy_plus_one, correct_transform_coords)), axis=2)
    counts = _counts(op, image, proposals.positions(op, image_info, 0))
    return [op.Reshape(op.Mul(boxes, zoom) if apply_scale else boxes, [0, width]), counts]


def _counts(op: Builder, column: Value, values: Value) -> Value:
    """Returns how often a column holds each of the values."""
    return op.ReduceSum(op.cast(op.Equal(column, values), np.float32), [0], keepdims=0)


@lowers("BoxWithNMSLimit", ignores=_FOR_SOFT_NMS)
def box_with_nms_limit(
    op: Builder,
    scores: Value,
    boxes: Value,
    batch_splits: Value | None = None,
    *,
    score_thresh: float = 0.05,
    nms: float = 0.3,
    detections_per_im: int = 100,
    soft_nms_enabled: int = 0,
    rotated: int = 0,
    cls_agnostic_bbox_reg: int = 0,
    input_boxes_include_bg_cls: int = 1,
    output_classes_include_bg_cls: int = 1,
    legacy_plus_one: int = 1,
) -> list[Value]:
    """Scores, boxes and classes, by image, class and falling score. Then their counts, rows, and counts by class."""
    if rotated or soft_nms_enabled:
        raise UnsupportedError(_NO_ROTATION if rotated else "ONNX has no soft NMS: stop before it with --outputs")
    classes, first = static_dim(scores, 1), int(bool(input_boxes_include_bg_cls))
    sets = 1 if cls_agnostic_bbox_reg else classes - 1 + first
    if classes < 2 or dims(boxes)[1] != 4 * sets:
        raise InputError(f"it has scores for {classes} classes, so it needs {4 * sets} numbers in each row of boxes")
    columns = np.arange(classes - 1) + first
    scores = op.Gather(op.Transpose(op.Reshape(scores, [0, classes])), columns)
    boxes = op.Gather(op.Transpose(op.Reshape(boxes, [0, sets, 4]), perm=(1, 0, 2)), columns % sets)
    images = [(scores, boxes)]
    if batch_splits is not None and (count := static_dim(batch_splits, 0)) > 1:
        parts = (op.several("Split", count, x, op.cast(batch_splits, np.int64), axis=1) for x in (scores, boxes))
        images = list(zip(*parts, strict=True))

    results, limit = [], detections_per_im if detections_per_im > 0 else np.iinfo(np.int32).max
    for odds, corners in images:
        areas = _areas(op, corners, int(bool(legacy_plus_one)))
        chosen = op.NonMaxSuppression(areas, op.Unsqueeze(odds, [1]), [limit], [nms], [float(score_thresh)])
        pairs = op.Gather(chosen, [0, 2], axis=1)  # of class and row
        _, best = proposals.best(op, op.GatherND(odds, pairs), limit)
        pairs = op.Gather(pairs, op.Gather(best, _ascending(op, best)))
        labels = op.Add(op.cast(op.Gather(pairs, 0, axis=1), np.float32), 1)
        by_class = _counts(op, op.Unsqueeze(labels, [1]), op.constant(np.arange(classes), np.float32))
        results.append(
            [
                op.GatherND(odds, pairs),
                op.GatherND(corners, pairs),
                labels if output_classes_include_bg_cls else op.Sub(labels, 1),
                op.cast(op.Shape(labels), np.float32),
                op.cast(op.Gather(pairs, 1, axis=1), np.int32),
                op.cast(op.Unsqueeze(by_class, [0]), np.int32),
            ]
        )
    return [op.Concat(*parts, axis=0) for parts in zip(*results, strict=True)]


def _ascending(op: Builder, indices: Value) -> Value:
    """Returns the order that sorts a vector of indices."""
    order: Value = proposals.best(op, op.Neg(op.cast(indices, np.float32)), -1)[1]
    return order


@lowers("CollectRpnProposals", ignores={"rpn_min_level", "rpn_max_level"})
def collect_proposals(op: Builder, *inputs: Value, rpn_post_nms_topN: int = 2000) -> Value:
    """The best regions of all levels. The inputs are each level's regions, then each level's scores."""
    levels, odd = divmod(len(inputs), 2)
    if odd or not levels:
        raise InputError("it needs regions and scores for each level")
    _, places = proposals.best(op, op.Concat(*inputs[levels:], axis=0), rpn_post_nms_topN or -1)
    return op.Gather(op.Concat(*inputs[:levels], axis=0), places)


@lowers("DistributeFpnProposals")
def distribute_proposals(
    op: Builder,
    regions: Value,
    *,
    roi_canonical_scale: int = 224,
    roi_canonical_level: int = 4,
    roi_min_level: int = 2,
    roi_max_level: int = 5,
    legacy_plus_one: int = 1,
) -> Sequence[Value]:
    """The regions of each level, by their size, and then the indices that restore their order."""
    if not 0 <= roi_max_level - roi_min_level < 64:
        raise InputError("its levels make no range")
    low, high = proposals.halves(op, op.Slice(regions, [1], [5], [1]))
    area = op.ReduceProd(op.Add(op.Sub(high, low), int(bool(legacy_plus_one))), [1], keepdims=0)
    octaves = op.Div(op.Log(op.Add(op.Div(op.Sqrt(area), roi_canonical_scale), 1e-6)), math.log(2))
    level = op.Clip(op.Floor(op.Add(octaves, roi_canonical_level)), roi_min_level, roi_max_level)
    places = [proposals.indices_of(op, op.Equal(level, each)) for each in range(roi_min_level, roi_max_level + 1)]
    restore = op.cast(_ascending(op, op.Concat(*places, axis=0)), np.int32)
    return [*(op.Gather(regions, each) for each in places), restore]


@lowers("CollectAndDistributeFpnRpnProposals", ignores={"rpn_min_level", "rpn_max_level"})
def collect_and_distribute(
    op: Builder,
    *inputs: Value,
    rpn_post_nms_topN: int = 2000,
    roi_canonical_scale: int = 224,
    roi_canonical_level: int = 4,
    roi_min_level: int = 2,
    roi_max_level: int = 5,
    legacy_plus_one: int = 1,
) -> list[Value]:
    regions = collect_proposals(op, *inputs, rpn_post_nms_topN=rpn_post_nms_topN)
    levels = distribute_proposals(
        op,
        regions,
        roi_canonical_scale=roi_canonical_scale,
        roi_canonical_level=roi_canonical_level,
        roi_min_level=roi_min_level,
        roi_max_level=roi_max_level,
        legacy_plus_one=legacy_plus_one,
    )
    return [regions, *levels]


@lowers("BatchPermutation")
def batch_permutation(op: Builder, x: Value, order: Value) -> Value:
    return op.Gather(x, order)
