"""`modelport run`: a model's results for a file or a folder of examples."""

import math
import time
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, Unpack

import numpy as np

from ..compression.measures import Accuracy
from ..core.arrays import Array, Tensors
from ..core.errors import InputError, listed
from ..core.npz import Member, write_npy_header, write_npz
from ..core.options import Options, PathLike, Paths, as_paths, options_of, takes_options
from ..core.options.keywords import RunKeywords
from ..core.progress import step
from ..core.staging import staged
from ..data.datasets import Dataset, open_dataset, pixel_recipe, read_labels
from ..formats.registry import identify
from ..pipeline.applicability import Task, check_options
from ..pipeline.paths import check_paths
from ..predictor.predictor import Predictor
from ..reporting import Report
from .describe import describe_specs, new_report


@takes_options("run")
def run(source: Paths, output: PathLike, **keywords: Unpack[RunKeywords]) -> Report:
    """Writes the results for `data` to `output`: an .npz with an array for each output, or a .npy for a single one.

    Examples and results pass through memory a batch at a time.
    """
    options, path = Options.parse(keywords, "run"), Path(output)
    if options.examples.data is None:
        raise InputError("There is nothing to run the model on. Pass a .npy, an .npz or a folder of images as --data.")
    if path.suffix.lower() not in (".npy", ".npz"):
        raise InputError(f"{path}: the results go to an .npz, or to a .npy if there is a single output.")
    check_paths([path], as_paths(source), options)
    check_options(options, Task(identify(source)))
    reading: dict[str, Any] = {name: value for name, value in keywords.items() if name in options_of("load")}
    predictor = Predictor(source, providers=options.running.providers, batch_size=options.running.batch_size, **reading)
    if path.suffix.lower() == ".npy" and len(predictor.outputs) > 1:
        names = listed(spec.name for spec in predictor.outputs)
        raise InputError(f"{path}: a .npy cannot hold {names}. Name an .npz, or choose one with --outputs.")
    dataset = open_dataset(options.examples.data, predictor.inputs, pixel_recipe(options))
    accuracy = None if options.examples.labels is None else Accuracy(read_labels(options.examples.labels, len(dataset)))

    with staged(path) as scratch, step("Running", len(dataset)) as advance:
        results, started = _Results(predictor, scratch.parent, len(dataset)), time.perf_counter()
        for batch, count in _batches(predictor, dataset):
            found = predictor.predict(batch)
            named = found if isinstance(found, dict) else {predictor.outputs[0].name: found}
            results.add(named, count)
            if accuracy is not None:
                accuracy.add(named, count, count)
            advance(count)
        seconds = time.perf_counter() - started
        results.finish(scratch)

    report = new_report("run", predictor.source)
    report.inputs, report.outputs = describe_specs(predictor.inputs), describe_specs(predictor.outputs)
    report.notes += predictor.notes
    report.facts = predictor.facts | {"examples": len(dataset), "examples_per_second": len(dataset) / seconds}
    report.facts["providers"] = ", ".join(predictor.session.get_providers())
    if accuracy is not None:
        report.facts["accuracy"] = accuracy.shares
    report.notes += dataset.notes
    if predictor.obstacle:
        report.notes.append(f"The data was run as a whole, as {predictor.obstacle}.")
    report.written = [str(path)]
    return report


def _batches(predictor: Predictor, dataset: Dataset) -> Iterator[tuple[Tensors, int]]:
    """Yields each batch with its number of examples."""
    first = dataset.parts[0]
    is_split = predictor.rows is not None and len(predictor.rows.inputs) == len(predictor.inputs)
    if is_split and len({column.shape[0] for column in first.values()}) == 1:
        size = predictor.batch_size_for(sum(math.prod(column.shape[1:]) for column in first.values()))
        for batch in dataset.batches(size):
            yield batch, len(next(iter(batch.values())))
    elif len(dataset.parts) == 1:
        yield {name: column.whole() for name, column in first.items()}, len(dataset)
    else:
        reason = predictor.obstacle or "not all of its inputs have a batch axis"
        raise InputError(f"{dataset.name}: the model can take these only one at a time, as {reason}.")


class _Results:
    """A .npy for each output, filled as the batches arrive."""

    def __init__(self, predictor: Predictor, folder: Path, examples: int) -> None:
        names = [spec.name for spec in predictor.outputs]
        self._files = {name: folder / f"{index}.part" for index, name in enumerate(names)}
        self._axes = dict(zip(names, predictor.rows.axes, strict=True)) if predictor.rows else {}
        self._examples, self._done = examples, 0
        self._headers: dict[str, tuple[np.dtype[Any], tuple[int, ...]]] = {}

    def add(self, results: Mapping[str, Array], count: int) -> None:
        for name, result in results.items():
            if count == self._examples:
                with self._files[name].open("wb") as file:
                    np.save(file, result.astype(str) if result.dtype.hasobject else result)
            else:
                self._store(name, result, count)
        self._done += count

    def _store(self, name: str, result: Array, count: int) -> None:
        """Writes a batch in its place. The file is not mapped: on a full disk that would kill the process."""
        axis = self._axes[name]
        shape = (*result.shape[:axis], self._examples, *result.shape[axis + 1 :])
        if result.dtype.hasobject:
            raise InputError(f"{name!r} holds text, which is stored only from one batch. Raise --batch-size.")
        header = (result.dtype, shape)
        if self._headers.setdefault(name, header) != header:
            raise InputError(f"The shape of {name!r} changes with the examples. Give them one size with --inputs.")
        example_elements = math.prod(shape[axis + 1 :])
        runs = np.ascontiguousarray(result).reshape(math.prod(shape[:axis]), count * example_elements)
        with self._files[name].open("r+b" if self._done else "wb") as file:
            write_npy_header(file, *header)
            start = file.tell()
            for index, values in enumerate(runs):
                file.seek(start + (index * self._examples + self._done) * example_elements * result.itemsize)
                file.write(values.view(np.uint8).data)

    def finish(self, path: Path) -> None:
        if path.suffix.lower() == ".npy":
            next(iter(self._files.values())).rename(path)
        else:
            write_npz(path, self._members())

    def _members(self) -> Iterator[Member]:
        for name, file in self._files.items():
            yield Member(name, file)
            file.unlink()  # so that the disk never holds all results twice
