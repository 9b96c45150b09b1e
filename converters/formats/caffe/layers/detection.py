"""SSD's two layers: the boxes that it starts from, and the detections that it ends with."""

import numpy as np

from ....core.errors import InputError, UnsupportedError
from ....core.limits import MAX_IMPLIED_BYTES, check_tensor
from ....graph import Builder, Floats, Value, dims, rank
from ....graph.proposals import best, halves, positions
from ..priors import cell_priors
from ..sizes import image_dims, measured, product, require_same
from ..store import LayerContext
from .registry import lowers

_LOWEST = float(np.finfo(np.float32).min)
_MOST_CLASSES = 100_000


# `cell_priors` reads these.
_CELL_FIELDS = ("min_size", "max_size", "aspect_ratio", "flip", "offset", "offset_h", "offset_w", "width", "height")


@lowers("PriorBox", "PriorBoxClustered", ignores=_CELL_FIELDS)
def prior_box(
    op: Builder,
    x: Value,
    image: Value,
    *,
    layer: LayerContext,
    clip: bool | None = None,
    variance: Floats = (0.1,),
    img_size: int = 0,
    img_h: int = 0,
    img_w: int = 0,
    step: float = 0,
    step_h: float = 0,
    step_w: float = 0,
) -> Value:
    """(1, 2, 4 * boxes): the corners, as shares of the image, and then their variances. For fixed sizes, a constant."""
    if len(variance) not in (1, 4):
        raise InputError("it needs one variance or four")
    block, is_clustered = layer.source.message.prior_box_param, layer.source.op == "PriorBoxClustered"
    reading = "ssd" if is_clustered else layer.dialect.priors
    priors = cell_priors({field.name: value for field, value in block.ListFields()}, reading)
    if clip is None:  # TextBoxes and OpenCV clip unless told not to
        clip = reading == "textboxes" or (not is_clustered and bool(block.offset_h or block.width))
    sizes, offsets, shifts = (np.array(column, np.float32) for column in zip(*priors, strict=True))
    fixed_sizes = [size for size in image_dims(x)[2:] if isinstance(size, int)]
    check_tensor("its top", [*fixed_sizes, len(priors)], 32, MAX_IMPLIED_BYTES)
    image_dims(image)
    corners = []
    for side, given_extent, given_step in (
        (0, img_w or img_size, step_w or step),
        (1, img_h or img_size, step_h or step),
    ):
        axis, half = 3 - side, sizes[:, side] / 2
        extent = op.constant([float(given_extent)]) if given_extent else _length(op, image, axis)
        stride = given_step or op.Div(extent, _length(op, x, axis))
        cells = op.Reshape(positions(op, x, axis), [-1] + [1] * (5 - axis))
        centres = op.Mul(op.Add(cells, offsets[:, side, None]), stride)
        corners.append(op.Div(op.Add(centres, np.stack([-half, half], axis=1) + shifts[:, side, None]), extent))
    # Across is (W, boxes, 2) and down is (H, 1, boxes, 2). Interleaved, they are x1, y1, x2, y2.
    across = op.Mul(op.Unsqueeze(corners[0], [-1]), [1, 0])
    down = op.Mul(op.Unsqueeze(corners[1], [-1]), [0, 1])
    boxes = op.Reshape(op.Add(across, down), [1, 1, -1, 4])
    boxes = _clipped(op, boxes) if clip else boxes
    variances = op.Add(op.Mul(boxes, 0), list(variance))
    return op.Reshape(op.Concat(boxes, variances, axis=1), [1, 2, -1])


def _length(op: Builder, x: Value, axis: int) -> Value:
    return op.cast(measured(op, x, axis, axis + 1), np.float32)


def _clipped(op: Builder, boxes: Value, last: Value | int = 1) -> Value:
    return op.Min(op.Max(boxes, 0), last)


