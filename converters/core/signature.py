"""What a model is to the outside: its files, and the tensors that go in and come out."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

if TYPE_CHECKING:
    from .outline import Outline

Dim: TypeAlias = int | str
"""A size, or the name of one that is known only at run time. Equal names mean equal sizes."""
Dims: TypeAlias = tuple[Dim, ...]
Perm: TypeAlias = tuple[int, ...]


class File(NamedTuple):
    """A file or folder of a model."""

    path: Path
    type: str
    """What its content shows it to be: one of its format's `file_types`."""


@dataclass(frozen=True, eq=False)
class InMemory:
    """A framework's own model object, and what it is called with."""

    model: Any
    example: Any = None
    like: tuple[TensorSpec, ...] = ()
    """The inputs of a model that it is to match, with their channels first."""


@dataclass(frozen=True)
class Source:
    """The files of one model."""

    format: str
    """The `name` of its format."""
    files: tuple[File, ...]
    in_memory: InMemory | None = None
    """The model itself, if a script passed that instead of files."""
    cache: dict[object, Any] = field(default_factory=dict, init=False, repr=False, compare=False)
    """What its format has loaded, so that reading and running share the work."""

    @property
    def paths(self) -> list[Path]:
        return [file.path for file in self.files]

    def find(self, *types: str) -> list[File]:
        return [file for file in self.files if file.type in types]

    def __str__(self) -> str:
        return type(self.in_memory.model).__name__ if self.in_memory else " + ".join(map(str, self.paths))


@dataclass(frozen=True)
class TensorSpec:
    """An input or output, in the source's layout."""

    name: str
    tensor: str
    """The source framework's own name for it, which a signature's key may differ from."""
    dtype: np.dtype[Any] | None = None
    dims: Dims | None = None


class Origin(NamedTuple):
    """The source tensor that a value equals: `value == tensor.transpose(perm)`."""

    tensor: str
    layer: str
    op: str
    perm: Perm | None = None


@dataclass(frozen=True)
class Preprocessing:
    """`--swap-rb`, `--mean` and `--scale`, which act on an image input in that order.

    `mean` and `scale` broadcast against the input, in the source's layout.
    """

    input: str
    swapped_axis: int | None
    mean: NDArray[Any] | None
    scale: NDArray[Any] | None

    def __call__(self, x: NDArray[Any]) -> NDArray[Any]:
        """Returns the source's input for which it sees what the written model makes of `x`."""
        y = x if self.swapped_axis is None else np.flip(x, self.swapped_axis)
        y = y if self.mean is None else y - self.mean
        return np.ascontiguousarray(y if self.scale is None else y * self.scale, x.dtype)


@dataclass
class Signature:
    """The part of a source that is converted, which is also the part that parity runs."""

    inputs: list[TensorSpec]
    outputs: list[TensorSpec]
    fixed_inputs: dict[str, NDArray[Any]] = field(default_factory=dict)
    """Source tensors that are held constant."""
    op_counts: Counter[str] = field(default_factory=Counter)
    preprocessing: Preprocessing | None = None
    """What the written model does to one input before the source's first layer."""
    outline: Outline | None = field(default=None, repr=False, compare=False)
    """The graph between them, from which parity chooses its inputs. None if it could not be read."""


@dataclass
class WrittenModel:
    """A model on disk, and how it corresponds to the source that it came from."""

    files: Source
    channels_first: frozenset[str] = frozenset()
    """Inputs and outputs that are NHWC in the source and NCHW here."""
    origins: dict[str, Origin] = field(default_factory=dict)
    """By the written file's tensor names."""
    facts: dict[str, object] = field(default_factory=dict)
    """Named values for the report, such as how many weights were stored sparse."""


def open_dims(name: str, sizes: tuple[int, ...]) -> Dims:
    """Names each -1 in the shape of input `name`."""
    return tuple(size if size >= 0 else f"{name}_dim{axis}" for axis, size in enumerate(sizes))
