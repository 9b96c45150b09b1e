"""Gives a model NCHW inputs and outputs where its source has NHWC ones."""

from collections import deque
from collections.abc import Callable, Iterable

from ..graph import Builder, Model, Node, Value, attributes, dims, operands
from ..graph.axes import takes_any_layout
from ..graph.axes.op_types import CHANNELS_FIRST
from ..graph.values import known_dims, new_value
from ..weights.layouts import permutation

TO_NCHW, TO_NHWC = permutation("NHWC", "NCHW"), permutation("NCHW", "NHWC")


def make_channels_first(model: Model) -> None:
    """Adds a Transpose at each NHWC input and output, for the layout pass to cancel against those inside."""
    inputs = [value for value in model.graph.inputs if is_channels_last(model, value)]
    outputs = [value for value in model.graph.outputs if is_channels_last(model, value)]
    op = Builder(model)
    for old in inputs:
        new = _as_nchw(old)
        op.continue_before(model.graph[0])
        old.replace_all_uses_with(op.Transpose(new, perm=TO_NHWC))
        model.graph.inputs[model.graph.inputs.index(old)] = new
        if old in model.origins:
            model.origins[new] = model.origins[old]._replace(perm=TO_NCHW)
    for old in outputs:
        marker = old.producer()
        assert marker is not None
        op.continue_before(marker)
        marker.replace_input_with(0, op.Transpose(operands(marker)[0], perm=TO_NCHW))
        old.shape = _as_nchw(old).shape
    model.channels_first = frozenset(str(value.name) for value in (*inputs, *outputs))


def is_channels_last(model: Model, value: Value) -> bool:
    """True if an input or output is NHWC: by the nearest operator that shows a layout, or else as its format has it."""
    if model.usual_layout is None or len(known_dims(value) or ()) != 4:
        return False
    if value.producer() is None:
        found = _nearest_layout(value, Value.consumers, lambda node: node.outputs, TO_NCHW)
    else:
        found = _nearest_layout(value, lambda y: filter(None, [y.producer()]), operands, TO_NHWC)
    return (found or model.usual_layout) == "NHWC"


def _nearest_layout(
    value: Value,
    nodes_at: Callable[[Value], Iterable[Node]],
    values_past: Callable[[Node], Iterable[Value]],
    perm_beside_nhwc: tuple[int, ...],
) -> str | None:
    pending, seen = deque([value]), {value}
    while pending:
        for node in nodes_at(pending.popleft()):
            if node.op_type == "Transpose" and (perm := attributes(node)["perm"]) in (TO_NCHW, TO_NHWC):
                return "NHWC" if perm == perm_beside_nhwc else "NCHW"
            if node.op_type in CHANNELS_FIRST:
                return "NCHW"
            if node.op_type == "Identity" or takes_any_layout(node):
                further = [v for v in values_past(node) if v and v not in seen and len(known_dims(v) or ()) == 4]
                seen.update(further)
                pending += further
    return None


def _as_nchw(value: Value) -> Value:
    assert value.dtype is not None
    return new_value(value.dtype, tuple(dims(value)[axis] for axis in TO_NCHW), value.name)
