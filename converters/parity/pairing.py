"""Finds the inner tensors that two models have in common without running them, and gives each pair a key."""

from collections.abc import Iterable, Iterator, Mapping
from typing import TypeAlias

from ..core.signature import Origin
from .sides import INNER, OUT, ModelUnderTest, Place

Pair: TypeAlias = tuple[str, Place]
"""A tensor of the source, and where the target has it."""


def pair_by_origin(source: ModelUnderTest, target: ModelUnderTest, origins: Mapping[str, Origin]) -> None:
    """For a file of ours, whose writer knows where each tensor came from."""
    names = [name for name in target.flow.writers if name in origins]
    add_pairs(source, target, [(origins[name].tensor, Place(name, origins[name].perm)) for name in names])


def pair_by_name(source: ModelUnderTest, target: ModelUnderTest) -> None:
    """A tensor's own name, that of its layer, or else its place before the same softmax or the like."""
    results = {step.name: step.outputs[0] for step in source.flow.steps if len(step.outputs) == 1}
    by_tensor = [(name.removesuffix(":0"), Place(name)) for name in target.flow.writers]
    by_layer = [(results[step.name], Place(name)) for name, step in target.flow.writers.items() if step.name in results]
    guesses = [*by_tensor, *by_layer, *_by_use(source, target)]
    # Shape arithmetic keeps its names when a converter changes the layout, but not its values.
    add_guesses(source, target, [(tensor, place) for tensor, place in guesses if tensor not in source.flow.constants])


def add_pairs(source: ModelUnderTest, target: ModelUnderTest, pairs: Iterable[Pair]) -> list[str]:
    """Returns the new keys. A tensor stays in the first pair that it is part of."""
    ours = {place.tensor for place in source.places.values()}
    theirs = {place.tensor for place in target.places.values()}
    keys = []
    for tensor, place in pairs:
        if tensor in source.flow.writers and tensor not in ours and place.tensor not in theirs:
            key = INNER + tensor
            source.places[key], target.places[key] = Place(tensor), place
            ours.add(tensor)
            theirs.add(place.tensor)
            keys.append(key)
    return keys


def add_guesses(source: ModelUnderTest, target: ModelUnderTest, pairs: Iterable[Pair]) -> None:
    """For pairs whose layout is not known."""
    target.unsettled.update(add_pairs(source, target, pairs))


def remove_pairs(source: ModelUnderTest, target: ModelUnderTest) -> None:
    for key in target.keys(INNER):
        del source.places[key], target.places[key]
        target.unsettled.discard(key)


def _by_use(source: ModelUnderTest, target: ModelUnderTest) -> Iterator[Pair]:
    for key in source.keys(OUT):
        ours, theirs = (side.flow.hiding(side.places[key].tensor) for side in (source, target))
        if len(ours) == len(theirs) == 1 and ours[0].has_same_op(theirs[0]):
            yield from zip(ours[0].inputs[:1], map(Place, theirs[0].inputs), strict=False)
