"""What TensorFlow's op definitions say about a node. Tensors are spelled in full here: `node:0`."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

import tensorflow as tf
from tensorflow.python.framework import op_def_registry

NodeDef: Any = tf.compat.v1.NodeDef
_registered = getattr(op_def_registry, "get", None) or op_def_registry.get_registered_ops().get


class CannotRun(Exception):
    """TensorFlow cannot, or must not, run this model."""


class BadInputs(ValueError):
    """The graph does not run on these inputs."""


def full_name(tensor: str) -> str:
    """Returns the name with its output index."""
    return tensor if ":" in tensor or tensor.startswith("^") else f"{tensor}:0"


def node_name(tensor: str) -> str:
    """Returns the name of the node that writes the tensor."""
    return tensor.lstrip("^").partition(":")[0]


def new_node(name: str, op: str, inputs: Sequence[str] = (), **types: int) -> Any:
    """Returns a NodeDef whose attributes are these dtypes."""
    settings = {key: tf.compat.v1.AttrValue(type=dtype) for key, dtype in types.items()}
    return NodeDef(name=name, op=op, input=inputs, attr=settings)


def new_placeholder(name: str, dtype: int, sizes: Sequence[int] | None = None) -> Any:
    """Returns a Placeholder node. -1 is a dynamic size."""
    node = new_node(name, "Placeholder", dtype=dtype)
    shape = tf.TensorShape(None if sizes is None else [None if size < 0 else size for size in sizes])
    node.attr["shape"].shape.CopyFrom(shape.as_proto())
    return node


def new_constant(name: str, value: Any, dtype: int) -> Any:
    """Returns a Const node."""
    node = new_node(name, "Const", dtype=dtype)
    node.attr["value"].tensor.CopyFrom(tf.make_tensor_proto(value, tf.as_dtype(dtype)))
    return node


def definition(op: str, functions: dict[str, Any]) -> Any:
    """Returns the OpDef, or None for an op that this TensorFlow does not have."""
    return _registered(op) or (functions[op].signature if op in functions else None)


def results(node: Any, functions: dict[str, Any]) -> list[tuple[str, int]]:
    """Returns for each output the name of the definition's argument that it belongs to, and its type."""
    defined = definition(node.op, functions)
    if defined is None:
        return [("", tf.float32.as_datatype_enum)]
    settings = {attribute.name: attribute.default_value for attribute in defined.attr}
    settings.update(node.attr)
    found = []
    for result in defined.output_arg:
        if result.type_list_attr:
            dtypes = list(settings[result.type_list_attr].list.type)
        else:
            count = settings[result.number_attr].i if result.number_attr else 1
            dtypes = [result.type or settings[result.type_attr].type] * count
        found += [(result.name, dtype) for dtype in dtypes]
    return found


def called(node: Any) -> Iterator[str]:
    """Yields every name by which the node could be calling a function."""
    yield node.op
    pending = list(node.attr.values())
    while pending:
        value = pending.pop()
        for function in [value.func] if value.HasField("func") else value.list.func:
            yield function.name
            pending += function.attr.values()


def reachable_functions(nodes: Sequence[Any], functions: dict[str, Any]) -> dict[str, Any]:
    """Returns the functions that the nodes call, at any depth."""
    found: dict[str, Any] = {}
    pending = list(nodes) if functions else []
    while pending:
        for name in called(pending.pop()):
            if name in functions and name not in found:
                found[name] = functions[name]
                pending += functions[name].node_def
    return found
