"""Removes the results of loops and branches that nothing reads, with all that only they need."""

from collections.abc import Collection, Sequence

import onnx_ir as ir

from .model import Model, nested_nodes, subgraphs
from .values import Node, Value, operands


def prune_bodies(model: Model) -> None:
    """Prunes each Loop and If, at any depth. Later ones go first, since they may be all that reads an earlier one."""
    if not (nodes := [node for node in reversed(model.graph) if subgraphs(node)]):
        return
    for node in nodes:
        if node.graph is None or node.op_type == "Scan":
            continue
        kept = {index for index, value in enumerate(node.outputs) if value.uses()}
        if node.op_type == "Loop":
            kept |= _needed_states(node, kept)
        _keep_results(model, node, kept)
    for body in model.bodies():
        body.remove_unread()
        prune_bodies(body)
    model.remove_unread()


def _needed_states(loop: Node, kept: Collection[int]) -> set[int]:
    """The first state stays in any case: runtimes want a Loop that has one."""
    (body,) = subgraphs(loop)
    states = {value: index for index, value in enumerate(body.inputs[2:])}
    needed = {0} if states else set()
    seen, pending = set[Value](), [body.outputs[0], *(body.outputs[1 + index] for index in {*kept, *needed})]
    while pending:
        if (value := pending.pop()) in seen:
            continue
        seen.add(value)
        if value in states:
            needed.add(states[value])
            pending.append(body.outputs[1 + states[value]])
        elif (node := value.producer()) is not None and node.graph is body:
            pending += [each for reader in (node, *nested_nodes(node)) for each in reader.inputs if each is not None]
    return needed


def _keep_results(model: Model, node: Node, kept: Collection[int]) -> None:
    if len(kept) == len(node.outputs):
        return

    def chosen(values: Sequence[Value], fixed: int) -> list[Value]:
        return [value for index, value in enumerate(values, -fixed) if index < 0 or index in kept]

    is_loop = node.op_type == "Loop"
    for graph in subgraphs(node):
        graph.outputs[:] = chosen(graph.outputs, int(is_loop))
        Model(graph).remove_unread()
        graph.inputs[:] = chosen(graph.inputs, 2)
    old = chosen(node.outputs, 0)
    results = [ir.Value(type=value.type, shape=value.shape) for value in old]
    inputs = chosen(operands(node), 2)
    pruned = ir.Node("", node.op_type, inputs, list(node.attributes.values()), outputs=results, name=node.name)
    model.graph.insert_after(node, pruned)
    node.attributes.clear()
    for before, after in zip(old, results, strict=True):
        model.replace(before, after)
