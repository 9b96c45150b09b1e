"""NumPy's .npz, as Chainer and others write it. Ours keeps each weight's label in its member's zip comment."""

import json
from pathlib import Path

import numpy as np

from ...core.errors import UnsupportedError, listed, reading
from ...core.npz import SUFFIX, Member, write_npz
from ...weights.collection import Weights
from . import labels
from .archive import Archive
from .ndarrays import is_text, read_header, typed
from .pickles import load_pickle
from .trees import TensorCollector

_LONGEST_FIELD = 0xFFFF


def read(path: Path) -> Weights:
    """Returns the weights of an .npz, with their labels if we wrote it."""
    collector = TensorCollector()
    with reading(path, ".npz file"):
        archive = Archive(path)
        for member in archive.zip.namelist():
            name = member.removesuffix(SUFFIX)
            with archive.zip.open(member) as stream:
                shape, is_fortran, dtype = read_header(stream)
                start = stream.tell()
            if dtype.hasobject:
                collector.gather(load_pickle(archive.description(member), start)[0], name)
            elif not is_text(dtype):
                collector.add(name, typed(archive.bytes_of(member), dtype, shape, is_fortran, start))
        if archive.zip.comment.startswith(f'{{"{labels.KEY}"'.encode()):
            found = {
                info.filename.removesuffix(SUFFIX): json.loads(info.comment or "{}") for info in archive.zip.infolist()
            }
            return labels.labelled(
                collector.tensors, found, json.loads(archive.zip.comment)[labels.KEY].get("framework")
            )
    return collector.weights()


def write(weights: Weights, path: Path) -> None:
    """Writes the weights with their labels, or refuses those that the format cannot hold."""
    _check(weights)
    members = (Member(name, weight.tensor, labels.encode(labels.label_of(weight))) for name, weight in weights.items())
    write_npz(path, members, comment=labels.encode({labels.KEY: {"framework": weights.framework}}))


def _check(weights: Weights) -> None:
    problems = []
    if names := [name for name, weight in weights.items() if np.dtype(weight.dtype.str) != weight.dtype]:
        types = sorted({weights[name].dtype.name for name in names})
        problems.append(f"it has no {' or '.join(types)} type, which {listed(names)} need")
    if names := [name for name in weights if name + SUFFIX in weights]:
        problems.append(f"NumPy would take each of {listed(names)} for the weight of that name plus {SUFFIX}")
    if names := [name for name in weights if "\0" in name or len((name + SUFFIX).encode()) > _LONGEST_FIELD]:
        problems.append(f"a zip member cannot be named {listed(name[:80] for name in names)}")
    if problems:
        raise UnsupportedError(f".npz cannot hold these weights: {'; '.join(problems)}. Export to .safetensors.")
