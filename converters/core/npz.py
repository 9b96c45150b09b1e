"""Writes .npz files. Unlike `numpy.savez`, it streams each array, and equal arrays give equal bytes."""

import shutil
import zipfile
from collections.abc import Iterable
from pathlib import Path
from typing import IO, NamedTuple

import numpy as np

from .arrays import LazyArray

SUFFIX = ".npy"
_UNIX, _MODE = 3, 0o644 << 16


class Member(NamedTuple):
    """One array of an .npz file."""

    name: str
    content: LazyArray | Path
    """The array, or a .npy file that holds it."""
    comment: str = ""


def write_npz(path: Path, members: Iterable[Member], *, comment: str = "", compress: bool = False) -> None:
    """Writes the members in order, each before the next is asked for. NumPy ignores the comments."""
    with zipfile.ZipFile(path, "w") as archive:
        archive.comment = comment.encode()
        for member in members:
            info = zipfile.ZipInfo(member.name + SUFFIX)  # dated 1980, not now
            info.create_system, info.external_attr, info.comment = _UNIX, _MODE, member.comment.encode()
            info.compress_type = zipfile.ZIP_DEFLATED if compress else zipfile.ZIP_STORED
            with archive.open(info, "w", force_zip64=True) as stream:
                _write_npy(stream, member.content)


def write_npy_header(stream: IO[bytes], dtype: np.dtype[np.generic], shape: tuple[int, ...]) -> None:
    """Starts a .npy file, whose elements must follow in row-major order."""
    np.lib.format.write_array_header_1_0(stream, {"descr": dtype.str, "fortran_order": False, "shape": shape})


def _write_npy(stream: IO[bytes], content: LazyArray | Path) -> None:
    if isinstance(content, Path):
        with content.open("rb") as file:
            shutil.copyfileobj(file, stream)
    else:
        write_npy_header(stream, content.dtype, content.shape)
        stream.writelines(block.view(np.uint8).data for block in content.blocks())
