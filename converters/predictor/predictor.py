"""One conversion and one session, for any number of predictions."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, TypeAlias, Unpack

import numpy as np
from numpy.typing import ArrayLike

from ..core.arrays import Array, Tensors
from ..core.errors import InputError, listed, suggestion
from ..core.files import close_unused
from ..core.options import Options, Paths, as_paths, takes_options
from ..core.options.keywords import LoadKeywords
from ..core.signature import TensorSpec
from ..data.datasets import fits
from ..formats.access import source_context
from ..formats.onnx import activations
from ..formats.onnx.session import Provider, check_providers, open_session, run_session
from ..formats.registry import identify
from ..graph import Model, dims, dtype
from ..graph.rewriting import rewrite
from ..pipeline.applicability import Task, check_options
from ..pipeline.preparation import prepare
from .rows import BatchAxes, find_batch_axes

Inputs: TypeAlias = ArrayLike | Mapping[str, ArrayLike]

_BATCH_BYTES = 5 << 20  # eight ImageNet pictures
_MOST_ROWS = 256


class Predictor:
    """A model of any format, converted in memory and ready to run. Any number of threads may share one.

        predictor = Predictor("predict_net.pb", "init_net.pb", outputs="pool5")
        features = predictor.predict(images)

    `providers` go to ONNX Runtime as they are, and one that is absent is an error. The other keywords are the options
    with which `convert` reads a source, such as `inputs`, `outputs` and `mean`.
    """

    @takes_options("load")
    def __init__(
        self,
        *files: Paths,
        providers: str | Sequence[Provider] = (),
        batch_size: int | None = None,
        **keywords: Unpack[LoadKeywords],
    ) -> None:
        """Converts the model that `files` make, and opens it in ONNX Runtime."""
        providers = [providers] if isinstance(providers, str) else list(providers or ())
        check_providers(providers)
        self._batch_size = Options.parse({"batch_size": batch_size}, "run").running.batch_size
        self.source = identify([path for file in files for path in as_paths(file)])
        options = Options.parse(keywords, "load")
        check_options(options, Task(self.source))
        self._open(prepare(self.source, options), providers)
        close_unused(*self.source.paths)

    def _open(self, model: Model, providers: Sequence[Provider]) -> None:
        """Opens the session, and keeps nothing of `model` that refers to its files."""
        self.notes = model.notes
        """What `convert` would print about the conversion, such as preprocessing that the model leaves to you."""
        self.facts = model.facts
        with source_context(self.source):
            rewrite(model, activations.rewrites)
            self.session = open_session(model, providers)

        tensors = {spec.name: spec.tensor for spec in model.signature.inputs}
        self.inputs = [TensorSpec(name, tensors.get(name, name), dtype(x), dims(x)) for name, x in model.inputs.items()]
        self.outputs = [TensorSpec(name, name, dtype(y), dims(y)) for name, y in model.outputs.items()]
        found = find_batch_axes(model, may_share_ranges=self._batch_size is not None)
        self.rows = None if isinstance(found, str) else found
        self.obstacle = found if isinstance(found, str) else None
        """Why inputs are never split or padded, if they are not."""
        if self._batch_size and self.rows is None:
            raise InputError(f"{self.source}: it takes no batch size, as it is never split: {self.obstacle}.")
        if self._batch_size and self.rows and self.rows.batch not in (None, self._batch_size):
            raise InputError(f"{self.source}: its batch size is fixed at {self.rows.batch}. Change it with --inputs.")

    def predict(self, inputs: Inputs) -> Any:
        """Runs the model on an array, or on a dict of them by name. Several outputs come back as such a dict.

        It takes any number of examples, or a single one without the batch axis.
        """
        results = self._predict(self._typed(inputs))
        return results[0] if len(results) == 1 else {y.name: x for y, x in zip(self.outputs, results, strict=True)}

    def stream(self, items: Iterable[Inputs]) -> Iterator[Any]:
        """Yields `predict` of each item, as it arrives. Nothing is read ahead, and nothing is kept."""
        return map(self.predict, items)

    def batch_size_for(self, example_elements: int) -> int:
        """Returns how many examples of this many elements are run at once."""
        fixed = self.rows and self.rows.batch
        return fixed or self._batch_size or min(max(_BATCH_BYTES // (4 * example_elements or 1), 1), _MOST_ROWS)

    def _typed(self, inputs: Inputs) -> dict[str, Array]:
        if not isinstance(inputs, Mapping):
            if len(self.inputs) != 1:
                raise InputError(f"Give a dict with an array for each of {listed(x.name for x in self.inputs)}.")
            return {self.inputs[0].name: _cast(inputs, self.inputs[0])}
        names = [spec.name for spec in self.inputs]
        if unknown := [name for name in inputs if name not in names]:
            raise InputError(f"The model has no input {unknown[0]!r}.{suggestion(str(unknown[0]), names)}")
        if len(inputs) < len(names):
            raise InputError(f"No values are given for {listed(name for name in names if name not in inputs)}.")
        return {spec.name: _cast(inputs[spec.name], spec) for spec in self.inputs}

    def _predict(self, feeds: dict[str, Array]) -> list[Array]:
        if (rows := self.rows) is None:
            self._check_shapes(feeds, ())
            return run_session(self.session, feeds)
        if all(feeds[x.name].ndim == len(x.dims or ()) - 1 for x in self.inputs if x.name in rows.inputs):
            results = self._predict(feeds | {name: feeds[name][None] for name in rows.inputs})
            return [y.squeeze(axis) for y, axis in zip(results, rows.axes, strict=True)]

        self._check_shapes(feeds, rows.inputs)
        counts = {len(feeds[name]) for name in rows.inputs}
        if len(counts) > 1:  # the model may broadcast one of them
            return run_session(self.session, feeds)
        count = counts.pop()
        if count == (rows.batch or 1):
            return run_session(self.session, feeds)
        size = self.batch_size_for(sum(math.prod(feeds[name].shape[1:]) for name in rows.inputs))
        return self._in_batches(feeds, rows, count, size)

    def _in_batches(self, feeds: Tensors, rows: BatchAxes, count: int, size: int) -> list[Array]:
        results: list[Array] = []
        for start in range(0, max(count, 1), size):
            real = min(size, count - start)
            batch = {name: _padded(feeds[name][start : start + size], rows.batch or 1) for name in rows.inputs}
            parts = run_session(self.session, {**feeds, **batch})
            if not results:
                results = [_room_for(count, part, axis) for part, axis in zip(parts, rows.axes, strict=True)]
            for result, part, axis in zip(results, parts, rows.axes, strict=True):
                result.swapaxes(0, axis)[start : start + real] = part.swapaxes(0, axis)[:real]
        return results

    def _check_shapes(self, feeds: Tensors, batched: Sequence[str]) -> None:
        for spec in self.inputs:
            shape, sizes = feeds[spec.name].shape, spec.dims or ()
            if not fits(shape, ("any", *sizes[1:]) if spec.name in batched else sizes):
                expected = [size if isinstance(size, int) else -1 for size in sizes]
                whole = f" It is run only on whole inputs, as {self.obstacle}." if self.obstacle else ""
                raise InputError(f"The shape {list(shape)} does not fit {spec.name!r}, which takes {expected}.{whole}")


def _cast(value: ArrayLike, spec: TensorSpec) -> Array:
    array = np.asarray(value)
    if array.dtype == spec.dtype or spec.dtype is None or spec.dtype.kind in "OSU":
        return array
    if array.dtype.kind in "biuf":
        with np.errstate(all="ignore"):
            typed = array.astype(spec.dtype)
        if spec.dtype.kind not in "biu" or np.array_equal(typed, array):
            return typed
    raise InputError(f"{spec.name!r} takes {spec.dtype}, which cannot hold these values of {array.dtype}.")


def _room_for(count: int, part: Array, axis: int) -> Array:
    return np.empty((*part.shape[:axis], count, *part.shape[axis + 1 :]), part.dtype)


def _padded(batch: Array, least: int) -> Array:
    """Fills a batch with repeats of its own examples, which the model is sure to take, or with zeros if it has none."""
    return batch if len(batch) >= least else np.resize(batch, (least, *batch.shape[1:]))
