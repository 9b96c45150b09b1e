"""Two models under shared tensor ids. Matching never changes a model: it returns new ones, which share its runner."""

from collections.abc import Iterable, Mapping
from copy import copy
from typing import NamedTuple, TypeAlias

from ...formats.runner import Trait
from ..models.model import Binding, ModelUnderTest
from ..tensor_ids import INNER

Pair: TypeAlias = tuple[str, Binding]
"""A tensor of the source, and where the target has it."""


class Matched(NamedTuple):
    """A source and a target, in which equal ids are the same tensor."""

    source: ModelUnderTest
    target: ModelUnderTest

    def with_pairs(self, pairs: Iterable[Pair], *, are_guesses: bool = False) -> "Matched":
        """Gives each pair a new id. A tensor stays in the first pair that has it. A guess's layout is not known."""
        source_taken = {binding.tensor for binding in self.source.bindings.values()}
        target_taken = {binding.tensor for binding in self.target.bindings.values()}
        in_source, in_target = {}, {}
        for tensor, binding in pairs:
            is_free = tensor not in source_taken and binding.tensor not in target_taken
            if is_free and tensor in self.source.graph.writers:
                in_source[INNER + tensor], in_target[INNER + tensor] = Binding(tensor), binding
                source_taken.add(tensor)
                target_taken.add(binding.tensor)
        unknown = self.target.unknown_layouts.union(in_target if are_guesses else ())
        source = rebound(self.source, self.source.bindings | in_source)
        target = rebound(self.target, self.target.bindings | in_target, unknown)
        detections = detection_ids(source) | detection_ids(target)
        return Matched(with_detections(source, detections), with_detections(target, detections))

    def without_pairs(self) -> "Matched":
        """Keeps only the inputs and outputs."""
        source, target = (
            rebound(model, {key: binding for key, binding in model.bindings.items() if not key.startswith(INNER)})
            for model in self
        )
        return Matched(source, target)


def rebound(
    model: ModelUnderTest, bindings: Mapping[str, Binding], unknown_layouts: Iterable[str] | None = None
) -> ModelUnderTest:
    """Returns the model with other bindings. Its inputs and outputs must stay the same tensors."""
    model.graph  # noqa: B018  so that the copy shares it
    other = copy(model)
    other.bindings = dict(bindings)
    unknown = model.unknown_layouts if unknown_layouts is None else unknown_layouts
    other.unknown_layouts = frozenset(unknown).intersection(bindings)
    return other


def detection_ids(model: ModelUnderTest) -> set[str]:
    """Returns the tensors that a detection layer makes, be they reshaped."""
    found: set[str] = set()
    for step in model.graph.steps:
        if step.has(Trait.DETECTS) or (step.has(Trait.RESHAPES) and not found.isdisjoint(step.inputs[:1])):
            found.update(step.outputs)
    return {tensor_id for tensor_id, binding in model.bindings.items() if binding.tensor in found}


def with_detections(model: ModelUnderTest, ids: Iterable[str]) -> ModelUnderTest:
    """Returns the model with these tensors marked as rows of detections."""
    marked = {key: model.bindings[key]._replace(is_detections=True) for key in ids if key in model.bindings}
    return rebound(model, model.bindings | marked)
