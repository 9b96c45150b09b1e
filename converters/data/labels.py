"""The right class of each example, from arrays or from the lists and tables that people keep them in."""

from __future__ import annotations

import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ..core.arrays import Array
from ..core.errors import InputError, listed
from .datasets import Dataset, stored_columns
from .images import is_image
from .text_tables import content_lines, from_header, heading, is_number, split_cells

_LABEL_HEADING = re.compile(r"(true|gt)?(labels?|class(es)?|category|targets?|y)(id|idx|index|true)?")
_FILE_HEADING = re.compile(r"(file|image|img|picture|photo)?(name|path|id)?")
_FORMS = "Give one class number on each line, lines such as `image.png 3`, or a CSV with a column named `label`."


def read_labels(labels: Any, dataset: Dataset) -> Array:
    """Returns the class of each example, from an array, a .npy, an .npz or text. Rows may be one-hot."""
    name = "the given labels"
    if isinstance(labels, str | os.PathLike):
        name, path = str(labels), Path(labels)
        labels = _from_arrays(path) if path.suffix.lower() in (".npy", ".npz") else _from_text(path, dataset)
    array = np.asarray(labels)
    if array.ndim == 2 and array.dtype.kind in "biuf":
        array = array.argmax(axis=1) if array.shape[1] > 1 else array[:, 0]
    if array.ndim != 1 or array.dtype.kind not in "biuf" or not ((array >= 0) & (array == np.floor(array))).all():
        raise InputError(f"{name}: give one class number, counted from 0, for each example.")
    if len(array) != len(dataset):
        raise InputError(f"{name}: there are {len(array):,} labels for {len(dataset):,} examples.")
    return array.astype(np.int64)


def _from_arrays(path: Path) -> Array:
    columns = stored_columns(path)
    names = list(columns) if len(columns) == 1 else [name for name in ("labels", "label", "y") if name in columns]
    if not names:
        raise InputError(f"{path}: none of {listed(columns)} is named 'labels'.")
    return columns[names[0]].whole()


def _from_text(path: Path, dataset: Dataset) -> Array:
    lines = content_lines(path)
    words = [re.findall(r'[^\s,;"]+', line) for line in lines]
    if all(is_number(word) for row in words for word in row):
        return _from_numbers(path, words, len(dataset))

    rows = _cells(path, from_header(lines, _LABEL_HEADING))
    has_header = not any(is_number(cell) or is_image(Path(cell)) for cell in rows[0])
    headings = [heading(cell) for cell in rows.pop(0)] if has_header else []
    for row in rows:
        if len(row) != len(headings or rows[0]):
            raise InputError(f"{path}: the row {listed(row)} does not have as many cells as the first. {_FORMS}")
    columns = list(zip(*rows, strict=True))
    chosen = _label_column(path, headings, columns)
    labels = np.array(columns[chosen], float)
    others = [(headings[i] if headings else None, column) for i, column in enumerate(columns) if i != chosen]
    names = _file_column(others, dataset) if dataset.files else None
    return labels if names is None else labels[_rows_of_files(path, names, labels, dataset)]


def _file_column(columns: Sequence[tuple[str | None, Sequence[str]]], dataset: Dataset) -> Sequence[str] | None:
    """Returns the column that names the pictures, given each with its heading. Row numbers name none."""
    stems = {file.stem for file in dataset.files}
    named = [(text, cells) for text, cells in columns if text not in ("", "index")]
    found = [cells for _, cells in columns if any(is_image(Path(cell)) for cell in cells)]
    found += [cells for _, cells in named if stems.issubset(cells)]
    found += [cells for text, cells in named if text is None or _FILE_HEADING.fullmatch(text)]
    return found[0] if found else None


def _from_numbers(path: Path, rows: Sequence[Sequence[str]], examples: int) -> Array:
    """Returns a plain list of classes, however it is wrapped, or one-hot rows."""
    if len(rows) == examples and len(rows[0]) > 1 and len(set(map(len, rows))) == 1:
        table = np.array(rows, float)
        if table.min() < 0 or not np.allclose(table.sum(axis=1), 1, atol=0.01):
            raise InputError(f"{path}: each line has {len(rows[0])} numbers, which are not one-hot. {_FORMS}")
        return table
    return np.array([word for row in rows for word in row], float)


def _cells(path: Path, lines: Sequence[str]) -> list[list[str]]:
    """Splits a table, or else each line before its last word, as Caffe does."""
    is_caffe_list = all(re.fullmatch(r"[^\t]*\.\w+ +\d+\s*", line) for line in lines)
    table = None if is_caffe_list else split_cells(path, lines)
    return table or [[cell.strip().strip('"') for cell in line.rsplit(maxsplit=1)] for line in lines]


def _label_column(path: Path, headings: Sequence[str], columns: Sequence[Sequence[str]]) -> int:
    """Returns the column of numbers that is headed as the label, or else the only one that is no row number."""
    places = [index for index, text in enumerate(headings) if _LABEL_HEADING.fullmatch(text) and columns]
    places = places or [
        index
        for index, column in enumerate(columns)
        if any(column) and not (headings and (headings[index] == "index" or _FILE_HEADING.fullmatch(headings[index])))
    ]
    numeric = [index for index in places if all(map(is_number, columns[index]))]
    if len(numeric) == 1:
        return numeric[0]
    if numeric or not places:
        raise InputError(f"{path}: it is not clear which column holds the labels. {_FORMS}")
    cell = next(cell for cell in columns[places[-1]] if not is_number(cell))
    raise InputError(f"{path}: {cell!r} is not a class number. {_FORMS}")


def _rows_of_files(path: Path, names: Sequence[str], labels: Array, dataset: Dataset) -> list[int]:
    """Returns the row of each image: the one whose name shares the longest ending with the image's path."""
    has_suffixes = any(is_image(Path(name)) for name in names)
    whole: dict[tuple[str, ...], list[int]] = defaultdict(list)
    endings: dict[tuple[str, ...], list[int]] = defaultdict(list)
    for row, parts in enumerate(map(_parts, names)):
        whole[parts].append(row)
        for start in range(len(parts)):
            endings[parts[start:]].append(row)

    taken: dict[int, str] = {}
    for file, name in zip(dataset.files, dataset.file_names, strict=True):
        parts = _parts(str((file if has_suffixes else file.with_suffix("")).absolute()))
        # A row may name more folders than lie under the data's own, or fewer, but no others.
        found = (
            whole.get(parts[-length:]) or (length > name.count("/") and endings.get(parts[-length:]))
            for length in range(len(parts), 0, -1)
        )
        if not (rows := next(filter(None, found), None)):
            raise InputError(f"{path}: there is no label for {name!r}. Its first row names {names[0]!r}.")
        if len(set(labels[rows])) > 1:
            raise InputError(f"{path}: {name!r} has several labels, in the rows {listed(names[row] for row in rows)}.")
        if taken.setdefault(rows[0], name) != name:
            raise InputError(
                f"{path}: {names[rows[0]]!r} may be {taken[rows[0]]!r} or {name!r}. Give each file with its folder."
            )
    return list(taken)


def _parts(name: str) -> tuple[str, ...]:
    """Splits a path as written on any system. macOS decomposes accents, and Windows ignores case."""
    return tuple(
        part for part in re.split(r"[\\/]", unicodedata.normalize("NFC", name).casefold()) if part not in ("", ".")
    )
