"""Tells an output that is rightly constant, as a detector's count is, from one that the inputs failed to move."""

from collections.abc import Sequence

from ...formats.runner import Trait
from ..models.model import ModelUnderTest


def constant_by_design(model: ModelUnderTest, constant: Sequence[str], varying: Sequence[str]) -> list[str]:
    """Returns the `constant` outputs that come from a selection which a `varying` output has shown to be right.

    No weighted layer may lie between the selection and the output, since nothing would have tried it.
    """
    if not constant or not varying:
        return []
    graph, in_loops = model.graph, model.holding(Trait.SELECTS)
    tried = set(graph.upstream(model.bindings[output].tensor for output in varying))
    selections = {step for step in tried if step.has(Trait.SELECTS) or not in_loops.isdisjoint(step.outputs)}

    def is_by_design(output: str) -> bool:
        steps = set(graph.upstream([model.bindings[output].tensor]))
        return bool(steps & selections) and not any(step.has(Trait.WEIGHTED) for step in steps - tried)

    return list(filter(is_by_design, constant))
