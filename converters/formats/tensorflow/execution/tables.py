"""Copies a lookup table that a traced function captured into its graph, so that the graph stands alone."""

from typing import Any

import tensorflow as tf

from .nodes import CannotRun, new_constant, new_node, node_name


def embed_table(graph: Any, name: str, handle: Any) -> None:
    """Replaces the placeholder `name` of a GraphDef with a table that holds what the eager `handle` does."""
    readers = [node for node in graph.node if name in map(node_name, node.input)]
    finds = [node for node in readers if node.op == "LookupTableFindV2"]
    if not finds:
        raise CannotRun(f"{name!r} is a resource that is neither a variable nor a table that the model reads directly")
    key_type, value_type = (finds[0].attr[side].type for side in ("Tin", "Tout"))
    keys, values = tf.raw_ops.LookupTableExportV2(table_handle=handle, Tkeys=key_type, Tvalues=value_type)
    contents = [
        new_constant(f"{name}/keys", keys.numpy(), key_type),
        new_constant(f"{name}/values", values.numpy(), value_type),
    ]
    inputs = [name, *(node.name for node in contents)]
    fill = new_node(f"{name}/fill", "LookupTableImportV2", inputs, Tin=key_type, Tout=value_type)
    table = next(node for node in graph.node if node.name == name)
    table.CopyFrom(new_node(name, "HashTableV2", key_dtype=key_type, value_dtype=value_type))
    for node in readers:
        node.input.append(f"^{fill.name}")
    graph.node.extend([*contents, fill])
