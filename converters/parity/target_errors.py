"""Runs the target on a case, and measures the error of each tensor."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace

from ..core.arrays import Array, Tensors
from ..core.errors import RejectedInputs
from .case import Case
from .matching.layouts import best_layout, comparable
from .metric.tensor_error import error_of, largest
from .models.model import TO_NCHW, TO_NHWC, ModelUnderTest
from .tensor_ids import IN, INNER, OUT

_APPROXIMATION = 3e-7
_VANISHED = 1e-2


def errors_on(target: ModelUnderTest, case: Case, ids: Iterable[str], first: Case | None = None) -> dict[str, float]:
    """Runs the target, and returns each tensor's error. Raises RejectedInputs if it does not run.

    The `first` case gives the usual size of the results.
    """
    _resolve_input_layouts(target, case)
    actual = resolve_layouts(target, target.compute(case.inputs, ids), case.expected)
    usual = first.expected if first else {}
    return {
        tensor_id: error_at(target, tensor_id, value, case.expected[tensor_id], usual.get(tensor_id))
        for tensor_id, value in actual.items()
    }


def error_at(
    target: ModelUnderTest, tensor_id: str, actual: Array, expected: Array, usual: Array | None = None
) -> float:
    """Returns the error of one of the target's tensors, allowing for the ops that compute it.

    Large inputs can shut every gate of an LSTM. Its result then vanishes: to 1e-12 in one runtime, to 0 in another. So
    behind a gate, the error is a share of at least a hundredth of the `usual` result.
    """
    tensor = target.bindings[tensor_id].tensor
    slack = _APPROXIMATION if tensor in target.approximated else 0.0
    least_scale = 0.0
    if usual is not None and usual.dtype.kind == "f" and tensor in target.gated:
        least_scale = _VANISHED * largest(usual)
    return error_of(comparable(tensor_id, actual, expected), expected, slack, least_scale)


def resolve_layouts(target: ModelUnderTest, actual: Tensors, expected: Tensors) -> dict[str, Array]:
    """Fixes the target's unknown layouts to those that fit `expected` best, and returns `actual` in them."""
    results = dict(actual)
    for tensor_id in target.unknown_layouts & actual.keys() & expected.keys():
        _, perm = best_layout(actual[tensor_id], expected[tensor_id], is_inner=tensor_id.startswith(INNER))
        target.bindings[tensor_id] = target.bindings[tensor_id]._replace(perm=perm)
        target.unknown_layouts.remove(tensor_id)
        results[tensor_id] = target.bindings[tensor_id].to_source(actual[tensor_id])
    return results


def _resolve_input_layouts(target: ModelUnderTest, case: Case) -> None:
    """Fixes the inputs' layout, where shapes leave it open, to the one in which the outputs agree best."""
    ids = target.unknown_layouts.intersection(target.ids(IN))
    if not ids:
        return
    target.unknown_layouts -= ids
    attempts = []
    for perm in (None, TO_NCHW, TO_NHWC):
        bindings = {tensor_id: target.bindings[tensor_id]._replace(perm=perm) for tensor_id in ids}
        model = replace(target, bindings=target.bindings | bindings, unknown_layouts=set(target.unknown_layouts))
        with suppress(RejectedInputs):
            worst = max(errors_on(model, case, target.ids(OUT)).values())
            attempts.append((worst, bindings))
    if attempts:
        _, best = min(attempts, key=lambda attempt: attempt[0])
        target.bindings |= best