@lowers("DetectionOutput")
def detection_output(
    op: Builder,
    offsets: Value,
    confidences: Value,
    priors: Value,
    image: Value | None = None,
    *,
    num_classes: int,
    share_location: bool = True,
    background_label_id: int = 0,
    code_type: str = "CORNER",
    variance_encoded_in_target: bool = False,
    confidence_threshold: float | None = None,
    nms_threshold: float = 0.3,
    top_k: int = -1,
    eta: float = 1,
    keep_top_k: int = -1,
    clip: bool = False,
    normalized_bbox: bool = True,
) -> Value:
    """(1, 1, n, 7): rows of image, label, score and corners, ordered by image, then label, then falling score.

    Without `normalized_bbox`, boxes are in pixels and include their last one. OpenCV ends Faster R-CNN so.
    """
    if eta < 1 and nms_threshold > 0.5:  # SSD lowers no other threshold
        raise UnsupportedError("ONNX cannot lower an nms_threshold as it goes: delete nms_param.eta")
    if (image is not None and normalized_bbox) or (image is None and clip and not normalized_bbox):
        raise UnsupportedError("a fourth bottom is the image to clip to, and goes with normalized_bbox: false")
    if confidence_threshold is None:
        confidence_threshold = _LOWEST if normalized_bbox else 0.0  # SSD's default, or OpenCV's
    labels = [label for label in range(min(num_classes, _MOST_CLASSES + 1)) if label != background_label_id]
    if not labels or num_classes > _MOST_CLASSES or rank(priors) < 3:
        raise InputError(
            f"it needs priors of three axes, and from 1 to {_MOST_CLASSES:,} classes beside the background"
        )
    box_sets, count = 1 if share_location else num_classes, product(dims(priors)[2:])
    require_same(op, dims(offsets)[:1], dims(confidences)[:1])
    if isinstance(count, int):
        found = [product(dims(blob)[1:]) for blob in (offsets, confidences)]
        if isinstance(found[0], int) and found[0] != count * box_sets:
            raise InputError(
                f"it gets {count // 4:,} priors, and offsets for {found[0] // (4 * box_sets):,}. "
                "Was the net made for a fork whose PriorBox gives other boxes? Then write a --plugin for that layer"
            )
        require_same(op, found, [count * box_sets, count // 4 * num_classes])

    moves = op.Reshape(offsets, [0, -1, box_sets, 4])
    boxes = _decoded(op, moves, priors, code_type, variance_encoded_in_target, normalized_bbox)
    if clip:
        last = 1 if image is None else op.Sub(op.cast(op.Gather(op.Shape(image), [3, 2, 3, 2]), np.float32), 1)
        boxes = _clipped(op, boxes, last)
    boxes = op.Reshape(boxes, [0, -1, 4])
    scores = op.Gather(op.Transpose(op.Reshape(confidences, [0, -1, num_classes]), perm=(0, 2, 1)), labels, axis=1)

    # The candidates of each image and label, best first: scores (N, labels, K) and boxes (N, labels * K, 4).
    scores, places = best(op, scores, top_k)
    if not share_location:
        places = op.Add(op.Mul(places, box_sets), np.array(labels)[:, None])
    places = op.Reshape(places, [0, -1, 1])
    boxes = op.GatherElements(boxes, op.Concat(*[places] * 4, axis=2), axis=1)

    areas = boxes if normalized_bbox else op.Add(boxes, [0, 0, 1, 1])
    kept = _survivors(
        op, areas, scores, nms_threshold, confidence_threshold, may_be_inverted=code_type != "CENTER_SIZE"
    )
    if keep_top_k > -1:
        kept = _at_most(op, kept, op.Flatten(scores), keep_top_k)
    return _rows(op, kept, labels, scores, boxes)


def _decoded(
    op: Builder, moves: Value, priors: Value, code_type: str, variance_is_applied: bool, is_normalized: bool
) -> Value:
    """`moves` and the result are (N, priors, sets of boxes, 4)."""
    first_image = op.Gather(priors, 0)
    corners = op.Reshape(op.Gather(first_image, 0), [-1, 1, 4])
    if not variance_is_applied:
        require_same(op, dims(priors)[1:2], [2])
        moves = op.Mul(moves, op.Reshape(op.Gather(first_image, 1), [-1, 1, 4]))
    low, high = halves(op, corners if is_normalized else op.Add(corners, [0, 0, 1, 1]))
    size = op.Sub(high, low)
    if code_type == "CENTER_SIZE":
        shift, growth = halves(op, moves)
        centre = op.Add(op.Mul(shift, size), op.Mul(op.Add(low, high), 0.5))
        reach = op.Mul(op.Exp(growth), op.Mul(size, 0.5))
        return op.Concat(op.Sub(centre, reach), op.Add(centre, reach), axis=3)
    return op.Add(corners, moves if code_type == "CORNER" else op.Mul(moves, op.Concat(size, size, axis=2)))


def _survivors(
    op: Builder, boxes: Value, scores: Value, overlap: float, threshold: float, may_be_inverted: bool
) -> Value:
    """(N, labels * K): 1 for each candidate that passes the threshold and is not suppressed, else 0."""
    if may_be_inverted:  # such a box overlaps nothing in SSD, but ONNX would turn it the right way round
        low, high = halves(op, boxes)
        boxes = op.Concat(low, op.Max(low, high), axis=2)
    count = measured(op, scores, 2)
    separate_boxes = op.Reshape(boxes, op.Concat([-1], count, [4], axis=0))
    separate_scores = op.Reshape(scores, op.Concat([-1, 1], count, axis=0))
    chosen = op.NonMaxSuppression(separate_boxes, separate_scores, count, [overlap], [threshold])
    places = op.Add(op.Mul(op.Gather(chosen, 0, axis=1), count), op.Gather(chosen, 2, axis=1))
    flat = op.Flatten(scores)
    marks = op.ScatterElements(_filled(op, op.Reshape(flat, [-1]), 0), places, _filled(op, places, 1))
    return op.Reshape(marks, op.Shape(flat))


def _at_most(op: Builder, kept: Value, scores: Value, count: int) -> Value:
    _, places = best(op, op.Where(op.Greater(kept, 0), scores, _LOWEST), count)
    return op.Mul(kept, op.ScatterElements(_filled(op, kept, 0), places, _filled(op, places, 1), axis=1))


def _rows(op: Builder, kept: Value, labels: list[int], scores: Value, boxes: Value) -> Value:
    """If no image has a detection, SSD gives each one a row of its number and six times -1."""
    images, zeros = op.Reshape(positions(op, scores, 0), [-1, 1]), _filled(op, scores, 0)
    columns = [op.Add(zeros, op.Unsqueeze(images, [2])), op.Add(zeros, [[label] for label in labels]), scores]
    rows = op.Concat(*(op.Reshape(column, [-1, 1]) for column in columns), op.Reshape(boxes, [-1, 4]), axis=1)
    blanks = op.Add(op.Mul(images, [1] + [0] * 6), [0] + [-1] * 6)
    kept = op.Reshape(kept, [-1])
    none_found = op.Sub(_filled(op, op.Reshape(images, [-1]), 1), op.ReduceMax(kept))
    chosen = op.Reshape(op.NonZero(op.Concat(kept, none_found, axis=0)), [-1])
    return op.Reshape(op.Gather(op.Concat(rows, blanks, axis=0), chosen), [1, 1, -1, 7])


def _filled(op: Builder, like: Value, number: float) -> Value:
    return op.Expand(op.constant(float(number)), op.Shape(like))
