"""Finds the placeholders that choose between training and inference."""

import re
from typing import NamedTuple

from ...core.signature import Signature
from .graph import Graph
from .patterns import dropout_of
from .schema import KINDS

_FED = KINDS["placeholders"] | {"PlaceholderWithDefault"}
_CARRY_RATES = KINDS["switches"] | {"Identity", "Cast", "Squeeze", "Enter"}
_MEANS_INFERENCE = re.compile("test|infer|eval|predict|determin", re.IGNORECASE)


class Flag(NamedTuple):
    """A placeholder that chooses between training and inference."""

    tensor: str
    inference: bool | int
    """The value for inference: certain for a rate of dropout, and going by its name for a switch."""
    has_default: bool


def open_flags(graph: Graph, signature: Signature) -> list[Flag]:
    """Returns the switches and rates of dropout that the outputs depend on, and that are not fixed."""
    inputs = {spec.tensor for spec in signature.inputs}
    nodes = graph.before((spec.tensor for spec in signature.outputs), {*inputs, *signature.fixed_inputs})
    predicates = {node.inputs[1] for node in nodes if node.op in KINDS["switches"]}
    loops = {node.name for node in nodes if node.op == "LoopCond"}
    values: dict[str, bool | int] = {
        node.name: bool(_MEANS_INFERENCE.search(node.name.rpartition("/")[2]))
        for node in graph.before(predicates, {*signature.fixed_inputs, *loops})
        if node.op in _FED and is_switch(graph, node.name)
    }
    for dropout in filter(None, (dropout_of(graph, node) for node in nodes)):
        values |= _no_dropout(graph, dropout.rate, int(dropout.keeps))
    return [
        Flag(tensor, value, tensor not in inputs)
        for tensor, value in values.items()
        if tensor not in signature.fixed_inputs
    ]


def is_switch(graph: Graph, tensor: str) -> bool:
    """True if a placeholder is a single truth value."""
    declared = graph.writers[tensor].attributes
    return declared.get("shape") in (None, (), (1,)) and (declared.get("dtype") == "bool" or "learning_phase" in tensor)


def _no_dropout(graph: Graph, rate: str, value: int) -> dict[str, int]:
    """`rate` must be `value`. It may be one minus a placeholder, or one minus that."""
    for _ in range(3):
        rate = graph.origin(rate, _CARRY_RATES)
        if graph.writer(rate, *_FED):
            return {rate: value}
        if (difference := graph.writer(rate, "Sub")) is None:
            break
        rate, value = difference.inputs[1], 1 - value
    return {}
