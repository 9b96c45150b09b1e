"""Finds the placeholders that choose between training and inference."""

import re
from collections.abc import Collection
from dataclasses import replace
from itertools import permutations
from typing import NamedTuple

from ...core.signature import Signature
from ...graph.selection import fixed_input
from .declared import declared_shape, declared_type
from .graph import Graph
from .patterns import Dropout, dropout_of
from .schema import KINDS

STORED = ("Const", "Variable")
_FED = KINDS["placeholders"] | {"PlaceholderWithDefault"}
_CARRY_FLAGS = ("Identity", "Squeeze")
_CARRY_RATES = KINDS["switches"] | {*_CARRY_FLAGS, "Cast", "Enter"}
_MEANS_INFERENCE = re.compile("test|infer|eval|predict|determin", re.IGNORECASE)


class Flag(NamedTuple):
    """A placeholder that chooses between training and inference."""

    tensor: str
    inference: bool | int
    """The value for inference: certain for a rate of dropout, and going by its name for a switch."""
    has_default: bool

    @property
    def is_switch(self) -> bool:
        return isinstance(self.inference, bool)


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
        values |= rate_source(graph, dropout, _FED)
    return [
        Flag(tensor, value, tensor not in inputs)
        for tensor, value in values.items()
        if tensor not in signature.fixed_inputs
    ]


def without_dropout(graph: Graph, signature: Signature, named: Collection[str]) -> tuple[Signature, list[str]]:
    """Returns the signature with dropout turned off by each placeholder that does nothing else, and a note.

    No other value of such a placeholder could be converted. One that the user `named` as an input is left alone, and
    so is a dropout whose noise is fed.
    """
    if not any(node.op in KINDS["random"] for node in graph.nodes):
        return signature, []
    results = [spec.tensor for spec in signature.outputs]
    graph = Graph([node for node in graph.nodes if node.outputs[0] not in named])
    needed = Graph(graph.before(results))
    values: dict[str, bool | int] = {}
    value: bool | int | None
    for flag in open_flags(graph, signature):
        if flag.tensor in named or declared_shape(graph, flag.tensor) not in (None, (), (1,)):
            continue
        if flag.is_switch:
            value = None if flag.has_default else _value_that_skips_dropout(needed, flag.tensor, results)
        else:
            others = Graph([node for node in needed.nodes if dropout_of(graph, node) is None])
            is_free = others.after([flag.tensor]).isdisjoint(results) and not defaults_to_inference(graph, flag)
            value = flag.inference if is_free else None
        if value is not None:
            values[flag.tensor] = value
    fixed_inputs = signature.fixed_inputs | {
        tensor: fixed_input(tensor, value, declared_type(graph, tensor), declared_shape(graph, tensor))
        for tensor, value in values.items()
    }
    inputs = [spec for spec in signature.inputs if spec.tensor not in values]
    notes = [f"{name!r} is fixed to {str(value).lower()}, which turns dropout off." for name, value in values.items()]
    return replace(signature, inputs=inputs, fixed_inputs=fixed_inputs), notes


def _value_that_skips_dropout(graph: Graph, flag: str, results: list[str]) -> bool | None:
    """Returns None unless all that `flag` does is to choose between tensors and their dropouts."""
    choices = {}
    for merge in (node for node in graph.nodes if node.op == "Merge" and len(node.inputs) == 2):
        for noisy, plain in permutations(map(graph.origin, merge.inputs)):
            switch = graph.writer(plain, "Switch")
            dropout = dropout_of(graph, graph.writers[noisy]) if noisy in graph.writers else None
            if switch and dropout and graph.origin(switch.inputs[1], _CARRY_FLAGS) == flag:
                scaled = graph.origin(dropout.x, ("Mul", "Div", "RealDiv"))
                if (other := graph.writer(scaled, "Switch")) and other.inputs == switch.inputs:
                    choices[merge] = bool(switch.outputs.index(plain))
    others = Graph([node for node in graph.nodes if node not in choices])
    values = set(choices.values())
    return values.pop() if len(values) == 1 and others.after([flag]).isdisjoint(results) else None


def defaults_to_inference(graph: Graph, flag: Flag) -> bool:
    """True if a flag has a default, which is its value for inference."""
    default = graph.stored(flag.tensor)
    return default is not None and bool((default.numpy() == flag.inference).all())


def constant_rates(graph: Graph, dropouts: Collection[str]) -> dict[str, int]:
    """Returns the constants to fix, and their values, to turn these dropouts off. Returns none unless all can be."""
    rates: dict[str, int] = {}
    for name in dropouts:
        if (dropout := dropout_of(graph, graph.writers[name])) is None:
            return {}
        found = rate_source(graph, dropout, STORED)
        # TensorFlow 2 stores the factor for what is kept as a constant of its own, which would go on scaling.
        scaling = graph.writer(dropout.x, "Mul", "Div", "RealDiv")
        if scaling is None or found.keys().isdisjoint(node.name for node in graph.before(scaling.inputs[1:])):
            return {}
        rates |= found
    return rates


def is_switch(graph: Graph, tensor: str) -> bool:
    """True if a placeholder is a single truth value."""
    declared = graph.writers[tensor].attributes
    return declared.get("shape") in (None, (), (1,)) and (declared.get("dtype") == "bool" or "learning_phase" in tensor)


def rate_source(graph: Graph, dropout: Dropout, sources: Collection[str]) -> dict[str, int]:
    """Returns the node, of an op in `sources`, that sets a dropout's rate, with the value that turns it off.

    The rate may be one minus that node, or one minus that.
    """
    rate, value = dropout.rate, int(dropout.keeps)
    for _ in range(3):
        rate = graph.origin(rate, _CARRY_RATES)
        if graph.writer(rate, *sources):
            return {rate: value}
        if (difference := graph.writer(rate, "Sub")) is None:
            break
        rate, value = difference.inputs[1], 1 - value
    return {}
