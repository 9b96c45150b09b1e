"""`modelport run`: a model's results for a file or a folder of examples."""

import math
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Unpack

from ..compression.measures import Accuracy
from ..core.arrays import Tensors
from ..core.errors import InputError, listed
from ..core.options import Options, PathLike, Paths, RunOptions, as_paths, options_of, takes_options
from ..core.options.keywords import RunKeywords
from ..core.progress import step
from ..core.staging import staged
from ..data.class_names import read_class_names
from ..data.datasets import Dataset, holds_images, open_dataset, pixel_recipe
from ..data.labels import read_labels
from ..formats.registry import identify
from ..pipeline.applicability import Task, check_options
from ..pipeline.paths import check_paths
from ..predictor.predictor import Predictor
from ..reporting import Report
from .describe import describe_specs, new_report
from .run_results import PerPicture, Results, Rows, Stacked

_DEFAULT_TOP_K = 5


@takes_options("run")
def run(source: Paths, output: PathLike, **keywords: Unpack[RunKeywords]) -> Report:
    """Writes the results for `data` to `output`: an .npz, a .npy for a single output, or a .csv.

    Examples and results pass through memory a batch at a time.
    """
    options, path = Options.parse(keywords, "run"), Path(output)
    running = options.running
    _check_usage(path, options)
    check_paths([path], as_paths(source), options)
    check_options(options, Task(identify(source)))
    reading: dict[str, Any] = {name: value for name, value in keywords.items() if name in options_of("load")}
    # Pictures are separate examples whatever the graph does, so any model may take them one at a time.
    is_singly = running.batch_size == 1 and holds_images(options.examples.data)
    batch_size = None if is_singly else running.batch_size
    predictor = Predictor(source, providers=running.providers, batch_size=batch_size, **reading)
    dataset = open_dataset(options.examples.data, predictor.inputs, pixel_recipe(options))
    if is_singly and dataset.fixed_batch not in (None, 1):
        raise InputError(
            f"{predictor.source}: its batch size is fixed at {dataset.fixed_batch}. Change it with --inputs."
        )
    needs_rows = path.suffix.lower() == ".csv" and dataset.fixed_batch is None
    is_singly |= len(dataset.parts) > 1 or (predictor.rows is None and (dataset.fixed_batch == 1 or needs_rows))
    is_singly &= len(dataset.files) > 1
    accuracy = None if options.examples.labels is None else Accuracy(read_labels(options.examples.labels, dataset))

    with staged(path) as scratch, step("Running", len(dataset)) as advance:
        results, started = _open_results(scratch, predictor, dataset, running, is_singly), time.perf_counter()
        for found, count in _run_singly(predictor, dataset) if is_singly else _run_batches(predictor, dataset):
            results.add(found, count)
            if accuracy is not None:
                accuracy.add(found, count, count)
            advance(count)
        seconds = time.perf_counter() - started
        notes = results.finish()

    report = new_report("run", predictor.source)
    report.inputs, report.outputs = describe_specs(predictor.inputs), describe_specs(predictor.outputs)
    report.notes += predictor.notes
    report.facts = predictor.facts | {"examples": len(dataset), "examples_per_second": len(dataset) / seconds}
    report.facts["providers"] = ", ".join(predictor.session.get_providers())
    if accuracy is not None:
        report.facts["accuracy"] = accuracy.shares
    report.notes += [*dataset.notes, *notes]
    if predictor.obstacle and not is_singly:
        report.notes.append(f"The data was run as a whole, as {predictor.obstacle}.")
    report.written = [str(path)]
    return report


def _check_usage(path: Path, options: Options) -> None:
    if options.examples.data is None:
        raise InputError("There is nothing to run the model on. Pass a .npy, an .npz or a folder of images as --data.")
    if path.suffix.lower() not in (".npy", ".npz", ".csv"):
        raise InputError(f"{path}: the results go to an .npz, a .csv, or a .npy if there is a single output.")
    if (options.running.top_k or options.running.class_names) and path.suffix.lower() != ".csv":
        raise InputError(f"{path}: --top-k and --class-names make a table. Name a .csv.")


def _open_results(path: Path, predictor: Predictor, dataset: Dataset, options: RunOptions, is_singly: bool) -> Results:
    suffix, top_k = path.suffix.lower(), options.top_k or (_DEFAULT_TOP_K if options.class_names else None)
    if len(predictor.outputs) > 1 and (top_k or suffix == ".npy"):
        names = listed(spec.name for spec in predictor.outputs)
        if top_k:
            raise InputError(f"Only one of {names} can be ranked. Choose it with --outputs.")
        raise InputError(f"{path.name}: a .npy cannot hold {names}. Name an .npz, or choose one with --outputs.")
    if suffix == ".csv":
        class_names = read_class_names(options.class_names) if options.class_names else None
        return Rows(path, predictor, dataset, top_k, class_names)
    if is_singly and suffix == ".npz":
        return PerPicture(path, predictor, dataset)
    if is_singly and predictor.obstacle:
        raise InputError(
            f"{path.name}: the pictures' results cannot be stacked, as {predictor.obstacle}. Name an .npz."
        )
    return Stacked(path, predictor, dataset)


def _predict(predictor: Predictor, batch: Tensors) -> Tensors:
    found = predictor.predict(batch)
    return found if isinstance(found, dict) else {predictor.outputs[0].name: found}


def _run_singly(predictor: Predictor, dataset: Dataset) -> Iterator[tuple[Tensors, int]]:
    """Yields the results of each picture, with a count of one."""
    for file, batch in zip(dataset.files, dataset.batches(1), strict=True):
        try:
            yield _predict(predictor, batch), 1
        except InputError as error:
            advice = "If the model takes only some sizes, choose one with --resize and --center-crop."
            raise InputError(f"{file}: {str(error).strip()}\n{advice}") from error


def _run_batches(predictor: Predictor, dataset: Dataset) -> Iterator[tuple[Tensors, int]]:
    """Yields the results of each batch, with its number of examples."""
    first = dataset.parts[0]
    is_split = predictor.rows is not None and len(predictor.rows.inputs) == len(predictor.inputs)
    if is_split and len({column.shape[0] for column in first.values()}) == 1:
        size = predictor.batch_size_for(sum(math.prod(column.shape[1:]) for column in first.values()))
        for batch in dataset.batches(size):
            yield _predict(predictor, batch), len(next(iter(batch.values())))
    elif len(dataset.parts) == 1:
        yield _predict(predictor, {name: column.whole() for name, column in first.items()}), len(dataset)
    else:
        reason = predictor.obstacle or "not all of its inputs have a batch axis"
        raise InputError(f"{dataset.name}: the model can take these only one at a time, as {reason}.")
