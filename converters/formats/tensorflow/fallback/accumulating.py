"""Rewrites a loop that collects results of varying length, which tf2onnx cannot convert, into one that it can.

    array = TensorArray(size=0)                   rows = empty
    for i in ...: array.write(i, value)     ->    for i in ...: rows = concat(rows, value)
    array.concat()                                rows

A TensorFlow 1 loop already carries a dummy `flow` from write to write. The rows travel in its place.
"""

from typing import Any

import numpy as np
import tensorflow as tf

from ..execution.nodes import full_name, new_constant, new_node, new_placeholder, node_name


def accumulate_concatenations(graph: Any) -> dict[str, Any]:
    """Returns the empty arrays, which are placeholders here: tf2onnx would take a constant's size for final."""
    empties = {}
    nodes = {node.name: node for node in graph.node}
    readers: dict[str, list[Any]] = {}
    for node in graph.node:
        for name in node.input:
            readers.setdefault(full_name(name), []).append(node)
    for concat in [node for node in graph.node if node.op == "TensorArrayConcatV3"]:
        found = _collecting_loop(concat, nodes, readers)
        if found:
            empties.update(_rewrite(graph, concat, *found))
    return empties


def _collecting_loop(concat: Any, nodes: dict[str, Any], readers: dict[str, list[Any]]) -> tuple[Any, list[Any]] | None:
    """The one write, and the nodes that carry its flow, if the array is used for nothing else and filled in order."""
    array, leave = (nodes[node_name(name)] for name in concat.input[:2])
    users = [node for node in readers[f"{array.name}:0"] if node.name != concat.name]
    writes = readers.get(f"{users[0].name}:0", []) if [node.op for node in users] == ["Enter"] else []
    if [node.op for node in writes] != ["TensorArrayWriteV3"] or f"{concat.name}:1" in readers:
        return None
    (write,) = writes
    counter, flow = _loop_variable(write.input[1], nodes), _loop_variable(write.input[3], nodes)
    if not (counter and flow and _counts_from_zero(counter, nodes) and _value(array.input[0], nodes) == 0):
        return None
    _, switch, _, enter, advance = flow
    ends = [node_name(node.input[0]) for node in (enter, advance, leave)]
    is_shaped = tf.TensorShape(concat.attr["element_shape_except0"].shape).is_fully_defined()
    return (write, [*flow, leave]) if is_shaped and ends == [array.name, write.name, switch.name] else None


def _loop_variable(tensor: str, nodes: dict[str, Any]) -> list[Any] | None:
    """Its Identity in the body, then its Switch, Merge, Enter and NextIteration."""
    chain = [nodes[node_name(tensor)]]
    for op in ("Identity", "Switch", "Merge"):
        if chain[-1].op != op:
            return None
        chain.append(nodes[node_name(chain[-1].input[0])])
    chain.append(nodes[node_name(chain[2].input[1])])
    return chain if [node.op for node in chain[3:]] == ["Enter", "NextIteration"] else None


def _counts_from_zero(variable: list[Any], nodes: dict[str, Any]) -> bool:
    current, _, _, enter, advance = variable
    step = nodes[node_name(advance.input[0])]
    is_increment = step.op in ("Add", "AddV2") and node_name(step.input[0]) == current.name
    return is_increment and _value(step.input[1], nodes) == 1 and _value(enter.input[0], nodes) == 0


def _value(tensor: str, nodes: dict[str, Any]) -> Any:
    node = nodes[node_name(tensor)]
    return tf.make_ndarray(node.attr["value"].tensor).tolist() if node.op == "Const" else None


def _rewrite(graph: Any, concat: Any, write: Any, carriers: list[Any]) -> dict[str, Any]:
    dtype = concat.attr["dtype"].type
    row = [dim.size for dim in concat.attr["element_shape_except0"].shape.dim]
    current, enter = carriers[0], carriers[3]
    empty = new_placeholder(f"{concat.name}/empty", dtype, [-1, *row])
    axis = new_constant(f"{write.name}/axis", 0, tf.int32.as_datatype_enum)
    axis.input.append(f"^{current.name}")  # which puts it inside the loop
    graph.node.extend([empty, axis])
    enter.input[0] = empty.name
    for node in carriers:
        node.attr["T"].type = dtype
    write.CopyFrom(new_node(write.name, "ConcatV2", [current.name, write.input[2], axis.name], T=dtype))
    write.attr["N"].i = 2
    concat.CopyFrom(new_node(concat.name, "Identity", [concat.input[1]], T=dtype))
    return {f"{empty.name}:0": np.zeros([0, *row], tf.as_dtype(dtype).as_numpy_dtype)}
