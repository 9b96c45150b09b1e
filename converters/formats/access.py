"""Reads, writes and runs a model through its format, with progress shown and the files named in any error."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from ..core.arrays import Array
from ..core.errors import InputError, UnsupportedError, error_context
from ..core.options import ReadOptions, WriteOptions
from ..core.progress import step
from ..core.signature import Source, WrittenModel
from ..weights import Weights
from .base import GraphTarget
from .registry import FORMATS, format_of, target_of
from .runner import Runner

if TYPE_CHECKING:
    from ..graph import Model


def has_graph(source: Source) -> bool:
    """True if the source can be converted and run, and is more than weights."""
    with source_context(source):
        return format_of(source).has_graph(source)


def read_graph(source: Source, options: ReadOptions) -> "Model":
    """Lowers a source to the neutral graph."""
    with step(f"Reading {source}"), source_context(source):
        return format_of(source).read(source, options)


def read_weights(source: Source, options: ReadOptions) -> Weights:
    """Returns every weight of a source, under its own name and in its own layout."""
    with step(f"Reading {source}"), source_context(source):
        return format_of(source).read_weights(source, options)


def read_array(path: Path) -> Array:
    """Reads a file that holds a single array, such as a mean image."""
    for known in FORMATS:
        if (array := known.read_array(path)) is not None:
            return array
    raise InputError(f"{path}: this file holds no single array. Name a .npy or a .binaryproto.")


def write_graph(model: "Model", path: Path, options: WriteOptions) -> WrittenModel:
    """Writes a model in the format that the suffix of `path` chooses."""
    target = target_of(path)
    assert isinstance(target, GraphTarget)
    with step(f"Writing {path.name}"):
        return target.write(model, path, options)


def open_runner(source: Source, options: ReadOptions, python: Path | None = None) -> Runner:
    """Opens a model in its framework: in the interpreter `python`, if the format can use one."""
    known = format_of(source)
    return known.open_runner(source, options, python if known.takes_reference_python else None)


@contextmanager
def source_context(source: Source) -> Iterator[None]:
    """Names the source in an error that names no file yet. An exception that nothing foresaw is an InternalError."""
    try:
        with error_context(source):
            yield
    except (InputError, UnsupportedError) as error:
        names = [path.name for path in source.paths] or [str(source)]
        if not any(name in str(error).partition(": ")[0] for name in names):
            error.args = (f"{source}: {error}",)
        raise
