"""Matches the inner tensors of two models without running them, and gives each pair a tensor id."""

from collections.abc import Iterator, Mapping

from ...core.signature import Origin
from ..models.model import Binding, ModelUnderTest
from ..tensor_ids import OUT
from .pairs import Matched, Pair


def match_by_origin(source: ModelUnderTest, target: ModelUnderTest, origins: Mapping[str, Origin]) -> Matched:
    """Matches the tensors of a file that modelport wrote, whose writer knows where each came from."""
    names = [name for name in target.graph.writers if name in origins]
    return Matched(source, target).with_pairs(
        (origins[name].tensor, Binding(name, origins[name].perm)) for name in names
    )


def match_by_name(source: ModelUnderTest, target: ModelUnderTest) -> Matched:
    """Matches tensors by their own names, by their layers', or as the input of the same softmax or the like."""
    results = {step.name: step.outputs[0] for step in source.graph.steps if len(step.outputs) == 1}
    by_tensor = [(name.removesuffix(":0"), Binding(name)) for name in target.graph.writers]
    by_layer = [
        (results[step.name], Binding(name)) for name, step in target.graph.writers.items() if step.name in results
    ]
    guesses = [*by_tensor, *by_layer, *_by_use(source, target)]
    # Shape arithmetic keeps its names when a converter changes the layout, but not its values.
    computed = [(tensor, binding) for tensor, binding in guesses if tensor not in source.graph.constants]
    return Matched(source, target).with_pairs(computed, are_guesses=True)


def _by_use(source: ModelUnderTest, target: ModelUnderTest) -> Iterator[Pair]:
    for tensor_id in source.ids(OUT):
        in_source, in_target = (
            model.graph.hiding_steps(model.bindings[tensor_id].tensor) for model in (source, target)
        )
        if len(in_source) == len(in_target) == 1 and in_source[0].has_same_op(in_target[0]):
            yield from zip(in_source[0].inputs[:1], map(Binding, in_target[0].inputs), strict=False)
