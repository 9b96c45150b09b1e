"""Tells a Python file that we wrote, and that is unedited, from any other.

Its first line has a checksum, which shows whether replacing it would lose anything. Anybody can compute that, so it
does not show that the file is safe to run. For that, the digest of each written file is noted in the user's cache.
"""

import hashlib
import os
from contextlib import suppress
from pathlib import Path

from ...core import checksums
from ...core.errors import InputError

MARK = b"# Written by modelport, which replaces it only if unedited. Checksum: "

_written: set[str] = set()


def write_module(path: Path, text: str) -> None:
    """Writes the file, and notes that we did."""
    checksums.write_with_checksum(path, text, MARK)
    _written.add(digest := _digest(path.read_bytes()))
    with suppress(OSError, RuntimeError):  # without a cache, later commands ask for --trust-source
        _notes().mkdir(parents=True, exist_ok=True)
        (_notes() / digest).touch()


def why_untrusted(content: bytes) -> str | None:
    """Returns None for the content of a file that we wrote for this user, and otherwise what is the matter with it."""
    with suppress(OSError, RuntimeError):
        if (digest := _digest(content)) in _written or (_notes() / digest).exists():
            return None
    return checksums.why_not_ours(content, MARK) or "was not written by modelport for this user on this machine"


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
    return hashlib.sha256(content.replace(b"\r\n", b"\n")).hexdigest()


def _notes() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "modelport", "written")
