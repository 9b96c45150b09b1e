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
        is_arrays = path.suffix.lower() in (".npy", ".npz")
        labels, files = (_from_arrays(path), None) if is_arrays else _from_text(path, dataset)
        if files is not None:
            return _classes(name, labels[_rows_of_files(path, files, labels, dataset)])
    classes = _classes(name, np.asarray(labels))
    if len(classes) != len(dataset):
        raise InputError(f"{name}: there are {len(classes):,} labels for {len(dataset):,} examples.")
    _check_order(name, classes, dataset.file_names)
    return classes


def _classes(name: str, array: Array) -> Array:
    """Returns class numbers, given those or one-hot rows."""
    is_numbers = array.dtype.kind in "biuf"
    if is_numbers and array.ndim == 2:
        if array.shape[1] != 1 and not _is_one_hot(array):
            raise InputError(f"{name}: each row has {array.shape[1]} numbers, which are not one-hot. {_FORMS}")
        array = array.argmax(axis=1) if array.shape[1] > 1 else array[:, 0]
    if not is_numbers or array.ndim != 1 or not ((array >= 0) & (array < 2**31) & (array == np.floor(array))).all():
        raise InputError(f"{name}: give one class number, counted from 0, for each example.")
    return array.astype(np.int64)


def _is_one_hot(table: Array) -> bool:
    """True if each row holds probabilities, as smoothed labels do too."""
    return bool((table >= 0).all()) and np.allclose(table.sum(axis=1), 1, atol=0.01)


def _check_order(name: str, classes: Array, files: Sequence[str]) -> None:
    """Refuses labels in a plain list if it matters whether 2.png comes before 10.png."""
    if len(set(map(len, files))) < 2:  # padded numbers, or hashes
        return
    padded = [re.sub("[0-9]+", lambda number: number[0].zfill(20), file).split("/") for file in files]
    order = sorted(range(len(files)), key=padded.__getitem__)
    if (classes[order] != classes).any():
        first, second = next((files[a], files[b]) for a, b in enumerate(order) if a != b)
        raise InputError(
            f"{name}: the labels name no files, and {first!r} comes before {second!r} as text but after it by number. "
            f"Give a text file with lines such as `{second} 3`."
        )


def _from_arrays(path: Path) -> Array:
    columns = stored_columns(path)
    names = list(columns) if len(columns) == 1 else [name for name in ("labels", "label", "y") if name in columns]
    if not names:
        raise InputError(f"{path}: none of {listed(columns)} is named 'labels'.")
    return columns[names[0]].whole()


def _from_text(path: Path, dataset: Dataset) -> tuple[Array, Sequence[str] | None]:
    """Returns a row for each label, and the picture that each row names, if it does."""
    lines = content_lines(path)
    if lines[:1] == [",0"] and not lines[-1].startswith(","):  # how pandas heads a series that has no name
        lines[0] = ",label"
    rows = [re.findall(r'[^\s,;"]+', line) for line in lines]
    if not all(is_number(word) for row in rows for word in row):
        rows = _cells(path, from_header(lines, _LABEL_HEADING))
    elif len(rows) == 1 and len(dataset) > 1:
        return np.array(rows[0], float), None
    has_header = rows and not any(is_number(cell) or is_image(Path(cell)) for cell in rows[0])
    headings = [heading(cell) for cell in rows.pop(0)] if has_header else []
    if not rows:
        raise InputError(f"{path}: there are no labels in it. {_FORMS}")
    for row in rows:
        if len(row) != len(headings or rows[0]):
            raise InputError(f"{path}: the row {listed(row)} does not have as many cells as the first. {_FORMS}")
    columns = list(zip(*rows, strict=True))
    chosen = _label_columns(path, headings, columns)
    others = [(headings[i] if headings else None, column) for i, column in enumerate(columns) if i not in chosen]
    labels = np.array([columns[index] for index in chosen], float).T
    if len(chosen) > 1 and not _is_one_hot(labels):
        raise InputError(f"{path}: it is not clear which column holds the labels, and they are not one-hot. {_FORMS}")
    return labels, _file_column(others, dataset) if dataset.files else None


def _file_column(columns: Sequence[tuple[str | None, Sequence[str]]], dataset: Dataset) -> Sequence[str] | None:
    """Returns the column that names the pictures, given each with its heading. Row numbers name none."""
    stems = {file.stem for file in dataset.files}
    named = [(text, cells) for text, cells in columns if text not in ("", "index")]
    found = [cells for _, cells in columns if any(is_image(Path(cell)) for cell in cells)]
    found += [cells for _, cells in named if stems.issubset(cells)]
    found += [cells for text, cells in named if text is None or _FILE_HEADING.fullmatch(text)]
    return found[0] if found else None


def _cells(path: Path, lines: Sequence[str]) -> list[list[str]]:
    """Splits a table, or else each line before its last word, as Caffe does."""
    is_caffe_list = all(re.fullmatch(r"[^\t]*\.\w+ +\d+\s*", line) for line in lines)
    table = None if is_caffe_list else split_cells(path, lines)
    return table or [[cell.strip().strip('"') for cell in line.rsplit(maxsplit=1)] for line in lines]


def _label_columns(path: Path, headings: Sequence[str], columns: Sequence[Sequence[str]]) -> list[int]:
    """Returns the columns of numbers that are headed as the label, or else all that number no rows and no files."""

    def is_key(index: int) -> bool:
        if headings[index]:
            return headings[index] == "index" or _FILE_HEADING.fullmatch(headings[index]) is not None
        return index == 0 and len(set(columns[0])) == len(columns[0])  # the row numbers that pandas adds

    places = [index for index, text in enumerate(headings) if _LABEL_HEADING.fullmatch(text)]
    places = places or [i for i, column in enumerate(columns) if any(column) and not (headings and is_key(i))]
    if not places:
        raise InputError(f"{path}: it is not clear which column holds the labels. {_FORMS}")
    # A column of numbers with a bad cell must not give way to another.
    places = [index for index in places if any(map(is_number, columns[index]))] or places[-1:]
    if bad := [cell for index in places for cell in columns[index] if not is_number(cell)]:
        raise InputError(f"{path}: {bad[0]!r} is not a class number. {_FORMS}")
    return places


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
        if (labels[rows] != labels[rows[0]]).any():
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
