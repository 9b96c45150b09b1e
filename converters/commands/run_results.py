"""The files that `modelport run` writes, filled as the batches arrive."""

import csv
import math
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from ..core.arrays import Array, Tensors
from ..core.errors import InputError
from ..core.npz import Member, write_npy_header, write_npz
from ..data.datasets import Dataset
from ..graph.naming import Names
from ..predictor import Predictor

_MOST_COLUMNS = 16_384  # of a spreadsheet
_FORMULA_STARTS = ("=", "+", "-", "@")


class Results(Protocol):
    """A file of results in the making."""

    def add(self, results: Tensors, count: int) -> None:
        """Takes the results of the next `count` examples."""

    def finish(self) -> list[str]:
        """Completes the file, and returns notes for the report."""


def _batch_axes(predictor: Predictor) -> dict[str, int]:
    return dict(zip((y.name for y in predictor.outputs), predictor.rows.axes, strict=True)) if predictor.rows else {}


def _file_names(dataset: Dataset) -> list[str]:
    """Escapes the bytes of a name that are not UTF-8."""
    return [name.encode(errors="backslashreplace").decode() for name in dataset.file_names]


def _save(path: Path, array: Array) -> None:
    with path.open("wb") as file:
        np.save(file, array.astype(str) if array.dtype.hasobject else array)


def _pack(path: Path, files: dict[str, Path], dataset: Dataset) -> None:
    """Moves .npy files into an .npz, and adds the names of the pictures."""

    def members() -> Iterator[Member]:
        for name, file in files.items():
            yield Member(name, file)
            file.unlink()  # so that the disk never holds all results twice

    if dataset.files:
        _save(names := path.with_name("files.part"), np.array(_file_names(dataset)))
        files = files | {Names(list(files)).unique("files"): names}
    write_npz(path, members())


class Stacked:
    """An array for each output, with the examples along its batch axis."""

    def __init__(self, path: Path, predictor: Predictor, dataset: Dataset) -> None:
        self._path, self._dataset, self._axes = path, dataset, _batch_axes(predictor)
        self._files = {y.name: path.with_name(f"{index}.part") for index, y in enumerate(predictor.outputs)}
        self._examples, self._done = len(dataset), 0
        self._headers: dict[str, tuple[np.dtype[Any], tuple[int, ...]]] = {}

    def add(self, results: Tensors, count: int) -> None:
        for name, result in results.items():
            if count == self._examples:
                _save(self._files[name], result)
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
            raise InputError(
                f"The shape of {name!r} changes with the examples, so one array cannot hold it. "
                "For pictures, name an .npz, or give them one size with --resize and --center-crop."
            )
        example_elements = math.prod(shape[axis + 1 :])
        runs = np.ascontiguousarray(result).reshape(math.prod(shape[:axis]), count * example_elements)
        with self._files[name].open("r+b" if self._done else "wb") as file:
            write_npy_header(file, *header)
            start = file.tell()
            for index, values in enumerate(runs):
                file.seek(start + (index * self._examples + self._done) * example_elements * result.itemsize)
                file.write(values.view(np.uint8).data)

    def finish(self) -> list[str]:
        if self._path.suffix.lower() == ".npy":
            next(iter(self._files.values())).rename(self._path)
        else:
            _pack(self._path, self._files, self._dataset)
        return []


class PerPicture:
    """An .npz of pictures that are run one at a time. Their results are stacked if they can be, or else kept apart."""

    def __init__(self, path: Path, predictor: Predictor, dataset: Dataset) -> None:
        self._path, self._predictor, self._dataset = path, predictor, dataset
        self._saved: list[dict[str, Path]] = []
        self._shapes: set[tuple[tuple[int, ...], ...]] = set()

    def add(self, results: Tensors, count: int) -> None:
        files = {name: self._path.with_name(f"{len(self._saved)}-{i}.part") for i, name in enumerate(results)}
        for name, result in results.items():
            _save(files[name], result)
        self._saved.append(files)
        self._shapes.add(tuple(result.shape for result in results.values()))

    def finish(self) -> list[str]:
        if self._predictor.rows and len(self._shapes) == 1:
            stacked = Stacked(self._path, self._predictor, self._dataset)
            for files in self._saved:
                stacked.add({name: np.load(file) for name, file in files.items()}, 1)
                for file in files.values():
                    file.unlink()
            return stacked.finish()
        pictures = zip(_file_names(self._dataset), self._saved, strict=True)
        named = {f"{name}/{picture}": file for picture, files in pictures for name, file in files.items()}
        _pack(self._path, named, self._dataset)
        return [f"The results cannot be stacked, so each picture has its own arrays, such as {next(iter(named))!r}."]


