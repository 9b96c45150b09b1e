"""Flex operators, each of which holds a node that TensorFlow itself runs."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import tensorflow as tf
from flatbuffers import flexbuffers

from ...tensorflow.execution.effects import refuse_side_effects
from ...tensorflow.execution.nodes import CannotRun, NodeDef

__all__ = ["CannotRun", "refuse_unsafe_nodes", "run_node"]


def _node(options: bytes) -> Any:
    return NodeDef.FromString(flexbuffers.GetRoot(options).AsVector[1].AsStringBytes)


def refuse_unsafe_nodes(model: Any, rules: Mapping[str, Sequence[str]]) -> None:
    """Raises CannotRun if a node could touch files, the network or Python."""
    nodes = [
        _node(bytes(operator.customOptions))
        for graph in model.subgraphs
        for operator in graph.operators or ()
        if (model.operatorCodes[operator.opcodeIndex].customCode or b"").startswith(b"Flex")
    ]
    refuse_side_effects(dict(enumerate(nodes)), {}, rules, None)


def run_node(options: bytes, *inputs: Any) -> list[Any]:
    """Runs one node on arrays. TensorFlow's wheels no longer have the delegate that did this inside the interpreter."""
    with tf.Graph().as_default() as graph:
        node = _node(options)
        node.name, node.input[:] = "node", [tf.constant(x, name="input").name for x in inputs]
        definition = graph.as_graph_def()
        definition.node.append(node)
    try:
        with tf.Graph().as_default(), tf.compat.v1.Session() as session:
            (imported,) = tf.import_graph_def(definition, return_elements=["node"])
            return list(session.run(imported.outputs))
    except tf.errors.OpError as error:
        raise ValueError(error.message) from error
