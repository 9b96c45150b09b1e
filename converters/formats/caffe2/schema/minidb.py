"""Reads a minidb checkpoint: records of two lengths, a key `blob#%chunk` and a serialized blob, in any order."""

import math
import struct
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ....core.arrays import Array, LazyArray
from ....core.errors import reading
from ....core.files import MappedFile
from ....core.limits import check_tensor
from ....core.protobuf.parsing import parse_binary, payload
from ....core.protobuf.schemas import Message
from .messages import MESSAGES, TYPES, NetDef, net_of

_FILE_TYPE = "Caffe2 checkpoint"
_LENGTHS = struct.Struct("<II")
_FIXED_WIDTH = ("Tensor.float_data", "Tensor.double_data", "Tensor.byte_data", "Tensor.raw_data")
_VARINTS = ("Tensor.int32_data", "Tensor.int64_data")
_TRUNCATED_FLOATS = 1  # a data_format: the upper half of each float32


@dataclass
class Checkpoint:
    """The blobs of a checkpoint, by name."""

    tensors: dict[str, LazyArray] = field(default_factory=dict)
    quantized: list[str] = field(default_factory=list)
    others: list[str] = field(default_factory=list)
    """Blobs that hold no numbers, such as a database reader."""
    net: NetDef | None = None
    """The predict net, if the predictor exporter wrote the file."""


class _Chunk(NamedTuple):
    begin: int
    end: int
    record: tuple[int, int]
    shape: tuple[int, ...]
    data_type: int


def read_minidb(path: Path) -> Checkpoint:
    """Lists a checkpoint's blobs, and leaves their numbers in the file."""
    file, checkpoint = MappedFile(path), Checkpoint()
    chunks: dict[str, list[_Chunk]] = {}
    with reading(path, _FILE_TYPE):
        for name, record in _records(file):
            blob = parse_binary(file, MESSAGES["Blob"], _FILE_TYPE, _FIXED_WIDTH + _VARINTS, within=record)
            if name == "!!META_NET_DEF":
                checkpoint.net = _exported_net(blob, path)
            elif blob.HasField("qtensor"):
                checkpoint.quantized.append(name)
            elif blob.HasField("tensor") and blob.tensor.data_type in TYPES:
                chunks.setdefault(name, []).append(_chunk(blob.tensor, record))
            else:
                checkpoint.others.append(name)
        checkpoint.tensors = {name: _joined(file, name, sorted(parts)) for name, parts in chunks.items()}
    return checkpoint


def _exported_net(blob: Message, path: Path) -> NetDef | None:
    """The name that the user gave the export, if any, follows each key."""
    entries = MESSAGES["MetaNet"].FromString(blob.content).nets
    return next((net_of(entry.value, path) for entry in entries if entry.key.startswith("PREDICT_NET_TYPE")), None)


def _records(file: MappedFile) -> Iterator[tuple[str, tuple[int, int]]]:
    """Each blob's name, and where its message starts and ends."""
    position = 0
    while position < len(file.data):
        key_size, value_size = _LENGTHS.unpack_from(file.data, position)
        key = position + _LENGTHS.size
        position = key + key_size + value_size
        if position > len(file.data) or not key_size:
            raise ValueError(f"the record at byte {key - _LENGTHS.size:,} is incomplete")
        yield file.data[key : key + key_size].decode().partition("#%")[0], (key + key_size, position)


def _chunk(tensor: Message, record: tuple[int, int]) -> _Chunk:
    shape = tuple(tensor.dims)
    begin, end = (tensor.segment.begin, tensor.segment.end) if tensor.HasField("segment") else (0, math.prod(shape))
    return _Chunk(begin, end, record, shape, tensor.data_type)


def _joined(file: MappedFile, name: str, chunks: list[_Chunk]) -> LazyArray:
    shape, dtype = chunks[0].shape, np.dtype(TYPES[chunks[0].data_type]["numpy"])
    check_tensor(f"{file.path}: {name!r}", shape, dtype.itemsize)
    if len({(chunk.shape, chunk.data_type) for chunk in chunks}) > 1:
        raise ValueError(f"the chunks of {name!r} differ in shape or type")
    if [chunk.begin for chunk in chunks] + [math.prod(shape)] != [0] + [chunk.end for chunk in chunks]:
        raise ValueError(f"the chunks of {name!r} do not cover it exactly")
    if any(chunk.end - chunk.begin > chunk.record[1] - chunk.record[0] for chunk in chunks):
        raise ValueError(f"{name!r} declares more values than it holds")

    def values(chunk: _Chunk) -> Array:
        with reading(file.path, _FILE_TYPE):
            blob = parse_binary(file, MESSAGES["Blob"], _FILE_TYPE, _FIXED_WIDTH, within=chunk.record)
            return _numbers(file, blob.tensor, dtype).reshape(chunk.end - chunk.begin)

    def elements() -> Array:
        if len(chunks) == 1:
            return values(chunks[0])
        whole = np.empty(math.prod(shape), dtype)
        for chunk in chunks:
            whole[chunk.begin : chunk.end] = values(chunk)
        return whole

    return LazyArray(shape, dtype, elements)


def _numbers(file: MappedFile, tensor: Message, dtype: np.dtype[Any]) -> Array:
    if tensor.data_format == _TRUNCATED_FLOATS:
        return (payload(file, tensor, "raw_data", np.uint16).numpy().astype(np.uint32) << 16).view(dtype)
    for holder in ("raw_data", "byte_data"):
        if (raw := payload(file, tensor, holder, dtype)).size:
            return raw.numpy()
    holder = TYPES[tensor.data_type]["field"]
    if holder != "int32_data":
        return payload(file, tensor, holder, dtype).numpy()
    widened = np.array(tensor.int32_data, np.int32)
    return widened.astype(np.uint16).view(dtype) if dtype == np.float16 else widened.astype(dtype)
