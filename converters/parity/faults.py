"""Words for a tensor that differs on equal inputs: which layers made it, and what is probably wrong with them."""

import re
from collections.abc import Collection, Sequence
from typing import NamedTuple

from ..arrays import Array, Tensors
from ..errors import listed
from ..report import Fault, Layer
from . import ops
from .causes import likely_cause, picture
from .compare import is_uniform
from .pairing import are_equal, like, tapped
from .runners import Step
from .sides import INNER, Side, name_of


class Suspect(NamedTuple):
    key: str
    got: Array | None
    """None if the target fails before it."""
    wanted: Array
    error: float
    given: Tensors
    """What both sides started from."""


def describe_fault(source: Side, target: Side, keys: Collection[str], suspect: Suspect, inputs: str) -> Fault:
    """`keys` are those of all tensors that were compared."""
    key, got, wanted = suspect.key, suspect.got, suspect.wanted
    ours, theirs = (side.span(key, keys) for side in (source, target))
    blamed = _main(theirs, key)
    namesake = next((_layer(step) for step in ours if step.name == blamed.name), _main(ours, key))
    spans = list(map(_layer, ours)), list(map(_layer, theirs))
    fault = Fault(inputs, source.places[key].tensor, namesake, blamed, *spans, suspect.error)
    if got is None:
        fault.cause = "the target cannot compute this tensor: the shapes of its operands do not fit"
        return fault
    got = like(got, wanted) if key.startswith(INNER) and got.ndim != wanted.ndim else got
    fault.cause, fault.picture = likely_cause(got, wanted), picture(got, wanted)
    if left_out := _left_out(source, ours, got, suspect.given):
        fault.source = _layer(left_out[0])
        fault.cause = f"the target stops short: it lacks the source's {listed(map(_layer, left_out), 6)}"
    return fault


def _layer(step: Step) -> Layer:
    return Layer(step.name, step.op)


def _main(span: Sequence[Step], key: str) -> Layer:
    """The first layer that computes anything. Where a converter made several of it, the one that has the weights."""
    if not span:
        return Layer(name_of(key), "Output")
    first = next((step for step in span if step.op not in ops.ADAPTING), span[-1])
    parts = [step for step in span if _stem(first.name) in (_stem(step.name), step.name)]
    return _layer(next((step for step in parts if step.op in ops.WEIGHTED), first))


def _stem(name: str) -> str:
    return re.sub(r"_\d+$", "", name)


def _left_out(source: Side, span: Sequence[Step], got: Array, given: Tensors) -> list[Step]:
    """The end of the source's span, if the target's result is what the source has before that end."""
    earlier = {step.outputs[0]: position for position, step in enumerate(span[:-1])}
    values = {} if is_uniform(got) else tapped(source, given, list(earlier))
    last = max((earlier[name] for name, value in values.items() if are_equal(got, value)), default=len(span))
    return [step for step in span[last + 1 :] if step.op not in ops.ADAPTING]
