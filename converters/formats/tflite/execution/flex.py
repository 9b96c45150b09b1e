"""Flex operators, each of which holds a node that TensorFlow itself runs."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache
from typing import Any

import numpy as np
import tensorflow as tf
from flatbuffers import flexbuffers

from ...tensorflow.execution.effects import refuse_side_effects
from ...tensorflow.execution.nodes import CannotRun, NodeDef

__all__ = ["CannotRun", "kernel", "refuse_unsafe_nodes"]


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


def kernel(options: bytes) -> Callable[..., list[Any]]:
    """Returns a function that runs one node. TensorFlow's wheels no longer have the delegate that did this.

    It takes and gives arrays, and TensorFlow's own tensors for lists of tensors.
    """

    def imported(*inputs: Any) -> Any:
        node, definition = _node(options), tf.compat.v1.get_default_graph().as_graph_def()
        node.name, node.input[:] = "flex_node", [x.name for x in inputs]
        definition.node.append(node)
        mapped = {x.name: x for x in inputs}
        return tf.import_graph_def(definition, mapped, return_elements=[node.name])[0].outputs

    @lru_cache(maxsize=None)
    def function(*types: Any) -> Any:
        return tf.compat.v1.wrap_function(imported, [tf.TensorSpec(None, one) for one in types])

    def run(*inputs: Any) -> list[Any]:
        tensors = list(map(tf.convert_to_tensor, inputs))
        try:
            results = function(*(x.dtype for x in tensors))(*tensors)
        except tf.errors.OpError as error:
            raise ValueError(error.message) from error
        return [y if y.dtype == tf.variant else np.asarray(y) for y in results]

    return run
