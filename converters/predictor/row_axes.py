"""Which axes each operator carries from its inputs to its results, without mixing what lies along them.

A rule labels axes, as an einsum does. An axis labelled None is worked along, and so is all of an unlisted tensor.
"""

from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Any, NamedTuple, TypeAlias

from ..core.tables import table
from ..graph import Node, Value, attributes, constant, dims, ints, is_constant, operands, rank

Labels: TypeAlias = Sequence[Hashable]


class Axes(NamedTuple):
    inputs: Sequence[Labels]
    outputs: Sequence[Labels]


Rule: TypeAlias = Callable[..., Axes | None]
RULES: dict[str, Rule] = {}
"""A rule gets the node, and its attributes as keywords."""

_TO_THE_END = (1 << 31) - 1


def _labels(*op_types: str) -> Callable[[Rule], Rule]:
    def register(rule: Rule) -> Rule:
        RULES.update(dict.fromkeys(op_types, rule))
        return rule

    return register


def axes_of(node: Node) -> Axes | None:
    rule = RULES.get(node.op_type)
    return rule(node, **attributes(node)) if rule else None


def _all(x: Value | None, but: Iterable[int] = ()) -> list[int | None]:
    """Counted from the end, as broadcasting aligns them."""
    count = 0 if x is None else rank(x)
    worked = {axis % count for axis in but} if count else ()
    return [None if axis in worked else axis - count for axis in range(count)]


def _along(node: Node, axes: Iterable[int] | None, inputs: int = 1) -> Axes | None:
    """It works along `axes`, and leaves the rank as it is."""
    if axes is None:
        return None
    labels = _all(node.inputs[0], but=axes)
    return Axes([labels] * inputs, [labels] * len(node.outputs))


def _given(node: Node, index: int, default: Iterable[int] = ()) -> tuple[int, ...] | None:
    """An optional operand. None if it is known only at run time."""
    x = node.inputs[index] if index < len(node.inputs) else None
    return tuple(default) if x is None else ints(x) if is_constant(x) else None


@_labels(*table("operators")["elementwise"], "Identity")
def _elementwise(node: Node, **_: Any) -> Axes:
    return Axes(list(map(_all, node.inputs)), [_all(node.outputs[0])])


@_labels("QuantizeLinear", "DequantizeLinear")
def _quantization(node: Node, axis: int = 1, **_: Any) -> Axes | None:
    return _along(node, [] if dims(operands(node)[1]) in ((), (1,)) else [axis])


@_labels(
    "Conv", "ConvTranspose", "ConvInteger", "QLinearConv", "MaxPool", "AveragePool", "LpPool", "GlobalMaxPool",
    "GlobalAveragePool", "GlobalLpPool", "LRN", "BatchNormalization", "InstanceNormalization", "GroupNormalization",
    "DepthToSpace", "SpaceToDepth", "Col2Im",
)  # fmt: skip
def _on_each_image(node: Node, training_mode: int = 0, **_: Any) -> Axes | None:
    """A MaxPool's second result counts places across the whole batch."""
    return None if training_mode else Axes([["batch"]], [["batch"]])


@_labels("GridSample")
def _grid_sample(node: Node, **_: Any) -> Axes:
    return Axes([["batch"], ["batch"]], [["batch"]])


@_labels("Softmax", "LogSoftmax", "Hardmax", "LpNormalization", "TopK")
def _along_last(node: Node, axis: int = -1, **_: Any) -> Axes | None:
    return _along(node, [axis])


@_labels("Split")
def _split(node: Node, axis: int = 0, **_: Any) -> Axes | None:
    return _along(node, [axis])


@_labels("Concat")
def _concat(node: Node, axis: int) -> Axes | None:
    return _along(node, [axis], len(node.inputs))


@_labels("CumSum")
def _running_sum(node: Node, **_: Any) -> Axes | None:
    return _along(node, _given(node, 1))


@_labels("LayerNormalization")
def _layer_norm(node: Node, axis: int = -1, **_: Any) -> Axes:
    x = operands(node)[0]
    labels = _all(x, but=range(axis % rank(x), rank(x)))
    return Axes([labels, *map(_all, node.inputs[1:])], [labels])


@_labels("MeanVarianceNormalization")
def _mean_variance_norm(node: Node, axes: Sequence[int] = (0, 2, 3)) -> Axes | None:
    return _along(node, axes)


@_labels(*table("operators")["reductions"], "ArgMax", "ArgMin")
def _reduction(node: Node, axis: int = 0, keepdims: int = 1, **_: Any) -> Axes | None:
    axes = [axis] if node.op_type.startswith("Arg") else _given(node, 1)
    if not axes:
        return None
    labels = _all(node.inputs[0], but=axes)
    return Axes([labels], [[label for label in labels if keepdims or label is not None]])


