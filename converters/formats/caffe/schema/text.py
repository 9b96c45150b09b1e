"""Protobuf's text format, read without a schema.

The protobuf runtime either stops at an unknown field or drops it. Every fork of Caffe adds fields, and we need them:
to refuse them by name, and to hand them to plugins.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, NamedTuple

from google.protobuf import text_encoding, text_format

from ....core.limits import MAX_NESTING

_TOKEN = re.compile(r"""#.*|"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'|[\w.+-]+|\S""")
_CLOSERS = {"{": "}", "<": ">"}


class Field(NamedTuple):
    """One `name: value` or `name { ... }` of the text."""

    name: str
    value: str | list[Field]
    line: int
    quoted: bool = False

    def plain(self) -> Any:
        """Returns the value, typed by how it is spelled."""
        if isinstance(self.value, list):
            return plain(self.value)
        if self.quoted:
            return self.value
        for parse in (int, text_format.ParseFloat):
            with suppress(ValueError):
                return parse(self.value)
        return {"true": True, "false": False}.get(self.value.lower(), self.value)


def plain(fields: list[Field]) -> dict[str, Any]:
    """Returns the fields as a dict. A field that is given several times becomes a list."""
    values: dict[str, list[Any]] = {}
    for field in fields:
        values.setdefault(field.name, []).append(field.plain())
    return {name: repeats if len(repeats) > 1 else repeats[0] for name, repeats in values.items()}


def parse_fields(text: str) -> list[Field]:
    """Returns the top-level fields of the text, or raises a ValueError that names the line."""
    return _Parser(text).block("", 0)


class _Parser:
    def __init__(self, text: str) -> None:
        self._tokens = _tokens(text)
        self.line, self.token = next(self._tokens, (1, ""))

    def block(self, closer: str, depth: int) -> list[Field]:
        if depth > MAX_NESTING:
            raise ValueError(f"line {self.line}: blocks nest more than {MAX_NESTING} deep")
        fields = []
        while not self._accept(closer):
            if not self.token.isidentifier():
                raise self._expected(f"a field's name or {closer!r}" if closer else "a field's name")
            name = self._take()
            if not self._accept(":") and self.token not in ("{", "<", "["):
                raise self._expected(f"':' after {name!r}")
            if self._accept("["):
                while not self._accept("]"):
                    fields.append(self._field(name, depth))
                    self._accept(",")
            else:
                fields.append(self._field(name, depth))
            if self.token in (",", ";"):
                self._take()
        return fields

    def _field(self, name: str, depth: int) -> Field:
        line = self.line
        if self.token in _CLOSERS:
            return Field(name, self.block(_CLOSERS[self._take()], depth + 1), line)
        pieces = []
        while len(self.token) > 1 and self.token[0] in "\"'":
            pieces.append(self._take()[1:-1])
        if pieces:
            text = "".join(pieces)
            if "\\" in text:
                text = text_encoding.CUnescape(text).decode(errors="backslashreplace")
            return Field(name, text, line, quoted=True)
        if not self.token[-1:].isalnum() and not self.token.endswith((".", "_")):
            raise self._expected(f"a value for {name!r}")
        return Field(name, self._take(), line)

    def _take(self) -> str:
        taken = self.token
        self.line, self.token = next(self._tokens, (self.line, ""))
        return taken

    def _accept(self, token: str) -> bool:
        if found := self.token == token:
            self._take()
        return found

    def _expected(self, what: str) -> ValueError:
        found = repr(self.token[:40]) if self.token else "the end of the file"
        return ValueError(f"line {self.line}: expected {what}, found {found}")


def _tokens(text: str) -> Iterator[tuple[int, str]]:
    for number, line in enumerate(text.split("\n"), 1):
        for token in _TOKEN.findall(line):
            if token[0] != "#":
                yield number, token
