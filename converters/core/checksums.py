"""Text files that carry their own checksum in a comment, so that we can later tell whether they are still ours."""

import hashlib
import os
from pathlib import Path

from .errors import InputError

MARK = b"# Written by modelport, which replaces this file only while it is unedited. Checksum: "


def write_with_checksum(path: Path, text: str, mark: bytes = MARK) -> None:
    """Writes the text below a line with `mark` and its checksum."""
    body = text.encode(errors="surrogateescape")
    path.write_bytes(_first_line(body, mark) + b"\n" + body)


def why_not_ours(content: bytes, mark: bytes = MARK) -> str | None:
    """Returns None for a file as we wrote it, and otherwise what is the matter with it."""
    first, _, body = content.replace(b"\r\n", b"\n").partition(b"\n")
    if first == _first_line(body, mark):
        return None
    return "was edited after modelport wrote it" if mark in content else "was not written by modelport"


def refuse_replacing(path: Path, mark: bytes = MARK) -> None:
    """Raises an InputError if the file exists, unless we wrote it and it is unedited."""
    if os.path.lexists(path) and (cause := why_not_ours(path.read_bytes() if path.is_file() else b"", mark)):
        raise InputError(f"{path}: this file {cause}. Choose another output name, or pass --force to replace it.")


def _first_line(body: bytes, mark: bytes) -> bytes:
    return mark + hashlib.sha256(body).hexdigest()[:16].encode()
