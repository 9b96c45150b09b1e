"""Tells a Python file that we wrote, and that is unedited, from any other.

Its first line has a checksum, which shows whether replacing it would lose anything. Anybody can compute that, so it
does not show that the file is safe to run. Only what this process wrote is known to be.
"""

import hashlib
from pathlib import Path

from ...core import checksums
from ...core.errors import InputError

MARK = b"# Written by modelport, which replaces it only if unedited. Checksum: "

_written: set[str] = set()


def write_module(path: Path, text: str) -> None:
    """Writes the file, and notes that we did."""
    checksums.write_with_checksum(path, text, MARK)
    _written.add(_digest(path.read_bytes()))


def is_just_written(content: bytes) -> bool:
    """True for the content of a file that this process wrote."""
    return _digest(content) in _written


def refuse_replacing(path: Path) -> None:
    """Raises an InputError for a module that is not as we wrote it, or for weights that are not, as after training."""
    if path.suffix != ".safetensors":
        checksums.refuse_replacing(path, MARK)
    elif path.is_file():
        from ..checkpoints.labels import KEY

        with path.open("rb") as file:
            if KEY.encode() not in file.read(256):  # the metadata comes first
                raise InputError(
                    f"{path}: these weights were not written by modelport. "
                    "Choose another output name, or pass --force to replace them."
                )


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()
