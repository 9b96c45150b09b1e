"""Parses a message and leaves its large payloads in the file.

The protobuf runtime would copy every weight. So the payloads are first cut out of the bytes, each replaced by a note of
where it lies, and the runtime parses what is left. A message of our schemas that can hold a payload declares the note:

    optional string mapped = 99999;
"""

from collections.abc import Callable, Collection
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from google.protobuf import descriptor_pb2, text_format
from numpy.typing import DTypeLike

from ..arrays import LazyArray
from ..errors import InputError, ShapeError, reading
from ..files import MappedFile, read_text
from ..limits import MAX_NESTING
from .schemas import Message
from .wire import DELIMITED, FIXED32, header, read_field

_MAPPED_FIELD = 99999
_LARGE = 4096
_MOST_SCALARS = 256


class Span(NamedTuple):
    """Where a payload lies. Floats that are not packed have a tag between them, and so a stride."""

    field: int
    offset: int
    size: int
    stride: int

    def __str__(self) -> str:
        return " ".join(map(str, self))

    @staticmethod
    def parse(note: str) -> "Span":
        return Span(*map(int, note.split()))

    def array(self, file: MappedFile, dtype: DTypeLike) -> LazyArray:
        return file.array(self.offset, _count(self.size, dtype, self.stride), dtype, self.stride)


def _count(size: int, dtype: DTypeLike, stride: int = 0) -> int:
    count, rest = divmod(size, stride or np.dtype(dtype).itemsize)
    if rest:
        raise ShapeError(f"{size} bytes are no whole number of {np.dtype(dtype)} values")
    return count


def _mapped_note(span: Span) -> bytes:
    note = str(span).encode()
    return header(_MAPPED_FIELD, len(note)) + note


def parse_binary(
    file: MappedFile,
    message_type: Any,
    description: str,
    payloads: Collection[str] = (),
    note: Callable[[Span], bytes] = _mapped_note,
    within: tuple[int, int] | None = None,
) -> Message:
    """Parses a binary message, and leaves its large payloads in the mapped file.

    `payloads` names fields, as `Message.field`, that hold raw bytes, floats or doubles.

    `within` is where the message starts and ends, if it is not the whole file.
    """

    def without_payloads(position: int, end: int, descriptor: Any, depth: int) -> bytes:
        if depth > MAX_NESTING:
            raise ValueError(f"messages nest more than {MAX_NESTING} deep")
        parts, kept_from, scalars = [], position, 0
        # A long list of integers is quicker left to the runtime.
        while position < end and scalars < _MOST_SCALARS:
            number, wire_type, start, stop = read_field(data, position)
            if stop > end:
                raise ValueError(f"it ends {stop - end:,} bytes before its last field does")
            scalars = 0 if wire_type == DELIMITED else scalars + 1
            is_large = stop - start >= _LARGE or (wire_type == FIXED32 and end - start >= _LARGE)
            if is_large and (field := descriptor.fields_by_number.get(number)):
                replacement = None
                if f"{descriptor.name}.{field.name}" in payloads:
                    span = Span(number, start, stop - start, 0)
                    if wire_type == FIXED32:
                        span = _unpacked_run(file, number, position, start, end)
                        stop = position + span.size
                    replacement = note(span)
                elif field.message_type and wire_type == DELIMITED:
                    inner = without_payloads(start, stop, field.message_type, depth + 1)
                    replacement = header(number, len(inner)) + inner
                if replacement is not None:
                    parts += [data[kept_from:position], replacement]
                    kept_from = stop
            position = stop
        return b"".join([*parts, data[kept_from:end]])

    data = file.data
    first, last = within or (0, len(data))
    with reading(file.path, description):
        skeleton = without_payloads(first, last, message_type.DESCRIPTOR, 0)
        file.release(first, last - first)
        message = message_type.FromString(skeleton)
    if not _is_proto3(message_type):
        _escape_invalid_text(message)
    return message


@cache
def _is_proto3(message_type: Any) -> bool:
    schema = descriptor_pb2.FileDescriptorProto.FromString(message_type.DESCRIPTOR.file.serialized_pb)
    return bool(schema.syntax == "proto3")


def _escape_invalid_text(message: Message) -> None:
    """Under proto2, the runtime gives bytes for a string that is not UTF-8. Afterwards every string is a `str`."""
    for field, value in message.ListFields():
        if field.type == field.TYPE_MESSAGE:
            for inner in [value] if hasattr(value, "ListFields") else value:
                _escape_invalid_text(inner)
        elif field.type == field.TYPE_STRING and not isinstance(value, str):
            if isinstance(value, bytes):
                setattr(message, field.name, _escaped(value))
            elif bytes in map(type, value):
                value[:] = [_escaped(text) for text in value]


def _escaped(text: str | bytes) -> str:
    return text if isinstance(text, str) else text.decode(errors="backslashreplace")


def _unpacked_run(file: MappedFile, number: int, position: int, start: int, end: int) -> Span:
    """The floats from `position` on that repeat the same tag."""
    stride = start - position + 4
    count = (end - position) // stride
    for offset in range(position, start):
        differs = file.array(offset, count, np.uint8, stride).numpy() != file.data[offset]
        count = int(differs.argmax()) if differs.any() else count
    return Span(number, start, count * stride, stride)


def payload(file: MappedFile | None, message: Message, field: str, dtype: DTypeLike) -> LazyArray:
    """Returns the numbers in a field of a message, flat, wherever they lie. `file` is None for a text message."""
    inline = getattr(message, field)
    if file and message.mapped:
        span = Span.parse(message.mapped)
        if span.field == message.DESCRIPTOR.fields_by_name[field].number:
            return span.array(file, dtype)
    if isinstance(inline, bytes):
        inline = np.frombuffer(inline, dtype, _count(len(inline), dtype))
    return LazyArray.of(inline, dtype)


def parse_text(path: Path, message_type: Any, description: str, *, skip_unknown: bool = False) -> Message:
    """Parses a message in protobuf's text format."""
    text = read_text(path)
    try:
        return text_format.Merge(text, message_type(), allow_unknown_field=skip_unknown)
    except (text_format.Error, RecursionError, ValueError) as error:
        raise InputError(f"{path}: not a readable {description}: {str(error)[:300]}") from error
