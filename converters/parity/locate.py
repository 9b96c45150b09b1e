"""Why two results differ: a wrong layer, small errors that add up, or rounding that the source itself amplifies.

Both models are tapped at every tensor that they share. Each layer of the source is then run alone, on the target's own
values for its inputs. One that differs now is wrong. If none does, the difference came from rounding: a near-tie that
fell the other way, or an ill-conditioned layer.
"""

import math
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import count

import numpy as np

from ..arrays import Array, Tensors
from ..report import Difference, Fault
from . import ops
from .compare import is_uniform, mean_error
from .comparison import error_at, is_continuous, settled
from .faults import Suspect, describe_fault
from .inputs import Case
from .pairing import like, tapped
from .rounding import JITTER, ROUNDING, is_noise, reruns
from .runners import Step
from .sides import INNER, Side

_LONG_SUM = 1024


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
        keys = [key for key in _in_order(target) if key not in case.given and key in source.places]
        self.wanted = case.wanted | _tap(source, case.given, keys)
        self.got = settled(target, _tap(target, case.given, keys), self.wanted)
        self.keys = [key for key in keys if key in self.wanted]
        self.errors = {key: self._error(key, self.wanted[key]) for key in self.keys}
        self.before = self._dependencies()
        self._drop_false_pairs()
        self.layers = [Difference(source.layer_of(key), self.errors[key]) for key in self.keys if key in self.got]

    def explain(self, failing: Collection[str]) -> Finding:
        """`failing` are the keys that are out of tolerance."""
        alone: dict[str, float] = {}
        suspects: dict[str, Suspect] = {}
        for keys in self._independent_groups(self._leading_to(failing)):
            errors, found = self._run_alone(keys)
            alone, suspects = alone | errors, suspects | found
        for key in self.keys:
            if key in suspects and suspects[key].error > self.tolerance:
                return Finding(self._fault(suspects[key]))
        # Past a step or a choice, no size of error tells rounding from drift; before it, the guards are judged.
        smooth = [key for key in failing if is_continuous(self._since_agreeing(key))]
        if max(alone.values(), default=math.inf) > self.tolerance:
            return Finding()
        drifting = [key for key in suspects if not self._sums_many(key)]
        if smooth and (drifting or not self._amplifies(smooth)):
            if suspects and not drifting:
                return Finding()
            worst = max(drifting or alone, key=alone.__getitem__)
            suspect = Suspect(worst, self.got[worst], self.wanted[worst], alone[worst], self.case.given)
            return Finding(replace(self._fault(suspects.get(worst, suspect)), is_drift=True))
        return Finding(errors={key: alone[key] for key in failing if key in alone})

    def _sums_many(self, key: str) -> bool:
        """The order of a long sum biases it by more than a nudge shows, though rarely beyond the tolerance."""
        steps = [step for side in (self.source, self.target) for step in side.span(key, self._all_keys())]
        read = [self.wanted[earlier] for earlier in self.before[key]] or self.case.given.values()
        largest = max((value.size for value in read), default=0)
        return largest >= _LONG_SUM and any(step.op in ops.SUMMING for step in steps)

    def _error(self, key: str, wanted: Array) -> float:
        return error_at(self.target, key, self.got[key], wanted) if key in self.got else math.inf

    def _all_keys(self) -> list[str]:
        return [*self.case.given, *self.keys]

    def _dependencies(self) -> dict[str, set[str]]:
        """For each key, the nearest before it in either model: a runner may hide the inside of a loop."""
        before: dict[str, set[str]] = {key: set() for key in self.keys}
        positions = {key: position for position, key in enumerate(self.keys)}
        for side in (self.source, self.target):
            known = side.keys_by_tensor(self._all_keys())
            for key in self.keys:
                nearest = (known[name] for name in side.flow.nearest(side.places[key].tensor, known))
                before[key].update(other for other in nearest if positions.get(other, math.inf) < positions[key])
        return before

    def _drop_false_pairs(self) -> None:
        """A tensor that differs though all that is computed from it agrees was paired wrongly, or does not matter."""
        matters: set[str] = set()
        harmless: set[str] = set()
        for key in reversed(self.keys):
            differs = self.errors[key] > self.tolerance
            if differs and key in self.got and key not in matters and key not in self.case.wanted:
                harmless.add(key)
            elif self.errors[key] > self.rounding or is_uniform(self.wanted[key]):
                matters |= self.before[key]
        if harmless:
            self.keys = [key for key in self.keys if key not in harmless]
            self.before = self._dependencies()

    def _leading_to(self, failing: Collection[str]) -> list[str]:
        """Those from which the failing keys are computed, as far as anything differs there."""
        needed = set(failing)
        for key in reversed(self.keys):
            needed |= self.before[key] if key in needed else set()
        return [key for key in self.keys if key in needed and (key in failing or self.errors[key] > self.rounding)]

    def _independent_groups(self, keys: Sequence[str]) -> Iterator[list[str]]:
        """No key of a group is an input of another, so one run tries them all alone. Two or three groups suffice."""
        groups: dict[str, int] = {}
        for key in keys:
            if all(earlier in self.got for earlier in self.before[key]):
                taken = {groups.get(earlier) for earlier in self.before[key]}
                groups[key] = next(number for number in count() if number not in taken)
        return ([key for key in groups if groups[key] == number] for number in sorted(set(groups.values())))

    def _run_alone(self, keys: Sequence[str]) -> tuple[dict[str, float], dict[str, Suspect]]:
        """Each layer's own error, and the layers whose error is more than rounding in the source can account for."""
        inputs = {earlier for key in keys for earlier in self.before[key]}
        given = self.case.given | {key: _as(self.got[key], self.wanted[key]) for key in self.keys if key in inputs}
        wanted = _tap(self.source, given, keys)
        errors = {key: self._error(key, value) for key, value in wanted.items()}
        spans = {key: self.source.span(key, self._all_keys()) for key in errors if errors[key] > self.rounding}
        doubtful = [key for key in spans if key in self.got and not _is_exact(spans[key])]
        steps = [step for key in doubtful for step in spans[key]]
        nudged = reruns(self.source, given, doubtful, JITTER * self.tolerance, steps)
        suspects = {}
        for key in spans:
            if key in self.got and not all(_is_finite(given[earlier]) for earlier in self.before[key]):
                continue  # frameworks differ in what a sum or a maximum makes of NaN and infinity
            if key in doubtful and is_noise(got := self._got(key), wanted[key], [run[key] for run in nudged]):
                errors[key] = min(errors[key], mean_error(got, wanted[key]))  # a few tipped steps spoil nothing
            else:
                suspects[key] = Suspect(key, self.got.get(key), wanted[key], errors[key], given)
        return errors | dict.fromkeys(set(keys) - errors.keys(), math.inf), suspects

    def _got(self, key: str) -> Array:
        return like(self.got[key], self.wanted[key]) if key.startswith(INNER) else self.got[key]

    def _since_agreeing(self, key: str) -> list[Step]:
        agreeing = [other for other in self._all_keys() if self.errors.get(other, 0) <= self.rounding]
        return [step for side in (self.source, self.target) for step in side.span(key, agreeing)]

    def _amplifies(self, failing: Sequence[str]) -> bool:
        """Whether the source is touchy enough to explain the errors. If not, a real one hid among the rounding."""
        apart = set(self._leading_to(failing))
        last_agreeing = {earlier for key in apart for earlier in self.before[key]} - apart
        inner = {key: self.wanted[key] for key in self.keys if key in last_agreeing}
        for given in (self.case.given, self.case.given | inner):
            nudged = reruns(self.source, given, failing, self.rounding, self.source.flow.steps)
            if all(is_noise(self._got(key), self.wanted[key], [run[key] for run in nudged]) for key in failing):
                return True
        return False

    def _fault(self, suspect: Suspect) -> Fault:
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
