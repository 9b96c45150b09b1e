"""Why two results differ: a wrong layer, small errors that add up, or rounding that the source itself amplifies.

Both models are tapped at every tensor that they share. The source is then run again from the last tensors that agree,
on the target's own values for them. A layer that differs now has had the very same inputs, so it is wrong. If instead
the difference is gone, it came from rounding: a near-tie that fell the other way, or an ill-conditioned layer.
"""

import math
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field

import numpy as np

from ..arrays import Array, Tensors
from ..report import Difference, Fault, Layer
from . import ops
from .causes import likely_cause, picture
from .compare import are_detections, differences, error_of, is_uniform
from .comparison import Comparison, error_at, nudged, settled
from .inputs import Case
from .pairing import like, tapped
from .runners import RejectedInputs, Step
from .sides import INNER, Side, name_of

_MOST_ROUNDS = 10
_NOISE_FACTOR = 8


@dataclass
class Finding:
    """With neither a fault nor errors, the case shows nothing: on it, the source does not even agree with itself."""

    fault: Fault | None = None
    errors: dict[str, float] = field(default_factory=dict)
    """What is left of them once rounding is accounted for."""


class Investigation:
    def __init__(self, comparison: Comparison, case: Case) -> None:
        self.comparison, self.case = comparison, case
        self.source, self.target = comparison.source, comparison.target
        self.keys = [key for key in _in_order(self.target) if key not in case.given and key in self.source.places]
        self.wanted = _tap(self.source, case.given, self.keys)
        self.got = settled(self.target, _tap(self.target, case.given, self.keys), self.wanted)
        self.keys = [key for key in self.keys if key in self.wanted]
        self.errors = {key: self._error(key) for key in self.keys}
        self.before = self._dependencies()
        self._drop_false_pairs()
        self.layers = [
            Difference(self._fault_layers(key)[0].name, self.errors[key]) for key in self.keys if key in self.got
        ]
        self.synced: dict[str, Array] = dict(case.given)

    def explain(self, failing: Collection[str]) -> Finding:
        """`failing` are the keys that are out of tolerance."""
        limits, first_errors = self.comparison, dict(self.errors)
        drift: Fault | None = None
        is_unstable = False
        for _ in range(_MOST_ROUNDS):
            self._advance()
            for key, is_noise in self._suspects().items():
                if not is_noise and self.errors[key] > limits.tolerance:
                    return Finding(self._fault(key, is_drift=False))
                if not is_noise and (drift is None or self.errors[key] > drift.error):
                    drift = self._fault(key, is_drift=True)
                is_unstable |= self.errors[key] > limits.tolerance
                self.synced[key] = self.got[key]
            if all(key in self.synced or self.errors[key] <= limits.tolerance for key in failing):
                break
        else:
            is_unstable = True
        if is_unstable:
            return Finding()
        if drift is None and not self._amplifies(failing, first_errors):
            drift = self._fault(max(self.synced.keys() & set(self.keys), key=self.errors.__getitem__), is_drift=True)
        return Finding(drift, {key: self.errors[key] for key in failing})

    def _error(self, key: str) -> float:
        return error_at(self.target, key, self.got[key], self.wanted[key]) if key in self.got else math.inf

    def _dependencies(self) -> dict[str, set[str]]:
        """For each key, the nearest before it in either model: a runner may hide the inside of a loop."""
        before: dict[str, set[str]] = {key: set() for key in self.keys}
        positions = {key: position for position, key in enumerate(self.keys)}
        for side in (self.source, self.target):
            known = self._known(side)
            for key in self.keys:
                nearest = (known[name] for name in side.flow.nearest(side.places[key].tensor, known))
                before[key].update(other for other in nearest if positions.get(other, -1) < positions[key])
        return before

    def _known(self, side: Side) -> dict[str, str]:
        return {side.places[key].tensor: key for key in (*self.keys, *self.case.given) if key in side.places}

    def _drop_false_pairs(self) -> None:
        """A tensor that differs though all that is computed from it agrees was paired wrongly, or does not matter."""
        judged, after = set(self.case.wanted), {key: list[str]() for key in self.keys}
        for key in self.keys:
            for earlier in self.before[key] & after.keys():
                after[earlier].append(key)
        harmless: set[str] = set()
        for key in reversed(self.keys):
            if key not in judged and key in self.got and self.errors[key] > self.comparison.tolerance:
                fine = (later in harmless or self._proves(later) for later in after[key])
                harmless.update([key] if all(fine) else [])
        if harmless:
            self.keys = [key for key in self.keys if key not in harmless]
            self.before = self._dependencies()

    def _proves(self, key: str) -> bool:
        return self.errors[key] <= self.comparison.rounding and not is_uniform(self.wanted[key])

    def _advance(self) -> None:
        """Takes in what agrees to within rounding, and runs the rest of the source on the target's values for it."""
        for key in self.keys:
            if key not in self.synced and self._is_next(key) and self.errors[key] <= self.comparison.rounding:
                self.synced[key] = self.got[key]
        if (rest := self._rest()) and len(self.synced) > len(self.case.given):
            self.wanted |= _tap(self.source, self._frontier(rest), rest)
            self.errors |= {key: self._error(key) for key in rest}

    def _rest(self) -> list[str]:
        return [key for key in self.keys if key not in self.synced]

    def _is_next(self, key: str) -> bool:
        return self.before[key] <= self.synced.keys()

    def _frontier(self, keys: Iterable[str]) -> dict[str, Array]:
        needed = {earlier for key in keys for earlier in self.before[key] if earlier in self.wanted}
        inner = {
            key: _as(self.synced[key], self.wanted[key]) for key in self.keys if key in needed & self.synced.keys()
        }
        return self.case.given | inner

    def _suspects(self) -> dict[str, bool]:
        """The keys that differ on equal inputs, and for each whether rounding in the source is as large."""
        keys = [key for key in self._rest() if self._is_next(key) and self.errors[key] > self.comparison.rounding]
        frontier = self._frontier(keys)
        doubtful = [key for key in keys if key in self.got and not self._is_exact(key)]
        reruns = self._reruns(frontier, self.comparison.jitter, doubtful)

        def is_noise(key: str) -> bool:
            # Frameworks differ in whether a maximum lets NaN through.
            if key in self.got and any(_has_no_number(frontier[k]) for k in self.before[key] if k in frontier):
                return True
            return key in doubtful and _is_within(self.got[key], self.wanted[key], [run[key] for run in reruns])

        return {key: is_noise(key) for key in keys}

    def _is_exact(self, key: str) -> bool:
        return [step.op in ops.EXACT for step in self._span(self.source, key) if step.op not in ops.MOVING] == [True]

    def _reruns(self, given: Tensors, share: float, keys: Sequence[str]) -> list[dict[str, Array]]:
        try:
            return [self.source.compute(values, keys) for values in nudged(given, share)] if keys else []
        except RejectedInputs:
            return []

    def _amplifies(self, failing: Collection[str], errors: dict[str, float]) -> bool:
        """Whether the source is touchy enough to explain the errors. If not, a real one hid among the rounding."""
        if not self.comparison.is_continuous:
            return True
        first = {key: self.got[key] for key in self.keys[:1] if key.startswith(INNER) and key not in failing}
        for given in (self.case.given, self.case.given | {key: _as(first[key], self.wanted[key]) for key in first}):
            reruns = self._reruns(given, self.comparison.rounding, list(failing))
            noise = {
                key: max((error_of(run[key], self.case.wanted[key]) for run in reruns), default=0) for key in failing
            }
            if all(errors[key] <= _NOISE_FACTOR * noise[key] for key in failing):
                return True
        return False

    def _span(self, side: Side, key: str) -> list[Step]:
        return side.flow.span(side.places[key].tensor, self._known(side))

    def _fault_layers(self, key: str) -> tuple[Layer, Layer]:
        writers = (side.flow.writers.get(side.places[key].tensor) for side in (self.source, self.target))
        ours, theirs = (Layer(step.name, step.op) if step else Layer(name_of(key), "Output") for step in writers)
        return ours, theirs

    def _fault(self, key: str, *, is_drift: bool) -> Fault:
        spans = [[Layer(step.name, step.op) for step in self._span(side, key)] for side in (self.source, self.target)]
        ours, theirs = (_main(span, last) for span, last in zip(spans, self._fault_layers(key), strict=True))
        ours = next((layer for layer in spans[0] if layer.name == theirs.name), ours)
        tensor = self.source.places[key].tensor
        fault = Fault(self.case.label, tensor, ours, theirs, spans[0], spans[1], self.errors[key], is_drift)
        if key not in self.got:
            fault.cause = "the target cannot compute this tensor: the shapes of its operands do not fit"
            return fault
        got, wanted = self.got[key], self.wanted[key]
        got = like(got, wanted) if key.startswith(INNER) and got.ndim != wanted.ndim else got
        fault.cause, fault.picture = likely_cause(got, wanted), picture(got, wanted)
        return fault


