"""Tells why two results differ: a wrong layer, small errors that add up, or rounding that the source amplifies.

Each layer of the source is run alone, on the target's own values for its inputs. One that differs now is wrong. If none
does, the difference came from rounding: a near-tie that fell the other way, or an ill-conditioned layer.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import count

import numpy as np

from ...core.arrays import Array, Tensors
from ...formats.runner import Step, Trait
from ...reporting import Fault
from ..matching.layouts import comparable, shaped_like
from ..metric.rounding import JITTER, is_noise, noise_of, perturbed_runs
from ..metric.tensor_error import mean_error
from ..models.model import ModelUnderTest
from ..models.sweep import WORKING_BYTES
from .faults import Suspect, describe_fault
from .trace import Trace, compute_until_failure

_LONG_SUM = 1024


@dataclass
class Finding:
    """Why a case failed. With neither a fault nor errors it shows nothing: the source is unstable on it."""

    fault: Fault | None = None
    errors: dict[str, float] = field(default_factory=dict)
    """What is left of them once rounding is accounted for."""
    reason: str = "from equal inner values on, the results agree"
    """What shows that the rest is rounding."""


def explain(trace: Trace, failing: Sequence[str]) -> Finding:
    """Finds out why the tensors `failing` are out of tolerance."""
    own_errors: dict[str, float] = {}
    drifting: Suspect | None = None
    has_suspects = False
    for stretch in stretches(trace, trace.leading_to(failing)):
        suspects: dict[str, Suspect] = {}
        for group in independent_groups(trace, stretch):
            errors, found = _run_alone(trace, group)
            own_errors |= errors
            suspects |= found
        for suspect in (suspects[tensor_id] for tensor_id in stretch if tensor_id in suspects):
            if suspect.error > trace.tolerance and not _is_ill_posed(trace, suspect):
                return Finding(describe_fault(trace, suspect))
            if (drifting is None or suspect.error > drifting.error) and not _is_long_sum(trace, suspect.tensor_id):
                drifting = suspect
            has_suspects = True
    if max(own_errors.values(), default=math.inf) > trace.tolerance:
        return Finding()

    # No layer is wrong on its own, so this is either rounding or drift.
    rounding = Finding(errors={tensor_id: own_errors[tensor_id] for tensor_id in failing if tensor_id in own_errors})
    continuous = _continuous(trace, failing)
    if not continuous:
        return rounding
    if trace.case.is_degenerate:  # all pixels round alike, so their errors add up as a perturbation's do not
        return Finding()
    if drifting is not None:
        return _drift(trace, drifting)
    if _is_amplified(trace, continuous):
        return rounding
    if has_suspects:  # long sums, all of them
        return Finding()
    worst = max(own_errors, key=own_errors.__getitem__)
    expected = trace.recompute([worst])[worst]
    return _drift(trace, Suspect(worst, trace.actual[worst], expected, own_errors[worst], trace.case.inputs))


def _is_ill_posed(trace: Trace, suspect: Suspect) -> bool:
    """True if a degenerate input leaves the layer no one right result: all scores tie, or a variance is zero."""
    if not trace.case.is_degenerate or suspect.actual is None:
        return False
    if _is_finite(suspect.expected) and not _is_finite(suspect.actual):
        return False
    selects = any(
        step.has(Trait.SELECTS) or not selecting.isdisjoint(step.outputs)
        for selecting, steps in (
            (trace.source.holding(Trait.SELECTS), trace.source_subgraph(suspect.tensor_id)),
            (trace.target.holding(Trait.SELECTS), trace.target_subgraph(suspect.tensor_id)),
        )
        for step in steps
    )
    return selects or (math.isfinite(suspect.error) and _is_long_sum(trace, suspect.tensor_id))


def _drift(trace: Trace, worst: Suspect) -> Finding:
    return Finding(replace(describe_fault(trace, worst), is_drift=True))


def stretches(trace: Trace, ids: Sequence[str]) -> Iterator[list[str]]:
    """Splits the tensors, in order, into as many as fit in memory along with their inputs."""
    stretch: list[str] = []
    held = 0
    for tensor_id in ids:
        size = sum(trace.zeros[needed].nbytes for needed in (tensor_id, *trace.before[tensor_id]))
        if stretch and held + size > WORKING_BYTES:
            yield stretch
            stretch, held = [], 0
        stretch.append(tensor_id)
        held += size
    yield stretch


def independent_groups(trace: Trace, ids: Sequence[str]) -> list[list[str]]:
    """Groups the tensors so that none is an input of another in its group. One run then tries a group."""
    numbers: dict[str, int] = {}
    groups: dict[int, list[str]] = {}
    for tensor_id in ids:
        if all(earlier in trace.actual for earlier in trace.before[tensor_id]):
            taken = {numbers.get(earlier) for earlier in trace.before[tensor_id]}
            numbers[tensor_id] = next(number for number in count() if number not in taken)
            groups.setdefault(numbers[tensor_id], []).append(tensor_id)
    return list(groups.values())


def _run_alone(trace: Trace, ids: Sequence[str]) -> tuple[dict[str, float], dict[str, Suspect]]:
    """Returns each layer's own error, and the layers whose error is more than rounding can account for."""
    inputs = trace.case.inputs | _targets_inputs(trace, ids)
    expected = compute_until_failure(trace.source, inputs, ids)
    errors = {tensor_id: trace.error_against(tensor_id, value) for tensor_id, value in expected.items()}
    differing = [tensor_id for tensor_id in errors if errors[tensor_id] > JITTER * trace.tolerance]
    noisy = _within_noise(
        trace, inputs, {tensor_id: expected[tensor_id] for tensor_id in differing if tensor_id in trace.actual}
    )

    suspects = {}
    for tensor_id in differing:
        actual = trace.actual.get(tensor_id)
        if actual is not None and not all(_is_finite(inputs[earlier]) for earlier in trace.before[tensor_id]):
            continue  # frameworks differ in what a sum or a maximum makes of NaN and infinity
        if actual is not None and tensor_id in noisy:  # a few tipped steps spoil nothing
            errors[tensor_id] = min(
                errors[tensor_id],
                mean_error(comparable(tensor_id, actual, expected[tensor_id]), expected[tensor_id]),
            )
        else:
            suspects[tensor_id] = Suspect(tensor_id, actual, expected[tensor_id], errors[tensor_id], inputs)
    return errors | {tensor_id: math.inf for tensor_id in ids if tensor_id not in errors}, suspects


