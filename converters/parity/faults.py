"""Words for a tensor that differs on equal inputs: which layers made it, and what is probably wrong with them."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from ..core.arrays import Array, Tensors
from ..core.errors import listed
from ..formats.runner import Step, Trait
from ..reporting import Fault, Layer
from .causes import likely_cause, picture
from .layouts import are_same, comparable
from .metric import is_uniform
from .sides import ModelUnderTest, name_of
from .trace import Trace


class Suspect(NamedTuple):
    """A key that differs even when its span is run alone."""

    key: str
    actual: Array | None
    """None if the target fails before it."""
    wanted: Array
    error: float
    given: Tensors
    """What both sides started from."""


def describe_fault(trace: Trace, suspect: Suspect) -> Fault:
    key, actual, wanted = suspect.key, suspect.actual, suspect.wanted
    ours, theirs = trace.source_span(key), trace.target_span(key)
    blamed = _main(theirs, key)
    fault = Fault(
        inputs=trace.case.label,
        tensor=trace.source.places[key].tensor,
        source=next((_layer(step) for step in ours if step.name == blamed.name), _main(ours, key)),
        target=blamed,
        source_span=[_layer(step) for step in ours],
        target_span=[_layer(step) for step in theirs],
        error=suspect.error,
    )
    if actual is None:
        fault.cause = "the target cannot compute this tensor: the shapes of its operands do not fit"
        return fault
    if actual.ndim != wanted.ndim:
        actual = comparable(key, actual, wanted)
    fault.cause, fault.picture = likely_cause(actual, wanted), picture(actual, wanted)
    if left_out := _left_out(trace.source, ours, actual, suspect.given):
        fault.source = _layer(left_out[0])
        fault.cause = f"the target stops short: it lacks the source's {listed(map(_layer, left_out), 6)}"
    return fault


def _layer(step: Step) -> Layer:
    return Layer(step.name, step.op)


def _main(span: Sequence[Step], key: str) -> Layer:
    """The first layer that computes anything. Where a converter made several of it, the one that has the weights."""
    if not span:
        return Layer(name_of(key), "Output")
    first = next((step for step in span if not step.has(Trait.AUXILIARY)), span[-1])
    parts = [step for step in span if _stem(first.name) in (_stem(step.name), step.name)]
    return _layer(next((step for step in parts if step.has(Trait.WEIGHTED)), first))


def _stem(name: str) -> str:
    return re.sub(r"_\d+$", "", name)


def _left_out(source: ModelUnderTest, span: Sequence[Step], actual: Array, given: Tensors) -> list[Step]:
    """The end of the source's span, if the target's result is what the source has before that end."""
    earlier = {step.outputs[0]: position for position, step in enumerate(span[:-1])}
    values = {} if is_uniform(actual) else source.tap(given, list(earlier))
    last = max((earlier[name] for name, value in values.items() if are_same(actual, value)), default=len(span))
    return [step for step in span[last + 1 :] if not step.has(Trait.AUXILIARY)]
