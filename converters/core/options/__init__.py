"""The options of all commands: their declarations, their parsers, and their keywords for type checkers."""

from .commands import Option, Options, flag, names_in, options_of, takes_options
from .groups import (
    PIXEL_RANGES,
    CompressionOptions,
    DataOptions,
    ParityOptions,
    PreprocessingOptions,
    ReadOptions,
    RunOptions,
    WriteOptions,
)
from .parsers import ModelLike, PathLike, Paths, Shapes, as_paths

__all__ = [
    "PIXEL_RANGES",
    "CompressionOptions",
    "DataOptions",
    "ModelLike",
    "Option",
    "Options",
    "ParityOptions",
    "PathLike",
    "Paths",
    "PreprocessingOptions",
    "ReadOptions",
    "RunOptions",
    "Shapes",
    "WriteOptions",
    "as_paths",
    "flag",
    "names_in",
    "options_of",
    "takes_options",
]
