"""Boxes: cropping them out, and suppressing those that overlap."""

import math
from collections.abc import Sequence

from ....core.errors import ProblemKind, UnsupportedError
from ....graph import Builder, Value, constant, dims, dtype, is_constant
from ....graph.suppression import soft_suppression, suppression_with_own_boxes
from .operands import FLOAT32, INT32, INT64, Size, calculate, elements, joined, padded, scalar, size_of, vector
from .registry import lowers


@lowers("CropAndResize")
def crop_and_resize(
    op: Builder,
    images: Value,
    boxes: Value,
    image_of_box: Value,
    crop_size: Value,
    *,
    method: str = "bilinear",
    extrapolation_value: float = 0.0,
) -> Value:
    """Gathers each sample's pixels. ONNX's RoiAlign and GridSample treat the edges in other ways."""
    height, width = (scalar(op, joined(op, [size_of(op, images, axis)])) for axis in (1, 2))
    pixels = op.Flatten(op.cast(images, FLOAT32), axis=3)
    rows, columns = elements(op, crop_size)
    y, y_inside = _samples(op, boxes, 0, height, rows, [2])
    x, x_inside = _samples(op, boxes, 1, width, columns, [1])
    first_row = op.Mul(op.Unsqueeze(op.cast(image_of_box, INT64), [1, 2]), height)

    def at(row: Value, column: Value) -> Value:
        return op.Gather(pixels, op.Add(op.Mul(op.Add(first_row, op.cast(row, INT64)), width), op.cast(column, INT64)))

    def between(low: Value, high: Value, position: Value) -> Value:
        return op.Add(low, op.Mul(op.Sub(high, low), op.Unsqueeze(op.Sub(position, op.Floor(position)), [3])))

    if method == "nearest":
        crops = at(*(op.Sub(op.Floor(op.Mul(each, 2)), op.Floor(each)) for each in (y, x)))
    else:
        top, bottom = (between(at(row, op.Floor(x)), at(row, op.Ceil(x)), x) for row in (op.Floor(y), op.Ceil(y)))
        crops = between(top, bottom, y)
    return op.Where(op.Unsqueeze(op.And(y_inside, x_inside), [3]), crops, extrapolation_value)


def _samples(op: Builder, boxes: Value, side: int, size: Value, count: Size, across: list[int]) -> Sequence[Value]:
    """Where each box is sampled along one axis, and whether that is in the image. A lone sample is in the middle."""
    start, stop = (op.Gather(boxes, [index], axis=1) for index in (side, side + 2))
    last, number = op.cast(op.Sub(size, 1), FLOAT32), scalar(op, joined(op, [count]))
    step = op.Div(op.Mul(op.Sub(stop, start), last), op.cast(op.Max(op.Sub(number, 1), 1), FLOAT32))
    spread = op.Add(op.Mul(start, last), op.Mul(op.cast(op.Range(0, number, 1), FLOAT32), step))
    if not isinstance(count, int) or count == 1:
        spread = op.Where(op.Equal(number, 1), op.Mul(op.Mul(op.Add(start, stop), 0.5), last), spread)
    positions = op.Unsqueeze(spread, across)
    inside = op.And(op.GreaterOrEqual(positions, 0), op.LessOrEqual(positions, last))
    return op.Where(inside, positions, 0), inside


def _selected(op: Builder, boxes: Value, scores: Value, most: Value, overlap: Value, least: Value | None) -> Value:
    """Rows of image, class and box."""
    thresholds = [each and op.Reshape(op.cast(each, FLOAT32), [1]) for each in (overlap, least)]
    return op.NonMaxSuppression(op.cast(boxes, FLOAT32), op.cast(scores, FLOAT32), vector(op, most), *thresholds)


def _selected_boxes(
    op: Builder, boxes: Value, scores: Value, most: Value, overlap: Value, least: Value | None
) -> Value:
    """Returns the indices that are selected among the boxes of one image and one class."""
    return op.Gather(
        _selected(op, op.Unsqueeze(boxes, [0]), op.Unsqueeze(scores, [0, 1]), most, overlap, least), 2, axis=1
    )


@lowers("NonMaxSuppressionV2", "NonMaxSuppressionV3")
def suppress(
    op: Builder, boxes: Value, scores: Value, most: Value, overlap: Value, least: Value | None = None
) -> Value:
    if least is not None and not (is_constant(least) and constant(least) == -math.inf):
        return op.cast(_selected_boxes(op, boxes, scores, most, overlap, least), INT32)
    # OpenCV takes no negative threshold. Without one, NaN and -inf rank last, and are dropped afterwards.
    counts = op.Greater(scores, -math.inf)
    chosen = _selected_boxes(op, boxes, op.Where(counts, scores, -math.inf), most, overlap, None)
    return op.cast(op.Gather(chosen, op.Reshape(op.NonZero(op.Gather(counts, chosen)), [-1])), INT32)


