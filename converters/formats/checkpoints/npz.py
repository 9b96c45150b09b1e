"""NumPy's .npz, as Chainer and others write it. Ours keeps each weight's label in its member's zip comment."""

import json
import zipfile
from pathlib import Path
from typing import BinaryIO, cast

import numpy as np
from numpy.lib import format as npy

from ...core.errors import UnsupportedError, listed, reading
from ...core.protobuf.streaming import stream_parts
from ...weights.collection import Weights
from . import labels
from .archive import Archive
from .ndarrays import is_text, read_header, typed
from .pickles import load_pickle
from .trees import Harvest

_SUFFIX = ".npy"
_LONGEST_FIELD = 0xFFFF


def read(path: Path) -> Weights:
    harvest = Harvest()
    with reading(path, ".npz file"):
        archive = Archive(path)
        for member in archive.zip.namelist():
            name = member.removesuffix(_SUFFIX)
            with archive.zip.open(member) as stream:
                shape, is_fortran, dtype = read_header(stream)
                start = stream.tell()
            if dtype.hasobject:
                harvest.gather(load_pickle(archive.description(member), start)[0], name)
            elif not is_text(dtype):
                harvest.add(name, typed(archive.bytes_of(member), dtype, shape, is_fortran, start))
        if archive.zip.comment.startswith(f'{{"{labels.KEY}"'.encode()):
            found = {
                info.filename.removesuffix(_SUFFIX): json.loads(info.comment or "{}") for info in archive.zip.infolist()
            }
            return labels.labelled(harvest.tensors, found, json.loads(archive.zip.comment)[labels.KEY].get("framework"))
    return harvest.weights()


def write(weights: Weights, path: Path) -> None:
    _check(weights)
    with zipfile.ZipFile(path, "w") as archive:
        archive.comment = labels.encode({labels.KEY: {"framework": weights.framework}}).encode()
        for name, weight in weights.items():
            member = zipfile.ZipInfo(name + _SUFFIX)  # dated 1980, so that the same weights give the same bytes
            member.create_system, member.external_attr = 3, 0o644 << 16
            member.comment = labels.encode(labels.label_of(weight)).encode()
            with archive.open(member, "w", force_zip64=True) as stream:
                header = {"descr": weight.dtype.str, "fortran_order": False, "shape": weight.shape}
                npy.write_array_header_1_0(stream, header)
                stream_parts(cast(BinaryIO, stream), [weight.tensor])


def _check(weights: Weights) -> None:
    problems = []
    if names := [name for name, weight in weights.items() if np.dtype(weight.dtype.str) != weight.dtype]:
        types = sorted({weights[name].dtype.name for name in names})
        problems.append(f"it has no {' or '.join(types)} type, which {listed(names)} need")
    if names := [name for name in weights if name + _SUFFIX in weights]:
        problems.append(f"NumPy would take each of {listed(names)} for the weight of that name plus {_SUFFIX}")
    if names := [name for name in weights if "\0" in name or len((name + _SUFFIX).encode()) > _LONGEST_FIELD]:
        problems.append(f"a zip member cannot be named {listed(name[:80] for name in names)}")
    if problems:
        raise UnsupportedError(f".npz cannot hold these weights: {'; '.join(problems)}. Export to .safetensors.")
