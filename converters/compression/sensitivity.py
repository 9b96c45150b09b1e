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

from ..core.arrays import Array, Tensors
from ..core.progress import step
from ..formats.onnx.session import open_session, run_session
from ..graph import Builder, Model, Value
from .measures import Deviation
from .probing import interpose, restored, unused_name
from .results import result_parts

Rounding: TypeAlias = Callable[[Builder], Value]

_RANKING_BATCHES = 2
_NEAR_ENOUGH = 1.1


@dataclass
class Site:
    """What is rounded together or not at all: a tensor, its rearrangements, and the weights that multiply it."""

    roundings: dict[Value, Rounding] = field(default_factory=dict)
    layers: int = 0


def sensitive_tensors(
    model: Model, sites: Mapping[Value, Site], sample: Sequence[Tensors], aim: float
) -> dict[Value, str]:
    """Returns the sites to leave exact, worst first, so that no result errs by more than `aim`.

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
        self._first, self._groups = len(model.outputs), result_parts(model, model.graph.outputs)
        with restored(model) as op:
            switches = op.input(self._switches, np.float32, (len(sites),))
            for part in self._groups:
                op.output(unused_name(model), part)
            for index, site in enumerate(sites):
                for value, rounding in site.roundings.items():
                    interpose(op, value, partial(_switched, x=value, rounding=rounding, switches=switches, index=index))
            self._session = open_session(model)
        self._exact = [self._run(feeds, np.zeros(len(sites))) for feeds in sample]

    def error(self, rounded: Array, batches: int | None = None) -> float:
        """Returns the largest error of any group of results, given one flag for each site."""
        deviations: dict[Hashable, Deviation] = defaultdict(Deviation)
        for feeds, exact in zip(self._sample[:batches], self._exact, strict=False):
            for group, actual, expected in zip(self._groups.values(), self._run(feeds, rounded), exact, strict=True):
                deviations[group].add(actual, expected)
        return max((deviation.share for deviation in deviations.values()), default=0.0)

    def _run(self, feeds: Tensors, rounded: Array) -> list[Array]:
        return run_session(self._session, {**feeds, self._switches: rounded.astype(np.float32)})[self._first :]


def _switched(op: Builder, x: Value, rounding: Rounding, switches: Value, index: int) -> Value:
    return op.Add(x, op.Mul(op.Sub(rounding(op), x), op.Gather(switches, index)))
