"""Splits the lists and tables that people type, or save from a spreadsheet."""

import csv
import re
from collections.abc import Sequence
from pathlib import Path

from ..core.errors import reading
from ..core.files import read_text

_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d+)?", re.IGNORECASE | re.ASCII)


def is_number(cell: str) -> bool:
    """True for digits, with or without a point and an exponent."""
    return _NUMBER.fullmatch(cell) is not None


def content_lines(path: Path) -> list[str]:
    """Returns the lines of a file, less comments, empty rows and Excel's `sep=` line."""
    return [line for line in read_text(path).split("\n") if not re.fullmatch(r"[\s,;]*|\s*#(\s.*)?|sep=.", line)]


def heading(cell: str) -> str:
    """Returns only the letters and digits of a heading, in lower case."""
    return re.sub(r"[\W_]", "", cell).lower()


def from_header(lines: Sequence[str], known: re.Pattern[str]) -> Sequence[str]:
    """Drops the titles above the header, which is the last line before any number to have a `known` heading."""
    start = 0
    for index, line in enumerate(lines):
        if any(map(is_number, re.split(r'[\s,;"]+', line))):
            break
        if any(known.fullmatch(heading(cell)) for cell in re.split(r"[\t,;]", line)):
            start = index
    return lines[start:]


def split_cells(path: Path, lines: Sequence[str]) -> list[list[str]] | None:
    """Splits at the tab, semicolon or comma that every line has. None if there is none."""
    separator = next((mark for mark in "\t;," if all(mark in line for line in lines)), None)
    if separator is None:
        return None
    with reading(path, "table"):
        return [[cell.strip() for cell in row] for row in csv.reader(lines, delimiter=separator, skipinitialspace=True)]
