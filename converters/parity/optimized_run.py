"""A target is judged with its runtime's optimizer off, lest that hide a fault. Its users will have it on."""

import numpy as np

from ..core.arrays import Array, Tensors
from ..core.errors import RejectedInputs
from ..formats.runner import OptimizingRunner
from .comparison import error_at
from .inputs import Case
from .rounding import ROUNDING, is_noise, nudged_runs
from .sides import IN, OUT, ModelUnderTest, name_of


def as_shipped(target: ModelUnderTest, given: Tensors) -> dict[str, Array]:
    """The outputs under the runtime's default settings, if those are not the ones that it was judged under."""
    if not isinstance(target.runner, OptimizingRunner):
        return {}
    declared = target.runner.declared()
    if not set(target.tensors(IN)) <= {spec.tensor for spec in declared.inputs}:
        return {}  # it is entered in the middle, as no user can
    outputs = {spec.tensor for spec in declared.outputs}
    places = {key: target.places[key] for key in target.keys(OUT) if target.places[key].tensor in outputs}
    results = target.runner.run_optimized(target.feeds(given), [place.tensor for place in places.values()])
    return {key: place.restored(np.asarray(results[place.tensor])) for key, place in places.items()}


def failure_as_shipped(
    source: ModelUnderTest, target: ModelUnderTest, case: Case, tolerance: float, *, is_calm: bool
) -> str | None:
    """What goes wrong under default settings. Values count only on a calm case: one that rounding played no part in."""
    try:
        actual = as_shipped(target, case.given)
    except RejectedInputs as error:
        return f"the target fails under its runtime's default settings: {error}"
    if not is_calm:
        return None
    errors = {key: error_at(target, key, value, case.wanted[key]) for key, value in actual.items()}
    jumpy = target.flow.past_a_jump()
    failing = [key for key in errors if errors[key] > tolerance and target.places[key].tensor not in jumpy]
    nudged = nudged_runs(source, case.given, failing, ROUNDING * tolerance, source.flow.steps)
    for key in failing:
        if not is_noise(actual[key], case.wanted[key], [run[key] for run in nudged]):
            return f"with the optimizer on, as it is by default, {name_of(key)!r} is off by {errors[key]:.1e}"
    return None
