"""Reads and writes a record: inputs, and what a source made of them.

An .npz holds `in/<name>` and `out/<name>`. Further cases have the same keys under `case<number>/`, and any case may
have `inner/<tensor>` and a `label`. `detections` lists the outputs that a detection layer made. Other keys are
ignored, so a later release can add some; it raises `version` only if older ones would misread the file.
"""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ...core.arrays import Array, LazyArray
from ...core.errors import InputError
from ...core.npz import Member, write_npz
from ...data.datasets import stored_columns
from ..case import Case
from ..metric.detections import COLUMNS
from ..tensor_ids import IN, OUT, by_name

_VERSION = 1
_KEY = re.compile(r"(case\d+/)?((?:in|out|inner)/.*|label)", re.DOTALL)


class Record(NamedTuple):
    """What a source made of some inputs."""

    reference: str
    """What computed the results."""
    cases: Sequence[Case]
    detections: set[str]
    """The ids of the tensors whose rows may be in any order."""


def write_record(path: Path, record: Record) -> None:
    """Writes a record."""
    arrays = {"version": np.array(_VERSION), "reference": np.array(record.reference)}
    arrays["detections"] = np.array(sorted(record.detections), str)
    for number, case in enumerate(record.cases):
        entries = {**case.inputs, **case.expected, "label": np.array(case.label)}
        arrays |= {f"case{number}/{key}" if number else key: value for key, value in entries.items()}
    members = (Member(key, LazyArray.of(_without_objects(array))) for key, array in arrays.items())
    write_npz(path, members, compress=True)


def read_record(path: Path) -> Record:
    """Reads a record. Its reference then names the file too."""
    columns = stored_columns(path)
    if "version" in columns and not np.array_equal(columns["version"].whole(), _VERSION):
        raise InputError(f"{path}: this record is from a newer release. Upgrade modelport, or record it again.")
    groups: dict[str, dict[str, Array]] = {"": {}}  # by prefix, of which the first case has none
    for key, column in columns.items():
        if match := _KEY.fullmatch(key):
            groups.setdefault(match[1] or "", {})[match[2]] = column.whole()
    cases = []
    for arrays in groups.values():
        label = str(arrays.pop("label", path.name))
        inputs = {key: value for key, value in arrays.items() if key.startswith(IN)}
        expected = {key: value for key, value in arrays.items() if key not in inputs}
        cases.append(Case(label, inputs, expected, is_real=True))
        if not by_name(OUT, arrays) or not inputs or arrays.keys() != groups[""].keys():
            raise InputError(
                f"{path}: a record needs arrays named in/<input> and out/<output>; see `modelport record`."
            )
    made_by = f" of {columns['reference'].whole()}" if "reference" in columns else ""
    if "detections" in columns:
        detections = set(map(str, columns["detections"].whole().ravel()))
    else:
        detections = {
            key for key in cases[0].expected if all(_look_like_detections(case.expected[key]) for case in cases)
        }
    return Record(f"the record {path.name}{made_by}", cases, detections)


def _look_like_detections(tensor: Array) -> bool:
    """True for SSD's rows. Where a record does not list them, only their values can tell."""
    if tensor.dtype.kind != "f" or tensor.ndim != 4 or (*tensor.shape[:2], tensor.shape[3]) != (1, 1, COLUMNS):
        return False
    image, label, score = tensor[0, 0, :, :3].T
    whole = np.stack([image, label])
    return bool((whole == whole.round()).all() and (score <= 1).all() and np.isin(score[score <= 0], (0, -1)).all())


def _without_objects(array: Array) -> Array:
    """Text is stored as NumPy's own strings, which need no pickle."""
    return array.astype(str) if array.dtype.hasobject else array
