"""Parses the text of a cfg into sections."""

import codecs
import re
from pathlib import Path
from typing import NamedTuple

from ....core.errors import InputError
from ....core.tables import table

MAX_BYTES = 4 << 20


class Entry(NamedTuple):
    """The value of a key, as it was typed."""

    text: str
    line: int
    has_comment: bool


class Section(NamedTuple):
    """A `[section]` and its keys."""

    type: str
    line: int
    entries: dict[str, Entry]


def parse_cfg(path: Path) -> list[Section]:
    """Returns the sections. As in Darknet, blanks count nowhere, and the first of two equal keys wins.

    This is not INI: sections repeat, and an indented line continues nothing.
    """
    if path.stat().st_size > MAX_BYTES:
        raise InputError(f"{path}: a cfg may have at most {MAX_BYTES >> 20} MiB.")
    sections: list[Section] = []
    for number, raw in enumerate(path.read_bytes().removeprefix(codecs.BOM_UTF8).splitlines(), 1):
        code, *comment = re.split("[#;]", raw.decode(errors="replace"), maxsplit=1)  # a comment has any encoding
        line = "".join(code.split())
        key, equals, value = line.partition("=")
        if header := re.fullmatch(r"\[([\w-]+)\]", line):
            sections.append(Section(table("darknet")["aliases"].get(header[1], header[1]), number, {}))
        elif key and equals and sections:
            if value:
                sections[-1].entries.setdefault(key, Entry(value, number, bool(comment)))
        elif line:
            raise InputError(
                f"{path}: line {number}, {code.strip()[:60]!r}, is neither [section] nor key=value. "
                "Keep each value on one line, and start a comment with #."
            )
    return sections
