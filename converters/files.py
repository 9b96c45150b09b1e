"""Opening the user's files."""

import mmap
import tomllib
import weakref
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from .arrays import Array, LazyArray
from .errors import InputError

_WORTH_RELEASING = 1 << 16


def check_readable(path: Path) -> None:
    """Refuses what cannot be a model file of any format."""
    if not path.exists():
        raise InputError(f"{path}: no such file. Check the path.")
    if not path.is_file():
        raise InputError(f"{path}: not a regular file. Name the model's own files.")
    try:
        with path.open("rb") as file:
            head = file.read(64)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}.") from error
    if not head:
        raise InputError(f"{path}: the file is empty. Fetch or export it again.")
    if head.startswith(b"version https://git-lfs"):
        raise InputError(f"{path}: this is a Git LFS pointer, not the file itself. Run `git lfs pull`.")


def read_text(path: Path) -> str:
    check_readable(path)
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise InputError(f"{path}: line {line} is not UTF-8 text. Save the file as UTF-8.") from error


def read_toml(path: Path) -> dict[str, Any]:
    text = read_text(path)
    try:
        return tomllib.loads(text)
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        hint = " Text with a backslash goes in 'single quotes'." if "\\" in text else ""
        raise InputError(f"{path}: not valid TOML: {error}.{hint}") from error


class MappedFile:
    """A file whose tensors are views of its pages. A tensor's pages leave memory with its last view."""

    def __init__(self, path: Path) -> None:
        check_readable(path)
        self.path = path
        with path.open("rb") as file:
            self.data = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)

    def array(self, offset: int, count: int, dtype: DTypeLike, stride: int | None = None) -> LazyArray:
        """`count` numbers from `offset` on, `stride` bytes apart."""
        item = np.dtype(dtype)
        step = stride or item.itemsize
        size = count and (count - 1) * step + item.itemsize
        if min(offset, count, step) < 0 or offset + size > len(self.data):
            raise InputError(f"{self.path}: a tensor lies beyond the end of the file. It is cut off; fetch it again.")

        def view() -> Array:
            array: Array = np.ndarray((count,), item, self.data, offset, (step,))
            if size >= _WORTH_RELEASING:
                weakref.finalize(array, self.release, offset, size)
            return array

        return LazyArray((count,), item, view)

    def release(self, offset: int, size: int) -> None:
        """Lets go of pages that were read. They come back if they are read again."""
        if hasattr(mmap, "MADV_DONTNEED"):
            start = offset - offset % mmap.PAGESIZE
            self.data.madvise(mmap.MADV_DONTNEED, start, offset + size - start)
