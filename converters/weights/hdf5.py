"""Opens an HDF5 file that may come from anywhere."""

from functools import partial
from pathlib import Path
from typing import Any

import h5py
import ml_dtypes
import numpy as np

from ..core.arrays import Array, LazyArray
from ..core.errors import InputError, listed, reading
from ..core.limits import MAX_NESTING, check_tensor
from .bounds import check_expansion

_FILE_TYPE = "HDF5 file"


def open_hdf5(path: Path, content: Any = None) -> Any:
    """Returns the `h5py.File`, unless it reaches outside itself or declares absurd sizes.

    `content` is a file object to read instead, for a member of the archive at `path`.
    """
    with reading(path, _FILE_TYPE):
        file = h5py.File(path if content is None else content, "r")
        links = _links(file)
        # Nothing is opened through a link before all of them are known to stay inside.
        outside = [name for name, link in links.items() if not isinstance(link, h5py.HardLink | h5py.SoftLink)]
        datasets = {} if outside else _datasets(file, links)
        outside += [name for name, dataset in datasets.items() if dataset.external or dataset.is_virtual]
        if outside:
            raise InputError(
                f"{path}: the data of {listed(outside, 4)} lies in another file, which modelport does not follow. "
                "Save the weights as one self-contained file."
            )
        for item in [file, *(file[name] for name, link in links.items() if isinstance(link, h5py.HardLink))]:
            # h5py crashes on a text attribute whose type is damaged, which then looks like a sequence of bytes.
            if any(h5py.check_vlen_dtype(item.attrs.get_id(key).dtype) == np.uint8 for key in item.attrs):
                raise ValueError(f"an attribute of {item.name!r} has a damaged type")
        for name, dataset in datasets.items():
            check_tensor(f"{path}: {name!r}", dataset.shape or (), dataset.dtype.itemsize)
        check_expansion(path, sum(dataset.nbytes for dataset in datasets.values() if dataset.shape))
    return file


def hdf5_tensors(path: Path, file: Any) -> dict[str, LazyArray]:
    """Returns each dataset of numbers in an open file, by its path. Text is left out, and so is Chainer's None."""
    with reading(path, _FILE_TYPE):
        return {
            name: LazyArray(dataset.shape, _element_type(dataset), partial(_read, path, file, name))
            for name, dataset in _datasets(file, _links(file)).items()
            if dataset.shape is not None and dataset.dtype.kind not in "OSU"
        }


def _links(file: Any) -> dict[str, Any]:
    """Each link by its path. A group that several links lead to is entered once."""
    links: dict[str, Any] = {}
    entered = {file["/"].id}

    def enter(group: Any, prefix: str, depth: int) -> None:
        if depth > MAX_NESTING:
            raise ValueError(f"its groups nest more than {MAX_NESTING} deep")
        for name in group:
            links[prefix + name] = link = group.get(name, getlink=True)
            if (
                isinstance(link, h5py.HardLink)
                and isinstance(item := group[name], h5py.Group)
                and item.id not in entered
            ):
                entered.add(item.id)
                enter(item, f"{prefix}{name}/", depth + 1)

    enter(file, "", 0)
    return links


def _datasets(file: Any, links: dict[str, Any]) -> dict[str, Any]:
    return {name: item for name in links if isinstance(item := file[name], h5py.Dataset)}


def _element_type(dataset: Any) -> np.dtype[Any]:
    """HDF5 has no bfloat16, so Keras stores it as opaque bytes and says so."""
    is_bfloat16 = dataset.dtype == "V2" and dataset.attrs.get("dtype") == "bfloat16"
    dtype: np.dtype[Any] = np.dtype(ml_dtypes.bfloat16) if is_bfloat16 else dataset.dtype.newbyteorder("=")
    return dtype


def _read(path: Path, file: Any, name: str) -> Array:
    with reading(path, f"{_FILE_TYPE}, at {name!r}"):
        dataset = file[name]
        return np.asarray(dataset[()], dataset.dtype.newbyteorder("=")).view(_element_type(dataset))
