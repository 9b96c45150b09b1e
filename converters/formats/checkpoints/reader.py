"""Reads a checkpoint of any type."""

from ...core.errors import InputError
from ...core.signature import File
from ...weights import Weights
from ...weights.bounds import check_expansion


def read_checkpoint(file: File) -> Weights:
    """Returns the tensors of a file, with the roles and layouts that its framework's conventions give them."""
    match file.type:
        case "hdf5":
            from .hdf5 import read
        case "npz":
            from .npz import read
        case "pytorch":
            from .pytorch import read
        case "safetensors":
            from .safetensors import read
        case _:
            from .pickled import read
    weights = read(file.path)
    if not weights:
        raise InputError(f"{file.path}: this file holds no tensors. Name the checkpoint itself.")
    check_expansion(file.path, sum(weight.tensor.nbytes for weight in weights.values()))
    return weights
