"""Runs the target on a case, and measures the error of each tensor."""

from collections.abc import Collection
from contextlib import suppress

from ..core.arrays import Array, Tensors
from ..core.errors import RejectedInputs
from .case import Case
from .matching.layouts import best_layout, comparable
from .matching.pairs import rebound
from .metric.tensor_error import error_of, largest
from .models.model import TO_NCHW, TO_NHWC, ModelUnderTest
from .tensor_ids import IN, INNER, OUT

_APPROXIMATION = 3e-7
_VANISHED = 1e-2


def run_case(target: ModelUnderTest, case: Case, ids: Collection[str]) -> tuple[ModelUnderTest, dict[str, Array]]:
    """Returns the target with the layouts that this case settles, and its results. Raises RejectedInputs."""
    target = _with_input_layouts(target, case)
    return with_layouts(target, target.compute(case.inputs, ids), case.expected)


def error_at(
    target: ModelUnderTest, tensor_id: str, actual: Array, expected: Array, usual: Array | None = None
) -> float:
    """Returns the error of one of the target's tensors, allowing for the ops that compute it.

    Large inputs can shut every gate of an LSTM. Its result then vanishes: to 1e-12 in one runtime, to 0 in another. So
    behind a gate, the error is a share of at least a hundredth of the `usual` result.
    """
    binding = target.bindings[tensor_id]
    slack = _APPROXIMATION if binding.tensor in target.approximated else 0.0
    least_scale = 0.0
    if usual is not None and usual.dtype.kind == "f" and binding.tensor in target.gated:
        least_scale = _VANISHED * largest(usual)
    actual = comparable(tensor_id, actual, expected)
    return error_of(actual, expected, slack, least_scale, are_detections=binding.is_detections)


def with_layouts(target: ModelUnderTest, actual: Tensors, expected: Tensors) -> tuple[ModelUnderTest, dict[str, Array]]:
    """Returns the target with its unknown layouts set to those that fit `expected` best, and `actual` in them."""
    results, settled = dict(actual), {}
    for tensor_id in target.unknown_layouts & actual.keys() & expected.keys():
        _, perm = best_layout(actual[tensor_id], expected[tensor_id], is_inner=tensor_id.startswith(INNER))
        settled[tensor_id] = target.bindings[tensor_id]._replace(perm=perm)
        results[tensor_id] = settled[tensor_id].to_source(actual[tensor_id])
    if settled:
        target = rebound(target, target.bindings | settled, target.unknown_layouts.difference(settled))
    return target, results


def _with_input_layouts(target: ModelUnderTest, case: Case) -> ModelUnderTest:
    """Returns the target with the inputs' layout, where shapes leave it open, in which the outputs agree best."""
    ids = target.unknown_layouts.intersection(target.ids(IN))
    if not ids:
        return target
    attempts = []
    for perm in (None, TO_NCHW, TO_NHWC):
        bindings = {tensor_id: target.bindings[tensor_id]._replace(perm=perm) for tensor_id in ids}
        model = rebound(target, target.bindings | bindings, target.unknown_layouts - ids)
        with suppress(RejectedInputs):
            _, actual = run_case(model, case, target.ids(OUT))
            worst = max(error_at(model, key, value, case.expected[key]) for key, value in actual.items())
            attempts.append((worst, model))
    if not attempts:
        return rebound(target, target.bindings, target.unknown_layouts - ids)
    return min(attempts, key=lambda attempt: attempt[0])[1]
