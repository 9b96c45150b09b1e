"""The middle of a two-stage detector: the layers that propose regions, and those that pool them."""

from typing import Any

import numpy as np

from ....core.arrays import Array
from ....core.errors import InputError, UnsupportedError, listed
from ....graph import Builder, Floats, Value, dims, proposals
from ..schema import python_settings
from ..sizes import image_dims, measured, product, require_one_image, require_same, reshape_to
from ..store import LayerContext
from .registry import lowers

_LOWEST = float(np.finfo(np.float32).min)
_ANCHORS = {"feat_stride": 16, "base_size": 16, "ratios": (0.5, 1, 2), "scales": (8, 16, 32)}
_TEXT_HEIGHTS, _TEXT_WIDTH = (11, 16, 23, 33, 48, 68, 97, 139, 198, 283), 16


@lowers("Proposal")
def proposal(
    op: Builder,
    scores: Value,
    deltas: Value,
    image_info: Value,
    *,
    ratio: Floats,
    scale: Floats,
    feat_stride: int = 16,
    base_size: int = 16,
    min_size: int = 16,
    pre_nms_topn: int = 6000,
    post_nms_topn: int = 300,
    nms_thresh: float = 0.7,
) -> list[Value]:
    """PVANet's layer. A box that is too small stays a candidate, with a score of 0."""
    anchors = _anchors(base_size, ratio, scale, lambda size: np.floor(size + 0.5))
    zoom = [3, 2] if product(dims(image_info)) != 3 else [2]
    boxes, scores, is_large = _candidates(op, scores, deltas, image_info, anchors, feat_stride, min_size, zoom)
    scores, places = proposals.best(op, op.Where(is_large, scores, 0), pre_nms_topn)
    return _suppressed(op, op.Gather(boxes, places), scores, nms_thresh, post_nms_topn)


@lowers("ProposalLayer")
def python_proposal(
    op: Builder, scores: Value, deltas: Value, image_info: Value, *, layer: LayerContext
) -> list[Value]:
    """The Python layer of py-faster-rcnn. A box that is too small is dropped."""
    settings = _settings(layer, _ANCHORS, min_size=16, pre_nms_topn=6000, nms_thresh=0.7, post_nms_topn=300)
    boxes, scores = _best_large(op, scores, deltas, image_info, settings)
    return _suppressed(op, boxes, scores, settings["nms_thresh"], int(settings["post_nms_topn"]))


@lowers("SSHProposalLayer")
def ssh_proposal(op: Builder, scores: Value, deltas: Value, image_info: Value, *, layer: LayerContext) -> list[Value]:
    """The Python layer of the SSH face detector, which leaves suppression to its caller."""
    boxes, scores = _best_large(
        op, scores, deltas, image_info, _settings(layer, _ANCHORS, min_size=0, pre_nms_topn=1000)
    )
    return _tops(op, boxes, scores, proposals.indices_of(op, op.Greater(scores, _LOWEST)))


