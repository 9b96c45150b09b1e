"""Safetensors. The library parses and validates each file that is read, and so each that is written.

The tensors' bytes are mapped and streamed here: the library writes only what is all in memory, keeps every page that it
has read, and gives NumPy no 8-bit floats.
"""

import json
import math
from pathlib import Path

import ml_dtypes
import numpy as np
from safetensors import safe_open

from ...core.errors import UnsupportedError, listed, reading
from ...core.files import MappedFile
from ...core.protobuf.streaming import stream_parts
from ...weights.collection import Weights
from ...weights.naming import classified, framework_by_names
from . import labels

_METADATA = "__metadata__"
_LENGTH_BYTES = 8
_FRAMEWORKS = {"pt": "pytorch", "tf": "tensorflow"}
_TYPES = {
    "BOOL": np.dtype(bool),
    "BF16": np.dtype(ml_dtypes.bfloat16),
    "C64": np.dtype(np.complex64),
    "F8_E4M3": np.dtype(ml_dtypes.float8_e4m3fn),
    "F8_E5M2": np.dtype(ml_dtypes.float8_e5m2),
    **{f"F{bits}": np.dtype(f"float{bits}") for bits in (16, 32, 64)},
    **{f"I{bits}": np.dtype(f"int{bits}") for bits in (8, 16, 32, 64)},
    **{f"U{bits}": np.dtype(f"uint{bits}") for bits in (8, 16, 32, 64)},
}
_CODES = {dtype: code for code, dtype in _TYPES.items()}


def read(path: Path) -> Weights:
    """Returns the weights of a file, with their labels if we wrote it."""
    with reading(path, "safetensors file"), safe_open(path, "numpy") as header:
        metadata = header.metadata() or {}
        entries = {name: header.get_slice(name) for name in header.offset_keys()}
        if names := [name for name, entry in entries.items() if entry.get_dtype() not in _TYPES]:
            raise UnsupportedError(f"{path}: the type of {listed(names)} is not supported. Save them in a wider type.")
        file, tensors = MappedFile(path), {}
        offset = _LENGTH_BYTES + int.from_bytes(file.data[:_LENGTH_BYTES], "little")
        for name, entry in entries.items():  # the format allows no gaps
            shape = entry.get_shape()
            tensors[name] = file.array(offset, math.prod(shape), _TYPES[entry.get_dtype()]).reshape(shape)
            offset += tensors[name].nbytes
        if labels.KEY in metadata:
            ours = json.loads(metadata[labels.KEY])
            in_source_order = {name: tensors[name] for name in ours["weights"] if name in tensors} | tensors
            return labels.labelled(in_source_order, ours["weights"], ours.get("framework"))
    return classified(tensors, _FRAMEWORKS.get(metadata.get("format", "")) or framework_by_names(tensors))


def write(weights: Weights, path: Path) -> None:
    """Writes the weights with their labels, or refuses those that the format cannot hold."""
    if names := [name for name, weight in weights.items() if weight.dtype not in _CODES or name == _METADATA]:
        raise UnsupportedError(f".safetensors cannot hold the type or the name of {listed(names)}. Export to .npz.")
    # Wide types go first, so that each tensor is aligned without the gaps that the format forbids.
    stored = sorted(weights, key=lambda name: -weights[name].dtype.itemsize)
    offsets, end = {}, 0
    for name in stored:
        offsets[name] = (end, end := end + weights[name].tensor.nbytes)
    ours = {"framework": weights.framework, "weights": {name: labels.label_of(weights[name]) for name in weights}}
    entries = {
        name: {"dtype": _CODES[weight.dtype], "shape": weight.shape, "data_offsets": offsets[name]}
        for name, weight in weights.items()
    }
    header = labels.encode({_METADATA: {labels.KEY: labels.encode(ours)}, **entries}).encode()
    header += b" " * (-len(header) % 8)
    with path.open("wb") as file:
        file.write(len(header).to_bytes(_LENGTH_BYTES, "little") + header)
        stream_parts(file, [weights[name].tensor for name in stored])
