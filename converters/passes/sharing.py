"""Stores a weight once, where the rounds of an unrolled loop have each derived a copy of it."""

from collections import defaultdict

from ..graph import Model, Value, constant, dims, dtype, is_constant, lazy

_FEWEST_ELEMENTS = 256


def share_weights(model: Model) -> None:
    """Makes the nodes of one source layer read one constant, where theirs are equal."""
    alike: dict[object, dict[Value, None]] = defaultdict(dict)
    for node in model.graph.all_nodes():
        for index, value in enumerate(node.inputs):
            if value is not None and is_constant(value) and lazy(value).size >= _FEWEST_ELEMENTS:
                alike[node.name, node.op_type, index, value.name, dtype(value), dims(value)][value] = None
    for values in alike.values():
        first: dict[int, Value] = {}
        for value in values if len(values) > 1 else ():  # only then is a weight read
            kept = first.setdefault(hash(stored := constant(value).tobytes()), value)
            if kept is not value and constant(kept).tobytes() == stored:
                model.replace(value, kept)
