"""The names of a classifier's classes, from the files that are published with models."""

import csv
import json
import re
from pathlib import Path
from typing import Any

from ..core.errors import InputError, reading
from ..core.files import read_text

_NUMBERED = re.compile(r"""\{?"?(\d+)"?\s*[\s:,;]\s*(?:"(.*)"|'(.*)'|(.*?))[,;}]*""")


def read_class_names(path: Path) -> list[str]:
    """Returns the names in the order of their classes: from lines, lines numbered from 0, or JSON."""
    text = read_text(path)
    if path.suffix.lower() == ".json":
        with reading(path, "JSON file"):
            return _from_json(path, json.loads(text))
    lines = [line.strip() for line in text.split("\n") if re.search(r"[^\s,;]", line)]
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


def _from_json(path: Path, names: Any) -> list[str]:
    if isinstance(names, dict):
        by_number = names.get("id2label", names)
        names = [by_number.get(str(index)) for index in range(len(by_number))] if isinstance(by_number, dict) else None
    if isinstance(names, list):
        names = [name[-1] if isinstance(name, list) and name else name for name in names]  # Keras: [synset, name]
        if all(isinstance(name, str) for name in names):
            return names
    raise InputError(f'{path}: give a list of names, or names by number from 0, as in {{"0": "cat", "1": "dog"}}.')
