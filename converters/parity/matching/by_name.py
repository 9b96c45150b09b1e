"""Matches the inner tensors of two models without running them, and gives each pair a tensor id."""

from collections.abc import Iterable, Iterator, Mapping
from typing import TypeAlias

from ...core.signature import Origin
from ..models.model import Binding, ModelUnderTest
from ..tensor_ids import INNER, OUT

Pair: TypeAlias = tuple[str, Binding]
"""A tensor of the source, and where the target has it."""


def match_by_origin(source: ModelUnderTest, target: ModelUnderTest, origins: Mapping[str, Origin]) -> None:
    """Matches the tensors of a file that modelport wrote, whose writer knows where each came from."""
    names = [name for name in target.graph.writers if name in origins]
    add_pairs(source, target, [(origins[name].tensor, Binding(name, origins[name].perm)) for name in names])


def match_by_name(source: ModelUnderTest, target: ModelUnderTest) -> None:
    """Matches tensors by their own names, by their layers', or as the input of the same softmax or the like."""
    results = {step.name: step.outputs[0] for step in source.graph.steps if len(step.outputs) == 1}
    by_tensor = [(name.removesuffix(":0"), Binding(name)) for name in target.graph.writers]
    by_layer = [
        (results[step.name], Binding(name)) for name, step in target.graph.writers.items() if step.name in results
    ]
    guesses = [*by_tensor, *by_layer, *_by_use(source, target)]
    # Shape arithmetic keeps its names when a converter changes the layout, but not its values.
    add_guesses(
        source, target, [(tensor, binding) for tensor, binding in guesses if tensor not in source.graph.constants]
    )


def add_pairs(source: ModelUnderTest, target: ModelUnderTest, pairs: Iterable[Pair]) -> list[str]:
    """Binds each pair to a new tensor id, and returns the ids. A tensor stays in the first pair that has it."""
    source_taken = {binding.tensor for binding in source.bindings.values()}
    target_taken = {binding.tensor for binding in target.bindings.values()}
    ids = []
    for tensor, binding in pairs:
        if tensor in source.graph.writers and tensor not in source_taken and binding.tensor not in target_taken:
            tensor_id = INNER + tensor
            source.bindings[tensor_id], target.bindings[tensor_id] = Binding(tensor), binding
            source_taken.add(tensor)
            target_taken.add(binding.tensor)
            ids.append(tensor_id)
    return ids


def add_guesses(source: ModelUnderTest, target: ModelUnderTest, pairs: Iterable[Pair]) -> None:
    """Adds pairs whose layout is not known."""
    target.unknown_layouts.update(add_pairs(source, target, pairs))


def remove_pairs(source: ModelUnderTest, target: ModelUnderTest) -> None:
    """Forgets all pairs of inner tensors."""
    for tensor_id in target.ids(INNER):
        del source.bindings[tensor_id], target.bindings[tensor_id]
        target.unknown_layouts.discard(tensor_id)


def _by_use(source: ModelUnderTest, target: ModelUnderTest) -> Iterator[Pair]:
    for tensor_id in source.ids(OUT):
        in_source, in_target = (
            model.graph.hiding_steps(model.bindings[tensor_id].tensor) for model in (source, target)
        )
        if len(in_source) == len(in_target) == 1 and in_source[0].has_same_op(in_target[0]):
            yield from zip(in_source[0].inputs[:1], map(Binding, in_target[0].inputs), strict=False)