@lowers("TextProposalLayer")
def text_proposal(op: Builder, scores: Value, deltas: Value, image_info: Value, *, layer: LayerContext) -> list[Value]:
    """The Python layer of CTPN. Every anchor gives a box of its own width, with a new height and vertical centre."""
    reach = np.array([(_TEXT_WIDTH // 2, height // 2) for height in _TEXT_HEIGHTS])
    anchors = np.trunc(np.hstack([7.5 - reach, 7.5 + reach])).astype(np.float32)
    scores = _foreground(op, scores, deltas, image_info, len(anchors), 2)
    grid = proposals.anchor_grid(op, deltas, anchors, _settings(layer, {"feat_stride": 16})["feat_stride"])
    left, top, right, bottom = op.several("Split", 4, grid, [1] * 4, axis=1)
    shift, growth = op.several("Split", 2, proposals.by_anchor(op, deltas, 2), [1, 1], axis=1)
    anchor_height = op.Add(op.Sub(bottom, top), 1)
    height = op.Mul(op.Exp(growth), anchor_height)
    top = op.Sub(op.Add(op.Mul(shift, anchor_height), op.Mul(op.Add(top, bottom), 0.5)), op.Mul(height, 0.5))
    last = op.Sub(op.Gather(op.Reshape(image_info, [-1]), [1, 0, 1, 0]), 1)
    boxes = op.Concat(left, top, right, op.Add(top, height), axis=1)
    return [*proposals.clipped(op, [boxes], last), op.Unsqueeze(scores, [1])]


def _settings(layer: LayerContext, defaults: dict[str, Any], **configured: float) -> dict[str, Any]:
    """Returns what `param_str` says, over the defaults. The Python code takes the `configured` ones from elsewhere."""
    try:
        stated = python_settings(layer.source.message.python_param.param_str)
    except ValueError as error:
        raise UnsupportedError(f"{error}; or write a --plugin for it") from None
    known = defaults | configured
    if odd := [name for name, value in stated.items() if name not in known or np.ndim(value) != np.ndim(known[name])]:
        raise UnsupportedError(f"its param_str has {listed(odd)}, which a changed layer must read: write a --plugin")
    if unstated := ", ".join(f"'{name}': {value}" for name, value in configured.items() if name not in stated):
        layer.note(f"its settings are in no model file. This model has {unstated}; state others in its param_str.")
    return known | stated


def _anchors(base_size: int, ratios: Floats, scales: Floats, rounded: Any) -> Array:
    """Returns the boxes of the first cell, by ratio and then by scale."""
    if not (ratios and scales and all(0 < number < np.inf for number in (base_size, *ratios, *scales))):
        raise InputError("it needs a positive base size, ratios and scales")
    widths = rounded(np.sqrt(base_size**2 / np.array(ratios)))
    shapes = np.stack([widths, rounded(widths * ratios)], axis=1)
    reach = ((shapes[:, None] * np.array(scales)[:, None]).reshape(-1, 2) - 1) / 2
    return np.asarray((base_size - 1) / 2 + np.hstack([-reach, reach]), np.float32)


def _foreground(op: Builder, scores: Value, deltas: Value, image_info: Value, anchors: int, per_box: int) -> Value:
    """Checks the bottoms, and returns each anchor's score. The first half of the channels is for the background."""
    require_one_image(scores, deltas, image_info)
    channels = image_dims(scores)[1], image_dims(deltas)[1]
    if channels != (2 * anchors, per_box * anchors):
        raise UnsupportedError(
            f"it has {anchors} anchors, but gets {channels[0]} scores and {channels[1]} deltas for each cell. "
            "If its code was changed, state the scales and ratios in the prototxt"
        )
    require_same(op, dims(scores)[2:], dims(deltas)[2:])
    if isinstance(count := product(dims(image_info)), int) and count < 3:
        raise InputError("its third bottom must hold the image's height, width and scale")
    return proposals.by_anchor(op, op.Slice(scores, [anchors], [2 * anchors], [1]))


def _candidates(
    op: Builder,
    scores: Value,
    deltas: Value,
    image_info: Value,
    anchors: Array,
    stride: float,
    min_size: float,
    zoom: list[int],
) -> tuple[Value, Value, Value]:
    """Returns each anchor's box, its score, and whether it is large enough. `zoom` indexes the image's scale."""
    scores, info = _foreground(op, scores, deltas, image_info, len(anchors), 4), op.Reshape(image_info, [-1])
    grid = proposals.anchor_grid(op, deltas, anchors, stride)
    corners = proposals.moved(op, grid, proposals.by_anchor(op, deltas, 4), 1)
    low, high = proposals.clipped(op, corners, op.Sub(op.Gather(info, [1, 0]), 1))
    is_large = op.GreaterOrEqual(op.Add(op.Sub(high, low), 1), op.Mul(op.Gather(info, zoom), min_size))
    return op.Concat(low, high, axis=1), scores, proposals.holds_for_both(op, is_large)


def _best_large(
    op: Builder, scores: Value, deltas: Value, image_info: Value, settings: dict[str, Any]
) -> tuple[Value, Value]:
    """Returns the best boxes and their scores. Any that are too small come last, with the lowest float."""
    anchors = _anchors(settings["base_size"], settings["ratios"], settings["scales"], np.round)
    stride, min_size = settings["feat_stride"], settings["min_size"]
    boxes, scores, is_large = _candidates(op, scores, deltas, image_info, anchors, stride, min_size, [2])
    scores, places = proposals.best(op, op.Where(is_large, scores, _LOWEST), int(settings["pre_nms_topn"]) or -1)
    return op.Gather(boxes, places), scores


def _suppressed(op: Builder, boxes: Value, scores: Value, overlap: float, count: int) -> list[Value]:
    areas = op.Add(boxes, [0, 0, 1, 1])  # a box includes its last pixel
    kept = proposals.survivors(op, areas, proposals.ranks(op, op.Greater(scores, _LOWEST)), overlap, count=count)
    return _tops(op, boxes, scores, kept)


def _tops(op: Builder, boxes: Value, scores: Value, kept: Value) -> list[Value]:
    """Returns the regions, each after the number of its image, and their scores."""
    return [op.Pad(op.Gather(boxes, kept), [0, 1, 0, 0]), op.Unsqueeze(op.Gather(scores, kept), [1])]


@lowers("PSROIPooling")
def position_sensitive_pooling(
    op: Builder, x: Value, rois: Value, *, spatial_scale: float, output_dim: int, group_size: int
) -> Value:
    """Each bin of a region averages channels of its own. That is a product with a mask of columns, then one of rows."""
    if min(output_dim, group_size) < 1 or image_dims(x)[1] != output_dim * group_size**2:
        raise InputError(f"it needs output_dim * group_size * group_size channels, and gets {dims(x)[1]}")
    image, *corners = op.several("Split", 5, op.Reshape(rois, [0, 5]), [1] * 5, axis=1)
    left, top, right, bottom = (op.Mul(op.Sign(c), op.Floor(op.Add(op.Abs(c), 0.5))) for c in corners)
    columns = _bin_weights(op, proposals.positions(op, x, 3), left, right, spatial_scale, group_size)
    rows = _bin_weights(op, proposals.positions(op, x, 2), top, bottom, spatial_scale, group_size)
    # The rows of all images are one axis, on which a region has weights only in its own image.
    height = op.Mul(measured(op, x, 0, 1), measured(op, x, 2, 3))
    if dims(x)[0] != 1:
        is_own = op.cast(op.Equal(op.Floor(image), proposals.positions(op, x, 0)), np.float32)
        rows = reshape_to(op, op.Mul(op.Unsqueeze(rows, [2]), op.Unsqueeze(is_own, [2])), [0, 0], height)
    maps = reshape_to(op, x, [0, output_dim, group_size, group_size], measured(op, x, 2))
    maps = op.Reshape(op.Transpose(maps, perm=(2, 3, 5, 0, 4, 1)), [0, 0, 0, -1])
    strips = reshape_to(op, op.MatMul(columns, maps), [0, 0, 0], height, [output_dim])
    bins = op.Squeeze(op.MatMul(op.Unsqueeze(rows, [1, 3]), strips), [3])
    return op.Transpose(bins, perm=(2, 3, 0, 1))


def _bin_weights(op: Builder, cells: Value, first: Value, last: Value, scale: float, count: int) -> Value:
    """Returns (bins, regions, cells): each cell's share in the average of a bin, along one axis."""
    start = op.Mul(first, scale)
    step = op.Div(op.Max(op.Sub(op.Mul(op.Add(last, 1), scale), start), 0.1), count)
    bins = np.arange(count, dtype=np.float32).reshape(-1, 1, 1)
    low, high = op.Floor(op.Add(op.Mul(step, bins), start)), op.Ceil(op.Add(op.Mul(step, bins + 1), start))
    inside = op.cast(op.And(op.GreaterOrEqual(cells, low), op.Less(cells, high)), np.float32)
    return op.Div(inside, op.Max(op.ReduceSum(inside, [2]), 1))
