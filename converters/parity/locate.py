"""Why two results differ: a wrong layer, small errors that add up, or rounding that the source itself amplifies.

Both models are tapped at every tensor that they share. The source is then run again from the last tensors that agree,
on the target's own values for them. A layer that differs now has had the very same inputs, so it is wrong. If instead
the difference is gone, it came from rounding: a near-tie that fell the other way, or an ill-conditioned layer.
"""

import math
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from ..arrays import Array, Tensors
from ..report import Difference, Fault
from . import ops
from .compare import is_uniform
from .comparison import error_at, is_continuous, settled
from .faults import Suspect, describe_fault
from .inputs import Case
from .pairing import like, tapped
from .rounding import JITTER, ROUNDING, is_noise, reruns
from .runners import Step
from .sides import INNER, Side

_MOST_ROUNDS = 10


@dataclass
class Finding:
    """With neither a fault nor errors, the case shows nothing: on it, the source does not even agree with itself."""

    fault: Fault | None = None
    errors: dict[str, float] = field(default_factory=dict)
    """What is left of them once rounding is accounted for."""


class Investigation:
    def __init__(self, source: Side, target: Side, case: Case, tolerance: float) -> None:
        self.source, self.target, self.case = source, target, case
        self.tolerance, self.rounding = tolerance, ROUNDING * tolerance
        self.keys = [key for key in _in_order(self.target) if key not in case.given and key in self.source.places]
        self.wanted = _tap(self.source, case.given, self.keys)
        self.got = settled(self.target, _tap(self.target, case.given, self.keys), self.wanted)
        self.keys = [key for key in self.keys if key in self.wanted]
        self.errors = {key: self._error(key) for key in self.keys}
        self.before = self._dependencies()
        self._drop_false_pairs()
        self.layers = [Difference(source.layer_of(key), self.errors[key]) for key in self.keys if key in self.got]
        self.synced: dict[str, Array] = dict(case.given)
        """The target's values, where the source is to go on from those."""
        self.first_cut: set[str] = set()

    def explain(self, failing: Collection[str]) -> Finding:
        """`failing` are the keys that are out of tolerance."""
        original = dict(self.wanted)
        drift: Fault | None = None
        is_unstable = False
        for _ in range(_MOST_ROUNDS):
            self._advance()
            for key, is_rounding in self._suspects().items():
                if not is_rounding and self.errors[key] > self.tolerance:
                    return Finding(self._fault(key))
                if not is_rounding and (drift is None or self.errors[key] > drift.error):
                    drift = self._fault(key)
                is_unstable |= self.errors[key] > self.tolerance
                self.synced[key] = self.got[key]
            if all(key in self.synced or self.errors[key] <= self.tolerance for key in failing):
                break
        else:
            is_unstable = True
        if is_unstable:
            return Finding()
        if drift is None and not self._amplifies(failing, original):
            drift = self._fault(max(self.synced.keys() & set(self.keys), key=self.errors.__getitem__))
        return Finding(drift and replace(drift, is_drift=True), {key: self.errors[key] for key in failing})

    def _error(self, key: str) -> float:
        return error_at(self.target, key, self.got[key], self.wanted[key]) if key in self.got else math.inf

    def _dependencies(self) -> dict[str, set[str]]:
        """For each key, the nearest before it in either model: a runner may hide the inside of a loop."""
        before: dict[str, set[str]] = {key: set() for key in self.keys}
        positions = {key: position for position, key in enumerate(self.keys)}
        for side in (self.source, self.target):
            known = side.keys_by_tensor(self._all_keys())
            for key in self.keys:
                nearest = (known[name] for name in side.flow.nearest(side.places[key].tensor, known))
                before[key].update(other for other in nearest if positions.get(other, -1) < positions[key])
        return before

    def _all_keys(self) -> list[str]:
        return [*self.case.given, *self.keys]

    def _drop_false_pairs(self) -> None:
        """A tensor that differs though all that is computed from it agrees was paired wrongly, or does not matter."""
        judged, after = set(self.case.wanted), {key: list[str]() for key in self.keys}
        for key in self.keys:
            for earlier in self.before[key] & after.keys():
                after[earlier].append(key)
        harmless: set[str] = set()
        for key in reversed(self.keys):
            if key not in judged and key in self.got and self.errors[key] > self.tolerance:
                fine = (later in harmless or self._proves(later) for later in after[key])
                harmless.update([key] if all(fine) else [])
        if harmless:
            self.keys = [key for key in self.keys if key not in harmless]
            self.before = self._dependencies()

    def _proves(self, key: str) -> bool:
        return self.errors[key] <= self.rounding and not is_uniform(self.wanted[key])

    def _advance(self) -> None:
        """Takes in what agrees to within rounding, and runs the rest of the source on the target's values for it."""
        for key in self.keys:
            if key not in self.synced and self._is_next(key) and self.errors[key] <= self.rounding:
                self.synced[key] = self.got[key]
        if (rest := self._rest()) and len(self.synced) > len(self.case.given):
            frontier = self._frontier(rest)
            self.first_cut = self.first_cut or frontier.keys() - self.case.given.keys()
            self.wanted |= _tap(self.source, frontier, rest)
            self.errors |= {key: self._error(key) for key in rest}

    def _rest(self) -> list[str]:
        return [key for key in self.keys if key not in self.synced]

    def _is_next(self, key: str) -> bool:
        return all(earlier in self.synced for earlier in self.before[key])

    def _frontier(self, keys: Iterable[str]) -> dict[str, Array]:
        needed = {earlier for key in keys for earlier in self.before[key] if earlier in self.wanted}
        needed &= self.synced.keys()
        inner = {key: _as(self.synced[key], self.wanted[key]) for key in self.keys if key in needed}
        return self.case.given | inner

    def _suspects(self) -> dict[str, bool]:
        """The keys that differ on equal inputs, and for each whether rounding in the source can do as much."""
        keys = [key for key in self._rest() if self._is_next(key) and self.errors[key] > self.rounding]
        frontier, spans = self._frontier(keys), {key: self.source.span(key, self._all_keys()) for key in keys}
        doubtful = [key for key in keys if key in self.got and not _is_exact(spans[key])]
        steps = [step for key in doubtful for step in spans[key]]
        nudged = reruns(self.source, frontier, doubtful, JITTER * self.tolerance, steps)

        def is_rounding(key: str) -> bool:
            # Frameworks differ in what a sum or a maximum makes of NaN and infinity.
            if key in self.got and not all(_is_finite(frontier[other]) for other in self.before[key] & frontier.keys()):
                return True
            return key in doubtful and self._is_noise(key, self.wanted, nudged)

        return {key: is_rounding(key) for key in keys}

    def _amplifies(self, failing: Collection[str], original: Tensors) -> bool:
        """Whether the source is touchy enough to explain the errors. If not, a real one hid among the rounding."""
        if not is_continuous(self.source, self.target):
            return True
        for given in (self.case.given, self.case.given | {key: original[key] for key in self.first_cut}):
            nudged = reruns(self.source, given, failing, self.rounding, self.source.flow.steps)
            if all(self._is_noise(key, original, nudged) for key in failing):
                return True
        return False

    def _is_noise(self, key: str, wanted: Tensors, nudged: Sequence[Tensors]) -> bool:
        got = like(self.got[key], wanted[key]) if key.startswith(INNER) else self.got[key]
        return is_noise(got, wanted[key], [run[key] for run in nudged])

    def _fault(self, key: str) -> Fault:
        got, wanted = self.got.get(key), self.wanted[key]
        if got is not None and key.startswith(INNER) and got.ndim != wanted.ndim:
            got = like(got, wanted)
        suspect = Suspect(key, got, wanted, self.errors[key], self._frontier([key]))
        return describe_fault(self.source, self.target, self._all_keys(), suspect, self.case.label)


def _in_order(side: Side) -> list[str]:
    positions = {name: position for position, name in enumerate(side.flow.writers)}
    return sorted(side.places, key=lambda key: positions.get(side.places[key].tensor, -1))


def _tap(side: Side, given: Tensors, keys: Collection[str]) -> dict[str, Array]:
    chosen = set(keys)
    places = {key: side.places[key] for key in _in_order(side) if key in chosen}
    values = tapped(side, given, [place.tensor for place in places.values()])
    return {key: place.restored(values[place.tensor]) for key, place in places.items() if place.tensor in values}


def _as(value: Array, other: Array) -> Array:
    return np.asarray(like(value, other), other.dtype)


def _is_finite(value: Array) -> bool:
    return value.dtype.kind != "f" or bool(np.isfinite(value).all())


def _is_exact(span: Sequence[Step]) -> bool:
    return [step.op in ops.EXACT for step in span if step.op not in ops.MOVING] == [True]