def _targets_inputs(trace: Trace, ids: Sequence[str]) -> dict[str, Array]:
    """Returns what the target computed these tensors from, in the source's shapes and types."""
    read = {earlier for tensor_id in ids for earlier in trace.before[tensor_id]}
    return {
        tensor_id: np.asarray(shaped_like(trace.actual[tensor_id], like), like.dtype)
        for tensor_id, like in trace.zeros.items()
        if tensor_id in read
    }


def _within_noise(trace: Trace, inputs: Tensors, expected: Tensors) -> set[str]:
    """Returns the tensors at which the target is off by no more than perturbing `inputs` moves the source."""
    inexact = [tensor_id for tensor_id in expected if not _are_exact(trace.source_subgraph(tensor_id))]
    steps = [step for tensor_id in inexact for step in trace.source_subgraph(tensor_id)]
    perturbed = perturbed_runs(trace.source, inputs, inexact, JITTER * trace.tolerance, steps)
    return {tensor_id for tensor_id in inexact if _is_noise_at(trace, tensor_id, expected[tensor_id], perturbed)}


def _are_exact(steps: Sequence[Step]) -> bool:
    """True if the steps leave no room for rounding: one is exact, and the others only move values."""
    computing = [step for step in steps if not step.has(Trait.MOVES)]
    return len(computing) == 1 and computing[0].has(Trait.EXACT)


def _continuous(trace: Trace, failing: Sequence[str]) -> list[str]:
    """Returns the failing tensors with no discontinuous op since the models last agreed.

    After such an op, no size of error tells rounding from drift.
    """
    agreeing = [
        *trace.case.inputs,
        *(tensor_id for tensor_id in trace.ids if trace.errors[tensor_id] <= trace.rounding),
    ]
    discontinuous: set[str] = set()
    for model in (trace.source, trace.target):
        tensors = model.graph.after_discontinuity(_settled(trace, model, agreeing))
        discontinuous.update(tensor_id for tensor_id in failing if model.bindings[tensor_id].tensor in tensors)
    return [tensor_id for tensor_id in failing if tensor_id not in discontinuous]


def _settled(trace: Trace, model: ModelUnderTest, agreeing: Sequence[str]) -> set[str]:
    """Returns the tensors that agree, and those that exact ops make of the inputs, as a cast makes a mask."""
    exact = {*model.ids_by_tensor(trace.case.inputs), *model.graph.constants}
    for step in model.graph.steps:
        if step.has(Trait.MOVES | Trait.CASTS | Trait.EXACT) and exact.issuperset(step.inputs):
            exact.update(step.outputs)
    return exact.union(model.ids_by_tensor(agreeing))


def _is_long_sum(trace: Trace, tensor_id: str) -> bool:
    """True for a long sum, whose order biases it by more than a perturbation shows."""
    operands = [trace.zeros[earlier] for earlier in trace.before[tensor_id]] or trace.case.inputs.values()
    steps = [*trace.source_subgraph(tensor_id), *trace.target_subgraph(tensor_id)]
    return any(value.size >= _LONG_SUM for value in operands) and any(step.has(Trait.SUMS) for step in steps)


def _is_amplified(trace: Trace, failing: Sequence[str]) -> bool:
    """True if perturbing the inputs changes the source by as much as the errors."""
    differing = set(trace.leading_to(failing))
    last_agreeing = {earlier for tensor_id in differing for earlier in trace.before[tensor_id]} - differing
    inner = trace.recompute([tensor_id for tensor_id in trace.ids if tensor_id in last_agreeing])
    expected = trace.recompute(failing)
    for inputs in (trace.case.inputs, trace.case.inputs | inner):
        perturbed = perturbed_runs(trace.source, inputs, failing, trace.rounding, trace.source.graph.steps)
        if all(_is_noise_at(trace, tensor_id, expected[tensor_id], perturbed) for tensor_id in failing):
            return True
    return False


def _is_noise_at(trace: Trace, tensor_id: str, expected: Array, perturbed: Sequence[Tensors]) -> bool:
    actual = comparable(tensor_id, trace.actual[tensor_id], expected)
    are_detections = trace.target.bindings[tensor_id].is_detections
    results = [run[tensor_id] for run in perturbed]
    if not is_noise(actual, expected, results, are_detections=are_detections):
        return False
    return (
        expected.dtype.kind != "f"
        or trace.part_error(tensor_id, actual, expected, noise_of(expected, results)) <= trace.tolerance
    )


def _is_finite(value: Array) -> bool:
    return value.dtype.kind != "f" or bool(np.isfinite(value).all())
