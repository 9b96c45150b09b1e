"""Detectron's operators on boxes, and the If that its exports put around a mask head."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from ....core.arrays import Array
from ...numpy_kernels import clip_boxes, move_boxes, suppress_boxes, tile_anchors
from .registry import OPERATORS, Arguments, computes

OPERATORS["BatchPermutation"] = lambda arg, x, order: x[order]
OPERATORS["IsEmpty"] = lambda arg, x: np.array(x.size == 0)
OPERATORS["Size"] = lambda arg, x: np.array(x.size, np.int64)


def _extra(arg: Arguments) -> int:
    if arg.get("rotated") or arg.get("soft_nms_enabled"):
        raise ValueError("the interpreter has neither rotated boxes nor soft NMS")
    return 1 if arg.get("legacy_plus_one", 1) else 0


def _regressed(boxes: Array, deltas: Array, height: float, width: float, extra: int) -> Array:
    limits = np.array([np.inf, np.inf, np.log(62.5), np.log(62.5)], np.float32)
    moved = move_boxes(boxes, np.minimum(deltas, limits), extra)
    moved[..., 2:] -= extra
    return clip_boxes(moved, int(height) - extra, int(width) - extra)


def _nms(boxes: Array, order: Array, overlap: float, extra: int, count: int) -> list[int]:
    """The overlap of two empty boxes is not a number, which Caffe2 takes for too much."""
    empty = order[np.prod(boxes[order, 2:] - boxes[order, :2] + extra, axis=1) == 0]
    return suppress_boxes(boxes, order[~np.isin(order, empty[1:])], overlap, extra, count)


@computes("GenerateProposals", "GenerateProposalsCPP")
def generate_proposals(arg: Arguments, scores: Array, deltas: Array, info: Array, anchors: Array) -> Any:
    extra, rows = _extra(arg), []
    grid = tile_anchors(anchors, scores.shape[2:], 1 / arg.get("spatial_scale", 1 / 16))
    for image, (odds, moves, (height, width, zoom)) in enumerate(zip(scores, deltas, info, strict=True)):
        odds = odds.transpose(1, 2, 0).ravel()
        boxes = _regressed(grid, moves.transpose(1, 2, 0).reshape(-1, 4), height, width, extra)
        sides = boxes[:, 2:] - boxes[:, :2] + extra
        fits = (sides >= arg.get("min_size", 16) * zoom) & (boxes[:, :2] + sides / 2 < [width, height])
        order = np.argsort(-odds, kind="stable")[: max(arg.get("pre_nms_topN", 6000), 0) or None]
        kept = _nms(boxes, order[fits.all(1)[order]], arg.get("nms_thresh", 0.7), extra, arg.get("post_nms_topN", 300))
        rows += [[image, *boxes[index], odds[index]] for index in kept]
    table = np.array(rows, np.float32).reshape(-1, 6)
    return table[:, :5], table[:, 5]


@computes("BBoxTransform")
def bbox_transform(arg: Arguments, regions: Array, deltas: Array, info: Array) -> Any:
    images = regions[:, 0].astype(int) if regions.shape[1] == 5 else np.zeros(len(regions), int)
    result, weights = np.empty_like(deltas), np.array(arg.get("weights", 1), np.float32)
    for row, (height, width, zoom) in enumerate(info[images]):
        moves = deltas[row].reshape(-1, 4) / weights
        boxes = _regressed(regions[row, -4:] / zoom, moves, height / zoom + 0.5, width / zoom + 0.5, _extra(arg))
        result[row] = boxes.ravel() * (zoom if arg.get("apply_scale", 1) else 1)
    return result, np.bincount(images, minlength=len(info)).astype(np.float32)


@computes("BoxWithNMSLimit")
def box_with_nms_limit(arg: Arguments, scores: Array, boxes: Array, splits: Array | None = None) -> Any:
    classes = scores.shape[1]
    scores, boxes = scores.reshape(len(scores), classes), boxes.reshape(len(boxes), boxes.shape[1] // 4, 4)
    lengths = [len(scores)] if splits is None else splits.astype(int).tolist()
    if sum(lengths) != len(scores):
        raise ValueError("its batch splits do not add up to its rows")
    limit, rows = arg.get("detections_per_im", 100), []
    counts = np.zeros((len(lengths), classes), np.int32)
    for image, own in enumerate(np.split(np.arange(len(scores)), np.cumsum(lengths)[:-1])):
        found: list[Any] = []
        for label in range(1, classes):
            column = label if arg.get("input_boxes_include_bg_cls", 1) else label - 1
            odds, corners = scores[own, column], boxes[own, 0 if arg.get("cls_agnostic_bbox_reg") else column]
            order = np.argsort(-odds, kind="stable")[: np.count_nonzero(odds > arg.get("score_thresh", 0.05))]
            kept = _nms(corners, order, arg.get("nms", 0.3), _extra(arg), limit)
            found += [(odds[index], *corners[index], label, index) for index in kept]
        best = sorted(found, key=lambda row: -row[0])[: limit if limit > 0 else None]
        rows += sorted(best, key=lambda row: row[5])
        counts[image] = np.bincount(np.array([row[5] for row in best], int), minlength=classes)
    table = np.array(rows, np.float32).reshape(-1, 7)
    labels = table[:, 5] - (0 if arg.get("output_classes_include_bg_cls", 1) else 1)
    return table[:, 0], table[:, 1:5], labels, counts.sum(1).astype(np.float32), table[:, 6].astype(np.int32), counts


@computes("CollectRpnProposals")
def collect(arg: Arguments, *inputs: Array) -> Any:
    regions, scores = np.concatenate(inputs[: len(inputs) // 2]), np.concatenate(inputs[len(inputs) // 2 :])
    return regions[np.argsort(-scores, kind="stable")[: max(arg.get("rpn_post_nms_topN", 2000), 0) or None]]


@computes("DistributeFpnProposals")
def distribute(arg: Arguments, regions: Array) -> Any:
    lowest, highest = arg.get("roi_min_level", 2), arg.get("roi_max_level", 5)
    side = np.sqrt(np.prod(regions[:, 3:] - regions[:, 1:3] + _extra(arg), axis=1))
    levels = np.floor(arg.get("roi_canonical_level", 4) + np.log2(side / arg.get("roi_canonical_scale", 224) + 1e-6))
    levels = levels.clip(lowest, highest)
    restore = np.argsort(np.argsort(levels, kind="stable")).astype(np.int32)
    return *(regions[levels == level] for level in range(lowest, highest + 1)), restore


@computes("CollectAndDistributeFpnRpnProposals")
def collect_and_distribute(arg: Arguments, *inputs: Array) -> Any:
    regions = collect(arg, *inputs)
    return regions, *distribute(arg, regions)


@computes("If")
def if_(arg: Arguments, *inputs: Array) -> Any:
    """A blob that only the other net writes is empty. That net is run for its shape."""
    before = dict(zip(arg["reads"], inputs, strict=True))
    chosen, other = [arg["then_net"], arg.get("else_net", ())][:: 1 if inputs[0].all() else -1]
    blobs = _run(chosen, before)
    if not blobs.keys() >= set(arg["writes"]):
        with suppress(ValueError, IndexError):
            blobs = {name: np.atleast_1d(value)[:0] for name, value in _run(other, before).items()} | blobs
    return tuple(blobs.get(name, np.zeros(0, np.float32)) for name in arg["writes"])


def _run(net: Sequence[Any], before: dict[str, Array]) -> dict[str, Array]:
    blobs = dict(before)
    for node in net:
        arguments = {**node.attributes, "result_count": len(node.outputs)}
        results = OPERATORS[node.op](arguments, *(blobs[name] for name in node.inputs))
        blobs |= zip(node.outputs, map(np.asarray, results if isinstance(results, tuple) else [results]), strict=False)
    return blobs
