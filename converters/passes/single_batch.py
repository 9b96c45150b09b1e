"""Declares a batch as 1, where the source leaves it open and yet runs with no other."""

from collections.abc import Collection
from dataclasses import replace

from ..core.errors import listed
from ..core.signature import Dims
from ..graph import Model, dims
from ..graph.values import known_dims, new_value


def declare_single_batch(model: Model, inputs: Collection[str]) -> None:
    """Sets the first size of these inputs to 1, there and wherever else it appears."""
    specs = model.signature.inputs
    batches = {dims(value)[0] for name, value in model.inputs.items() if name in inputs}
    batches |= {spec.dims[0] for spec in specs if spec.name in inputs and spec.dims}

    def fixed(sizes: Dims) -> Dims:
        return tuple(1 if size in batches else size for size in sizes)

    for value in (*model.graph.inputs, *(result for node in model.graph.all_nodes() for result in node.outputs)):
        if value.dtype is not None and (sizes := known_dims(value)) and not batches.isdisjoint(sizes):
            value.shape = new_value(value.dtype, fixed(sizes)).shape
    model.signature.inputs = [replace(spec, dims=spec.dims and fixed(spec.dims)) for spec in specs]
    model.notes.append(f"The source runs only with a batch of 1, so {listed(inputs)} is declared with that.")
