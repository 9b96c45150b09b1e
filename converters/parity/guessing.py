"""Pairs inner tensors by their values, for a file whose names say little or mislead.

Here `ours` names a tensor of the source, and `theirs` one of the target. Twins hold the same values; namesakes were
paired by name. Past a fault there are no twins, so namesakes are kept unless the values speak against them.
"""

import math
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator, Mapping
from itertools import islice
from typing import NamedTuple

import numpy as np

from ..core.arrays import Array, Tensors
from ..formats.runner import Trait
from .layouts import SAME, best_layout
from .metric import error_of, is_uniform
from .pairing import Pair, add_guesses, add_pairs, remove_pairs
from .sides import INNER, ModelUnderTest, Place, restored

_SAME_NORM = 10 * SAME
_MOST_GUESSES = 6


def pair_by_value(source: ModelUnderTest, target: ModelUnderTest, given: Tensors) -> None:
    """Replaces the pairs that names gave."""
    namesakes = {target.places[key].tensor: source.places[key].tensor for key in target.keys(INNER)}
    twins = _Twins(source, target, given, namesakes)
    doubtful = [(ours, theirs) for theirs, ours in namesakes.items() if twins.in_source.get(theirs) != ours]
    confirmed = len(namesakes) - len(doubtful)
    contradicted = sum(twins.contradict(ours, theirs) for ours, theirs in doubtful)

    remove_pairs(source, target)
    if contradicted <= confirmed:
        kept = [(ours, Place(theirs)) for ours, theirs in doubtful if not twins.excuse(ours, theirs)]
        add_guesses(source, target, kept)
    add_pairs(source, target, twins.in_target.items())
    if 2 * confirmed <= len(twins.in_source):  # too few names to expect one at the fault
        wanted = _unexplained(source, twins.wanted, twins.in_target)
        actual = _unexplained(target, twins.actual, twins.in_source)
        add_guesses(source, target, _most_alike(wanted, actual))


class _Twins:
    """Runs both sides, and finds the tensors that hold the same values."""

    def __init__(
        self, source: ModelUnderTest, target: ModelUnderTest, given: Tensors, namesakes: Mapping[str, str]
    ) -> None:
        self._source, self._target = source.flow, target.flow
        self.wanted, self.actual = _signals(source, given), _signals(target, given)
        self.in_target = _find_twins(self.wanted, self.actual, namesakes)
        self.in_source = {place.tensor: ours for ours, place in self.in_target.items()}

    def contradict(self, ours: str, theirs: str) -> bool:
        """Whether these namesakes show that the file's names mislead."""
        if self._target.writers[theirs].has(Trait.AUXILIARY):  # these borrow the name of the layer that they serve
            return False
        if ours in self.in_target:
            return True
        # A tensor that merely stops short of its namesake does not: a lost bias does that.
        return theirs in self.in_source and not self._source.leads_to(self.in_source[theirs], ours)

    def excuse(self, ours: str, theirs: str) -> bool:
        """Whether these namesakes differ for a harmless reason, such as a name for a part of what the other means."""
        source_step, target_step = self._source.writers[ours], self._target.writers[theirs]
        is_folded = theirs in self.in_source and self._source.leads_to(ours, self.in_source[theirs])
        is_split = ours in self.in_target and self._target.leads_to(theirs, self.in_target[ours].tensor)
        is_moved = target_step.has(Trait.MOVES) and not source_step.has(Trait.MOVES)
        # A converter may store a tensor in any order that it likes; only joining parts in another is a fault.
        is_rearranged = not target_step.has(Trait.CONCATENATES) and self._are_permutations(ours, theirs)
        return is_folded or is_split or is_moved or is_rearranged

    def _are_permutations(self, ours: str, theirs: str) -> bool:
        wanted, actual = self.wanted.get(ours), self.actual.get(theirs)
        if wanted is None or actual is None or not _look_alike(actual, wanted):
            return False
        return error_of(np.sort(actual, None), np.sort(wanted, None)) <= SAME


def _signals(side: ModelUnderTest, given: Tensors) -> dict[str, Array]:
    """The side's tensors, but for those that could be equal by chance."""
    tensors = side.tap(given, list(side.flow.writers))
    return {name: value for name, value in tensors.items() if value.dtype.kind == "f" and not is_uniform(value)}


class _Entry(NamedTuple):
    """Sorts a tensor next to the few that may be its twin."""

    size: int
    norm: float
    position: int
    name: str


def _find_twins(wanted: Tensors, actual: Tensors, namesakes: Mapping[str, str]) -> dict[str, Place]:
    """By source tensor. Among several with the same values, a name decides, and then the order."""
    entries = {name: _Entry(value.size, _norm(value), at, name) for at, (name, value) in enumerate(wanted.items())}
    free = sorted(entry for entry in entries.values() if not math.isnan(entry.norm))
    twins: dict[str, Place] = {}

    def candidates(theirs: str) -> Iterator[str]:
        value, namesake = actual[theirs], namesakes.get(theirs)
        if namesake is not None and namesake in wanted and namesake not in twins:
            yield namesake
        if not math.isnan(norm := _norm(value)):
            start = bisect_left(free, (value.size, norm * (1 - _SAME_NORM)))
            end = bisect_right(free, (value.size, norm / (1 - _SAME_NORM), math.inf))
            yield from (entry.name for entry in sorted(free[start:end], key=lambda entry: entry.position))

    for theirs in sorted(actual, key=lambda name: name not in namesakes):
        for ours in candidates(theirs):
            if not _look_alike(actual[theirs], wanted[ours]):
                continue
            error, perm = best_layout(actual[theirs], wanted[ours], is_inner=True)
            if error <= SAME:
                twins[ours] = Place(theirs, perm)
                del free[bisect_left(free, entries[ours])]
                break
    return twins


def _look_alike(actual: Array, wanted: Array) -> bool:
    """A quick test that holds in any layout."""
    return actual.size == wanted.size and math.isclose(_norm(actual), _norm(wanted), rel_tol=_SAME_NORM)


def _norm(value: Array) -> float:
    return float(np.abs(value).sum(dtype=np.float64))


def _unexplained(side: ModelUnderTest, values: Tensors, twinned: Iterable[str]) -> dict[str, Array]:
    """The first few tensors from which nothing is computed that the other side has too."""
    explained = {name for step in side.flow.behind(twinned) for name in step.outputs}
    computed = (name for name in values if name not in explained and not side.flow.writers[name].has(Trait.AUXILIARY))
    return {name: values[name] for name in islice(computed, _MOST_GUESSES)}


def _most_alike(wanted: Tensors, actual: Tensors) -> list[Pair]:
    """The target's first tensor past a fault, with the one of the source's that it was probably meant to be."""
    if not actual:
        return []
    theirs, value = next(iter(actual.items()))

    def distance(ours: str) -> float:
        _, perm = best_layout(value, wanted[ours], is_inner=True)
        a, b = restored(value, perm).ravel(), wanted[ours].ravel()
        return _norm(a - b) / (_norm(a) + _norm(b))

    rivals = [ours for ours in wanted if wanted[ours].size == value.size]
    return [(min(rivals, key=distance), Place(theirs))] if rivals else []
