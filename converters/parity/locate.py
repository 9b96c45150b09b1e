"""Why two results differ: a wrong layer, small errors that add up, or rounding that the source itself amplifies.

Each layer of the source is run alone, on the target's own values for its inputs. One that differs now is wrong. If none
does, the difference came from rounding: a near-tie that fell the other way, or an ill-conditioned layer.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import count

import numpy as np

from ..core.arrays import Array, Tensors
from ..formats.runner import Step, Trait
from ..reporting import Fault
from .faults import Suspect, describe_fault
from .layouts import comparable, shaped_like
from .metric import mean_error
from .rounding import JITTER, is_noise, nudged_runs
from .trace import Trace, tapped

_LONG_SUM = 1024


@dataclass
class Finding:
    """With neither a fault nor errors, the case shows nothing: on it, the source does not even agree with itself."""

    fault: Fault | None = None
    errors: dict[str, float] = field(default_factory=dict)
    """What is left of them once rounding is accounted for."""


def explain(trace: Trace, failing: Sequence[str]) -> Finding:
    """`failing` are the keys that are out of tolerance."""
    own_errors: dict[str, float] = {}
    suspects: dict[str, Suspect] = {}
    for group in _independent_groups(trace, trace.leading_to(failing)):
        errors, found = _run_alone(trace, group)
        own_errors |= errors
        suspects |= found

    for key in trace.keys:
        if key in suspects and suspects[key].error > trace.tolerance:
            return Finding(describe_fault(trace, suspects[key]))
    if max(own_errors.values(), default=math.inf) > trace.tolerance:
        return Finding()

    # No layer is wrong on its own, so this is either rounding or drift.
    rounding = Finding(errors={key: own_errors[key] for key in failing if key in own_errors})
    smooth = _smooth(trace, failing)
    if not smooth:
        return rounding
    if drifting := [suspect for key, suspect in suspects.items() if not _is_long_sum(trace, key)]:
        return _drift(trace, max(drifting, key=lambda suspect: suspect.error))
    if _is_amplified(trace, smooth):
        return rounding
    if suspects:  # long sums, all of them
        return Finding()
    worst = max(own_errors, key=own_errors.__getitem__)
    return _drift(trace, Suspect(worst, trace.actual[worst], trace.wanted[worst], own_errors[worst], trace.case.given))


def _drift(trace: Trace, worst: Suspect) -> Finding:
    return Finding(replace(describe_fault(trace, worst), is_drift=True))


def _independent_groups(trace: Trace, keys: Sequence[str]) -> list[list[str]]:
    """No key of a group is an input of another, so one run tries them all alone. Two or three groups suffice."""
    numbers: dict[str, int] = {}
    groups: dict[int, list[str]] = {}
    for key in keys:
        if all(earlier in trace.actual for earlier in trace.before[key]):
            taken = {numbers.get(earlier) for earlier in trace.before[key]}
            numbers[key] = next(number for number in count() if number not in taken)
            groups.setdefault(numbers[key], []).append(key)
    return list(groups.values())


def _run_alone(trace: Trace, keys: Sequence[str]) -> tuple[dict[str, float], dict[str, Suspect]]:
    """Each layer's own error, and the layers whose error is more than rounding in the source can account for."""
    given = trace.case.given | _targets_inputs(trace, keys)
    wanted = tapped(trace.source, given, keys)
    errors = {key: trace.error_against(key, value) for key, value in wanted.items()}
    differing = [key for key in errors if errors[key] > trace.rounding]
    noisy = _within_noise(trace, given, {key: wanted[key] for key in differing if key in trace.actual})

    suspects = {}
    for key in differing:
        actual = trace.actual.get(key)
        if actual is not None and not all(_is_finite(given[earlier]) for earlier in trace.before[key]):
            continue  # frameworks differ in what a sum or a maximum makes of NaN and infinity
        if actual is not None and key in noisy:  # a few tipped steps spoil nothing
            errors[key] = min(errors[key], mean_error(comparable(key, actual, trace.wanted[key]), wanted[key]))
        else:
            suspects[key] = Suspect(key, actual, wanted[key], errors[key], given)
    return errors | {key: math.inf for key in keys if key not in errors}, suspects


def _targets_inputs(trace: Trace, keys: Sequence[str]) -> dict[str, Array]:
    """What the target computed these keys from, in the source's shapes and types."""
    read = {earlier for key in keys for earlier in trace.before[key]}
    wanted = {key: trace.wanted[key] for key in trace.keys if key in read}
    return {key: np.asarray(shaped_like(trace.actual[key], value), value.dtype) for key, value in wanted.items()}


def _within_noise(trace: Trace, given: Tensors, wanted: Tensors) -> set[str]:
    """The keys at which the target is no further from `wanted` than a slight nudge of `given` moves the source."""
    inexact = [key for key in wanted if not _are_exact(trace.source_span(key))]
    steps = [step for key in inexact for step in trace.source_span(key)]
    nudged = nudged_runs(trace.source, given, inexact, JITTER * trace.tolerance, steps)
    return {key for key in inexact if _is_noise_at(trace, key, wanted[key], nudged)}


def _are_exact(steps: Sequence[Step]) -> bool:
    """True if the steps leave no room for rounding: one is exact, and the others only move values."""
    computing = [step for step in steps if not step.has(Trait.MOVES)]
    return len(computing) == 1 and computing[0].has(Trait.EXACT)


def _smooth(trace: Trace, failing: Sequence[str]) -> list[str]:
    """Those with no jump since the sides last agreed. Past a jump, no size of error tells rounding from drift."""
    agreeing = [*trace.case.given, *(key for key in trace.keys if trace.errors[key] <= trace.rounding)]
    jumpy: set[str] = set()
    for side in (trace.source, trace.target):
        tensors = side.flow.past_a_jump(side.keys_by_tensor(agreeing))
        jumpy.update(key for key in failing if side.places[key].tensor in tensors)
    return [key for key in failing if key not in jumpy]


def _is_long_sum(trace: Trace, key: str) -> bool:
    """The order of a long sum biases it by more than a nudge shows, though rarely beyond the tolerance."""
    operands = [trace.wanted[earlier] for earlier in trace.before[key]] or trace.case.given.values()
    steps = [*trace.source_span(key), *trace.target_span(key)]
    return any(value.size >= _LONG_SUM for value in operands) and any(step.has(Trait.SUMS) for step in steps)


def _is_amplified(trace: Trace, failing: Sequence[str]) -> bool:
    """Whether the source is touchy enough to explain the errors. If not, a real one hid among the rounding."""
    differing = set(trace.leading_to(failing))
    last_agreeing = {earlier for key in differing for earlier in trace.before[key]} - differing
    inner = {key: trace.wanted[key] for key in trace.keys if key in last_agreeing}
    for given in (trace.case.given, trace.case.given | inner):
        nudged = nudged_runs(trace.source, given, failing, trace.rounding, trace.source.flow.steps)
        if all(_is_noise_at(trace, key, trace.wanted[key], nudged) for key in failing):
            return True
    return False


def _is_noise_at(trace: Trace, key: str, wanted: Array, nudged: Sequence[Tensors]) -> bool:
    actual = comparable(key, trace.actual[key], trace.wanted[key])
    return is_noise(actual, wanted, [run[key] for run in nudged])


def _is_finite(value: Array) -> bool:
    return value.dtype.kind != "f" or bool(np.isfinite(value).all())
