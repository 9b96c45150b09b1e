"""Writes a message whose weights are never all in memory."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import BinaryIO, TypeAlias

import numpy as np

from ..arrays import BLOCK_BYTES, LazyArray
from .wire import header

Part: TypeAlias = bytes | LazyArray
MAX_MESSAGE_BYTES = (1 << 31) - 1


def size_of(parts: Sequence[Part]) -> int:
    """Returns how many bytes the parts take when they are written."""
    return sum(len(part) if isinstance(part, bytes) else part.nbytes for part in parts)


def delimited(number: int, *parts: Part) -> list[Part]:
    """Returns the parts as field `number`: a nested message, raw bytes or packed floats."""
    return [header(number, size_of(parts)), *parts]


def stream_parts(file: BinaryIO, parts: Sequence[Part]) -> None:
    """Writes the parts one after another, to a stream that need not seek."""
    for part in parts:
        if isinstance(part, bytes):
            file.write(part)
        else:
            for block in part.blocks():
                file.write(block.view(np.uint8).data)


def write_parts(path: Path, parts: Sequence[Part]) -> None:
    """Writes the parts to a file. Each one's place is known beforehand, so two threads work side by side."""

    def write(stretch: tuple[int, list[Part]]) -> None:
        with path.open("r+b") as file:
            file.seek(stretch[0])
            stream_parts(file, stretch[1])

    path.touch(exist_ok=False)
    with ThreadPoolExecutor(2) as pool:
        for _ in pool.map(write, _stretches(parts)):
            pass


def _stretches(parts: Sequence[Part]) -> Iterator[tuple[int, list[Part]]]:
    offset, size = 0, 0
    stretch: list[Part] = []
    for part in parts:
        stretch.append(part)
        size += size_of([part])
        if size >= BLOCK_BYTES:
            yield offset, stretch
            offset, size, stretch = offset + size, 0, []
    yield offset, stretch
