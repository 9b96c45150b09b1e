"""Limits the size of the weights that a small file may declare."""

from pathlib import Path

from ..core.errors import InputError
from ..core.limits import MAX_IMPLIED_BYTES

_MOST_GROWTH = 100


def check_expansion(path: Path, declared: int) -> None:
    """Refuses a file that declares far more bytes than compression, views or repeated references explain."""
    stored = path.stat().st_size
    if declared > MAX_IMPLIED_BYTES + _MOST_GROWTH * stored:
        raise InputError(
            f"{path}: its {stored:,} bytes would expand to {declared:,}, which no real model does. "
            "The file is damaged or hostile; fetch it again from a source that you trust."
        )
