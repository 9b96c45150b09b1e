"""Opening the user's files."""

import gc
import mmap
import os
import shutil
import tempfile
import tomllib
import weakref
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from .arrays import Array, LazyArray
from .errors import InputError

_WORTH_RELEASING = 1 << 16
_open_files: dict[int, Path] = {}
"""By the id of the object that holds each."""
_maps_copies = ContextVar("maps_copies", default=False)
_brief_maps: ContextVar[list[mmap.mmap]] = ContextVar("brief_maps")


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
    """Returns the text of a UTF-8 file, with or without a byte order mark."""
    check_readable(path)
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise InputError(f"{path}: line {line} is not UTF-8 text. Save the file as UTF-8.") from error


def read_toml(path: Path) -> dict[str, Any]:
    """Returns the content of a TOML file that a user wrote."""
    text = read_text(path)
    try:
        return tomllib.loads(text)
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        hint = " Text with a backslash goes in 'single quotes'." if "\\" in text else ""
        raise InputError(f"{path}: not valid TOML: {error}.{hint}") from error


def note_open(holder: object, path: Path) -> None:
    """Tells `close_unused` that `path` is open or mapped for as long as `holder` lives."""
    _open_files[id(holder)] = Path(os.path.realpath(path))
    weakref.finalize(holder, _open_files.pop, id(holder), None)


def close_unused(*paths: Path) -> None:
    """Closes the files at or under `paths` that only garbage still holds, as a graph with its cycles does.

    Closing a map outright would leave any view of it dangling, so this collects the garbage instead.
    """
    places = [os.path.realpath(path) for path in paths]
    for generation in range(3):  # the young ones are quick, and usually enough
        if any(file.is_relative_to(place) for file in _open_files.copy().values() for place in places):
            gc.collect(generation)


@contextmanager
def mapping_briefly() -> Iterator[None]:
    """Closes at its end each `MappedFile` that was opened inside. No view of one may outlive the block."""
    maps: list[mmap.mmap] = []
    token = _brief_maps.set(maps)
    try:
        yield
    finally:
        _brief_maps.reset(token)
    for data in maps:  # not after an error, whose traceback may hold views
        data.close()
        _open_files.pop(id(data), None)


@contextmanager
def mapping_copies() -> Iterator[None]:
    """Makes `MappedFile` map a nameless copy, for a file that is deleted while its tensors are still needed."""
    token = _maps_copies.set(True)
    try:
        yield
    finally:
        _maps_copies.reset(token)


class FileWatch:
    """Notices when files are rewritten in place. One that is deleted or renamed over stays readable."""

    def __init__(self, paths: Iterable[Path]) -> None:
        self._before = {path.absolute(): path.stat() for path in paths if path.is_file()}

    def check(self) -> None:
        for path, before in self._before.items():
            try:
                now = path.stat()
            except OSError:
                continue
            if os.path.samestat(now, before) and (now.st_size, now.st_mtime_ns) != (before.st_size, before.st_mtime_ns):
                raise InputError(
                    f"{path}: the file has changed since it was loaded. "
                    "Take each weight's numpy() before you write to its file, or load it again."
                )

    def guarded(self, array: LazyArray) -> LazyArray:
        """Returns the same array, which raises where it would read other numbers or past the end of a file."""

        def elements() -> Array:
            self.check()
            return array.elements()

        return LazyArray(array.shape, array.dtype, elements, array.depth)


class MappedFile:
    """A file whose tensors are views of its pages. A tensor's pages leave memory with its last view."""

    def __init__(self, path: Path) -> None:
        check_readable(path)
        self.path = path
        with path.open("rb") as file:
            if _maps_copies.get():
                with tempfile.TemporaryFile() as copy:
                    shutil.copyfileobj(file, copy)
                    copy.flush()
                    self.data = mmap.mmap(copy.fileno(), 0, access=mmap.ACCESS_READ)
            else:
                self.data = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
                note_open(self.data, path)
        _brief_maps.get([]).append(self.data)

    def array(self, offset: int, count: int, dtype: DTypeLike, stride: int | None = None) -> LazyArray:
        """Returns a lazy view of `count` numbers from `offset` on, `stride` bytes apart."""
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
        if hasattr(mmap, "MADV_DONTNEED") and not self.data.closed:
            start = offset - offset % mmap.PAGESIZE
            self.data.madvise(mmap.MADV_DONTNEED, start, offset + size - start)
