"""Computes every tensor of a model, in memory that follows its widest layer and not the sum of all."""

import tempfile
import weakref
from collections.abc import Collection, Iterator, Mapping
from typing import IO

import numpy as np

from ...core.arrays import Array, Tensors
from ...core.errors import RejectedInputs, UnverifiedError
from .model import ModelUnderTest

WORKING_BYTES = 24 << 20
"""How much of a model's tensors to hold at once, unless a single one is larger."""

_WIDENING = 1024  # until a run shows more: the bytes that a layer may make of one input value
_GROWTH = 4


def sweep(model: ModelUnderTest, inputs: Tensors, tensors: Collection[str]) -> Iterator[tuple[str, Array]]:
    """Yields the tensors of these names in the order of the steps, until the model fails.

    It runs a few steps at a time, each run on the results of the earlier ones.
    """
    feeds, wanted, graph = model.feeds(inputs), set(tensors), model.graph
    given = [name for name in tensors if name in feeds or name not in graph.writers]
    yield from model.fetch_until_failure(inputs, given).items()
    wanted.difference_update(given)
    steps = graph.upstream(wanted, lambda name: name not in feeds)
    last_read = {name: position for position, step in enumerate(steps) for name in step.inputs}
    live: dict[str, Array] = {}
    start, count = 0, WORKING_BYTES // (_WIDENING * max([1, *map(np.size, feeds.values())])) or 1
    while start < len(steps):
        end = start + count
        made = [name for step in steps[start:end] for name in step.outputs if name not in feeds]
        due = [name for name in made if name in wanted]
        try:
            values = model.fetch(
                feeds | live, [name for name in made if name in wanted or last_read.get(name, 0) >= end]
            )
        except RejectedInputs:  # a runner may refuse to be entered in the middle
            values = model.fetch_until_failure(inputs, due)
            if due and due[-1] not in values:
                yield from values.items()
                return
        values = {name: np.asarray(item) for name, item in values.items() if isinstance(item, np.ndarray | np.generic)}
        widest = max([1, *(value.nbytes for value in (live | values).values())])
        live = {name: value for name, value in (live | values).items() if last_read.get(name, 0) >= end}
        yield from ((name, values.pop(name)) for name in due if name in values)
        start, count = end, min(_GROWTH * count, WORKING_BYTES // widest) or 1


class TensorStore(Mapping[str, Array]):
    """Tensors by name. Those that exceed `WORKING_BYTES` wait in a temporary file."""

    def __init__(self) -> None:
        self._places: dict[str, Array | int] = {}
        """Each value, or where it starts in the file."""
        self._held = 0
        self._file: IO[bytes] | None = None

    def add(self, name: str, value: Array) -> None:
        """Keeps a value."""
        if self._held + value.nbytes <= WORKING_BYTES or not value.size or value.dtype.kind not in "biuf":
            self._places[name] = value
            self._held += value.nbytes
            return
        try:
            if self._file is None:
                self._file = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115  closed along with the store
                weakref.finalize(self, self._file.close)
            self._places[name] = self._file.seek(0, 2)
            np.save(self._file, value if value.flags.forc else value.copy())
        except OSError as error:
            raise UnverifiedError(
                f"The results differ, and the layers' values do not fit in {tempfile.gettempdir()} ({error}). "
                "Set TMPDIR to a folder with more room, or pass smaller --inputs."
            ) from error

    def __getitem__(self, name: str) -> Array:
        if not isinstance(place := self._places[name], int):
            return place
        assert self._file is not None
        self._file.seek(place)
        return np.asarray(np.load(self._file))

    def __contains__(self, name: object) -> bool:
        return name in self._places

    def __iter__(self) -> Iterator[str]:
        return iter(self._places)

    def __len__(self) -> int:
        return len(self._places)
