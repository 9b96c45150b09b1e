"""The members of a zip file, as views of the file wherever they are not compressed."""

import io
import struct
import zipfile
import zlib
from collections import Counter
from functools import cache, partial
from pathlib import Path
from typing import IO, Any

import numpy as np

from ...core.arrays import BLOCK_BYTES, Array, LazyArray
from ...core.errors import InputError, listed, reading
from ...core.files import MappedFile
from ...weights.bounds import check_expansion

_LOCAL_HEADER = struct.Struct("<26xHH")
_LARGEST_DESCRIPTION = 64 << 20


class Archive:
    """A mapped zip file, checked for repeated names and absurd sizes."""

    def __init__(self, path: Path) -> None:
        self.path, self.file = path, MappedFile(path)
        self.zip = zipfile.ZipFile(_Window(self.file, 0, len(self.file.data)))
        members = self.zip.infolist()
        if repeated := [name for name, count in Counter(self.zip.namelist()).items() if count > 1]:
            raise InputError(f"{path}: several members are named {listed(repeated)}. Save the file again.")
        check_expansion(path, sum(member.file_size for member in members))

    def description(self, name: str) -> bytes:
        """Reads the whole of a member that describes the tensors."""
        if (size := self.zip.getinfo(name).file_size) > max(_LARGEST_DESCRIPTION, len(self.file.data)):
            raise ValueError(f"{name!r} would expand to {size:,} bytes")
        return self.bytes_of(name).numpy().tobytes()

    def bytes_of(self, name: str) -> LazyArray:
        """Returns a member's bytes. Reading them verifies its checksum."""
        member = self.zip.getinfo(name)
        if member.compress_type != zipfile.ZIP_STORED:
            return LazyArray((member.file_size,), np.dtype(np.uint8), partial(self._inflated, member))
        stored = self.file.array(self._start(member), member.file_size, np.uint8)
        verify = cache(partial(self._verify, member))

        def verified() -> Array:
            verify()
            return stored.numpy()

        return LazyArray(stored.shape, stored.dtype, verified)

    def open(self, name: str) -> IO[bytes]:
        """Returns a member as a file in which seeking is cheap."""
        member = self.zip.getinfo(name)
        if member.compress_type != zipfile.ZIP_STORED:
            return io.BytesIO(self._inflated(member).data)
        return io.BufferedReader(_Window(self.file, self._start(member), member.file_size))

    def _start(self, member: zipfile.ZipInfo) -> int:
        lengths: tuple[int, int] = _LOCAL_HEADER.unpack_from(self.file.data, member.header_offset)
        return member.header_offset + _LOCAL_HEADER.size + sum(lengths)

    def _verify(self, member: zipfile.ZipInfo) -> None:
        if not member.CRC:  # PyTorch can be told to write none
            return
        crc, window = 0, _Window(self.file, self._start(member), member.file_size)
        while block := window.read(BLOCK_BYTES):
            crc = zlib.crc32(block, crc)
        if crc != member.CRC:
            raise InputError(f"{self.path}: {member.filename!r} fails its checksum. It is damaged; fetch it again.")

    def _inflated(self, member: zipfile.ZipInfo) -> Array:
        data = np.empty(member.file_size, np.uint8)
        with reading(self.path, f"archive, at {member.filename!r}"), self.zip.open(member) as stream:
            for start in range(0, len(data), BLOCK_BYTES):
                data.data[start : start + BLOCK_BYTES] = stream.read(BLOCK_BYTES)
        return data


class _Window(io.RawIOBase):
    """A stretch of a mapped file, as a file of its own."""

    def __init__(self, file: MappedFile, start: int, size: int) -> None:
        self.file, self.start, self.size, self.position = file, start, size, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self.position = max(0, offset + (0, self.position, self.size)[whence])
        return self.position

    def readinto(self, buffer: Any) -> int:
        count = max(0, min(len(buffer), self.size - self.position))
        if count:
            memoryview(buffer)[:count] = self.file.array(self.start + self.position, count, np.uint8).numpy().data
        self.position += count
        return count
