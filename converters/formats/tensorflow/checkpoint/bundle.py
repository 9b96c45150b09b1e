"""V2 checkpoints: an index of entries, and data files that hold the raw bytes."""

import math
from functools import partial
from itertools import accumulate, pairwise
from pathlib import Path
from typing import Any

import numpy as np

from ....core.arrays import Array, LazyArray
from ....core.errors import InputError, UnsupportedError, reading
from ....core.files import MappedFile
from ....core.limits import check_tensor
from ....core.protobuf.schemas import Message
from ....core.protobuf.wire import read_varint
from ..schema import element_type
from .contents import MESSAGES, STRING, Checkpoint, dims_of
from .slices import Piece, assemble, extents_of, sizes_of, slice_key
from .table import Table, checksum

_CHECKSUM_BYTES = 4


def read_bundle(index: Path) -> Checkpoint:
    """Lists the entries of an index, and leaves their numbers in the data files."""
    table = Table(index)
    header = MESSAGES["BundleHeader"].FromString(table.header())
    if header.endianness:
        raise UnsupportedError(f"{index}: this checkpoint is big-endian. Save it again on a little-endian machine.")
    entries = {key: MESSAGES["BundleEntry"].FromString(value) for key, value in table.items() if key}
    shards = _Shards(index, header.num_shards)
    checkpoint = Checkpoint([index])
    for key, entry in entries.items():
        if key.startswith(b"\0"):  # a slice, which its variable's entry leads to
            continue
        name, dtype = key.decode(), element_type(entry.dtype)
        if entry.dtype == STRING and not entry.slices:
            checkpoint.strings[name] = partial(_strings, name, entry, shards)
        elif dtype is None:
            checkpoint.unreadable[name] = entry.dtype
        elif entry.slices:
            checkpoint.add(name, _partitioned(name, entry, dtype, entries, shards))
        else:
            checkpoint.add(name, shards.tensor(name, entry, dtype))
    checkpoint.files += [file.path for file in shards.files.values()]
    return checkpoint


class _Shards:
    def __init__(self, index: Path, count: int) -> None:
        self.index, self.count = index, count
        self.files: dict[int, MappedFile] = {}

    def path(self, shard: int) -> Path:
        return self.index.with_suffix(f".data-{shard:05}-of-{self.count:05}")

    def bytes_of(self, name: str, entry: Message) -> LazyArray:
        path = self.path(entry.shard_id)
        if not entry.size:  # a shard of nothing but empty tensors is an empty file
            return LazyArray.of((), np.uint8)
        if entry.shard_id not in self.files:
            if not path.exists():
                raise InputError(f"{path}: this data file, which holds {name!r}, is missing. Put it beside the index.")
            self.files[entry.shard_id] = MappedFile(path)
        file = self.files[entry.shard_id]
        if entry.offset + entry.size > len(file.data):
            raise InputError(f"{path}: {name!r} lies beyond the end of the file. It is cut off; fetch it again.")
        return file.array(entry.offset, entry.size, np.uint8)

    def verify(self, name: str, entry: Message, data: Array | bytes) -> None:
        if checksum(data) != entry.crc32c:
            raise InputError(
                f"{self.path(entry.shard_id)}: {name!r} fails its checksum. "
                "The file is damaged, or belongs to another checkpoint; fetch it again."
            )

    def tensor(self, name: str, entry: Message, dtype: np.dtype[Any]) -> LazyArray:
        shape = dims_of(entry.shape)
        check_tensor(f"{self.index}: {name!r}", shape, dtype.itemsize)
        if math.prod(shape) * dtype.itemsize != entry.size:
            raise ValueError(f"{entry.size:,} bytes do not fill {name!r}, which is {dtype} {list(shape)}")
        raw = self.bytes_of(name, entry)

        def verified() -> Array:
            data = raw.numpy()
            self.verify(name, entry, data)
            return data.view(dtype)

        return LazyArray(shape, dtype, verified)


def _partitioned(
    name: str, entry: Message, dtype: np.dtype[Any], entries: dict[bytes, Message], shards: _Shards
) -> LazyArray | None:
    shape = dims_of(entry.shape)
    check_tensor(f"{shards.index}: {name!r}", shape, dtype.itemsize)
    pieces: list[Piece] = []
    for extents in map(extents_of, entry.slices):
        if (stored := entries.get(slice_key(name, extents))) is None:
            raise ValueError(f"a slice of {name!r} is missing")
        piece = shards.tensor(name, stored, dtype)
        if piece.shape != sizes_of(shape, extents):
            raise ValueError(f"a slice of {name!r} is not of the shape that its key declares")
        pieces.append((extents, piece.numpy))
    return assemble(name, shape, dtype, pieces)


def _strings(name: str, entry: Message, shards: _Shards) -> list[bytes]:
    """All the lengths, a checksum of those, and then all the bytes."""
    data, position, lengths = shards.bytes_of(name, entry).numpy().tobytes(), 0, []
    with reading(shards.path(entry.shard_id), "TensorFlow checkpoint"):
        for _ in range(math.prod(dims_of(entry.shape))):
            length, position = read_varint(data, position)
            lengths.append(length)
        # The entry's checksum covers the lengths as 32-bit numbers, not as they are stored.
        shards.verify(name, entry, np.array(lengths, "<u4").tobytes() + data[position:])
    return [data[start:end] for start, end in pairwise(accumulate(lengths, initial=position + _CHECKSUM_BYTES))]