@_labels("Transpose")
def _transpose(node: Node, perm: Sequence[int]) -> Axes:
    return Axes([range(len(perm))], [perm])


@_labels("Squeeze")
def _squeeze(node: Node) -> Axes | None:
    """Without axes, it would take the batch axis of a single example too."""
    return _reduction(node, keepdims=0)


@_labels("Unsqueeze")
def _unsqueeze(node: Node) -> Axes | None:
    if (axes := _given(node, 1)) is None:
        return None
    labels = _all(node.outputs[0], but=axes)
    return Axes([[label for label in labels if label is not None]], [labels])


@_labels("Slice")
def _slice(node: Node) -> Axes | None:
    x, starts, ends = operands(node)[0], _given(node, 1), _given(node, 2)
    if not isinstance(count := dims(operands(node)[1])[0], int):
        return None
    axes, steps = _given(node, 3, range(count)), _given(node, 4, [1] * count)
    if axes is None or starts is None or ends is None or steps is None:
        return _along(node, axes)
    sizes = [size if isinstance(size := dims(x)[axis], int) else _TO_THE_END for axis in axes]
    cuts = zip(axes, starts, ends, steps, sizes, strict=True)
    return _along(node, [axis for axis, start, end, step, size in cuts if start or end < size or step != 1])


@_labels("Pad")
def _pad(node: Node, **_: Any) -> Axes | None:
    pads, axes = _given(node, 1), _given(node, 3, range(rank(operands(node)[0])))
    if pads is None or axes is None:
        return _along(node, axes)
    return _along(node, [axis for index, axis in enumerate(axes) if pads[index] or pads[index + len(axes)]])


@_labels("Tile")
def _tile(node: Node) -> Axes | None:
    repeats = _given(node, 1)
    return _along(node, repeats and [axis for axis, count in enumerate(repeats) if count != 1])


@_labels("Resize")
def _resize(node: Node, axes: Sequence[int] | None = None, **settings: Any) -> Axes | None:
    if settings.get("coordinate_transformation_mode") == "tf_crop_and_resize" or "keep_aspect_ratio_policy" in settings:
        return _along(node, axes)
    x, scales = operands(node)[0], node.inputs[2]
    axes = range(rank(x)) if axes is None else axes
    if scales is not None and is_constant(scales) and constant(scales).size:
        return _along(node, [axis for axis, scale in zip(axes, constant(scales), strict=True) if scale != 1])
    return _along(node, [axis for axis in axes if dims(x)[axis] != dims(node.outputs[0])[axis]])


@_labels("Gather")
def _gather(node: Node, axis: int = 0) -> Axes:
    data, indices = _all(node.inputs[0], but=[axis]), range(rank(operands(node)[1]))
    place = data.index(None)
    return Axes([data, indices], [[*data[:place], *indices, *data[place + 1 :]]])


@_labels("OneHot")
def _one_hot(node: Node, axis: int = -1) -> Axes:
    labels = _all(node.outputs[0], but=[axis])
    return Axes([[label for label in labels if label is not None]], [labels])


@_labels("Gemm")
def _gemm(node: Node, **settings: Any) -> Axes:
    a, b = [-2, None], [None, -1]
    inputs = [a[::-1] if settings.get("transA") else a, b[::-1] if settings.get("transB") else b]
    return Axes([*inputs, *map(_all, node.inputs[2:])], [[-2, -1]])


@_labels("MatMul")
def _matmul(node: Node) -> Axes | None:
    a, b = operands(node)
    if rank(b) == 1:
        return Axes([_all(a, but=[-1])], [_all(a)[:-1]])
    return None if rank(a) == 1 else Axes([_all(a, but=[-1]), _all(b, but=[-2])], [_all(node.outputs[0])])


@_labels("Einsum")
def _einsum(node: Node, equation: str) -> Axes | None:
    left, arrow, right = equation.replace(" ", "").partition("->")

    def labels(term: str, x: Value) -> list[Hashable]:
        before, dots, after = term.partition("...")
        return [*before, *range(len(before + after) - rank(x) if dots else 0, 0), *after]

    inputs = list(map(labels, left.split(","), operands(node)))
    return Axes(inputs, [labels(right, node.outputs[0])]) if arrow else None


@_labels("LSTM", "GRU", "RNN")
def _recurrent(node: Node, layout: int = 0, **_: Any) -> Axes:
    state = ["batch"] if layout else [None, "batch"]
    steps = ["batch"] if layout else [None, None, "batch"]
    return Axes([state, [], [], [], ["batch"], state, state], [steps, state, state])


@_labels("ReverseSequence")
def _reverse_sequence(node: Node, batch_axis: int = 1, **_: Any) -> Axes:
    labels = [None] * batch_axis + ["batch"]
    return Axes([labels, ["batch"]], [labels])
