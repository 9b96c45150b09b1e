"""Lists the layers of a caffemodel, binary or HDF5, and leaves their numbers in the file."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ....core.arrays import LazyArray
from ....core.errors import InputError, reading
from ....core.files import MappedFile, check_readable
from ....core.limits import check_tensor
from ....core.protobuf.parsing import parse_binary, payload
from ....core.protobuf.schemas import Message
from ....core.signature import File
from .messages import MESSAGES
from .upgrade import V0_TYPES, V1_TYPES

PAYLOADS = ("BlobProto.data", "BlobProto.double_data", "BlobProto.raw_data")

_LEGACY_AXES = ("num", "channels", "height", "width")
_RAW_TYPES = (np.float64, np.float32, np.float16)


class StoredBlob(NamedTuple):
    """One blob of a caffemodel."""

    values: LazyArray
    """In the stored type and shape."""
    legacy: bool = False
    """Whether the shape was given as four numbers, whatever the blob's rank: a bias is then 1x1x1xN."""
    is_given: bool = False
    """Whether it comes from `--blob`. Then it may lack axes of size 1, or be one number for all."""


class StoredLayer(NamedTuple):
    """A layer's blobs, with the settings that tell their roles and layouts."""

    name: str
    blobs: dict[int, StoredBlob]
    """By index. An HDF5 file leaves out those that another layer owns."""
    type: str = ""
    group: int = 1
    transpose: bool = False
    bottoms: int = 1
    is_raw: bool = False
    """Whether its numbers are stored as `raw_data`, which only NVCaffe 0.16 and later write."""


def read_caffemodel(file: File) -> list[StoredLayer]:
    """Returns the layers that have blobs, in the order in which Caffe loads them."""
    if file.type == "hdf5":
        return _read_hdf5(file.path)
    mapped = MappedFile(file.path)
    net = parse_binary(mapped, MESSAGES["StoredNet"], "caffemodel", PAYLOADS)
    with reading(file.path, "caffemodel"):
        layers = [_layer(mapped, layer) for layer in (*net.layers, *net.layer)]
    return [layer for layer in layers if layer.blobs]


def with_given_blobs(stored: list[StoredLayer], given: Mapping[str, Any]) -> list[StoredLayer]:
    """Returns the layers with the arrays of `--blob`, which take the place of any that are stored."""
    layers = list(stored)
    for key, value in given.items():
        name, index = (match[1], int(match[2])) if (match := re.fullmatch(r"(.+)/(\d)", key)) else (key, 0)
        if isinstance(value, Path):
            check_readable(value)
            with reading(value, ".npy file"):
                value = np.load(value, mmap_mode="r")
        if np.asarray(value).dtype.kind not in "fiu":
            raise InputError(f"--blob {key} must be a number, a list of numbers or a .npy file.")
        if all(layer.name != name for layer in layers):
            layers.append(StoredLayer(name, {}))
        blob = {index: StoredBlob(LazyArray.of(np.asarray(value, np.float32)), is_given=True)}
        layers = [layer._replace(blobs=layer.blobs | blob) if layer.name == name else layer for layer in layers]
    return layers


def _layer(file: MappedFile, layer: Message) -> StoredLayer:
    layer_type, group, transpose, bottoms = layer.type, layer.convolution_param.group, False, 1
    if isinstance(layer_type, str):
        transpose, bottoms = layer.inner_product_param.transpose, len(layer.bottom)
    elif layer.HasField("layer"):
        layer = layer.layer
        layer_type, group = V0_TYPES.get(layer.type, layer.type), layer.group
    else:
        layer_type = V1_TYPES.get(layer_type, "")
    name = layer.name.decode(errors="backslashreplace") if isinstance(layer.name, bytes) else layer.name
    blobs = [stored_blob(file, blob, f"{file.path}: a blob of {name!r}") for blob in layer.blobs]
    is_raw = any(blob.HasField("raw_data_type") for blob in layer.blobs)
    return StoredLayer(name, dict(enumerate(blobs)), layer_type, group, transpose, bottoms, is_raw)


def stored_blob(file: MappedFile | None, blob: Message, what: str) -> StoredBlob:
    """Returns the numbers of a BlobProto. `what` names it in errors."""
    legacy = any(map(blob.HasField, _LEGACY_AXES))
    shape = [getattr(blob, axis) for axis in _LEGACY_AXES] if legacy else list(blob.shape.dim)
    check_tensor(what, shape, 4)
    values = payload(file, blob, "double_data", np.float64)
    if not values.size:
        values = payload(file, blob, "data", np.float32)
    if not values.size and blob.HasField("raw_data_type"):
        values = payload(file, blob, "raw_data", _RAW_TYPES[blob.raw_data_type])
    try:
        return StoredBlob(values.reshape(shape), legacy)
    except ValueError as error:
        raise InputError(f"{what} is damaged: {error}. Fetch the file again.") from error


def _read_hdf5(path: Path) -> list[StoredLayer]:
    from ....weights.hdf5 import hdf5_tensors, open_hdf5

    layers: dict[str, dict[int, StoredBlob]] = {}
    for name, values in hdf5_tensors(path, open_hdf5(path)).items():
        if match := re.fullmatch(r"data/(.+)/(\d+)", name):
            layers.setdefault(match[1], {})[int(match[2])] = StoredBlob(values)
        elif not name.startswith("diff/"):
            raise InputError(
                f"{path}: it holds {name!r}, so it is no caffemodel, whose blobs are data/<layer>/<index>."
            )
    return [StoredLayer(name, dict(sorted(blobs.items()))) for name, blobs in layers.items()]
