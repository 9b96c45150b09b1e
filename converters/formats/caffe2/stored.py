"""The values that an init net gives its blobs outright."""

from collections.abc import Iterable

from ...core.arrays import LazyArray
from ...core.errors import InputError
from ...core.tables import table
from ...graph.source import SourceNode
from .ops import lowers
from .ops.fills import constant_tensor, given_tensor

_GIVEN = table("caffe2")["given_fills"]


def filled(nodes: Iterable[SourceNode]) -> dict[str, LazyArray]:
    """Returns the results of the fills that need nothing but their arguments."""
    values = {}
    for node in nodes:
        if (node.op in _GIVEN or node.op == "ConstantFill") and not node.inputs and not lowers[node.op].objection(node):
            try:
                values[node.outputs[0]] = _value(node)
            except (ValueError, TypeError, IndexError) as error:
                raise InputError(f"{node.op} {node.name!r} is malformed: {error}") from error
    return values


def _value(node: SourceNode) -> LazyArray:
    shape, dtype = node.attributes.get("shape", ()), node.attributes.get("dtype")
    if node.op == "ConstantFill":
        return constant_tensor(shape, node.attributes.get("value", 0.0), dtype)
    return given_tensor(_GIVEN[node.op], node.attributes["values"], shape, dtype)
