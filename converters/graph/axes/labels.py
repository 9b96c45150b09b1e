"""Which axes each operator carries from its inputs to its results, without mixing what lies along them.

A rule labels axes, as an einsum does. An axis labelled None is worked along, and so is all of an unlisted tensor.
"""

from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Any, NamedTuple, TypeAlias

from ...core.op_table import OpTable
from ..values import Node, Value, attributes, constant, dims, is_constant, operands, rank
from .arguments import constant_operand, data_inputs, drops_axes, named_axes, takes_any_layout
from .op_types import AXES_IN_PLACE, ELEMENTWISE, PER_IMAGE

Labels: TypeAlias = Sequence[Hashable]


class AxisLabels(NamedTuple):
    """A label for each axis of each tensor. Axes that share one run in step."""

    inputs: Sequence[Labels]
    outputs: Sequence[Labels]


_labels = OpTable[Callable[..., AxisLabels | None]]()
"""A rule gets the node, and its attributes as keywords."""

_TO_THE_END = (1 << 31) - 1


def axis_labels(node: Node) -> AxisLabels | None:
    """Returns the labels of a node's axes, or None if it may mix any of them."""
    if rule := _labels.get(node.op_type):
        return rule(node, **attributes(node))
    return _along_named_axes(node) if takes_any_layout(node) else None


def source_axes(node: Node) -> Sequence[int] | None:
    """Returns for each axis of the result the axis of the data that it comes from, or None if that is not known.

    It is for a node that keeps the rank. An axis counts even if the node mixes or resizes it.
    """
    if node.op_type == "Transpose":
        return tuple(attributes(node)["perm"])
    is_in_place = node.op_type in AXES_IN_PLACE or node.op_type == "Identity" or takes_any_layout(node)
    return range(rank(node.outputs[0])) if is_in_place else None


def _all(x: Value | None, but: Iterable[int] = ()) -> list[int | None]:
    """Labels the axes of `x` by their place from the end, as broadcasting aligns them."""
    count = 0 if x is None else rank(x)
    worked = {axis % count for axis in but} if count else ()
    return [None if axis in worked else axis - count for axis in range(count)]


def _along(node: Node, axes: Iterable[int] | None, inputs: int = 1) -> AxisLabels | None:
    """Labels a node that works along `axes`, and leaves the rank as it is."""
    if axes is None:
        return None
    labels = _all(node.inputs[0], but=axes)
    return AxisLabels([labels] * inputs, [labels] * len(node.outputs))


def _reducing(node: Node, axes: Iterable[int] | None) -> AxisLabels | None:
    """Labels a node whose result lacks `axes`."""
    if not axes:
        return None
    labels = _all(node.inputs[0], but=axes)
    return AxisLabels([labels], [[label for label in labels if label is not None]])


def _along_named_axes(node: Node) -> AxisLabels | None:
    axes = named_axes(node)
    return _reducing(node, axes) if drops_axes(node) else _along(node, axes, len(data_inputs(node)))


@_labels(*ELEMENTWISE, "Identity")
def _elementwise(node: Node, **_: Any) -> AxisLabels:
    return AxisLabels(list(map(_all, node.inputs)), [_all(node.outputs[0])])


@_labels("QuantizeLinear", "DequantizeLinear")
def _quantization(node: Node, axis: int = 1, **_: Any) -> AxisLabels | None:
    return _along(node, [] if dims(operands(node)[1]) in ((), (1,)) else [axis])


@_labels(*PER_IMAGE)
def _on_each_image(node: Node, training_mode: int = 0, **_: Any) -> AxisLabels | None:
    """Labels only the first result: the second of a MaxPool counts places across the whole batch."""
    return None if training_mode else AxisLabels([["batch"]], [["batch"]])


@_labels("GridSample")
def _grid_sample(node: Node, **_: Any) -> AxisLabels:
    return AxisLabels([["batch"], ["batch"]], [["batch"]])


@_labels("LayerNormalization")
def _layer_norm(node: Node, axis: int = -1, **_: Any) -> AxisLabels:
    x = operands(node)[0]
    labels = _all(x, but=range(axis % rank(x), rank(x)))
    return AxisLabels([labels, *map(_all, node.inputs[1:])], [labels])


@_labels("MeanVarianceNormalization")
def _mean_variance_norm(node: Node, axes: Sequence[int] = (0, 2, 3)) -> AxisLabels | None:
    return _along(node, axes)


@_labels("Transpose")
def _transpose(node: Node, perm: Sequence[int]) -> AxisLabels:
    return AxisLabels([range(len(perm))], [perm])


@_labels("Squeeze")
def _squeeze(node: Node) -> AxisLabels | None:
    """Without axes, it would take the batch axis of a single example too."""
    return _reducing(node, constant_operand(node, 1))


