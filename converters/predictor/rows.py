"""Shows from the graph that each example's results depend on that example alone.

The examples' axis is followed through every operator. One that is not known to keep them apart is taken to mix them.
"""

from collections.abc import Sequence
from itertools import chain, repeat
from typing import NamedTuple

from ..graph import Model, Node
from ..graph.axes import AxisLabels, axis_labels
from ..graph.model import nested_nodes
from ..graph.values import known_dims
from . import row_numbers, row_sizes
from .row_flow import Flow, Mixed, Rows, Sizes, State


class BatchAxes(NamedTuple):
    """Where the examples lie in the inputs and outputs of a model that may be run in batches."""

    inputs: tuple[str, ...]
    """Those that hold an example in each row. Any other input is the same for all examples."""
    batch: int | None
    """How many examples the model takes at once, if that is fixed."""
    axes: tuple[int, ...]
    """Where the examples lie in each output."""


def find_batch_axes(model: Model, *, may_share_ranges: bool = False) -> BatchAxes | str:
    """Returns the batch axes, or the reason why the model cannot be split.

    In dynamic int8 the examples of a batch share a range. `may_share_ranges` allows that: only their rounding changes.
    """
    firsts = {name: sizes[0] for name, x in model.inputs.items() if (sizes := known_dims(x))}
    if not firsts:
        return "no input has a batch axis"
    batched = [name for name, size in firsts.items() if isinstance(size, str)]
    batch = None if batched else int(next(iter(firsts.values())))
    batched = batched or [name for name, size in firsts.items() if size == batch]

    flow = Flow(model, batch, {model.inputs[name]: Rows(0) for name in batched})
    for node in model.graph:
        if _quantizes_for_layers(node) and (rows := flow.rows(node.inputs[0])) and node.inputs[0] not in flow.by_place:
            shared = Mixed(f"{node.name!r} rounds a whole batch on one range (--batch-size splits it all the same)")
            flow.states |= {node.outputs[0]: rows} if may_share_ranges else dict.fromkeys(node.outputs, shared)
        else:
            _follow(flow, node)

    axes = []
    for name, y in model.outputs.items():
        state = flow.states.get(y)
        if isinstance(state, Mixed):
            return state.reason
        if not isinstance(state, Rows) or state.each != 1:
            return f"the output {name!r} does not have one row for each example"
        if y in flow.by_place:
            return f"the output {name!r} depends on each example's place in the batch, which a Range counts"
        axes.append(state.axis)
    return BatchAxes(tuple(batched), batch, tuple(axes))


def _quantizes_for_layers(node: Node) -> bool:
    return node.op_type == "DynamicQuantizeLinear" and all(
        use.node.op_type in ("MatMulInteger", "ConvInteger") for use in node.outputs[0].uses()
    )


def _follow(flow: Flow, node: Node) -> None:
    inputs = [x for reader in (node, *nested_nodes(node)) for x in reader.inputs if x is not None]
    states = [flow.states[x] for x in inputs if x in flow.states]
    if not states:
        return
    mixed = next((state for state in states if isinstance(state, Mixed)), None)
    is_clear = mixed is None and all(known_dims(x) is not None for x in (*inputs, *node.outputs))
    if is_clear and node.op_type in ("Gather", "GatherND") and (rows := row_numbers.own_rows(flow, node)):
        flow.states[node.outputs[0]] = rows
        return
    if node.op_type == "Range" or (node.op_type != "Shape" and not flow.by_place.isdisjoint(inputs)):
        flow.by_place.update(node.outputs)
    results = _results(flow, node, states) if is_clear else []
    for y, state in zip(node.outputs, chain(results, repeat(None)), strict=False):
        if not isinstance(state, Sizes) or state.marks.any():
            flow.states[y] = state or mixed or Mixed(f"{node.name!r} ({node.op_type}) may mix the examples")


def _results(flow: Flow, node: Node, states: list[State]) -> Sequence[State | None]:
    """Returns the state of each result. One that is None or left out may mix the examples."""
    has_sizes = any(isinstance(state, Sizes) for state in states)
    if node.op_type == "Shape":
        return [row_sizes.measured(flow, node)]
    if node.op_type == "Range":
        return [row_numbers.numbered(flow, node)]
    is_fixed_squeeze = node.op_type == "Squeeze" and len(node.inputs) == 1 and flow.batch is not None
    if (node.op_type in ("Reshape", "Flatten") or is_fixed_squeeze) and flow.rows(node.inputs[0]):
        return [row_sizes.reshaped(flow, node)]
    if node.op_type == "Expand" or (has_sizes and node.op_type in ("ConstantOfShape", "Tile", "Resize")):
        return [row_sizes.filled(flow, node)]
    if has_sizes:
        return [row_sizes.computed(flow, node)]
    return _carried(flow, node, axes) if (axes := axis_labels(node)) else []


def _carried(flow: Flow, node: Node, axes: AxisLabels) -> list[Rows | None]:
    """Follows the examples' axis by its label.

    The examples' label must mean the examples in every input that has it, and no other input may hold any.
    """
    inputs = list(zip(node.inputs, chain(axes.inputs, repeat(())), strict=False))
    rows, labels = next((rows, labels) for x, labels in inputs if (rows := flow.rows(x)))
    if rows.axis >= len(labels) or (label := labels[rows.axis]) is None:
        return []
    for x, labels in inputs:
        places = [Rows(axis, rows.each) for axis, other in enumerate(labels) if other == label]
        if not (flow.follows(x, places[0]) if len(places) == 1 else not places and flow.are_free(x)):
            return []
    return [Rows(labels.index(label), rows.each) if label in labels else None for labels in axes.outputs]
