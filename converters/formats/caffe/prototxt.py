"""Writes a .prototxt, and later tells whether it is still ours to replace."""

import hashlib
import os
from pathlib import Path

from ...core.errors import InputError

_SEAL = b"# Written by modelport, which replaces this file only while it is unedited. Checksum: "


def write_prototxt(path: Path, text: str) -> None:
    """Writes the text below a line with its checksum."""
    body = text.encode()
    path.write_bytes(_seal(body) + b"\n" + body)


def refuse_replacing(path: Path) -> None:
    """Raises an InputError if the file exists, unless we wrote it and it is unedited.

    The user names only the .caffemodel, so the .prototxt beside it may be their own work.
    """
    if not os.path.lexists(path):
        return
    first, _, body = (path.read_bytes() if path.is_file() else b"").replace(b"\r\n", b"\n").partition(b"\n")
    if first != _seal(body):
        cause = "was edited after modelport wrote it" if _SEAL in first + body else "was not written by modelport"
        raise InputError(f"{path}: this file {cause}. Choose another output name, or pass --force to replace it.")


def _seal(body: bytes) -> bytes:
    return _SEAL + hashlib.sha256(body).hexdigest()[:16].encode()
