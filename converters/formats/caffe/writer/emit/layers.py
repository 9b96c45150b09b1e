"""Which layers a node is. A node that has none is not legal Caffe, and is what legalization works on."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeAlias

import numpy as np
import onnx_ir as ir

from .....core.arrays import LazyArray
from .....core.op_table import OpTable
from .....core.tables import table
from .....graph import Node, Value, dtype, is_constant, operands, producer
from .....graph.folding import RESHAPES
from .....graph.values import is_static, known_dims, new_value


@dataclass(eq=False)
class Layer:
    """A Caffe layer whose bottoms and tops are values of the graph, not yet named."""

    type: str
    bottoms: Sequence[Value]
    tops: Sequence[Value]
    parameters: dict[str, Any] = field(default_factory=dict)
    """Fields of Caffe's LayerParameter. One that is None is left at its default."""
    blobs: Sequence[LazyArray] = ()
    name: str = ""


Layers: TypeAlias = list[Layer] | None
Emitter: TypeAlias = Callable[[Node], Layers]
"""Returns a node's layers, or None. Their bottoms may lie further up than its inputs: what lies between goes."""

FORK = "CaffeFork"
"""The operator of a node that is a fork's layer, and the key under which its `meta` says which."""

emits = OpTable[Emitter]()

_OF_ANY_TYPE = {*RESHAPES, *table("caffe_writer")["with_indices_or_flags"]}


def first_of(*emitters: Emitter) -> Emitter:
    """Returns an emitter that tries these in turn."""
    return lambda node: next(filter(None, (emitter(node) for emitter in emitters)), None)


@emits(FORK)
def fork_layer(node: Node) -> Layers:
    layer_type, parameters, blobs = node.meta[FORK]
    return [Layer(layer_type, operands(node), node.outputs, parameters, blobs)]


def layers_for(node: Node) -> Layers:
    """Returns the layers that compute a node, or None if it is not legal Caffe."""
    emitter = emits.get(node.op_type)
    return None if emitter is None or obstacle(node) else emitter(node)


def obstacle(node: Node) -> str | None:
    """Returns why no layer can compute a node of these shapes and types, or None."""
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


def intermediate(shape: tuple[int, ...] | None = None) -> Value:
    """Returns a new blob, to lie between two layers that together are one node."""
    return new_value(ir.DataType.FLOAT, shape)


def unless(default: object, value: Any) -> Any:
    """Returns None for a default, so that the field is omitted."""
    return None if value == default else value
