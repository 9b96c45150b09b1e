"""The operators that treat all axes alike, and the attributes and operands that tell them which to work along."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from ...core.signature import Perm
from ...weights.layouts import inverse
from ..builder import Builder
from ..values import Node, Value, attributes, dims, ints, is_constant, operands, rank
from .op_types import ELEMENTWISE, REDUCTIONS


class AxisArguments(NamedTuple):
    """Where an operator is told its axes."""

    default_axis: int | None = None
    """The default of its attribute `axis`, if it has that attribute."""
    axes_operand: int | None = None
    """The position of the input that lists axes."""
    entries_per_axis: int = 0
    """How many entries its second input has for each axis, unless axes are listed."""
    is_variadic: bool = False
    """True if all inputs are data. Otherwise only the first is."""
    reduces: bool = False
    """True if the axes are gone from the result where `keepdims` is 0."""


AXIS_ARGUMENTS = {
    **dict.fromkeys(ELEMENTWISE, AxisArguments(is_variadic=True)),
    **dict.fromkeys(REDUCTIONS, AxisArguments(axes_operand=1, reduces=True)),
    **dict.fromkeys(["ArgMax", "ArgMin"], AxisArguments(default_axis=0, reduces=True)),
    **dict.fromkeys(["Hardmax", "LogSoftmax", "LpNormalization", "Softmax", "TopK"], AxisArguments(default_axis=-1)),
    "Concat": AxisArguments(default_axis=0, is_variadic=True),
    "CumSum": AxisArguments(axes_operand=1),
    "Gather": AxisArguments(default_axis=0),
    "Pad": AxisArguments(axes_operand=3, entries_per_axis=2),
    "Slice": AxisArguments(axes_operand=3),
    "Split": AxisArguments(default_axis=0),
    "Tile": AxisArguments(entries_per_axis=1),
}


def takes_any_layout(node: Node) -> bool:
    """True if the node gives no axis a meaning of its own, and leaves the axes in their order."""
    return node.op_type in AXIS_ARGUMENTS


def data_inputs(node: Node) -> list[Value]:
    """Returns the inputs whose axes the arguments refer to. The node must take any layout."""
    return list(filter(None, node.inputs if AXIS_ARGUMENTS[node.op_type].is_variadic else node.inputs[:1]))


def constant_operand(node: Node, index: int, default: Iterable[int] | None = None) -> tuple[int, ...] | None:
    """Returns the elements of an input, `default` if it is left out, or None if only run time tells them."""
    if (x := _operand(node, index)) is None:
        return None if default is None else tuple(default)
    return ints(x) if is_constant(x) else None


def named_axes(node: Node) -> tuple[int, ...] | None:
    """Returns the axes that the node's arguments refer to, in their order, or None if they are not known."""
    arguments = AXIS_ARGUMENTS[node.op_type]
    if arguments.default_axis is not None:
        return (attributes(node).get("axis", arguments.default_axis),)
    default = range(rank(operands(node)[0])) if arguments.entries_per_axis else None
    if arguments.axes_operand is None:
        return tuple(default or ())
    if node.op_type == "Slice" and isinstance(count := dims(operands(node)[1])[0], int):
        default = range(count)
    return constant_operand(node, arguments.axes_operand, default) or None


def drops_axes(node: Node) -> bool:
    """True if the named axes are gone from the result."""
    if node.op_type == "Gather":
        return rank(operands(node)[1]) == 0
    return AXIS_ARGUMENTS[node.op_type].reduces and not attributes(node).get("keepdims", 1)


def result_perm(node: Node, perm: Perm) -> Perm | None:
    """Returns `after`, such that Op(Transpose(x, perm)) is Transpose(Op'(x), after), or None if no Op' does that."""
    if not takes_any_layout(node) or (axes := named_axes(node)) is None:
        return None
    if node.op_type == "Gather" and rank(operands(node)[1]) > 1:
        return None
    dropped = {perm[axis] for axis in axes} if drops_axes(node) else set()
    kept = [axis for axis in perm if axis not in dropped]
    return tuple(map(sorted(kept).index, kept))


def apply_untransposed(op: Builder, node: Node, data: Sequence[Value], perm: Perm) -> Sequence[Value]:
    """Adds the Op' of `result_perm`: the node with its axes renumbered, reading `data`, which `perm` has not moved."""
    arguments, settings, replacements = AXIS_ARGUMENTS[node.op_type], attributes(node), iter(data)
    inputs: dict[int, Any] = {index: x and next(replacements, x) for index, x in enumerate(node.inputs)}
    axes = [perm[axis] for axis in named_axes(node) or ()]
    listed = _operand(node, arguments.axes_operand)
    if arguments.default_axis is not None:
        settings["axis"] = axes[0]
    elif arguments.entries_per_axis and listed is None:
        inputs[1] = permute_entries(op, inputs[1], perm, arguments.entries_per_axis)
    elif arguments.axes_operand is not None:
        is_scalar = listed is not None and rank(listed) == 0
        inputs[arguments.axes_operand] = axes[0] if is_scalar else sorted(axes) if arguments.reduces else axes
    return op.several(node.op_type, len(node.outputs), *inputs.values(), **settings)


def permute_entries(op: Builder, entries: Value, perm: Perm, per_axis: int = 1) -> Value:
    """Reorders an operand that has entries for the axes of Transpose(x, perm), such as pads, to suit those of x."""
    return op.Gather(entries, [run * len(perm) + axis for run in range(per_axis) for axis in inverse(perm)])


def _operand(node: Node, index: int | None) -> Value | None:
    return node.inputs[index] if index is not None and index < len(node.inputs) else None
