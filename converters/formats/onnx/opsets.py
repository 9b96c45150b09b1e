"""Moves a model from the neutral opset to the one that the user asked for.

ONNX's version converter lacks many of these steps, and can return an invalid model without raising.
"""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import onnx
from onnx import helper

from ...core.errors import Problem, UnsupportedError, describe_problems
from ...graph import OPSET
from ...graph.inference import schema
from .adapters import adapts
from .editing import Editor, graphs_in


def change_opset(proto: onnx.ModelProto, opset: int) -> onnx.ModelProto:
    """Converts `proto` in place, and returns it. The caller's full check finds any type that the opset lacks."""
    editor, problems = Editor(proto), []
    for graph in reversed(list(graphs_in(proto.graph))):  # inner ones first: rebuilding a graph copies them
        nodes: list[onnx.NodeProto] = []
        for node in graph.node:
            try:
                nodes += _adapted(graph, node, editor, opset)
            except UnsupportedError as error:
                problems.append(Problem(node.name, node.op_type, str(error)))
        graph.ClearField("node")
        graph.node.extend(nodes)
    if problems:
        raise UnsupportedError(
            f"cannot be written at opset {opset}:\n{describe_problems(problems)}\nLeave out --opset to write {OPSET}."
        )
    editor.remove_unread_constants()
    proto.opset_import[0].version = opset
    return proto


def _adapted(graph: onnx.GraphProto, node: onnx.NodeProto, editor: Editor, opset: int) -> Iterator[onnx.NodeProto]:
    """The nodes that take its place. An adapter writes at the neutral opset, so what it adds is adapted in turn."""
    if adapter := adapts.find(node.op_type, opset):
        for new in editor.replace(graph, node, adapter):
            yield from [_fitted(new, opset)] if new.op_type == node.op_type else _adapted(graph, new, editor, opset)
    else:
        yield _fitted(node, opset)


def _fitted(node: onnx.NodeProto, opset: int) -> onnx.NodeProto:
    """Drops the attributes that the opset does not have, provided that they say what goes without saying."""
    if not onnx.defs.has(node.op_type, opset):
        first = next(later for later in range(opset, OPSET + 1) if onnx.defs.has(node.op_type, later))
        raise UnsupportedError(f"it needs opset {first}")
    known = onnx.defs.get_schema(node.op_type, opset).attributes
    for attribute in [attribute for attribute in node.attribute if attribute.name not in known]:
        if helper.get_attribute_value(attribute) != _default(node.op_type, attribute.name):
            raise UnsupportedError(f"this opset does not have its attribute {attribute.name}")
        node.attribute.remove(attribute)
    return node


def _default(op_type: str, name: str) -> Any:
    with suppress(ValueError):
        return helper.get_attribute_value(schema(op_type).attributes[name].default_value)
    return None