def _in_order(side: Side) -> list[str]:
    positions = {name: position for position, name in enumerate(side.flow.writers)}
    return sorted(side.places, key=lambda key: positions.get(side.places[key].tensor, -1))


def _tap(side: Side, given: Tensors, keys: Collection[str]) -> dict[str, Array]:
    places = {key: side.places[key] for key in _in_order(side) if key in set(keys)}
    values = tapped(side, given, [place.tensor for place in places.values()])
    return {key: place.restored(values[place.tensor]) for key, place in places.items() if place.tensor in values}


def _as(value: Array, other: Array) -> Array:
    return np.asarray(like(value, other), other.dtype)


def _has_no_number(value: Array) -> bool:
    return value.dtype.kind == "f" and bool(np.isnan(value).any())


def _is_within(got: Array, wanted: Array, reruns: Sequence[Array]) -> bool:
    """The mean counts too: one flipped step of a staircase is as high as a staircase that is all wrong."""
    got = like(got, wanted)
    if got.shape != wanted.shape or are_detections(wanted) or wanted.dtype.kind not in "biuf":
        return any(error_of(got, wanted) <= _NOISE_FACTOR * error_of(rerun, wanted) for rerun in reruns)
    if any(rerun.shape != wanted.shape for rerun in reruns):
        return True
    apart, noises = differences(got, wanted), [differences(rerun, wanted) for rerun in reruns]
    return any(all(size(apart) <= _NOISE_FACTOR * size(noise) for size in (np.max, np.mean)) for noise in noises)


def _main(span: Sequence[Layer], last: Layer) -> Layer:
    """The layer of a span that does the most, and so is the likeliest to be wrong."""
    computing = [layer for layer in span if layer.op not in ops.MOVING]
    return next((layer for layer in span if layer.op in ops.WEIGHTED), computing[-1] if computing else last)
