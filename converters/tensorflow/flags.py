"""Finds the placeholders that choose between training and inference."""

import re

from ..interface import Interface
from .graph import Graph
from .patterns import dropout_of
from .schema import KINDS

_FED = KINDS["placeholders"] | {"PlaceholderWithDefault"}
_CARRY_FLAGS = KINDS["switches"] | {"Identity", "Cast", "Squeeze", "Enter"}
_MEANS_INFERENCE = re.compile("test|infer|eval|predict|determin", re.IGNORECASE)


def inference_values(graph: Graph, interface: Interface, *, with_defaults: bool = False) -> dict[str, bool | int]:
    """What to pin, by tensor, for no branch to be left open and no dropout to be left on."""
    given = {*interface.pins, *(port.tensor for port in interface.inputs)}
    nodes = graph.before((port.tensor for port in interface.outputs), given)
    values: dict[str, bool | int] = {}
    predicates = {node.inputs[1] for node in nodes if node.op in KINDS["switches"]}
    loops = {node.name for node in nodes if node.op == "LoopCond"}
    for node in graph.before(predicates, {*interface.pins, *loops}):
        if node.op in _FED and _is_switch(graph, node.name):
            values[node.name] = _off(graph, node.name)
    for node in nodes:
        if dropout := dropout_of(graph, node):
            values |= _no_dropout(graph, dropout.rate, int(dropout.keeps))
    return {
        tensor: value
        for tensor, value in values.items()
        if tensor not in interface.pins and (with_defaults or graph.writers[tensor].op in KINDS["placeholders"])
    }


def _is_switch(graph: Graph, tensor: str) -> bool:
    declared = graph.writers[tensor].attributes
    return declared.get("shape") in (None, (), (1,)) and (declared.get("dtype") == "bool" or "learning_phase" in tensor)


def _off(graph: Graph, tensor: str) -> bool:
    """The opposite of a default, since this is asked only when the default will not do."""
    if (default := graph.stored(tensor)) is not None:
        return not default.numpy().any()
    return bool(_MEANS_INFERENCE.search(tensor.rpartition("/")[2]))


def _no_dropout(graph: Graph, rate: str, wanted: int) -> dict[str, int]:
    """`rate` must be `wanted`. It may be one minus a placeholder, or one minus that."""
    for _ in range(3):
        rate = graph.origin(rate, _CARRY_FLAGS)
        if graph.writer(rate, *_FED):
            return {rate: wanted}
        if (difference := graph.writer(rate, "Sub")) is None:
            break
        rate, wanted = difference.inputs[1], 1 - wanted
    return {}