@_labels("Unsqueeze")
def _unsqueeze(node: Node) -> AxisLabels | None:
    if (axes := constant_operand(node, 1)) is None:
        return None
    labels = _all(node.outputs[0], but=axes)
    return AxisLabels([[label for label in labels if label is not None]], [labels])


@_labels("Slice")
def _slice(node: Node) -> AxisLabels | None:
    x, axes = operands(node)[0], named_axes(node)
    starts, ends = constant_operand(node, 1), constant_operand(node, 2)
    steps = constant_operand(node, 4, [1] * len(axes or ()))
    if axes is None or starts is None or ends is None or steps is None:
        return _along(node, axes)
    sizes = [size if isinstance(size := dims(x)[axis], int) else _TO_THE_END for axis in axes]
    cuts = zip(axes, starts, ends, steps, sizes, strict=True)
    return _along(node, [axis for axis, start, end, step, size in cuts if start or end < size or step != 1])


@_labels("Pad")
def _pad(node: Node, **_: Any) -> AxisLabels | None:
    pads, axes = constant_operand(node, 1), named_axes(node)
    if pads is None or axes is None:
        return _along(node, axes)
    return _along(node, [axis for index, axis in enumerate(axes) if pads[index] or pads[index + len(axes)]])


@_labels("Tile")
def _tile(node: Node) -> AxisLabels | None:
    repeats = constant_operand(node, 1)
    return _along(node, repeats and [axis for axis, count in enumerate(repeats) if count != 1])


@_labels("Resize")
def _resize(node: Node, axes: Sequence[int] | None = None, **settings: Any) -> AxisLabels | None:
    if settings.get("coordinate_transformation_mode") == "tf_crop_and_resize" or "keep_aspect_ratio_policy" in settings:
        return _along(node, axes)
    x, scales = operands(node)[0], node.inputs[2]
    axes = range(rank(x)) if axes is None else axes
    if scales is not None and is_constant(scales) and constant(scales).size:
        return _along(node, [axis for axis, scale in zip(axes, constant(scales), strict=True) if scale != 1])
    return _along(node, [axis for axis in axes if dims(x)[axis] != dims(node.outputs[0])[axis]])


@_labels("Gather")
def _gather(node: Node, axis: int = 0) -> AxisLabels:
    data, indices = _all(node.inputs[0], but=[axis]), range(rank(operands(node)[1]))
    place = data.index(None)
    return AxisLabels([data, indices], [[*data[:place], *indices, *data[place + 1 :]]])


@_labels("OneHot")
def _one_hot(node: Node, axis: int = -1) -> AxisLabels:
    labels = _all(node.outputs[0], but=[axis])
    return AxisLabels([[label for label in labels if label is not None]], [labels])


@_labels("Gemm")
def _gemm(node: Node, **settings: Any) -> AxisLabels:
    a, b = [-2, None], [None, -1]
    inputs = [a[::-1] if settings.get("transA") else a, b[::-1] if settings.get("transB") else b]
    return AxisLabels([*inputs, *map(_all, node.inputs[2:])], [[-2, -1]])


@_labels("MatMul", "MatMulInteger")
def _matmul(node: Node) -> AxisLabels | None:
    a, b = operands(node)[:2]
    if rank(b) == 1:
        return AxisLabels([_all(a, but=[-1])], [_all(a)[:-1]])
    return None if rank(a) == 1 else AxisLabels([_all(a, but=[-1]), _all(b, but=[-2])], [_all(node.outputs[0])])


@_labels("Einsum")
def _einsum(node: Node, equation: str) -> AxisLabels | None:
    left, arrow, right = equation.replace(" ", "").partition("->")

    def labels(term: str, x: Value) -> list[Hashable]:
        before, dots, after = term.partition("...")
        return [*before, *range(len(before + after) - rank(x) if dots else 0, 0), *after]

    inputs = list(map(labels, left.split(","), operands(node)))
    return AxisLabels(inputs, [labels(right, node.outputs[0])]) if arrow else None


@_labels("LSTM", "GRU", "RNN")
def _recurrent(node: Node, layout: int = 0, **_: Any) -> AxisLabels:
    state = ["batch"] if layout else [None, "batch"]
    steps = ["batch"] if layout else [None, None, "batch"]
    return AxisLabels([state, [], [], [], ["batch"], state, state], [steps, state, state])


@_labels("ReverseSequence")
def _reverse_sequence(node: Node, batch_axis: int = 1, **_: Any) -> AxisLabels:
    labels = [None] * batch_axis + ["batch"]
    return AxisLabels([labels, ["batch"]], [labels])
