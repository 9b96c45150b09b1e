"""Reads the weights that a `model.json` lists. Needs no TensorFlow."""

from __future__ import annotations

import json
import operator
import os
from functools import reduce
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np

_TYPES = {"float32": "<f4", "float16": "<f2", "int32": "<i4", "bool": "?", "complex64": "<c8"}
_QUANTIZED = {"uint8": "u1", "uint16": "<u2", "float16": "<f2"}


def shard_paths(path: Path, group: dict[str, Any]) -> list[Path]:
    """Returns the files of one group of weights, which must lie in the folder of `model.json` or below it."""
    folders = {_real(path.parent), _real(path).parent}  # they differ in a cache of links
    for name in group["paths"]:
        if PurePosixPath(name).is_absolute() or ".." in PurePosixPath(name).parts or "\\" in name or ":" in name:
            raise ValueError(f"the shard {name!r} lies outside the model's folder")
        if folders.isdisjoint(_real(path.parent / name).parents):
            raise ValueError(f"the shard {name!r} links to a file outside the model's folder")
    return [path.parent / name for name in group["paths"]]


def _real(path: Path) -> Path:
    return Path(os.path.realpath(path))


def read_weights(path: str) -> dict[str, Any]:
    """Returns each weight by name, dequantized. A group's shards are one run of bytes, cut anywhere."""
    weights = {}
    for group in json.loads(Path(path).read_bytes()).get("weightsManifest") or ():
        data, offset = b"".join(shard.read_bytes() for shard in shard_paths(Path(path), group)), 0
        for entry in group["weights"]:
            if entry["name"] in weights or min(entry["shape"], default=0) < 0:
                raise ValueError(f"{entry['name']!r} is listed twice, or with a negative size")
            read = _strings if entry["dtype"] == "string" else _numbers
            values, offset = read(data, offset, reduce(operator.mul, map(operator.index, entry["shape"]), 1), entry)
            weights[entry["name"]] = values.reshape(entry["shape"])
        if offset != len(data):
            raise ValueError(f"its weights take {offset} bytes, but their shards hold {len(data)}")
    return weights


def _numbers(data: bytes, offset: int, count: int, entry: dict[str, Any]) -> tuple[Any, int]:
    quantization = entry.get("quantization")
    stored = np.frombuffer(
        data, _QUANTIZED[quantization["dtype"]] if quantization else _TYPES[entry["dtype"]], count, offset
    )
    values = stored
    if quantization and stored.dtype.kind == "u":
        values = stored * np.float64(quantization["scale"]) + np.float64(quantization["min"])
        values = np.floor(values + 0.5) if entry["dtype"] == "int32" else values  # as JavaScript rounds
    return values.astype(_TYPES[entry["dtype"]], copy=False), offset + stored.nbytes


def _strings(data: bytes, offset: int, count: int, entry: dict[str, Any]) -> tuple[Any, int]:
    """Each has its length before it."""
    texts = []
    for _ in range(count):
        end = offset + 4 + int(np.frombuffer(data, "<u4", 1, offset)[0])
        texts.append(data[offset + 4 : end])
        offset = end
    return np.array(texts, object), offset
