"""Both sides of one case, tapped at every key that they share."""

import math
from collections.abc import Collection

from ..core.arrays import Array, Tensors
from ..formats.runner import Step
from ..reporting import Difference
from .comparison import error_at, settled
from .inputs import Case
from .metric import is_uniform
from .rounding import ROUNDING
from .sides import ModelUnderTest


class Trace:
    def __init__(self, source: ModelUnderTest, target: ModelUnderTest, case: Case, tolerance: float) -> None:
        self.source, self.target, self.case = source, target, case
        self.tolerance, self.rounding = tolerance, ROUNDING * tolerance
        shared = _in_order(target, source.places.keys() - case.given.keys())
        self.wanted = case.wanted | tapped(source, case.given, shared)
        self.actual = settled(target, tapped(target, case.given, shared), self.wanted)
        """Without the keys that the target fails to compute."""
        self.errors = {key: self.error_against(key, self.wanted[key]) for key in shared if key in self.wanted}
        self._link(list(self.errors))
        if false_pairs := self._false_pairs():
            self._link([key for key in self.keys if key not in false_pairs])

    def error_against(self, key: str, wanted: Array) -> float:
        return error_at(self.target, key, self.actual[key], wanted) if key in self.actual else math.inf

    def layers(self) -> list[Difference]:
        return [Difference(self.source.layer_of(key), self.errors[key]) for key in self.keys if key in self.actual]

    def source_span(self, key: str) -> list[Step]:
        return self.source.span(key, self._source_keys)

    def target_span(self, key: str) -> list[Step]:
        return self.target.span(key, self._target_keys)

    def leading_to(self, failing: Collection[str]) -> list[str]:
        """The failing keys, and those that they are computed from which differ by more than rounding."""
        ends, needed = set(failing), set(failing)
        for key in reversed(self.keys):
            if key in needed:
                needed |= self.before[key]
        return [key for key in self.keys if key in ends or (key in needed and self.errors[key] > self.rounding)]

    def _link(self, keys: list[str]) -> None:
        self.keys = keys
        """In the order in which the target computes them."""
        self.before: dict[str, set[str]] = {key: set() for key in keys}
        """For each key, the nearest before it on either side: a runner may hide the inside of a loop."""
        self._source_keys = self.source.keys_by_tensor([*self.case.given, *keys])
        self._target_keys = self.target.keys_by_tensor([*self.case.given, *keys])
        earlier: set[str] = set()
        for key in keys:
            for side, known in ((self.source, self._source_keys), (self.target, self._target_keys)):
                nearest = {known[tensor] for tensor in side.flow.nearest(side.places[key].tensor, known)}
                self.before[key] |= nearest & earlier
            earlier.add(key)

    def _false_pairs(self) -> set[str]:
        """A tensor that differs though all that is computed from it agrees was paired wrongly, or does not matter."""
        mattering, false_pairs = set(self.case.wanted), set()
        for key in reversed(self.keys):
            if self.errors[key] > self.tolerance and key in self.actual and key not in mattering:
                false_pairs.add(key)
            elif self.errors[key] > self.rounding or is_uniform(self.wanted[key]):
                mattering |= self.before[key]
        return false_pairs


def tapped(side: ModelUnderTest, given: Tensors, keys: Collection[str]) -> dict[str, Array]:
    """As many of the keys as the side computes before it fails."""
    places = {key: side.places[key] for key in _in_order(side, set(keys))}
    values = side.tap(given, [place.tensor for place in places.values()])
    return {key: place.restored(values[place.tensor]) for key, place in places.items() if place.tensor in values}


def _in_order(side: ModelUnderTest, keys: set[str]) -> list[str]:
    """Those of the keys that the side has, in the order in which it computes them."""
    positions = {tensor: position for position, tensor in enumerate(side.flow.writers)}
    present = [key for key in side.places if key in keys]
    return sorted(present, key=lambda key: positions.get(side.places[key].tensor, -1))
