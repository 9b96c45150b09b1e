"""Makes a part of a program into a graph that stands alone, with its variables as constants."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import tensorflow as tf

from ..execution.nodes import CannotRun, definition, new_constant, new_node, new_placeholder, node_name
from ..execution.program import Part, Program
from ..execution.session import start
from .accumulating import accumulate_concatenations

_HUGE_BYTES = 32 << 20
_WRITES = ("Assign", "Scatter", "ResourceScatter", "ResourceStridedSliceAssign", "CountUpTo", "ResourceCountUpTo")


class Frozen(NamedTuple):
    """A GraphDef without variables, for tf2onnx."""

    graph: Any
    inputs: dict[str, str]
    outputs: dict[str, str]
    """Like `inputs`, the tensor of this graph for each name that was given."""
    set_aside: dict[str, Any]
    """Constants that are placeholders here, such as huge ones, of which tf2onnx would make dozens of copies."""


def freeze(
    program: Program, shapes: Mapping[str, Sequence[int]], fixed_inputs: Mapping[str, Any], fetch: Sequence[str]
) -> Frozen:
    """Returns the part of the program between the inputs and `fetch`, with its variables as constants."""
    fixed_input = {program.tensor(name): value for name, value in fixed_inputs.items()}
    fed, ends = {*map(program.tensor, shapes), *fixed_input}, [program.tensor(name) for name in fetch]
    for node in program.with_bodies(program.upstream(ends, fed)):
        _check(node)
    part = program.part(fed, ends)
    entries = {tensor: entry.name for tensor, entry in part.entries.items()}
    inputs = {name: entries[program.tensor(name)] for name in shapes if program.tensor(name) in entries}
    outputs = {name: f"modelport.result/{index}" for index, name in enumerate(fetch)}
    for name in fetch:
        end = program.tensor(name)
        part.graph.node.append(new_node(outputs[name], "Identity", [entries.get(end, end)], T=program.type_of(end)))

    values = {node_name(tensor): value for tensor, value in part.constants.items()}
    values.update({entries[tensor]: value for tensor, value in fixed_input.items() if tensor in entries})
    sizes = {entry: shapes[name] for name, entry in inputs.items()}
    for node in part.graph.node:
        if node.name in sizes:
            node.CopyFrom(new_placeholder(node.name, node.attr["dtype"].type, sizes[node.name]))
        elif node.op == "PlaceholderWithDefault":
            node.CopyFrom(new_node(node.name, "Identity", list(node.input), T=node.attr["dtype"].type))
    empties = accumulate_concatenations(part.graph)
    graph = _without_variables(part, list(outputs.values()))
    set_aside = {**empties, **_place_constants(graph, values)}
    return Frozen(graph, _tensors(inputs), _tensors(outputs), set_aside)


def _without_variables(part: Part, ends: list[str]) -> Any:
    # TensorFlow's freezing reads each resource variable through a node of this name.
    handles = {f"{node.name}/Read/ReadVariableOp": node for node in part.graph.node if node.op == "VarHandleOp"}
    for name in sorted(handles.keys() - {node.name for node in part.graph.node}):
        handle = handles[name]
        part.graph.node.append(new_node(name, "ReadVariableOp", [handle.name], dtype=handle.attr["dtype"].type))
    with start(part) as session:
        graph = session.graph.as_graph_def(add_shapes=True)
        return tf.compat.v1.graph_util.convert_variables_to_constants(session, graph, ends)


def _check(node: Any) -> None:
    if node.op.startswith(_WRITES) and not node.op.startswith("ScatterNd"):
        raise CannotRun(f"{node.op} {node.name!r} changes a variable, and an ONNX model keeps no state")
    if defined := definition(node.op, {}):  # TensorFlow itself passes over an attribute whose name is damaged
        known = {attribute.name for attribute in defined.attr}
        if unknown := sorted(key for key in node.attr if key not in known and not key.startswith("_")):
            raise CannotRun(
                f"{node.op} {node.name!r} has the unknown attribute {unknown[0]!r}: the file may be damaged"
            )


def _place_constants(graph: Any, values: Mapping[str, Any]) -> dict[str, Any]:
    set_aside = {}
    for node in graph.node:
        if node.name in values:
            node.CopyFrom(new_constant(node.name, values[node.name], node.attr["dtype"].type))
        if node.op == "Const" and not node.input and len(node.attr["value"].tensor.tensor_content) > _HUGE_BYTES:
            array = set_aside[f"{node.name}:0"] = tf.make_ndarray(node.attr["value"].tensor)
            node.CopyFrom(new_placeholder(node.name, node.attr["dtype"].type, array.shape))
    return set_aside


def _tensors(nodes: dict[str, str]) -> dict[str, str]:
    return {name: f"{node}:0" for name, node in nodes.items()}
