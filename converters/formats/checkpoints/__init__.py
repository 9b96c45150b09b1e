"""Files that hold weights and no graph. None needs its framework, and none can run code."""

from importlib import import_module

from ...core.errors import InputError
from ...core.options import Options
from ...core.signature import Source
from ...weights.bounds import check_expansion
from ...weights.collection import Weights

# By kind of file: a module with `read(path) -> Weights`.
_READERS = {
    "hdf5": ".hdf5",
    "keras": ".hdf5",
    "npy": ".pickled",
    "npz": ".npz",
    "pickle": ".pickled",
    "pytorch": ".pytorch",
    "safetensors": ".safetensors",
}


def read_weights(source: Source, options: Options) -> Weights:
    ((path, kind),) = source.files
    weights: Weights = import_module(_READERS[kind], __package__).read(path)
    if not weights:
        raise InputError(f"{path}: this file holds no tensors. Name the checkpoint itself.")
    check_expansion(path, sum(weight.tensor.nbytes for weight in weights.values()))
    return weights
