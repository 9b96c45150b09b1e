"""Matches inner tensors by their values, for a file whose names say little or mislead.

After a fault no values agree, so a match by name is kept unless the values speak against it.
"""

import math
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator, Mapping
from itertools import islice
from typing import NamedTuple

import numpy as np

from ...core.arrays import Array, Tensors
from ...formats.runner import Trait
from ..metric.tensor_error import is_uniform
from ..models.model import Binding, ModelUnderTest, undo_perm
from ..models.sweep import TensorStore, sweep
from ..tensor_ids import INNER
from .layouts import SAME, are_same, best_layout
from .pairs import Matched, Pair

_SAME_NORM = 10 * SAME
_MOST_GUESSES = 6


def match_by_value(source: ModelUnderTest, target: ModelUnderTest, inputs: Tensors) -> Matched:
    """Runs both models, and returns better matches than those that names gave."""
    name_matches = {
        target.bindings[tensor_id].tensor: source.bindings[tensor_id].tensor for tensor_id in target.ids(INNER)
    }
    matches = _ValueMatches(source, target, inputs, name_matches)
    doubtful = [
        (source_name, target_name)
        for target_name, source_name in name_matches.items()
        if matches.in_source.get(target_name) != source_name
    ]
    confirmed = len(name_matches) - len(doubtful)
    contradicted = sum(matches.is_misleading(source_name, target_name) for source_name, target_name in doubtful)

    matched = Matched(source, target).without_pairs()
    if contradicted <= confirmed:
        kept = [
            (source_name, Binding(target_name))
            for source_name, target_name in doubtful
            if not matches.differ_harmlessly(source_name, target_name)
        ]
        matched = matched.with_pairs(kept, are_guesses=True)
    matched = matched.with_pairs(matches.in_target.items())
    if 2 * confirmed <= len(matches.in_source):  # too few names to expect one at the fault
        expected = _unexplained(source, matches.expected, matches.in_target)
        actual = _unexplained(target, matches.actual, matches.in_source)
        matched = matched.with_pairs(_most_alike(matches, expected, actual), are_guesses=True)
    return matched


class _ValueMatches:
    """The tensors that hold the same values in both models."""

    def __init__(
        self, source: ModelUnderTest, target: ModelUnderTest, inputs: Tensors, name_matches: Mapping[str, str]
    ) -> None:
        self._source, self._target = source.graph, target.graph
        self.expected, self.actual = _informative_tensors(source, inputs), _informative_tensors(target, inputs)
        self.in_target = _find_matches(self.expected, self.actual, name_matches)
        self.in_source = {binding.tensor: source_name for source_name, binding in self.in_target.items()}

    def is_misleading(self, source_name: str, target_name: str) -> bool:
        """True if this match by name shows that the file's names mislead."""
        if self._target.writers[target_name].has(Trait.AUXILIARY):  # these borrow the name of the layer that they serve
            return False
        if source_name in self.in_target:
            return True
        # A tensor that merely stops short of the one with its name does not: a lost bias does that.
        return target_name in self.in_source and not self._source.leads_to(self.in_source[target_name], source_name)

    def differ_harmlessly(self, source_name: str, target_name: str) -> bool:
        """True if these tensors of one name differ harmlessly, as when one is a part of what the other means."""
        source_step, target_step = self._source.writers[source_name], self._target.writers[target_name]
        is_folded = target_name in self.in_source and self._source.leads_to(source_name, self.in_source[target_name])
        is_split = source_name in self.in_target and self._target.leads_to(
            target_name, self.in_target[source_name].tensor
        )
        is_moved = target_step.has(Trait.MOVES) and not source_step.has(Trait.MOVES)
        # A converter may store a tensor in any order that it likes; only joining parts in another is a fault.
        is_rearranged = not target_step.has(Trait.CONCATENATES) and self._are_permutations(source_name, target_name)
        return is_folded or is_split or is_moved or is_rearranged

    def _are_permutations(self, source_name: str, target_name: str) -> bool:
        expected, actual = self.expected.get(source_name), self.actual.get(target_name)
        if expected is None or actual is None or not _look_alike(actual, expected):
            return False
        return are_same(np.sort(actual, None), np.sort(expected, None))


