"""Comparing a target's results with those that are wanted of it."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace

from ..core.arrays import Array, Tensors
from ..core.errors import RejectedInputs
from .inputs import Case
from .layouts import best_layout, comparable
from .metric import error_of, largest
from .sides import IN, INNER, OUT, TO_NCHW, TO_NHWC, ModelUnderTest

_APPROXIMATION = 3e-7
_VANISHED = 1e-2


def errors_on(target: ModelUnderTest, case: Case, keys: Iterable[str], first: Case | None = None) -> dict[str, float]:
    """Runs the target. Raises RejectedInputs if it does not run. The `first` case gives the results' usual size."""
    _settle_inputs(target, case)
    actual = settled(target, target.compute(case.given, keys), case.wanted)
    usual = first.wanted if first else {}
    return {key: error_at(target, key, value, case.wanted[key], usual.get(key)) for key, value in actual.items()}


def error_at(target: ModelUnderTest, key: str, actual: Array, wanted: Array, usual: Array | None = None) -> float:
    """Large inputs can shut every gate of an LSTM. Its result then vanishes: to 1e-12 in one runtime, to 0 in another.

    So behind a gate, the error is a share of at least a hundredth of the `usual` result.
    """
    tensor = target.places[key].tensor
    slack = _APPROXIMATION if tensor in target.approximated else 0.0
    least_scale = 0.0
    if usual is not None and usual.dtype.kind == "f" and tensor in target.gated:
        least_scale = _VANISHED * largest(usual)
    return error_of(comparable(key, actual, wanted), wanted, slack, least_scale)


def settled(target: ModelUnderTest, actual: Tensors, wanted: Tensors) -> dict[str, Array]:
    """Chooses, once and for all, the layouts that were left open. Returns `actual` in them."""
    results = dict(actual)
    for key in target.unsettled & actual.keys() & wanted.keys():
        _, perm = best_layout(actual[key], wanted[key], is_inner=key.startswith(INNER))
        target.places[key] = target.places[key]._replace(perm=perm)
        target.unsettled.remove(key)
        results[key] = target.places[key].restored(actual[key])
    return results


def _settle_inputs(target: ModelUnderTest, case: Case) -> None:
    """Where shapes leave the inputs' layout open, it is the one in which the outputs agree best."""
    keys = target.unsettled.intersection(target.keys(IN))
    if not keys:
        return
    target.unsettled -= keys
    attempts = []
    for perm in (None, TO_NCHW, TO_NHWC):
        places = {key: target.places[key]._replace(perm=perm) for key in keys}
        side = replace(target, places=target.places | places, unsettled=set(target.unsettled))
        with suppress(RejectedInputs):
            worst = max(errors_on(side, case, target.keys(OUT)).values())
            attempts.append((worst, places))
    if attempts:
        _, best = min(attempts, key=lambda attempt: attempt[0])
        target.places |= best
