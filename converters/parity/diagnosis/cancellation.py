"""Shows which values of a result are small only because their terms cancel, so that rounding decides them."""

from collections.abc import Sequence

from ...core.arrays import Tensors
from ...formats.runner import Trait
from ..case import Case
from ..matching.pairs import rebound
from ..metric.rounding import perturbed_runs
from ..models.model import Binding, ModelUnderTest
from ..tensor_ids import IN, INNER, OUT
from .trace import compute_until_failure


def cancellation_runs(source: ModelUnderTest, case: Case, ids: Sequence[str], share: float) -> list[Tensors]:
    """Runs the source with its inputs perturbed, and then with the operands of its last sums perturbed.

    Terms that come from one input move together when it does, and would go on cancelling.
    """
    graph = source.graph
    runs = perturbed_runs(source, case.inputs, ids, share, graph.steps)

    def is_passed_on(name: str) -> bool:
        step = graph.writers.get(name)
        return step is not None and (step.has(Trait.MOVES) or (len(step.inputs) == 1 and not step.has(Trait.WEIGHTED)))

    ends = [source.bindings[tensor_id].tensor for tensor_id in ids]
    passed_on = graph.upstream(filter(is_passed_on, ends), is_passed_on)
    sums = [name for name in (*ends, *(name for step in passed_on for name in step.inputs)) if not is_passed_on(name)]
    taken = {*ends, *source.tensors(IN), *source.tensors(OUT), *graph.constants}
    operands = {name for result in sums if result in graph.writers for name in graph.writers[result].inputs} - taken
    if not operands:
        return runs
    bindings = {INNER + name: Binding(name) for name in sorted(operands)}
    tapped = rebound(source, source.bindings | bindings)
    values = compute_until_failure(tapped, case.inputs, bindings)
    return runs + perturbed_runs(tapped, case.inputs | values, ids, share, ())
