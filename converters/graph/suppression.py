"""The kinds of non-maximum suppression that ONNX's own operator lacks. A box is two opposite corners."""

import math
from collections.abc import Sequence

import numpy as np

from .builder import Builder
from .control_flow import while_loop
from .tensor_lists import row_count
from .values import Value


def soft_suppression(
    op: Builder, boxes: Value, scores: Value, most: Value, least: Value, sigma: Value
) -> tuple[Value, Value]:
    """Returns the indices and the scores that Gaussian soft NMS selects among [count, 4] boxes.

    Each selected box multiplies the score of every other by exp(-iou² / (2 * sigma)), until none is above `least`.
    """
    places = op.Compress(op.Range(0, row_count(op, scores), 1), op.Greater(scores, least), axis=0)
    # One more candidate, which is never selected, keeps ArgMax from an empty tensor.
    scores = op.Pad(op.Gather(scores, places), [0, 1], -math.inf)
    first, second = op.several("Split", 2, op.Pad(op.Gather(boxes, places), [0, 0, 1, 0]), [2, 2], axis=1)
    low, high = op.Min(first, second), op.Max(first, second)
    areas = op.ReduceProd(op.Sub(high, low), [1], keepdims=0)
    numbers, rate = op.Range(0, row_count(op, scores), 1), op.Div(-0.5, sigma)

    def goes_on(op: Builder, states: Sequence[Value]) -> Value:
        ranked, _, selected, _ = states
        return op.And(op.Less(row_count(op, selected), most), op.Greater(op.ReduceMax(ranked, keepdims=0), least))

    def step(op: Builder, states: Sequence[Value]) -> Sequence[Value]:
        """A negative score rises as it decays. TensorFlow ranks it by its old value until it has come first once."""
        ranked, current, selected, selected_scores = states
        best = op.ArgMax(ranked)
        score, is_best = op.Gather(current, best), op.Equal(numbers, best)
        is_selected = op.Equal(score, op.Gather(ranked, best))
        sides = op.Sub(op.Min(high, op.Gather(high, best)), op.Max(low, op.Gather(low, best)))
        shared = op.ReduceProd(op.Relu(sides), [1], keepdims=0)
        iou = op.Div(shared, op.Sub(op.Add(areas, op.Gather(areas, best)), shared))
        decays = op.And(op.Greater(shared, 0), op.Greater(current, -math.inf))  # a factor of zero would give NaN
        decayed = op.Where(decays, op.Mul(current, op.Exp(op.Mul(op.Mul(rate, iou), iou))), current)
        current = op.Where(is_selected, op.Where(is_best, -math.inf, decayed), current)
        return [
            op.Where(is_best, current, op.Min(ranked, current)),
            current,
            op.Concat(selected, op.Compress(best, is_selected, axis=0), axis=0),
            op.Concat(selected_scores, op.Compress(score, is_selected, axis=0), axis=0),
        ]

    nothing = [op.constant(np.zeros(0, kind)) for kind in (np.int64, np.float32)]
    *_, selected, selected_scores = while_loop(op, goes_on, step, [scores, scores, *nothing])
    return op.Gather(places, selected), selected_scores


def suppression_with_own_boxes(op: Builder, boxes: Value, scores: Value, *settings: Value | None) -> Value:
    """NonMaxSuppression for boxes of shape [images, classes, count, 4]. Returns its rows of image, class and box."""
    apart = op.Unsqueeze(op.Flatten(scores, axis=2), [1])
    shape = op.Concat(op.Shape(apart, end=1), op.Shape(boxes, start=2), axis=0)
    rows = op.NonMaxSuppression(op.Reshape(boxes, shape, allowzero=1), apart, *settings)
    pairs, classes = op.Gather(rows, [0], axis=1), op.Shape(scores, start=1, end=2)
    return op.Concat(op.Div(pairs, classes), op.Mod(pairs, classes), op.Gather(rows, [2], axis=1), axis=1)
