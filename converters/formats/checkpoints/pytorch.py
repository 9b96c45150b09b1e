"""The three containers that `torch.save` has used: a zip, a row of pickles before 1.6, and a tar before 0.1.10."""

import struct
import tarfile
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np

from ...core.arrays import LazyArray
from ...core.errors import InputError, UnsupportedError, reading
from ...core.files import MappedFile
from ...core.limits import MAX_RANK
from ...weights.collection import Weights
from .archive import Archive
from .ndarrays import as_text
from .pickles import Record, expect, load_pickle
from .storages import Storage, element_type
from .trees import TensorCollector

_BIG_ENDIAN = "this checkpoint is big-endian. Save it again on a little-endian machine."
_TAR_MEMBERS = {"storages", "tensors", "pickle"}


def read(path: Path) -> Weights:
    """Returns the weights of a file that `torch.save` wrote."""
    file, collector = MappedFile(path), TensorCollector()
    with reading(path, "PyTorch checkpoint"):
        if file.data[:2] == b"PK":
            _gather_zip(Archive(path), collector)
        else:
            collector.gather(_load_tar(file) if file.data[257:262] == b"ustar" else _load_legacy(_Cursor(file)))
    return collector.weights("pytorch")


def _gather_zip(archive: Archive, collector: TensorCollector) -> None:
    members = archive.zip.namelist()
    folder = min((name for name in members if name.endswith("data.pkl")), key=len).removesuffix("data.pkl")
    if f"{folder}byteorder" in members and archive.description(f"{folder}byteorder") != b"little":
        raise UnsupportedError(_BIG_ENDIAN)
    collector.gather(_load_member(archive, f"{folder}data"))
    if f"{folder}constants.pkl" in members:  # what TorchScript has frozen into its code
        collector.gather(_load_member(archive, f"{folder}constants"), "CONSTANTS")


def _load_member(archive: Archive, name: str) -> Any:
    bytes_of = cache(archive.bytes_of)

    def resolve(reference: tuple[Any, ...]) -> Storage:
        _, pickled_class, key, *_ = expect(reference, tuple)
        return Storage(element_type(pickled_class), partial(bytes_of, f"{name}/{as_text(key)}"))

    return load_pickle(archive.description(f"{name}.pkl"), 0, resolve)[0]


class _Cursor:
    """Reads pickles, numbers and storages that follow one another."""

    def __init__(self, file: MappedFile, position: int = 0) -> None:
        self.file, self.position = file, position

    def pickle(self, persistent: Any = None) -> Any:
        value, self.position = load_pickle(self.file, self.position, persistent)
        return value

    def integers(self, count: int) -> tuple[int, ...]:
        values = struct.unpack_from(f"<{count}q", self.file.data, self.position)
        self.position += 8 * count
        return values

    def storage(self, dtype: np.dtype[Any]) -> LazyArray:
        (count,) = self.integers(1)
        raw = self.file.array(self.position, count * dtype.itemsize, np.uint8)
        self.file.release(self.position, raw.size)  # the pages that were read ahead
        self.position += raw.size
        return raw


def _load_legacy(cursor: _Cursor) -> Any:
    types: dict[str, np.dtype[Any]] = {}
    stored: dict[str, LazyArray] = {}

    def resolve(reference: tuple[Any, ...]) -> Any:
        tag, pickled_class, *rest = expect(reference, tuple)
        if as_text(tag) == "module":  # a class, with its source code
            return pickled_class
        key, _, _, *view = rest
        key = str(as_text(key))
        whole = Storage(types.setdefault(key, element_type(pickled_class)), partial(_named, stored, key))
        if not (view and view[0]):
            return whole
        _, offset, count = expect(view[0], tuple)
        return whole.part(offset, count)

    _magic, _version, system = cursor.pickle(), cursor.pickle(), cursor.pickle()
    if any(as_text(key) == "little_endian" and not value for key, value in expect(system, Record).pairs):
        raise UnsupportedError(_BIG_ENDIAN)
    root = cursor.pickle(resolve)
    for key in map(as_text, expect(cursor.pickle(), Record).items):
        stored[key] = cursor.storage(_named(types, key))
    return root


def _load_tar(file: MappedFile) -> Any:
    with tarfile.open(file.path, "r:") as archive:
        starts = {member.name: member.offset_data for member in archive}
    if not starts.keys() >= _TAR_MEMBERS:
        raise InputError("this is an archive. Unpack it, and name the model's own files.")
    objects: dict[int, Any] = {}

    cursor = _Cursor(file, starts["storages"])
    for _ in range(expect(cursor.pickle(), int)):
        key, _, pickled_class = expect(cursor.pickle(), tuple)
        objects[_id(key)] = Storage.of(element_type(pickled_class), cursor.storage(element_type(pickled_class)))
    for view in expect(cursor.pickle(), Record).items:
        key, root, offset, count = expect(view, tuple)
        objects[_id(key)] = expect(_named(objects, _id(root)), Storage).part(offset, count)

    cursor = _Cursor(file, starts["tensors"])
    for _ in range(expect(cursor.pickle(), int)):
        key, storage, _ = expect(cursor.pickle(), tuple)
        rank = cursor.integers(1)[0] & 0xFFFFFFFF  # four bytes, and four that mean nothing
        if rank > MAX_RANK:
            raise ValueError(f"a tensor declares {rank} axes")
        shape, strides, (offset,) = cursor.integers(rank), cursor.integers(rank), cursor.integers(1)
        # In those days a tensor without axes was an empty one, and had no storage.
        objects[_id(key)] = (
            expect(_named(objects, _id(storage)), Storage).view(offset, shape, strides) if rank else None
        )

    def resolve(reference: Any) -> Any:
        return reference[0] if reference and isinstance(reference, tuple) else _named(objects, _id(reference))

    return _Cursor(file, starts["pickle"]).pickle(resolve)


def _id(key: object) -> int:
    return int(key) if isinstance(key, str | bytes) else expect(key, int)


def _named(objects: dict[Any, Any], key: object) -> Any:
    if key not in objects:
        raise ValueError(f"it refers to the storage {key!r}, which it does not hold")
    return objects[key]
