"""A partitioned variable is stored as slices, each under a key that spells its extent."""

import math
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np

from ....core.arrays import Array, LazyArray
from ....core.protobuf.schemas import Message

Extents: TypeAlias = tuple[tuple[int, int], ...]
"""The start and length on each axis."""
Piece: TypeAlias = tuple[Extents, Callable[[], Array]]

_WHOLE = -1


def extents_of(stored: Message) -> Extents:
    """Returns the extents of a TensorSliceProto."""
    return tuple((axis.start, axis.length if axis.HasField("length") else _WHOLE) for axis in stored.extent)


def sizes_of(shape: tuple[int, ...], extents: Extents) -> tuple[int, ...]:
    """Returns the shape of a slice of a variable."""
    return tuple(size if length == _WHOLE else length for size, (_, length) in zip(shape, extents, strict=True))


def slice_key(name: str, extents: Extents) -> bytes:
    """Returns a slice's key: zero, the name, the rank and the extents, in TensorFlow's order-preserving code."""
    rank = bytes([1, len(extents)]) if extents else b"\0"
    numbers = b"".join(_signed(number) for extent in extents for number in extent)
    return b"\0" + name.encode().replace(b"\0", b"\0\xff") + b"\0\1" + rank + numbers


def _signed(number: int) -> bytes:
    """Big-endian, with one leading bit flipped for each of its bytes."""
    size = max(number, ~number).bit_length() // 7 + 1
    marker = ((1 << size) - 1) << 7 * size
    return (number % (1 << 8 * size) ^ marker).to_bytes(size, "big")


def assemble(name: str, shape: tuple[int, ...], dtype: np.dtype[Any], pieces: Sequence[Piece]) -> LazyArray | None:
    """Returns the variable that the pieces make up, or None if they leave a gap."""
    regions = [_region(name, shape, extents) for extents, _ in pieces]
    _check_disjoint(name, regions)
    if sum(math.prod(sizes_of(shape, extents)) for extents, _ in pieces) < math.prod(shape):
        return None
    if len(pieces) == 1:
        return LazyArray(shape, dtype, pieces[0][1])

    def whole() -> Array:
        array = np.empty(shape, dtype)
        for region, (_, read) in zip(regions, pieces, strict=True):
            array[region] = read().reshape(array[region].shape)
        return array

    return LazyArray(shape, dtype, whole)


def _region(name: str, shape: tuple[int, ...], extents: Extents) -> tuple[slice, ...]:
    sizes = sizes_of(shape, extents)
    region = tuple(slice(start, start + size) for (start, _), size in zip(extents, sizes, strict=True))
    if not all(0 <= axis.start <= axis.stop <= size for axis, size in zip(region, shape, strict=True)):
        raise ValueError(f"a slice of {name!r} lies outside its shape {list(shape)}")
    return region


def _check_disjoint(name: str, regions: Sequence[tuple[slice, ...]]) -> None:
    starts = np.array([[axis.start for axis in region] for region in regions])
    stops = np.array([[axis.stop for axis in region] for region in regions])
    for index in range(1, len(regions)):
        if (np.maximum(starts[:index], starts[index]) < np.minimum(stops[:index], stops[index])).all(axis=1).any():
            raise ValueError(f"the slices of {name!r} overlap")
