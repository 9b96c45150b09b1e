"""The names of a classifier's classes, from the files that are published with models."""

import csv
import json
import re
from pathlib import Path
from typing import Any

from ..core.errors import InputError, reading
from ..core.files import read_text
from .text_tables import content_lines, from_header, heading, is_number, split_cells

_NAME_HEADING = re.compile(r"(class|label|category|display)?name|class|label|category")
_NUMBERED = re.compile(r"""\{?"?(\d+)"?\s*[\s:,;]\s*(?:"(.*)"|'(.*)'|(.*?))[,;}]*""")


def read_class_names(path: Path) -> list[str]:
    """Returns the names in the order of their classes: from lines, numbered lines, a table or JSON."""
    if path.suffix.lower() == ".json":
        with reading(path, "JSON file"):
            return _from_json(path, json.loads(read_text(path)))
    lines = [line.strip() for line in content_lines(path)]
    if path.suffix.lower() in (".csv", ".tsv") and (names := _from_table(path, lines)):
        return names
    matches = [_NUMBERED.fullmatch(line) for line in lines]
    rows = matches[1:] if matches and not matches[0] else matches  # a header
    numbered = {int(row[1]): (row[2] or "").replace('""', '"') or row[3] or row[4] or "" for row in rows if row}
    if rows and sorted(numbered) == list(range(len(rows))):
        return [numbered[index] for index in range(len(rows))]
    if len(rows) > 1 and all(rows) and 0 in numbered:
        missing = min(set(range(len(rows))) - numbered.keys())
        raise InputError(f"{path}: its lines are numbered, but none has the number {missing}.")
    if len(lines) == 1:
        return [name.strip() for name in next(csv.reader(lines, skipinitialspace=True))]
    return [line[1:-1].replace('""', '"') if line[0] == line[-1] == '"' else line for line in lines]


def _from_table(path: Path, lines: list[str]) -> list[str] | None:
    """Returns the column that is headed as the names, in the order of a column of class numbers if there is one."""
    table = from_header(lines, _NAME_HEADING)
    header, *rows = split_cells(path, table) or [[line.strip('"')] for line in table] or [[]]
    if any(len(row) != len(header) for row in rows):
        return None
    columns = dict(zip(map(heading, header), zip(*rows, strict=True), strict=False))
    numbers = {text: list(map(float, cells)) for text, cells in columns.items() if all(map(is_number, cells))}
    names = [cells for text, cells in columns.items() if text not in numbers and _NAME_HEADING.fullmatch(text)]
    if len(names) > 1:
        raise InputError(f"{path}: several columns may hold the names. Keep one.")
    # An unnamed column is only the row number that pandas adds.
    orders = [numbers[text] for text in sorted(numbers, key=lambda text: not text)]
    order = next((order for order in orders if sorted(order) == list(range(len(rows)))), None)
    if names and order is None and any(order != sorted(order) for order in orders):
        raise InputError(f"{path}: number the classes from 0, or list only their names, in the model's order.")
    return [name for _, name in sorted(zip(order or range(len(rows)), names[0], strict=True))] if names else None


def _from_json(path: Path, names: Any) -> list[str]:
    if isinstance(names, dict):
        by_number = names.get("id2label", names)
        if all(isinstance(number, int) for number in names.values()):  # as in class_to_idx and class_indices
            by_number = {str(number): name for name, number in names.items()}
        names = [by_number.get(str(index)) for index in range(len(by_number))] if isinstance(by_number, dict) else None
    if isinstance(names, list):
        names = [name[-1] if isinstance(name, list) and name else name for name in names]  # Keras: [synset, name]
        if all(isinstance(name, str) for name in names):
            return list(names)
    raise InputError(f'{path}: give a list of names, or names by number from 0, as in {{"0": "cat", "1": "dog"}}.')
