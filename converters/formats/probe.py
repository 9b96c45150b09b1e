"""A quick look into a file, from which each format tells whether it is its own."""

import re
import zipfile
from collections.abc import Collection
from contextlib import suppress
from functools import cached_property
from itertools import islice
from pathlib import Path

from ..core.files import MappedFile
from ..core.protobuf.wire import DELIMITED, VARINT, Buffer, read_fields

OP_TYPE = rb"[A-Z_][\w:>]*"
"""How TensorFlow and Caffe2 spell the type of an operator."""

_HEAD_BYTES = 1 << 16
_COMMENTED_BYTES = 1 << 24
_COMMENT_LINE = re.compile(rb"(?<![^\r\n])(?:\xef\xbb\xbf)?[ \t]*#[^\r\n]*[\r\n]*")
_COMMENT_OR_STRING = rb"""#[^\r\n]*|"(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])*'"""
_TEXT_BLOCK = re.compile(_COMMENT_OR_STRING + rb"|\b(\w+)\s*(?::\s*)?(?:\[\s*)?[{<]")


class Fields:
    """The first field of each number in a protobuf message, for as long as the bytes make sense.

    Protobuf has no magic number, so a file is known by which fields are there, and of what wire type.
    """

    def __init__(self, data: Buffer, start: int, end: int) -> None:
        self._data, self._end = data, end
        self._fields: dict[int, tuple[int, int, int]] = {}
        with suppress(ValueError):
            for number, wire_type, value_start, value_end in islice(read_fields(data, start, min(end, len(data))), 256):
                self._fields.setdefault(number, (wire_type, value_start, value_end))

    @property
    def numbers(self) -> Collection[int]:
        return self._fields.keys()

    @property
    def is_complete(self) -> bool:
        """True if these fields reach to the end of the message."""
        return any(end == self._end for _, _, end in self._fields.values())

    def has_integer(self, number: int) -> bool:
        return number in self._fields and self._fields[number][0] == VARINT

    def has_bytes(self, number: int) -> bool:
        """True if the field is a string or a message."""
        return number in self._fields and self._fields[number][0] == DELIMITED

    def has_text(self, number: int, pattern: bytes) -> bool:
        _, start, end = self._fields.get(number, (0, 0, 0))
        return self.has_bytes(number) and re.fullmatch(pattern, self._data[start : min(end, start + 256)]) is not None

    def inside(self, number: int) -> "Fields":
        """Returns the fields of a nested message; none if there is no such message."""
        return Fields(self._data, *(self._fields[number][1:] if self.has_bytes(number) else (0, 0)))


class Probe:
    """A path, with views of its content that are made when a format first asks for them."""

    def __init__(self, path: Path) -> None:
        self.path = path

    @cached_property
    def data(self) -> Buffer:
        """The file's bytes; none for a folder. A missing or empty file is refused."""
        return b"" if self.path.is_dir() else MappedFile(self.path).data

    @cached_property
    def text(self) -> bytes:
        """The start of a text file, without the lines that are only a comment; nothing for any other file."""
        head = self.data[:_HEAD_BYTES]
        if re.search(rb"[\x00-\x08\x0e-\x1f]", head):
            return b""
        return _COMMENT_LINE.sub(b"", self.data[:_COMMENTED_BYTES])[:_HEAD_BYTES] if b"#" in head else head

    @cached_property
    def text_blocks(self) -> list[str]:
        """The names of the first blocks of a file in protobuf's text format."""
        return [match[1].decode() for match in _TEXT_BLOCK.finditer(self.text) if match[1]]

    @cached_property
    def message(self) -> Fields:
        return Fields(self.data, 0, len(self.data))

    @property
    def is_zip(self) -> bool:
        return self.data[:4] == b"PK\x03\x04"

    @property
    def is_tar(self) -> bool:
        return self.data[257:262] == b"ustar"

    @property
    def is_hdf5(self) -> bool:
        return self.data[:8] == b"\x89HDF\r\n\x1a\n"

    @property
    def is_npy(self) -> bool:
        return self.data[:6] == b"\x93NUMPY"

    @property
    def is_web_page(self) -> bool:
        return re.match(rb"\s*<(!doctype|html)", self.text, re.IGNORECASE) is not None

    @cached_property
    def zip_members(self) -> list[str]:
        """The names in a zip file; none for any other."""
        if not self.is_zip:
            return []
        with zipfile.ZipFile(self.path) as archive:
            return archive.namelist()
