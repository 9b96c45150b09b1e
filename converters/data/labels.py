"""The right class of each example, from arrays or from the lists and tables that people keep them in."""

from __future__ import annotations

import csv
import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ..core.arrays import Array
from ..core.errors import InputError, listed, reading
from ..core.files import read_text
from .datasets import Dataset, stored_columns
from .images import is_image

_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d+)?", re.IGNORECASE | re.ASCII)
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
    lines = [line for line in read_text(path).split("\n") if re.search(r"[^\s,;]", line) and not _is_comment(line)]
    words = [re.findall(r'[^\s,;"]+', line) for line in lines]
    if all(_NUMBER.fullmatch(word) for row in words for word in row):
        return _from_numbers(path, words, len(dataset))

    rows = _cells(path, lines)
    has_header = not any(_NUMBER.fullmatch(cell) or is_image(Path(cell)) for cell in rows[0])
    headings = [re.sub(r"[\W_]", "", cell).lower() for cell in rows.pop(0)] if has_header else []
    for row in rows:
        if len(row) != len(headings or rows[0]):
            raise InputError(f"{path}: the row {listed(row)} does not have as many cells as the first. {_FORMS}")
    columns = list(zip(*rows, strict=True))
    chosen = _label_column(path, headings, columns)
    labels = np.array(columns[chosen], float)
    others = {index: column for index, column in enumerate(columns) if index != chosen}
    keys = [column for column in others.values() if any(is_image(Path(cell)) for cell in column)]
    keys += [others[i] for i, text in enumerate(headings) if i in others and text and _FILE_HEADING.fullmatch(text)]
    keys += [] if headings else others.values()
    return labels[_rows_of_files(path, keys[0], labels, dataset)] if keys and dataset.files else labels


def _is_comment(line: str) -> bool:
    return re.match(r"\s*#(\s|$)", line) is not None


def _from_numbers(path: Path, rows: Sequence[Sequence[str]], examples: int) -> Array:
    """Returns a plain list of classes, however it is wrapped, or one-hot rows."""
    if len(rows) == examples and len(rows[0]) > 1 and len(set(map(len, rows))) == 1:
        table = np.array(rows, float)
        if table.min() < 0 or not np.allclose(table.sum(axis=1), 1, atol=0.01):
            raise InputError(f"{path}: each line has {len(rows[0])} numbers, which are not one-hot. {_FORMS}")
        return table
    return np.array([word for row in rows for word in row], float)


def _cells(path: Path, lines: Sequence[str]) -> list[list[str]]:
    """Splits at the separator that every line has, or else before the last word, as Caffe does."""
    separator = next((mark for mark in "\t;," if all(mark in line.strip(" ") for line in lines)), None)
    is_caffe_list = all(re.fullmatch(r".*\.\w+\s+\d+\s*", line) for line in lines)
    if separator is None or (is_caffe_list and separator != "\t"):
        return [[cell.strip().strip('"') for cell in line.rsplit(maxsplit=1)] for line in lines]
    with reading(path, "table"):
        return [[cell.strip() for cell in row] for row in csv.reader(lines, delimiter=separator, skipinitialspace=True)]


def _label_column(path: Path, headings: Sequence[str], columns: Sequence[Sequence[str]]) -> int:
    """Returns the column of numbers that is headed as the label, or else the only one that is no row number."""
    places = [index for index, text in enumerate(headings) if _LABEL_HEADING.fullmatch(text) and columns]
    places = places or [
        index
        for index, column in enumerate(columns)
        if any(column) and not (headings and (headings[index] == "index" or _FILE_HEADING.fullmatch(headings[index])))
    ]
    numeric = [index for index in places if all(map(_NUMBER.fullmatch, columns[index]))]
    if len(numeric) == 1:
        return numeric[0]
    if numeric or not places:
        raise InputError(f"{path}: it is not clear which column holds the labels. {_FORMS}")
    cell = next(cell for cell in columns[places[-1]] if not _NUMBER.fullmatch(cell))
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