def _informative_tensors(model: ModelUnderTest, inputs: Tensors) -> TensorStore:
    """Returns the model's tensors, but for those that could be equal by chance."""
    store = TensorStore()
    for name, value in sweep(model, inputs, model.graph.writers):
        is_quantized = value.dtype in (np.int8, np.uint8)
        if (value.dtype.kind == "f" or is_quantized) and not is_uniform(value):
            store.add(name, value)
    return store


class _Entry(NamedTuple):
    """Sorts a tensor next to the few that may hold the same values."""

    size: int
    norm: float
    position: int
    name: str


def _find_matches(expected: Tensors, actual: Tensors, name_matches: Mapping[str, str]) -> dict[str, Binding]:
    """Returns where the target has each source tensor's values. Among several, name and then order decide."""
    entries = {name: _Entry(value.size, _norm(value), at, name) for at, (name, value) in enumerate(expected.items())}
    free = sorted(entry for entry in entries.values() if not math.isnan(entry.norm))
    matches: dict[str, Binding] = {}

    def candidates(target_name: str) -> Iterator[str]:
        value, same_name = actual[target_name], name_matches.get(target_name)
        if same_name is not None and same_name in expected and same_name not in matches:
            yield same_name
        if not math.isnan(norm := _norm(value)):
            start = bisect_left(free, (value.size, norm * (1 - _SAME_NORM)))
            end = bisect_right(free, (value.size, norm / (1 - _SAME_NORM), math.inf))
            yield from (entry.name for entry in sorted(free[start:end], key=lambda entry: entry.position))

    for target_name in sorted(actual, key=lambda name: name not in name_matches):
        for source_name in candidates(target_name):
            if not _look_alike(actual[target_name], expected[source_name]):
                continue
            error, perm = best_layout(actual[target_name], expected[source_name], is_inner=True)
            if error <= SAME:
                matches[source_name] = Binding(target_name, perm)
                del free[bisect_left(free, entries[source_name])]
                break
    return matches


def _look_alike(actual: Array, expected: Array) -> bool:
    """True if size and norm agree: a quick test that holds in any layout."""
    return _form(actual) == _form(expected) and math.isclose(_norm(actual), _norm(expected), rel_tol=_SAME_NORM)


def _form(value: Array) -> tuple[int, str]:
    return value.size, value.dtype.kind


def _norm(value: Array) -> float:
    return float(np.abs(value).sum(dtype=np.float64))


def _unexplained(model: ModelUnderTest, values: Tensors, matched: Iterable[str]) -> list[str]:
    """Returns the first few tensors from which nothing is computed that the other model has too."""
    explained = {name for step in model.graph.upstream(matched) for name in step.outputs}
    computed = (name for name in values if name not in explained and not model.graph.writers[name].has(Trait.AUXILIARY))
    return list(islice(computed, _MOST_GUESSES))


def _most_alike(matches: _ValueMatches, source_names: list[str], target_names: list[str]) -> list[Pair]:
    """Matches the target's first tensor after a fault with the source's that it was probably meant to be."""
    if not target_names:
        return []
    target_name, expected = target_names[0], matches.expected
    value = matches.actual[target_name]

    def distance(source_name: str) -> float:
        _, perm = best_layout(value, expected[source_name], is_inner=True)
        a, b = undo_perm(value, perm).astype(np.float32).ravel(), expected[source_name].ravel()
        return _norm(a - b) / (_norm(a) + _norm(b))

    candidates = [name for name in source_names if _form(expected[name]) == _form(value)]
    return [(min(candidates, key=distance), Binding(target_name))] if candidates else []