@lowers("NonMaxSuppression")
def suppress_v1(op: Builder, boxes: Value, scores: Value, most: Value, *, iou_threshold: float = 0.5) -> Value:
    return suppress(op, boxes, scores, most, op.constant(iou_threshold))


@lowers("NonMaxSuppressionV5")
def suppress_with_scores(
    op: Builder,
    boxes: Value,
    scores: Value,
    most: Value,
    overlap: Value,
    least: Value,
    softness: Value | None = None,
    *,
    pad_to_max_output_size: bool = False,
    soft_with_threshold: bool = False,
) -> Sequence[Value]:
    """`soft_with_threshold` is set where the graph's producer applied `overlap` to soft suppression too."""
    if softness is not None and constant(softness).item() > 0:
        if soft_with_threshold and not (is_constant(overlap) and constant(overlap).item() >= 1):
            raise UnsupportedError(
                "the TensorFlow that saved it applies the IoU threshold in soft suppression, and TensorFlow 2.5 and "
                "later ignore it. To ignore it, pin the node's fourth input to 1 with --set",
                kind=ProblemKind.INEXACT,
            )
        numbers = (op.cast(each, FLOAT32) for each in (least, softness))
        limit = op.cast(scalar(op, most), INT64)
        indices, kept = soft_suppression(op, op.cast(boxes, FLOAT32), op.cast(scores, FLOAT32), limit, *numbers)
        results = [op.cast(indices, INT32), op.cast(kept, dtype(scores))]
    else:
        indices = suppress(op, boxes, scores, most, overlap, least)
        results = [indices, op.Gather(scores, indices)]
    count = size_of(op, indices, 0)
    if pad_to_max_output_size:
        missing = calculate(op, "Sub", elements(op, most)[0], count)
        results = [op.Reshape(padded(op, x, [(0, missing)]), vector(op, most)) for x in results]
    return [*results, op.cast(scalar(op, joined(op, [count])), INT32)]


@lowers("NonMaxSuppressionV4")
def suppress_with_count(op: Builder, *inputs: Value, pad_to_max_output_size: bool = False) -> Sequence[Value]:
    return suppress_with_scores(op, *inputs, pad_to_max_output_size=pad_to_max_output_size)[::2]


@lowers("CombinedNonMaxSuppression")
def suppress_by_class(
    op: Builder,
    boxes: Value,
    scores: Value,
    most_of_a_class: Value,
    most: Value,
    overlap: Value,
    least: Value,
    *,
    pad_per_class: bool = False,
    clip_boxes: bool = True,
) -> Sequence[Value]:
    """The best survivors of all classes in each image, then zeros: boxes, scores, classes, and how many there are."""
    scores, is_shared = op.Transpose(scores, perm=[0, 2, 1]), dims(boxes)[2] == 1
    if is_shared:
        boxes = op.Squeeze(boxes, [2])
        rows = _selected(op, boxes, scores, most_of_a_class, overlap, least)
    else:
        boxes = op.Expand(op.Transpose(boxes, perm=[0, 2, 1, 3]), op.Concat(op.Shape(scores), [4], axis=0))
        settings = vector(op, most_of_a_class), op.Reshape(overlap, [1]), op.Reshape(least, [1])
        rows = suppression_with_own_boxes(op, boxes, scores, *settings)
        boxes = op.Reshape(boxes, [0, -1, 4])
    (total,), box_count = elements(op, most), joined(op, [size_of(op, scores, 2)])
    if pad_per_class:
        total = calculate(
            op, "Min", total, calculate(op, "Mul", elements(op, most_of_a_class)[0], size_of(op, scores, 1))
        )
    nothing = op.Expand(op.constant(-math.inf), op.Shape(scores))
    survivors = op.Flatten(op.ScatterND(nothing, rows, op.GatherND(scores, rows)))
    best, places = op.several("TopK", 2, padded(op, survivors, [(0, 0), (0, total)], -math.inf), joined(op, [total]))
    found = op.Greater(best, -math.inf)
    chosen = op.GatherND(boxes, op.Unsqueeze(op.Mod(places, op.Shape(boxes, start=1, end=2)), [2]), batch_dims=1)
    return [
        op.Where(op.Unsqueeze(found, [2]), op.Clip(chosen, 0, 1) if clip_boxes else chosen, 0),
        op.Where(found, best, 0),
        op.Where(found, op.cast(op.Div(places, box_count), dtype(best)), 0),
        op.ReduceSum(op.cast(found, INT32), [1], keepdims=0),
    ]
