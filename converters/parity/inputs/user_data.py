"""Makes cases of the user's own data."""

import math
from collections.abc import Iterator, Sequence

from ...core.arrays import Array, Tensors
from ...core.errors import InputError, RejectedInputs
from ...core.options import DataOptions
from ...core.signature import TensorSpec
from ...data.datasets import open_dataset
from ...data.pixels import PixelRecipe
from ..case import Case
from ..models.model import ModelUnderTest
from ..tensor_ids import IN, by_id

_DATA_ELEMENTS, _BATCH_ELEMENTS, _MOST_DATA_RUNS = 1 << 23, 1 << 19, 256


def real_inputs(options: DataOptions, specs: Sequence[TensorSpec]) -> tuple[str, list[dict[str, Array]], Sequence[str]]:
    """Returns a label, as many batches of `--data` as a quick check has time for, and notes on files left out."""
    if options.data is None:
        return "", [], []
    recipe = PixelRecipe.of(options)  # parity holds on pixels of any range
    dataset = open_dataset(options.data, specs, recipe)
    example = sum(math.prod(column.shape[1:]) for column in dataset.parts[0].values())
    batches, values, taken = [], 0, 0
    for batch in dataset.batches(max(1, _BATCH_ELEMENTS // max(example, 1))):
        batches.append(dataset.filled(batch))
        values += sum(value.size for value in batch.values())
        taken += _count_examples(batch)
        if values >= _DATA_ELEMENTS or len(batches) == _MOST_DATA_RUNS:
            break
    if taken < len(dataset):
        return f"{dataset.name} ({taken:,} of {len(dataset):,} examples)", batches, dataset.notes
    return f"{dataset.name} ({taken:,} example{'s' if taken > 1 else ''})", batches, dataset.notes


def _count_examples(batch: Tensors) -> int:
    """Returns the batch size. Inputs that share no first axis are one example."""
    first_axes = {value.shape[:1] for value in batch.values()}
    return 1 if len(first_axes) > 1 or () in first_axes else first_axes.pop()[0]


def real_cases(source: ModelUnderTest, label: str, batches: Sequence[Tensors], ids: Sequence[str]) -> Iterator[Case]:
    """Runs the source on each batch, and yields the cases."""
    for batch in batches:
        inputs = by_id(IN, batch)
        try:
            yield Case(label, inputs, source.compute(inputs, ids), is_real=True)
        except RejectedInputs as error:
            raise InputError(f"{label}: the source does not run on these inputs: {error}") from error
