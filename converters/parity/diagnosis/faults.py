"""Describes a tensor that differs on equal inputs: which layers made it, and what is probably wrong with them."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from ...core.arrays import Array, Tensors
from ...core.errors import listed
from ...formats.runner import Step, Trait
from ...reporting import Fault, Layer
from ..matching.layouts import are_same, comparable
from ..metric.tensor_error import is_uniform
from ..models.model import ModelUnderTest
from ..models.sweep import sweep
from ..tensor_ids import name_of
from .causes import likely_cause, picture
from .non_finite import first_nan, has_nan
from .trace import Trace


class Suspect(NamedTuple):
    """A tensor that differs even when its subgraph is run alone."""

    tensor_id: str
    actual: Array | None
    """None if the target fails before it."""
    expected: Array
    error: float
    inputs: Tensors
    """What both models started from."""


def describe_fault(trace: Trace, suspect: Suspect) -> Fault:
    """Returns the layers to blame in each model, and the likely cause."""
    tensor_id, actual, expected = suspect.tensor_id, suspect.actual, suspect.expected
    source_steps, target_steps = trace.source_subgraph(tensor_id), trace.target_subgraph(tensor_id)
    in_source, in_target = _without_equal_masks(trace, source_steps, target_steps)
    blamed = _main_layer(in_target, tensor_id)
    fault = Fault(
        inputs=trace.case.label,
        tensor=trace.source.bindings[tensor_id].tensor,
        source=next(
            (_layer(step) for step in source_steps if step.name == blamed.name),
            _main_layer(in_source, tensor_id),
        ),
        target=blamed,
        source_span=[_layer(step) for step in source_steps],
        target_span=[_layer(step) for step in target_steps],
        error=suspect.error,
    )
    if actual is None:
        fault.cause = "the target cannot compute this tensor: the shapes of its operands do not fit"
        return fault
    if actual.ndim != expected.ndim:
        actual = comparable(tensor_id, actual, expected)
    fault.cause, fault.picture = likely_cause(actual, expected), picture(actual, expected)
    if has_nan(expected) and not has_nan(actual) and (step := first_nan(trace.source, suspect.inputs, source_steps)):
        fault.cause = f"the source itself gives NaN, from {_layer(step)} on, where the target gives numbers"
    elif left_out := _left_out(trace.source, source_steps, actual, suspect.inputs):
        fault.source = _layer(left_out[0])
        fault.cause = f"the target stops short: it lacks the source's {listed(map(_layer, left_out), 6)}"
    elif unread := trace.unread(tensor_id):
        fault.source = _layer(_joining_step(source_steps, unread))
        fault.cause = f"the target does not read {listed(sorted(unread))} here: a lost mask, shortcut or operand"
    return fault


def _joining_step(steps: Sequence[Step], tensors: set[str]) -> Step:
    """Returns the first step that combines others with these tensors, or with what is made of them alone."""
    made = set(tensors)
    for step in steps:
        if made.issuperset(step.inputs):
            made.update(step.outputs)
        elif not made.isdisjoint(step.inputs):
            return step
    return steps[-1]


def _layer(step: Step) -> Layer:
    return Layer(step.name, step.op)


def _without_equal_masks(
    trace: Trace, source_steps: Sequence[Step], target_steps: Sequence[Step]
) -> tuple[Sequence[Step], Sequence[Step]]:
    """Leaves out the steps that make a mask, if both models make the same. A mask of all ones cannot be matched."""
    (expected, in_source), (actual, in_target) = (
        _masks(trace, trace.source, source_steps),
        _masks(trace, trace.target, target_steps),
    )
    if all(any(are_same(value, other) for other in expected) for value in actual):
        return in_source or source_steps, in_target or target_steps
    return source_steps, target_steps


def _masks(trace: Trace, model: ModelUnderTest, steps: Sequence[Step]) -> tuple[list[Array], list[Step]]:
    """Returns what the steps make of integer inputs alone, with no weights, and the other steps."""
    masks = set(model.ids_by_tensor(key for key, value in trace.case.inputs.items() if value.dtype.kind in "biu"))
    masks |= model.graph.constants
    for step in steps:
        if masks.issuperset(step.inputs) and not step.has(Trait.WEIGHTED | Trait.GATHERS | Trait.EMBEDS):
            masks.update(step.outputs)
    others = [step for step in steps if step.outputs[0] not in masks]
    read = {name for step in others for name in step.inputs if name in masks} - model.graph.constants
    return [value for _, value in sweep(model, trace.case.inputs, read)], others


def _main_layer(steps: Sequence[Step], tensor_id: str) -> Layer:
    """Returns the first layer that computes anything or, if it was split into several, the one with the weights."""
    if not steps:
        return Layer(name_of(tensor_id), "Output")
    first = next((step for step in steps if not step.has(Trait.AUXILIARY)), steps[-1])
    parts = [step for step in steps if _stem(first.name) in (_stem(step.name), step.name)]
    return _layer(next((step for step in parts if step.has(Trait.WEIGHTED)), first))


def _stem(name: str) -> str:
    return re.sub(r"_\d+$", "", name)


def _left_out(source: ModelUnderTest, steps: Sequence[Step], actual: Array, inputs: Tensors) -> list[Step]:
    """Returns the last steps of the source's subgraph, if the target's result is what comes before them."""
    earlier = {step.outputs[0]: position for position, step in enumerate(steps[:-1])}
    values = () if is_uniform(actual) else sweep(source, inputs, earlier)
    last = max((earlier[name] for name, value in values if are_same(actual, value)), default=len(steps))
    return [step for step in steps[last + 1 :] if not step.has(Trait.AUXILIARY)]
