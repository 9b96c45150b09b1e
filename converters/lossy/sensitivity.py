"""Finds the tensors that rounding would ruin, by trying it.

One graph simulates every choice: each tensor is rounded, or not, as an extra input says.
"""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import TypeAlias

import numpy as np

from ..arrays import Array, Tensors
from ..graph import Builder, Model, Node, Value, dtype, is_constant, operands, producer
from ..graph.folding import RESHAPES
from ..graph.model import nested_nodes
from ..onnx.session import open_session, run_session
from ..progress import step
from .measures import Deviation
from .probing import interpose, restored, unused_name

Rounding: TypeAlias = Callable[[Builder], Value]

_SELECTING = {"ArgMax", "ArgMin", "NonMaxSuppression", "NonZero", "TopK"}
_RANKING_BATCHES = 2
_NEAR_ENOUGH = 1.1


@dataclass
class Site:
    """What is rounded together or not at all: a tensor, its rearrangements, and the weights that multiply it."""

    roundings: dict[Value, Rounding] = field(default_factory=dict)
    layers: int = 0


def ruinous(model: Model, sites: Mapping[Value, Site], sample: Sequence[Tensors], aim: float) -> dict[Value, str]:
    """The sites to leave exact, worst first, so that no result errs by more than `aim`.

    At least half of the layers are rounded whatever the error: then it is for the budget to decide.
    """
    if not sites:
        return {}
    simulation = _Simulation(model, list(sites.values()), sample)
    if simulation.error(np.ones(len(sites))) <= aim:
        return {}
    harm = np.zeros(len(sites))
    with step("Finding the tensors that must stay in float32", len(sites)) as advance:
        for index in range(len(sites)):
            harm[index] = simulation.error(np.arange(len(sites)) == index, _RANKING_BATCHES)
            advance(1)

    order = np.argsort(-harm, kind="stable")
    layers = np.cumsum(np.array([site.layers for site in sites.values()])[order])
    most, places = int((layers <= layers[-1] / 2).sum()), np.argsort(order)
    aim = max(aim, _NEAR_ENOUGH * simulation.error(places >= most))
    count = bisect_left(range(most), True, key=lambda spared: simulation.error(places >= spared) <= aim)
    tensors = list(sites)
    return {tensors[index]: f"rounding it alone costs {harm[index]:.2%}" for index in order[:count]}


class _Simulation:
    def __init__(self, model: Model, sites: Sequence[Site], sample: Sequence[Tensors]) -> None:
        self._sample, self._switches = sample, unused_name(model)
        self._first, self._kinds = len(model.outputs), _result_parts(model)
        with restored(model) as op:
            switches = op.input(self._switches, np.float32, (len(sites),))
            for part in self._kinds:
                op.output(unused_name(model), part)
            for index, site in enumerate(sites):
                for value, rounding in site.roundings.items():
                    interpose(op, value, partial(_switched, x=value, rounding=rounding, switches=switches, index=index))
            self._session = open_session(model)
        self._exact = [self._run(feeds, np.zeros(len(sites))) for feeds in sample]

    def error(self, rounded: Array, batches: int | None = None) -> float:
        """The largest of any kind of result, given one flag for each site."""
        deviations: dict[Hashable, Deviation] = defaultdict(Deviation)
        for feeds, exact in zip(self._sample[:batches], self._exact, strict=False):
            for kind, got, wanted in zip(self._kinds.values(), self._run(feeds, rounded), exact, strict=True):
                deviations[kind].add(got, wanted)
        return max((deviation.share for deviation in deviations.values()), default=0.0)

    def _run(self, feeds: Tensors, rounded: Array) -> list[Array]:
        return run_session(self._session, {**feeds, self._switches: rounded.astype(np.float32)})[self._first :]


def _switched(op: Builder, x: Value, rounding: Rounding, switches: Value, index: int) -> Value:
    return op.Add(x, op.Mul(op.Sub(rounding(op), x), op.Gather(switches, index)))


def _result_parts(model: Model) -> dict[Value, Hashable]:
    """The tensors that the outputs are put together from, each with its kind.

    Small scores would go unnoticed beside large boxes, so an output's parts are judged apart unless one type of
    operator makes them. A selection, such as the best boxes, changes by leaps: what it selects from stands in for it.
    """
    selected: set[Value] = set()
    for node in model.graph:
        selects = any(inner.op_type in _SELECTING for inner in (node, *nested_nodes(node)))
        if selects or not selected.isdisjoint(_reads(node)):
            selected.update(node.outputs)

    parts: dict[Value, Hashable] = {}
    seen, pending = set(), [(output, output) for output in model.graph.outputs]
    while pending:
        value, output = pending.pop()
        if value in seen or is_constant(value):
            continue
        seen.add(value)
        maker = value.producer()
        if maker is not None and (value in selected or maker.op_type == "Concat"):
            pending += [(part, output) for part in _reads(maker)]
        elif moving := producer(value, "Identity", "Transpose", *RESHAPES):
            pending.append((operands(moving)[0], output))
        elif dtype(value).kind == "f":
            parts[value] = (output, maker and maker.op_type)
    return parts


def _reads(node: Node) -> list[Value]:
    """Its inputs, and what its bodies take from the graph around them."""
    given = [value for reader in (node, *nested_nodes(node)) for value in reader.inputs if value is not None]
    return [value for value in given if value.graph is node.graph]
