"""Writes a .caffemodel whose weights are never all in memory."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ....core.arrays import LazyArray
from ....core.errors import UnsupportedError
from ....core.protobuf.streaming import MAX_MESSAGE_BYTES, Part, delimited, size_of, write_parts
from ....core.protobuf.wire import varint

_NET_LAYER = 100
_LAYER_NAME, _LAYER_TYPE, _LAYER_BLOBS = 1, 2, 7
_BLOB_DATA, _BLOB_SHAPE = 5, 7
_SHAPE_DIM = 1


class StoredLayer(NamedTuple):
    """A layer as a .caffemodel holds it."""

    name: str
    type: str
    blobs: Sequence[LazyArray]


def write_caffemodel(path: Path, layers: Iterable[StoredLayer]) -> None:
    """Writes the layers' blobs as float32, in the shapes that they have. `path` must not exist."""
    parts = [part for layer in layers for part in _layer(*layer)]
    if (size := size_of(parts)) > MAX_MESSAGE_BYTES:
        raise UnsupportedError(
            f"its weights take {size / 2**30:.1f} GiB, and Caffe reads no file of over 2 GiB. "
            "Convert it in parts, with --inputs and --outputs."
        )
    write_parts(path, parts)


def _layer(name: str, layer_type: str, blobs: Sequence[LazyArray]) -> list[Part]:
    fields = [*delimited(_LAYER_NAME, name.encode()), *delimited(_LAYER_TYPE, layer_type.encode())]
    for blob in blobs:
        shape = delimited(_BLOB_SHAPE, *delimited(_SHAPE_DIM, *map(varint, blob.shape)))
        fields += delimited(_LAYER_BLOBS, *shape, *delimited(_BLOB_DATA, blob.astype(np.float32)))
    return delimited(_NET_LAYER, *fields)
