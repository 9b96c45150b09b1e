"""LevelDB's sorted table, which is a V1 checkpoint and the index of a V2 one."""

from bisect import bisect_left
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import google_crc32c
import numpy as np

from ....core.arrays import Array
from ....core.files import MappedFile
from ....core.protobuf.wire import read_varint

_FOOTER, _TRAILER = 48, 5
_MAGIC = (0xDB4775248B80FB57).to_bytes(8, "little")
_PLAIN, _SNAPPY = 0, 1
_LONGEST_KEY = 1 << 16
_SNAPPY_MOST_GROWTH = 22  # at best, three bytes stand for 64


def checksum(data: Array | bytes) -> int:
    """Returns the CRC-32C, masked as TensorFlow stores it."""
    crc: int = google_crc32c.value(data)
    return ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF


class Table:
    """A table in a file. Values are views of the file wherever it is not compressed."""

    def __init__(self, path: Path) -> None:
        self.file = MappedFile(path)
        footer = self.file.data[-_FOOTER:]
        if len(footer) < _FOOTER or not footer.endswith(_MAGIC):
            raise ValueError("its footer is missing")
        _, _, after_meta_index = _handle(footer, 0)
        index = self._entries(*_handle(footer, after_meta_index)[:2])
        self._blocks = [(last_key, _handle(bytes(handle), 0)[:2]) for last_key, handle in index]
        end = 0
        for _, (offset, size) in self._blocks:
            if offset < end:
                raise ValueError("its blocks overlap")
            end = offset + size

    def items(self) -> Iterator[tuple[bytes, memoryview]]:
        """Yields each key and its value, in order."""
        for _, handle in self._blocks:
            yield from self._entries(*handle)

    def get(self, key: bytes) -> memoryview | None:
        """Returns a key's value, or None."""
        index = bisect_left(self._blocks, key, key=lambda block: block[0])
        entries = self._entries(*self._blocks[index][1]) if index < len(self._blocks) else ()
        return next((value for found, value in entries if found == key), None)

    def header(self) -> memoryview:
        """Returns the value of the empty key, which describes the checkpoint."""
        if (value := self.get(b"")) is None:
            raise ValueError("its header is missing")
        return value

    def _entries(self, offset: int, size: int) -> Iterator[tuple[bytes, memoryview]]:
        block = self._block(offset, size)
        restarts = int.from_bytes(block[-4:], "little")
        position, end, key = 0, len(block) - 4 * (restarts + 1), b""
        while position < end:
            shared, position = read_varint(block, position)
            own, position = read_varint(block, position)
            length, position = read_varint(block, position)
            start = position + own
            if shared > len(key) or shared + own > _LONGEST_KEY or start + length > end:
                raise ValueError("an entry does not fit its block")
            key = key[:shared] + bytes(block[position:start])
            position = start + length
            yield key, block[start:position]

    def _block(self, offset: int, size: int) -> Any:
        stored = self.file.array(offset, size + _TRAILER, np.uint8).numpy()
        if checksum(stored[: size + 1]) != int.from_bytes(stored[size + 1 :].tobytes(), "little"):
            raise ValueError(f"the block at byte {offset:,} fails its checksum")
        if stored[size] not in (_PLAIN, _SNAPPY):
            raise ValueError(f"a block has the unknown compression {stored[size]}")
        return stored[:size].data if stored[size] == _PLAIN else decompress(stored[:size].tobytes())


def decompress(block: bytes) -> memoryview:
    """Expands a Snappy block, which only old versions of TensorFlow wrote."""
    from cramjam import snappy

    if (size := snappy.decompress_raw_len(block)) > _SNAPPY_MOST_GROWTH * len(block):
        raise ValueError(f"a compressed block of {len(block):,} bytes declares {size:,}")
    return memoryview(bytes(snappy.decompress_raw(block)))


def _handle(data: bytes, position: int) -> tuple[int, int, int]:
    """A block's offset and size, and the position after them."""
    offset, position = read_varint(data, position)
    return offset, *read_varint(data, position)
