"""The framing of the wire format. What the fields mean is left to the protobuf runtime."""

from collections.abc import Iterator
from mmap import mmap
from typing import TypeAlias

Buffer: TypeAlias = bytes | mmap

VARINT, FIXED64, DELIMITED, FIXED32 = 0, 1, 2, 5


def read_varint(data: Buffer, position: int) -> tuple[int, int]:
    """Returns the number at a position, and the position after it."""
    try:
        value = data[position]
        if value < 0x80:
            return value, position + 1
        value &= 0x7F
        for shift in range(7, 70, 7):
            position += 1
            byte = data[position]
            value |= (byte & 0x7F) << shift
            if byte < 0x80:
                return value, position + 1
    except IndexError:
        raise ValueError("it ends in the middle of a field") from None
    raise ValueError("a number runs on for more than ten bytes")


def varint(value: int) -> bytes:
    """Returns a number encoded as a varint."""
    encoded = bytearray()
    while value >= 0x80:
        encoded.append(value & 0x7F | 0x80)
        value >>= 7
    encoded.append(value)
    return bytes(encoded)


def header(number: int, size: int) -> bytes:
    """Returns what precedes the `size` bytes of a length-delimited field."""
    return varint(number << 3 | DELIMITED) + varint(size)


def read_field(data: Buffer, position: int) -> tuple[int, int, int, int]:
    """Returns a field's number and wire type, and where its value starts and ends, which may be beyond the data."""
    tag, start = read_varint(data, position)
    number, wire_type = tag >> 3, tag & 7
    if wire_type == DELIMITED:
        size, start = read_varint(data, start)
        return number, wire_type, start, start + size
    if wire_type == VARINT:
        return number, wire_type, start, read_varint(data, start)[1]
    if wire_type in (FIXED32, FIXED64):
        return number, wire_type, start, start + (4 if wire_type == FIXED32 else 8)
    raise ValueError(f"no field starts at byte {position}")


def read_fields(data: Buffer, position: int, end: int) -> Iterator[tuple[int, int, int, int]]:
    """Yields each field of a message, as `read_field` returns it."""
    while position < end:
        field = read_field(data, position)
        yield field
        position = field[3]
