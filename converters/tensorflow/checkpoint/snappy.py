"""Snappy decompression. The blocks of an index are small, so plain Python is quick enough."""

from ...protobuf.wire import read_varint

_LITERAL, _SHORT_COPY = 0, 1
_LONGEST_INLINE = 60


def decompress(data: bytes) -> bytes:
    size, position = read_varint(data, 0)
    output = bytearray()
    while position < len(data):
        kind, length = data[position] & 3, (data[position] >> 2) + 1
        position += 1
        if kind == _LITERAL:
            if (width := length - _LONGEST_INLINE) > 0:
                length = int.from_bytes(data[position : position + width], "little") + 1
                position += width
            output += data[position : position + length]
            position += length
            continue
        width = 1 << (kind - 1)
        distance = int.from_bytes(data[position : position + width], "little")
        position += width
        if kind == _SHORT_COPY:
            high_bits, length = divmod(length - 1, 8)
            distance, length = high_bits << 8 | distance, length + 4
        if not 0 < distance <= len(output):
            raise ValueError("a compressed block copies from before its start")
        start = len(output) - distance
        # A copy that overlaps its own output repeats.
        output += (output[start : start + length] * (length // distance + 1))[:length]
    if len(output) != size:
        raise ValueError(f"a compressed block holds {len(output):,} bytes instead of {size:,}")
    return bytes(output)
