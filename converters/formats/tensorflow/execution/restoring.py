"""Loads a SavedModel so that its variables get the values that `tf.saved_model.load` gives them.

Saving a Keras 3 model makes a copy of each variable, and the graph's restore op fills only that copy.
"""

from __future__ import annotations

from .nodes import full_name, node_name
from .stored import Stored, load


def load_saved_model(path: str, file_type: str, text: bool, checkpoint: str | None) -> Stored:
    """Returns the graph, in which TensorFlow 2's restore function fills the originals of such copies."""
    stored = load(path, file_type, text, checkpoint)
    nodes = {node.name: node for node in stored.graph.node}
    restore = nodes.get(node_name(full_name(stored.setup[0]))) if stored.checkpoint else None
    if restore is None or restore.op != "StatefulPartitionedCall":
        return stored
    for node in nodes.values():
        if node.op == "AssignVariableOp" and len(node.input) > 1:
            copy, read = node.input[0], nodes.get(node_name(full_name(node.input[1])))
            if read is not None and read.op == "ReadVariableOp" and read.input and read.input[0] not in restore.input:
                restore.input[:] = [read.input[0] if name == copy else name for name in restore.input]
    return stored
