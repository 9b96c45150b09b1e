"""Runs the target as its users will. It is judged with its runtime's optimizer off, lest that hide a fault."""

import numpy as np

from ...core.arrays import Array, Tensors
from ...core.errors import RejectedInputs
from ...formats.runner import OptimizingRunner
from ..case import Case
from ..metric.rounding import ROUNDING, is_noise, perturbed_runs
from ..models.model import ModelUnderTest
from ..target_errors import error_at
from ..tensor_ids import IN, OUT, name_of


def _run_optimized(target: ModelUnderTest, inputs: Tensors) -> dict[str, Array]:
    """Returns the outputs under the runtime's default settings, if it was judged under others."""
    if not isinstance(target.runner, OptimizingRunner):
        return {}
    declared = target.runner.declared()
    if not set(target.tensors(IN)) <= {spec.tensor for spec in declared.inputs}:
        return {}  # it is entered in the middle, as no user can
    outputs = {spec.tensor for spec in declared.outputs}
    bindings = {
        tensor_id: target.bindings[tensor_id]
        for tensor_id in target.ids(OUT)
        if target.bindings[tensor_id].tensor in outputs
    }
    results = target.runner.run_optimized(target.feeds(inputs), [binding.tensor for binding in bindings.values()])
    return {
        tensor_id: binding.to_source(np.asarray(results[binding.tensor])) for tensor_id, binding in bindings.items()
    }


def optimized_failure(
    source: ModelUnderTest | None, target: ModelUnderTest, case: Case, tolerance: float, *, is_stable: bool
) -> str | None:
    """Returns what goes wrong under default settings. Values count only if rounding left the case stable."""
    try:
        actual = _run_optimized(target, case.inputs)
    except RejectedInputs as error:
        return f"the target fails under its runtime's default settings: {error}"
    if not is_stable:
        return None
    errors = {
        tensor_id: error_at(target, tensor_id, value, case.expected[tensor_id]) for tensor_id, value in actual.items()
    }
    discontinuous = target.graph.after_discontinuity() if source else set()  # a record has only stable cases
    failing = [
        tensor_id
        for tensor_id in errors
        if errors[tensor_id] > tolerance and target.bindings[tensor_id].tensor not in discontinuous
    ]
    perturbed = perturbed_runs(source, case.inputs, failing, ROUNDING * tolerance, source.graph.steps) if source else []
    for tensor_id in failing:
        if not is_noise(actual[tensor_id], case.expected[tensor_id], [run[tensor_id] for run in perturbed]):
            return (
                f"with the optimizer on, as it is by default, {name_of(tensor_id)!r} is off by {errors[tensor_id]:.1e}"
            )
    return None
