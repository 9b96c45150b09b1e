"""The inputs on which a lossy step is tuned and judged."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any

from ..core.arrays import Array, Tensors
from ..core.progress import step
from ..core.signature import TensorSpec
from ..data.datasets import Dataset, open_dataset
from ..data.pixels import PixelRecipe
from ..graph import Model, dtype
from ..graph.values import known_dims
from ..parity.models.model import TO_NCHW, TO_NHWC

_BATCH_BYTES = 1 << 19  # activations are some hundred times their input
_MOST_ROWS = 64
_SAMPLE_BATCHES = 4


@dataclass(frozen=True)
class Examples:
    """A model's example inputs. Only one batch is in memory at a time."""

    model: Model
    dataset: Dataset
    made_up: bool = False

    @staticmethod
    def open(model: Model, data: Any, recipe: PixelRecipe) -> "Examples":
        """Opens the user's data."""
        return Examples(model, open_dataset(data, _source_inputs(model), recipe))

    @staticmethod
    def make_up(model: Model, runs: Sequence[Tensors]) -> "Examples":
        """Wraps generated inputs."""
        return Examples(model, replace(open_dataset(runs, _source_inputs(model)), name="made-up inputs"), made_up=True)

    @property
    def name(self) -> str:
        return self.dataset.name

    def batches(self, doing: str) -> Iterator[tuple[dict[str, Array], int]]:
        """Yields batches in the source's layout, each with the number of its rows that are not padding."""
        with step(doing, len(self.dataset)) as advance:
            for batch in self.dataset.batches(rows_per_batch(self.dataset)):
                rows = max((len(array) for array in batch.values() if array.ndim), default=1)
                yield self.dataset.filled(batch), rows
                advance(rows)

    def feeds(self, doing: str) -> Iterator[Tensors]:
        """Yields batches in the layout of the neutral graph."""
        return (self.as_written(batch) for batch, _ in self.batches(doing))

    def as_written(self, tensors: Tensors) -> dict[str, Array]:
        """Returns inputs or outputs of the source in the layout of the neutral graph."""
        return {name: x.transpose(TO_NCHW) if name in self.model.channels_first else x for name, x in tensors.items()}

    def sample(self) -> list[Tensors]:
        """Returns a few batches from all over the data, which may be sorted by class."""
        batches = max(len(self.dataset.parts), math.ceil(len(self.dataset) / rows_per_batch(self.dataset)))
        return list(islice(self.feeds("Sampling"), 0, None, math.ceil(batches / _SAMPLE_BATCHES)))


def rows_per_batch(dataset: Dataset) -> int:
    """Returns how many examples to run at once."""
    elements = sum(math.prod(column.shape[1:]) for column in dataset.parts[0].values())
    return dataset.fixed_batch or min(max(_BATCH_BYTES // (4 * elements), 1), _MOST_ROWS)


def _source_inputs(model: Model) -> list[TensorSpec]:
    """Returns the source's inputs, with the types and sizes that only the graph knows."""
    tensors = {spec.name: spec.tensor for spec in model.signature.inputs}
    specs = []
    for name, value in model.inputs.items():
        sizes = known_dims(value)
        if sizes and name in model.channels_first:
            sizes = tuple(sizes[axis] for axis in TO_NHWC)
        specs.append(TensorSpec(name, tensors.get(name, name), dtype(value), sizes))
    return specs
