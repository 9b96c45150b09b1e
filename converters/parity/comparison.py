"""Comparing a target's results with those that are wanted of it."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from ..arrays import Array, Tensors
from . import ops
from .compare import error_of
from .inputs import Case
from .pairing import best_layout, like
from .runners import RejectedInputs, Shipping, Step
from .sides import IN, INNER, OUT, TO_NCHW, TO_NHWC, Side

_APPROXIMATION = 3e-7


def errors_on(target: Side, case: Case, keys: Iterable[str]) -> dict[str, float]:
    """Runs the target. Raises RejectedInputs if it does not run."""
    _settle_inputs(target, case)
    got = settled(target, target.compute(case.given, keys), case.wanted)
    return {key: error_at(target, key, value, case.wanted[key]) for key, value in got.items()}


def error_at(target: Side, key: str, got: Array, wanted: Array) -> float:
    slack = _APPROXIMATION if target.flow.maker(target.places[key].tensor) in ops.APPROXIMATED else 0.0
    return error_of(like(got, wanted) if key.startswith(INNER) else got, wanted, slack)


def settled(target: Side, got: Tensors, wanted: Tensors) -> dict[str, Array]:
    """Chooses, once and for all, the layouts that were left open. Returns `got` in them."""
    results = dict(got)
    for key in target.unsettled & got.keys() & wanted.keys():
        perm = best_layout(got[key], wanted[key], reshapes=key.startswith(INNER))[1]
        target.places[key] = target.places[key]._replace(perm=perm)
        target.unsettled.remove(key)
        results[key] = target.places[key].restored(got[key])
    return results


def hidden_keys(side: Side, output: str) -> list[str]:
    """The inner tensors whose errors this output may hide."""
    keys = side.keys_by_tensor(side.keys(INNER))
    return [keys[name] for name in side.flow.hidden_by(side.places[output].tensor, keys)]


def guards_of(source: Side, target: Side, output: str) -> list[str]:
    """The inner tensors to compare along with an output. A guessed pair must be put to the same use on both sides."""
    ours, theirs = (set(hidden_keys(side, output)) for side in (source, target))
    direct = {
        side.keys_by_tensor(ours).get(name)
        for side in (source, target)
        for step in side.flow.hiding(side.places[output].tensor)
        for name in step.inputs
    }
    chosen = ((ours | theirs) - target.unsettled) | (ours & theirs & direct)
    return [key for key in target.keys(INNER) if key in chosen]


def is_continuous(steps: Iterable[Step]) -> bool:
    return not any(step.op in ops.DISCONTINUOUS or (step.op in ops.UNPOOLING and step.inputs[1:]) for step in steps)


def as_shipped(target: Side, given: Tensors) -> dict[str, Array]:
    """The outputs under the runtime's default settings, if those are not the ones that it was judged under."""
    if not isinstance(target.runner, Shipping):
        return {}
    declared, feeds = target.runner.declared(), target.feeds(given)
    if not set(target.tensors(IN)) <= {port.tensor for port in declared.inputs}:
        return {}  # it is entered in the middle, as no user can
    outputs = [port.tensor for port in declared.outputs]
    places = {key: place for key in target.keys(OUT) if (place := target.places[key]).tensor in outputs}
    results = target.runner.run_as_shipped(feeds, [place.tensor for place in places.values()])
    return {key: place.restored(np.asarray(results[place.tensor])) for key, place in places.items()}


def _settle_inputs(target: Side, case: Case) -> None:
    """Where shapes leave the inputs' layout open, it is the one in which the outputs agree best."""
    keys = target.unsettled.intersection(target.keys(IN))
    target.unsettled -= keys
    attempts = []
    for perm in (None, TO_NCHW, TO_NHWC) if keys else ():
        places = {key: target.places[key]._replace(perm=perm) for key in keys}
        side = replace(target, places=target.places | places, unsettled=set(target.unsettled))
        try:
            attempts.append((max(errors_on(side, case, target.keys(OUT)).values()), places))
        except RejectedInputs:
            continue
    target.places |= min(attempts, key=lambda attempt: attempt[0], default=(0, {}))[1]
