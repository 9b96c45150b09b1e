"""Folds explicit zero padding into the window that follows it."""

from dataclasses import replace
from operator import add
from typing import Any

from ..graph import (
    Builder,
    Node,
    Value,
    Window,
    attributes,
    constant,
    ints,
    is_constant,
    operands,
    producer,
    sole_producer,
)
from ..graph.axes import apply_untransposed
from ..graph.rewriting import Rules
from ..graph.values import known_dims
from ..weights.layouts import inverse

rewrites = Rules()


@rewrites("Conv")
def pad_after_transposing(op: Builder, y: Value, *weights: Value, **settings: Any) -> Value | None:
    """Conv(Transpose(Pad(x)))  ->  Conv(Pad(Transpose(x))), so that the padding of an NHWC input can fold too."""
    transpose = sole_producer(y, "Transpose")
    pad = transpose and sole_producer(operands(transpose)[0], "Pad")
    if transpose is None or pad is None or len(pad.inputs) > 3:
        return None
    perm = attributes(transpose)["perm"]
    (padded,) = apply_untransposed(op, pad, [op.Transpose(pad.inputs[0], perm=perm)], inverse(perm))
    return op.Conv(padded, *weights, **settings)


@rewrites("Conv", "MaxPool", whole_node=True)
def fold_padding(op: Builder, node: Node) -> Value | None:
    """Conv(Pad(x))  ->  Conv(x), with wider pads. So for MaxPool, after a ReLU: there a zero never wins."""
    padded, *weights = operands(node)
    pad, settings = producer(padded, "Pad"), attributes(node)
    if pad is None or (sides := spatial_zero_padding(pad)) is None or not all(map(known_dims, (padded, *weights))):
        return None
    x, window = operands(pad)[0], Window.of(node)
    if window.auto_pad or settings.get("ceil_mode") or len(node.outputs) > 1:
        return None
    before, after = tuple(map(add, window.before, sides[0])), tuple(map(add, window.after, sides[1]))
    if node.op_type == "MaxPool":
        always_sees_input = all(max(sides) < size for *sides, size in zip(before, after, window.kernel, strict=True))
        if not (producer(x, "Relu") and always_sees_input and max(window.dilations) == 1):
            return None
    settings.pop("auto_pad", None)
    return op.apply(node.op_type, x, *weights, **settings | replace(window, before=before, after=after).attributes())


def spatial_zero_padding(pad: Node) -> tuple[tuple[int, ...], tuple[int, ...]] | None:
    """Returns how many zeros a Pad puts before and after each spatial axis, if it does nothing else."""
    _, amounts, *rest = operands(pad)
    is_filled = attributes(pad).get("mode", "constant") == "constant"
    if not is_filled or len(rest) > 1 or not all(map(is_constant, pad.inputs[1:])):
        return None
    pads = ints(amounts)
    before, after = pads[: len(pads) // 2], pads[len(pads) // 2 :]
    if any(constant(fill).any() for fill in rest) or min(pads) < 0 or any(before[:2] + after[:2]):
        return None
    return before[2:], after[2:]
