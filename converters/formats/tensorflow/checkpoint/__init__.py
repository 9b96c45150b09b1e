"""Reads TensorFlow's checkpoints, V1 and V2, without TensorFlow."""

import re
from pathlib import Path

from ....core.errors import InputError, reading
from .bundle import read_bundle
from .contents import Checkpoint
from .single_file import read_tables

__all__ = ["Checkpoint", "checkpoint_prefix", "read_checkpoint"]


def checkpoint_prefix(path: Path) -> Path:
    """Returns what TensorFlow calls the checkpoint that `path` is a file of."""
    return path.with_name(re.sub(r"\.(index|data-\d{5}-of-\d{5})$", "", path.name))


def read_checkpoint(path: Path) -> Checkpoint:
    """Reads the checkpoint of which `path` is the prefix, or any one file."""
    index = Path(f"{checkpoint_prefix(path)}.index")
    if index.is_file():
        with reading(index, "TensorFlow checkpoint"):
            return read_bundle(index)
    if not path.is_file():
        raise InputError(f"{index}: no such file. Put the checkpoint's index and data files there.")
    with reading(path, "TensorFlow checkpoint"):
        return read_tables(_v1_shards(path))


def _v1_shards(path: Path) -> list[Path]:
    if not (match := re.fullmatch(r"(.*)-\d{5}-of-(\d{5})", path.name)):
        return [path]
    return [path.with_name(f"{match[1]}-{shard:05}-of-{match[2]}") for shard in range(int(match[2]))]
