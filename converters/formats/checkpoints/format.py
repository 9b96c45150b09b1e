"""Checkpoints: files that hold weights and no graph."""

import re
from itertools import islice
from pathlib import Path

import numpy as np

from ...core.arrays import Array
from ...core.errors import reading
from ...core.options import ReadOptions
from ...core.signature import Source
from ...weights import Weights
from ..base import WeightsTarget
from ..probe import Probe

_LEGACY_TORCH_MAGIC = (0x1950A86A20F9469CFC6C).to_bytes(10, "little")


class Checkpoints(WeightsTarget):
    """Reads files that hold weights and no graph, and writes .npz and .safetensors."""

    name = "checkpoints"
    title = "checkpoint"
    file_types = ("hdf5", "npy", "npz", "pickle", "pytorch", "safetensors")

    suffixes = (".npz", ".safetensors")
    write_options = frozenset({"layout"})

    def detect(self, probe: Probe) -> str | None:
        if _is_pytorch(probe):
            return "pytorch"
        if probe.is_zip:
            return "npz" if all(name.endswith(".npy") for name in probe.zip_members) else None
        if probe.is_hdf5 or probe.is_npy:
            return "hdf5" if probe.is_hdf5 else "npy"
        if re.match(rb"\x00{4}\{[^\x00]", probe.data[4:10]):
            return "safetensors"
        return "pickle" if re.match(rb"\x80[\x02-\x05]", probe.data[:2]) else None

    def guess(self, probe: Probe) -> str | None:
        """Pickles before protocol 2 have no header, so this knows only how a pickled dict starts."""
        return "pickle" if re.match(rb"\(dp\d|}q[\x00\x01]|ccollections\n", probe.data[:16]) else None

    def has_graph(self, source: Source) -> bool:
        return False

    def read_weights(self, source: Source, options: ReadOptions) -> Weights:
        from .reader import read_checkpoint

        return read_checkpoint(source.files[0])

    def read_array(self, path: Path) -> Array | None:
        with reading(path, ".npy file"):
            return np.asarray(np.load(path, allow_pickle=False)) if Probe(path).is_npy else None

    def write_weights(self, weights: Weights, path: Path) -> None:
        if path.suffix.lower() == ".npz":
            from .npz import write
        else:
            from .safetensors import write
        write(weights, path)


def _is_pytorch(probe: Probe) -> bool:
    """True for each container that `torch.save` has used: a zip, a row of pickles, and a tar before 0.1.10."""
    if probe.is_tar:
        import tarfile

        with tarfile.open(probe.path, "r:") as tar:
            return any(member.name == "storages" for member in islice(tar, 8))
    return any(name.endswith("data.pkl") for name in probe.zip_members) or probe.data[:32].find(_LEGACY_TORCH_MAGIC) > 0
