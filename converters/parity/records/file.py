"""Reads and writes a record: inputs, and what a source made of them.

An .npz holds `in/<name>` and `out/<name>`. Further cases have the same keys under `case<number>/`, and any case may
have `inner/<tensor>` and a `label`. Other keys are ignored, so a later release can add some; it raises `version` only
if older ones would misread the file.
"""

import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from ...core.arrays import Array, LazyArray
from ...core.errors import InputError
from ...core.npz import Member, write_npz
from ...data.datasets import stored_columns
from ..case import Case
from ..tensor_ids import IN, OUT, by_name

_VERSION = 1
_KEY = re.compile(r"(case\d+/)?((?:in|out|inner)/.*|label)", re.DOTALL)


def write_record(path: Path, reference: str, cases: Sequence[Case]) -> None:
    """Writes the cases, and the name of the reference that computed them."""
    arrays = {"version": np.array(_VERSION), "reference": np.array(reference)}
    for number, case in enumerate(cases):
        entries = {**case.inputs, **case.expected, "label": np.array(case.label)}
        arrays |= {f"case{number}/{key}" if number else key: value for key, value in entries.items()}
    members = (Member(key, LazyArray.of(_without_objects(array))) for key, array in arrays.items())
    write_npz(path, members, compress=True)


def read_record(path: Path) -> tuple[str, list[Case]]:
    """Returns a description of the record for reports, and its cases."""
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
    return f"the record {path.name}{made_by}", cases


def _without_objects(array: Array) -> Array:
    """Text is stored as NumPy's own strings, which need no pickle."""
    return array.astype(str) if array.dtype.hasobject else array
