"""Weights in HDF5: Keras 2, Keras 3 (alone or inside a .keras file), and Chainer."""

from pathlib import Path

from ...core.errors import UnsupportedError, reading
from ...weights.collection import Weights
from ...weights.hdf5 import hdf5_tensors, open_hdf5
from ...weights.naming import classified, framework_by_names
from ..probe import Probe
from .archive import Archive
from .keras import by_name, by_position

_MEMBER = "model.weights.h5"


def read(path: Path) -> Weights:
    """Returns the weights of an HDF5 or a .keras file."""
    with reading(path, "weights file"):
        content, config = None, None
        if Probe(path).is_zip:  # h5py would take a zip for HDF5 if its member starts at a power of two
            archive = Archive(path)
            if _MEMBER not in archive.zip.namelist():
                raise UnsupportedError(f"{path}: it holds no {_MEMBER}. Save the weights with model.save_weights().")
            content, config = archive.open(_MEMBER), archive.description("config.json")
        file = open_hdf5(path, content)
        tensors = hdf5_tensors(path, file)
        if "model_weights" in file or "layer_names" in file.attrs or "layer_names0" in file.attrs:
            return by_name(file, tensors)
        if "vars" in file:
            return by_position(file, tensors, config)
    return classified(tensors, framework_by_names(tensors))
