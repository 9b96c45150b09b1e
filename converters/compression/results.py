"""The tensors by which a model's outputs are judged.

A selection, such as the best boxes, changes by leaps however little its inputs do. So its inputs are judged.
"""

from collections.abc import Collection, Hashable, Iterable

from ..graph import Builder, Model, Node, Value, dtype, is_constant, operands, producer
from ..graph.folding import RESHAPES
from ..graph.model import nested_nodes
from ..graph.naming import Names
from .layers import name_of

_SELECTING = {"NonMaxSuppression", "NonZero", "TopK"}


def selected_outputs(model: Model) -> list[Value]:
    """Returns the outputs that are selected from other tensors, which are judged in their place."""
    selected = _downstream(model, _SELECTING)
    return [output for output in model.graph.outputs if output in selected and result_parts(model, [output])]


def result_parts(model: Model, outputs: Iterable[Value]) -> dict[Value, Hashable]:
    """Returns the floats that the outputs are put together or selected from, each with its group.

    Small scores would go unnoticed beside large boxes, so an output's parts are in one group only if one type of
    operator makes them.
    """
    selected = _downstream(model, {*_SELECTING, "ArgMax", "ArgMin"})
    parts: dict[Value, Hashable] = {}
    seen, pending = set(), [(output, output) for output in outputs]
    while pending:
        value, output = pending.pop()
        if value in seen or is_constant(value):
            continue
        seen.add(value)
        maker = value.producer()
        if maker is not None and (value in selected or maker.op_type == "Concat"):
            pending += [(part, output) for part in _reads(maker)]
        elif moving := producer(value, "Identity", "Transpose", *RESHAPES):
            pending.append((operands(moving)[0], output))
        elif dtype(value).kind == "f":
            parts[value] = (output, maker and maker.op_type)
    return parts


def _downstream(model: Model, op_types: Collection[str]) -> set[Value]:
    reached: set[Value] = set()
    for node in model.graph:
        is_source = any(inner.op_type in op_types for inner in (node, *nested_nodes(node)))
        if is_source or not reached.isdisjoint(_reads(node)):
            reached.update(node.outputs)
    return reached


def _reads(node: Node) -> list[Value]:
    """Its inputs, and what its bodies take from the graph around them."""
    inputs = [value for reader in (node, *nested_nodes(node)) for value in reader.inputs if value is not None]
    return [value for value in inputs if value.graph is node.graph]


def add_selection_inputs(model: Model) -> list[str]:
    """Makes outputs of what the selections select from, and returns their names."""
    op, names = Builder(model), Names([*model.inputs, *model.outputs])
    parts = result_parts(model, selected_outputs(model))
    added = [names.unique(f"{name_of(model, part)} (before selection)") for part in parts]
    for name, part in zip(added, parts, strict=True):
        op.output(name, part)
    return added


def remove_selection_inputs(model: Model, names: Collection[str]) -> None:
    """Removes the outputs that `add_selection_inputs` made."""
    for name in names:
        model.graph.outputs.remove(model.outputs[name])
    model.remove_unread()
