"""What TensorFlow's op definitions say about a node. Tensors are spelled in full here: `node:0`."""

from __future__ import annotations

import sys
from collections.abc import Iterator, Sequence
from functools import lru_cache
from importlib import import_module
from typing import Any

from . import c_api
from .messages import AttrValue, DataType, OpDef
from .messages import NodeDef as NodeDef


class CannotRun(Exception):
    """TensorFlow cannot, or must not, run this model."""


class BadInputs(ValueError):
    """The graph does not run on these inputs."""


def has_package() -> bool:
    """True if TensorFlow's Python package is imported. If not, its C library is in use."""
    return "tensorflow" in sys.modules


def package() -> Any:
    """Returns TensorFlow's Python package. Raises CannotRun if only its C library is loaded."""
    if not has_package():
        raise CannotRun("it needs TensorFlow's Python package")
    return sys.modules["tensorflow"]


def numpy_type(dtype: int) -> Any:
    """Returns what NumPy calls one of TensorFlow's element types."""
    return c_api.NUMPY_TYPES.get(dtype) or package().as_dtype(dtype).as_numpy_dtype


def full_name(tensor: str) -> str:
    """Returns the name with its output index."""
    return tensor if ":" in tensor or tensor.startswith("^") else f"{tensor}:0"


def node_name(tensor: str) -> str:
    """Returns the name of the node that writes the tensor."""
    return tensor.lstrip("^").partition(":")[0]


def new_node(name: str, op: str, inputs: Sequence[str] = (), **types: int) -> Any:
    """Returns a NodeDef whose attributes are these dtypes."""
    settings = {key: AttrValue(type=dtype) for key, dtype in types.items()}
    return NodeDef(name=name, op=op, input=inputs, attr=settings)


def new_placeholder(name: str, dtype: int, sizes: Sequence[int] | None = None) -> Any:
    """Returns a Placeholder node. -1 is a dynamic size."""
    node = new_node(name, "Placeholder", dtype=dtype)
    dims = [{"size": max(size, -1)} for size in (() if sizes is None else sizes)]
    node.attr["shape"].CopyFrom(AttrValue(shape={"unknown_rank": sizes is None, "dim": dims}))
    return node


def new_constant(name: str, value: Any, dtype: int) -> Any:
    """Returns a Const node."""
    node, tf = new_node(name, "Const", dtype=dtype), package()
    node.attr["value"].tensor.CopyFrom(tf.make_tensor_proto(value, tf.as_dtype(dtype)))
    return node


def definition(op: str, functions: dict[str, Any]) -> Any:
    """Returns the OpDef, or None for an op that this TensorFlow does not have."""
    found = _registered_in_package(op) if has_package() else _registered_in_library(op)
    return found or (functions[op].signature if op in functions else None)


def _registered_in_package(op: str) -> Any:
    registry = import_module("tensorflow.python.framework.op_def_registry")
    return registry.get(op) if hasattr(registry, "get") else registry.get_registered_ops().get(op)


@lru_cache(maxsize=None)
def _registered_in_library(op: str) -> Any:
    serialized = c_api.op_definition(op)
    return None if serialized is None else OpDef.FromString(serialized)


def results(node: Any, functions: dict[str, Any]) -> list[tuple[str, int]]:
    """Returns for each output the name of the definition's argument that it belongs to, and its type."""
    defined = definition(node.op, functions)
    if defined is None:
        return [("", DataType.Value("DT_FLOAT"))]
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
