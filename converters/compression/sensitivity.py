"""Finds the tensors that rounding would ruin, by trying it.

One graph simulates every choice: each tensor is rounded, or not, as an extra input says.
"""

import math
import time
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple, TypeAlias

import numpy as np

from ..core.arrays import Array, Tensors
from ..core.errors import UnverifiedError
from ..core.progress import step
from ..formats.onnx.session import open_session, run_session
from ..graph import Builder, Model, Value
from .measures import Deviation
from .probing import interpose, restored, unused_name
from .results import result_parts

Rounding: TypeAlias = Callable[[Builder], Value]

_RANKING_BATCHES = 2
_NEAR_ENOUGH = 1.1
_FIRST_GROUPS = 8
_SPLITS_PER_DOUBLING = 3


class Search(NamedTuple):
    """The error that the search aims for, and the seconds that it may take."""

    aim: float
    timeout: float | None = None


@dataclass
class Site:
    """What is rounded together or not at all: a tensor, its rearrangements, and the weights that multiply it."""

    roundings: dict[Value, Rounding] = field(default_factory=dict)
    layers: int = 0


def sensitive_tensors(
    model: Model, sites: Mapping[Value, Site], sample: Sequence[Tensors], search: Search
) -> dict[Value, str]:
    """Returns the sites to leave exact, worst first, so that no result errs by more than the aim.

    At least half of the layers are rounded whatever the error: then it is for the budget to decide.
    """
    if not sites:
        return {}
    simulation, aim = _Simulation(model, list(sites.values()), sample, search.timeout), search.aim
    if simulation.error(np.ones(len(sites))) <= aim:
        return {}
    harms = _harms(simulation, len(sites))
    groups = sorted(harms, key=lambda group: -harms[group] / math.sqrt(len(group)))  # errors add up in squares
    ranked = [(index, group) for group in groups for index in group]
    order = np.array([index for index, _ in ranked])
    layers = np.cumsum(np.array([site.layers for site in sites.values()])[order])
    most, places = int((layers <= layers[-1] / 2).sum()), np.argsort(order)
    aim = max(aim, _NEAR_ENOUGH * simulation.error(places >= most))
    count = bisect_left(range(most), True, key=lambda spared: simulation.error(places >= spared) <= aim)
    tensors = list(sites)
    return {tensors[index]: _reason(len(group), harms[group]) for index, group in ranked[:count]}


def _harms(simulation: "_Simulation", count: int) -> dict[range, float]:
    """Returns groups of neighbouring sites, each with the error of rounding only that group.

    The worst group is halved again and again. That singles out the worst sites in O(log n) runs of the model.
    """

    def measured(sites: range, parts: int) -> dict[range, float]:
        groups = [sites[len(sites) * part // parts : len(sites) * (part + 1) // parts] for part in range(parts)]
        harms = {group: simulation.error(np.isin(np.arange(count), group), _RANKING_BATCHES) for group in groups}
        advance(parts)
        return harms

    splits = math.ceil(_SPLITS_PER_DOUBLING * math.log2(count))
    runs = min(count, _FIRST_GROUPS + 2 * splits)
    with step("Finding the tensors that must stay in float32", runs) as advance:
        if runs == count:
            return measured(range(count), count)
        harms = measured(range(count), _FIRST_GROUPS)
        for _ in range(splits):
            worst = max((group for group in harms if len(group) > 1), key=harms.__getitem__)
            del harms[worst]
            harms |= measured(worst, 2)
    return harms


def _reason(sites: int, harm: float) -> str:
    return f"rounding {'it alone' if sites == 1 else f'the {sites} tensors of its group'} costs {harm:.2%}"


class _Simulation:
    def __init__(self, model: Model, sites: Sequence[Site], sample: Sequence[Tensors], timeout: float | None) -> None:
        self._timeout, self._started = timeout, time.monotonic()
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
        if self._timeout is not None and time.monotonic() - self._started > self._timeout:
            raise UnverifiedError(
                f"The search for tensors to keep in float32 timed out after {self._timeout:g} s. "
                "Raise --timeout, or --budget."
            )
        return run_session(self._session, {**feeds, self._switches: rounded.astype(np.float32)})[self._first :]


def _switched(op: Builder, x: Value, rounding: Rounding, switches: Value, index: int) -> Value:
    return op.Add(x, op.Mul(op.Sub(rounding(op), x), op.Gather(switches, index)))