class Rows:
    """A CSV with a row for each example: all of its values, or its `top_k` classes."""

    def __init__(
        self, path: Path, predictor: Predictor, dataset: Dataset, top_k: int | None, class_names: Sequence[str] | None
    ) -> None:
        self._path, self._axes, self._top_k, self._class_names = path, _batch_axes(predictor), top_k, class_names
        self._keys: Sequence[str | int] = _file_names(dataset) or range(len(dataset))
        self._key_heading = "file" if dataset.files else "example"
        self._obstacle = predictor.obstacle
        self._widths: list[int] = []
        self._done = 0

    def add(self, results: Tensors, count: int) -> None:
        tables = {name: self._table(name, result, count) for name, result in results.items()}
        widths = [table.shape[1] for table in tables.values()]
        if self._done and widths != self._widths:
            raise InputError("The results change in size with the examples, so they make no table. Name an .npz.")
        columns = self._best(*tables.values()) if self._top_k else self._values(tables)
        with self._path.open("a", encoding="utf-8-sig", newline="") as file:  # the mark tells Excel the encoding
            writer = csv.writer(file, quoting=csv.QUOTE_NONNUMERIC)
            if not self._done:
                writer.writerow(map(_cell, [self._key_heading, *(heading for heading, _ in columns)]))
            keys = self._keys[self._done : self._done + count]
            writer.writerows(map(_cell, row) for row in zip(keys, *(cells for _, cells in columns), strict=True))
        self._done, self._widths = self._done + count, widths

    def finish(self) -> list[str]:
        return []

    def _table(self, name: str, result: Array, count: int) -> Array:
        axis = self._axes.get(name)
        if axis is None and count > 1:
            raise InputError(f"A CSV needs a row for each example, but {self._obstacle}. Name an .npz.")
        table = np.moveaxis(result, axis, 0).reshape(count, -1) if axis else result.reshape(count, -1)
        if self._top_k and (result.dtype.kind not in "fiu" or table.shape[1] < 2 or table.shape[1] not in result.shape):
            raise InputError(f"{name!r} has the shape {list(result.shape)}, which is no row of scores to rank.")
        return table

    def _values(self, tables: Tensors) -> list[tuple[str, Any]]:
        if (width := sum(table.shape[1] for table in tables.values())) >= _MOST_COLUMNS:
            raise InputError(
                f"{width:,} values for each example are too many for a CSV. Pass --top-k, or name an .npz."
            )
        return [
            (f"{name}_{index}" if table.shape[1] > 1 else name, column)
            for name, table in tables.items()
            for index, column in enumerate(table.T)
        ]

    def _best(self, scores: Array) -> list[tuple[str, Any]]:
        names = self._class_names
        if names is not None and len(names) != scores.shape[1]:
            raise InputError(
                f"--class-names has {len(names):,} names, but the model scores {scores.shape[1]:,} classes. "
                "Look for a header, a comment, or a background class that only one of them has."
            )
        columns: list[tuple[str, Any]] = []
        ranked = np.argsort(-scores.astype(float), axis=1, kind="stable")[:, : self._top_k]
        for place, classes in enumerate(ranked.T, 1):
            columns.append((f"class_{place}", classes))
            columns += [(f"name_{place}", [names[index] for index in classes])] if names else []
            columns.append((f"score_{place}", scores[np.arange(len(scores)), classes]))
        return columns


def _cell(value: Any) -> str | float:
    """Returns a number in its shortest digits, or text that a spreadsheet will not take for a formula."""
    if isinstance(value, str):
        return f"'{value}" if value.lstrip().startswith(_FORMULA_STARTS) else value
    return int(value) if isinstance(value, int | np.integer | np.bool_) else float(str(value))
