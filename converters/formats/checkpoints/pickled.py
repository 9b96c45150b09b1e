"""Pickles of NumPy arrays: Detectron's .pkl, and the .npy dicts of MMdnn and caffe-tensorflow."""

from pathlib import Path

import numpy as np
from numpy.lib import format as npy

from ...core.errors import reading
from ...core.files import MappedFile
from ...weights.collection import Weights
from .ndarrays import read_header, typed
from .pickles import load_pickle
from .trees import TensorCollector


def read(path: Path) -> Weights:
    """Returns the weights of a pickle or a .npy file."""
    file, collector = MappedFile(path), TensorCollector()
    is_npy = file.data[: len(npy.MAGIC_PREFIX)] == npy.MAGIC_PREFIX
    with reading(path, ".npy file" if is_npy else "pickle"):
        shape, is_fortran, dtype = read_header(file.data) if is_npy else ((), False, np.dtype(object))
        start = file.data.tell()
        if dtype.hasobject:
            collector.gather(load_pickle(file, start)[0])
        else:
            collector.add(path.stem, typed(file.array(0, len(file.data), np.uint8), dtype, shape, is_fortran, start))
    return collector.weights()
