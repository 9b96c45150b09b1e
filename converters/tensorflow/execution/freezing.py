"""Makes a part of a program into a graph that stands alone, with its variables as constants."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import tensorflow as tf

from .nodes import CannotRun, new_node, node_name
from .program import Program
from .session import start

_HUGE_BYTES = 32 << 20
_WRITES = ("Assign", "Scatter", "ResourceScatter", "ResourceStridedSliceAssign", "CountUpTo", "ResourceCountUpTo")


class Frozen(NamedTuple):
    graph: Any
    inputs: dict[str, str]
    outputs: dict[str, str]
    """Like `inputs`, the tensor of this graph for each name that was given."""
    set_aside: dict[str, Any]
    """Huge constants, which are placeholders here: tf2onnx would make dozens of copies of them."""


def freeze(
    program: Program, shapes: Mapping[str, Sequence[int]], pins: Mapping[str, Any], fetch: Sequence[str]
) -> Frozen:
    pinned = {program.tensor(name): value for name, value in pins.items()}
    fed, ends = {*map(program.tensor, shapes), *pinned}, [program.tensor(name) for name in fetch]
    _refuse_state(program.with_bodies(program.upstream(ends, fed)))
    part = program.part(fed, ends)
    entries = {tensor: entry.name for tensor, entry in part.entries.items()}
    inputs = {name: entries[program.tensor(name)] for name in shapes if program.tensor(name) in entries}
    outputs = {name: f"modelport.result/{index}" for index, name in enumerate(fetch)}
    for name in fetch:
        end = program.tensor(name)
        part.graph.node.append(new_node(outputs[name], "Identity", [entries.get(end, end)], T=program.type_of(end)))

    values = {node_name(tensor): value for tensor, value in part.constants.items()}
    values.update({entries[tensor]: value for tensor, value in pinned.items() if tensor in entries})
    sizes = {entry: shapes[name] for name, entry in inputs.items()}
    for node in part.graph.node:
        if node.name in sizes:
            node.attr["shape"].shape.CopyFrom(
                tf.TensorShape([None if size < 0 else size for size in sizes[node.name]]).as_proto()
            )
        elif node.op == "PlaceholderWithDefault":
            node.CopyFrom(new_node(node.name, "Identity", list(node.input), T=node.attr["dtype"].type))
    # TensorFlow's freezing reads each resource variable through a node of this name.
    reads = {f"{node.name}/Read/ReadVariableOp": node for node in part.graph.node if node.op == "VarHandleOp"}
    for name in sorted(reads.keys() - {node.name for node in part.graph.node}):
        part.graph.node.append(
            new_node(name, "ReadVariableOp", [reads[name].name], dtype=reads[name].attr["dtype"].type)
        )
    with start(part) as session:
        graph = tf.compat.v1.graph_util.convert_variables_to_constants(
            session, session.graph.as_graph_def(add_shapes=True), list(outputs.values())
        )
    set_aside = _place_constants(graph, values)
    return Frozen(graph, _tensors(inputs), _tensors(outputs), set_aside)


def _refuse_state(nodes: list[Any]) -> None:
    for node in nodes:
        if node.op.startswith(_WRITES) and not node.op.startswith("ScatterNd"):
            raise CannotRun(f"{node.op} {node.name!r} changes a variable, and an ONNX model keeps no state")


def _place_constants(graph: Any, values: Mapping[str, Any]) -> dict[str, Any]:
    set_aside = {}
    for node in graph.node:
        if node.name in values:
            kind = node.attr["dtype"].type
            node.CopyFrom(new_node(node.name, "Const", dtype=kind))
            node.attr["value"].tensor.CopyFrom(tf.make_tensor_proto(values[node.name], tf.as_dtype(kind)))
        if node.op == "Const" and not node.input and len(node.attr["value"].tensor.tensor_content) > _HUGE_BYTES:
            array = set_aside[f"{node.name}:0"] = tf.make_ndarray(node.attr["value"].tensor)
            node.CopyFrom(new_node(node.name, "Placeholder", dtype=node.attr["dtype"].type))
            node.attr["shape"].shape.CopyFrom(tf.TensorShape(array.shape).as_proto())
    return set_aside


def _tensors(nodes: dict[str, str]) -> dict[str, str]:
    return {name: f"{node}:0" for name, node in nodes.items()}
