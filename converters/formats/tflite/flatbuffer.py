"""Reads the tables of a flatbuffer. FlatBuffers' own Python reader trusts every offset, and a file's may be damaged."""

from __future__ import annotations

import struct
from mmap import mmap
from typing import Any


class Table:
    """One table, whose fields go by their position in the schema. Raises ValueError for what lies outside the file."""

    def __init__(self, data: mmap | bytes, position: int) -> None:
        self._data, self._position = data, position
        vtable = position - self._read("i", position)[0]
        self._offsets = self._read("H", vtable + 4, max(self._read("H", vtable)[0] // 2 - 2, 0))

    @staticmethod
    def root(data: mmap | bytes) -> Table:
        """Returns the table that the file starts from."""
        return Table(data, int.from_bytes(data[:4], "little"))

    @staticmethod
    def empty() -> Table:
        """Returns a table in which every field has its default."""
        return Table(bytes(4), 0)

    def fields(self) -> list[int]:
        """Returns the fields that are stored."""
        return [field for field, offset in enumerate(self._offsets) if offset]

    def scalar(self, field: int, code: str, default: Any = 0) -> Any:
        """Returns a number, whose type `code` is one of the `struct` module's."""
        position = self._field(field)
        return self._read(code, position)[0] if position else default

    def table(self, field: int) -> Table | None:
        position = self._target(field)
        return Table(self._data, position) if position else None

    def span(self, field: int, itemsize: int = 1) -> tuple[int, int]:
        """Returns where a vector's elements start, and how many they are."""
        if not (position := self._target(field)):
            return 0, 0
        (count,) = self._read("I", position)
        self._check(position + 4, count * itemsize)
        return position + 4, count

    def numbers(self, field: int, code: str) -> tuple[Any, ...]:
        return self._read(code, *self.span(field))

    def blob(self, field: int) -> bytes:
        start, count = self.span(field)
        return self._data[start : start + count]

    def text(self, field: int) -> str:
        return self.blob(field).decode(errors="replace")

    def tables(self, field: int) -> list[Table]:
        start, count = self.span(field)
        offsets = self._read("I", start, count)
        return [Table(self._data, start + 4 * index + offset) for index, offset in enumerate(offsets)]

    def _field(self, field: int) -> int:
        offset: int = self._offsets[field] if field < len(self._offsets) else 0
        return offset and self._position + offset

    def _target(self, field: int) -> int:
        position = self._field(field)
        return position and position + int(self._read("I", position)[0])

    def _read(self, code: str, position: int, count: int = 1) -> tuple[Any, ...]:
        self._check(position, count * struct.calcsize(code))
        return struct.unpack_from(f"<{count}{code}", self._data, position)

    def _check(self, position: int, size: int) -> None:
        if not 0 <= position <= len(self._data) - size:
            raise ValueError("it points beyond its own end")
