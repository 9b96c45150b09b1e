"""`Weights`: name to tensor, role and layout."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from ..core.arrays import Array, LazyArray
from ..core.errors import InputError, suggestion
from .cells import Cell
from .layouts import axes, rearrange

THEANO = "theano"
"""The framework of a Keras file from that backend. It has TensorFlow's layouts, but convolutions flip their kernels."""


@dataclass(frozen=True)
class Weight:
    """One tensor. Role and layout are None where the source does not tell them: they are never guessed from rank."""

    tensor: LazyArray
    role: str | None = None
    """A role of `mappings/parameters.toml`, such as `conv`, `dense`, `bias` or `variance`."""
    layout: str | None = None
    layer: str | None = None
    """The layer that it belongs to, where the source tells."""
    gates: str | None = None
    """For a recurrent layer, the order of the gates along the O axis, as in `mappings/gates.toml`."""
    channels: int | None = None
    """For a depthwise kernel whose layout joins C and M, the size of C."""
    cell: Cell | None = None
    """For a recurrent layer, the settings that the file gives it."""
    may_be_flipped: bool = False
    """True if it is from Keras on Theano, whose convolutions flip their kernels, or from Keras 1, which may be."""

    @property
    def shape(self) -> tuple[int, ...]:
        return self.tensor.shape

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.tensor.dtype

    def numpy(self) -> Array:
        """Returns a copy that the caller owns: it is writable, and outlives the file."""
        return np.array(self.tensor.numpy(), order="C")

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> Array:
        return np.asarray(self.numpy(), dtype)

    def __array_function__(self, function: Any, types: Any, arguments: Any, keywords: dict[str, Any]) -> Any:
        """Runs a NumPy function. One that would empty a file, perhaps the source, gets the weights already read."""
        if _names_a_file(arguments[0] if arguments else keywords.get("file")):
            arguments = tuple(map(_read, arguments))
            keywords = {name: _read(value) for name, value in keywords.items()}
        return np.empty(0).__array_function__(function, (np.ndarray,), arguments, keywords)

    def to_layout(self, layout: str, **sizes: int) -> Weight:
        """Returns the weight in another layout. `sizes` gives the letters that its shape does not tell."""
        if self.layout is None:
            raise InputError(f"The layout of this {list(self.shape)} tensor is unknown, so it cannot become {layout}.")
        channels = self.channels
        if channels is None and self.role == "depthwise" and "C" in axes(self.layout):
            channels = self.shape[axes(self.layout).index("C")]
        tensor = rearrange(self.tensor, self.layout, layout, **({"C": channels} if channels else {}) | sizes)
        return replace(self, tensor=tensor, layout=layout, channels=channels)


def _names_a_file(value: object) -> bool:
    """True if `value` is the path of an existing file, with or without the suffix that NumPy adds."""
    if not isinstance(value, str | os.PathLike):
        return False
    return any(Path(os.fsdecode(value) + suffix).exists() for suffix in ("", ".npy", ".npz"))


def _read(value: object) -> object:
    return value.numpy() if isinstance(value, Weight) else value


class Weights(Mapping[str, Weight]):
    """Every weight of a source under its own name. The numbers stay in the file until they are asked for."""

    def __init__(
        self, items: Iterable[tuple[str, Weight]] = (), framework: str | None = None, notes: Iterable[str] = ()
    ) -> None:
        self.framework = framework
        """Whose conventions hold where a weight tells no layout: a table of `mappings/layouts.toml`."""
        self.notes = list(notes)
        """What the source holds besides, and was left out."""
        self.computed_gammas: set[str] = set()
        """The batch norms whose gamma the source's graph computes: it is not stored, but need not be one."""
        self.may_be_flipped = False
        """True of a Keras 1 file, which does not record whether it was made on Theano."""
        self.kernel_layouts: dict[str, str] = {}
        """The layouts that such a file does record. No `Weight` has them, or it would pass for ready to use."""
        self._items: dict[str, Weight] = {}
        for name, original in items:
            weight = replace(original, may_be_flipped=True) if framework == THEANO else original
            if self._items.setdefault(name, weight) is not weight:
                raise InputError(f"Two different weights are both named {name!r}.")

    def with_items(self, items: Iterable[tuple[str, Weight]]) -> Weights:
        """Returns other weights, with all that is known of this source."""
        weights = Weights(items, self.framework, self.notes)
        weights.computed_gammas, weights.may_be_flipped = self.computed_gammas, self.may_be_flipped
        weights.kernel_layouts = self.kernel_layouts
        return weights

    def __getitem__(self, name: str) -> Weight:
        if name not in self._items:
            raise KeyError(f"No weight is named {name!r}.{suggestion(name, self._items)}")
        return self._items[name]

    def __contains__(self, name: object) -> bool:
        return name in self._items

    def __iter__(self) -> Iterator[str]:
        return iter(self._items)

    def __len__(self) -> int:
        return len(self._items)

    def __repr__(self) -> str:
        return f"<Weights: {len(self)} tensors, {sum(weight.tensor.nbytes for weight in self.values()):,} bytes>"
