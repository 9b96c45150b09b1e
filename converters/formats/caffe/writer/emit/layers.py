"""Which layers a node is. A node that has none is not legal Caffe, and is what legalization works on."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeAlias, TypeVar

import numpy as np
import onnx_ir as ir

from .....core.arrays import LazyArray
from .....core.tables import table
from .....graph import Node, Value, dtype, is_constant, operands, producer
from .....graph.folding import RESHAPES
from .....graph.values import is_static, known_dims, new_value


@dataclass(eq=False)
class Layer:
    type: str
    bottoms: Sequence[Value]
    tops: Sequence[Value]
    parameters: dict[str, Any] = field(default_factory=dict)
    """Fields of Caffe's LayerParameter. One that is None is left at its default."""
    blobs: Sequence[LazyArray] = ()
    name: str = ""


Layers: TypeAlias = list[Layer] | None
Emitter = TypeVar("Emitter", bound=Callable[[Node], Layers])

FORK = "CaffeFork"
"""The operator of a node that is a fork's layer, and the key under which its `meta` says which."""

_EMITTERS: dict[str, list[Callable[[Node], Layers]]] = {}

_OF_ANY_TYPE = {*RESHAPES, *table("caffe_writer")["with_indices_or_flags"]}


def emits(*op_types: str) -> Callable[[Emitter], Emitter]:
    """An emitter declines with None. Its bottoms may lie further up than the node's inputs: what lies between goes."""

    def register(emitter: Emitter) -> Emitter:
        for op_type in op_types:
            _EMITTERS.setdefault(op_type, []).append(emitter)
        return emitter

    return register


@emits(FORK)
def fork_layer(node: Node) -> Layers:
    kind, parameters, blobs = node.meta[FORK]
    return [Layer(kind, operands(node), node.outputs, parameters, blobs)]


def layers_for(node: Node) -> Layers:
    if obstacle(node):
        return None
    return next(filter(None, (emitter(node) for emitter in _EMITTERS.get(node.op_type, ()))), None)


def obstacle(node: Node) -> str | None:
    """What rules a node out, whatever it computes."""
    computed = [value for value in (*node.inputs, *node.outputs) if value is not None and not is_constant(value)]
    if not all(is_static(known_dims(value)) for value in computed):
        return "its shape depends on the data, and Caffe's shapes are fixed"
    if any(0 in (known_dims(value) or ()) for value in node.outputs):
        return "its result is empty"
    other = next((dtype(value) for value in computed if dtype(value) != np.float32), None)
    counts_from_the_end = node.op_type == "Sub" and producer(computed[0], "ArgMax")
    if other is None or node.op_type in _OF_ANY_TYPE or counts_from_the_end:
        return None
    return f"it computes in {other}, and Caffe in float32"


def intermediate() -> Value:
    """A blob between two layers that together are one node."""
    return new_value(ir.DataType.FLOAT, None)


def unless(default: object, value: Any) -> Any:
    """A person leaves defaults out."""
    return None if value == default else value
