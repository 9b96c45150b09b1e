"""What screening found out about a Keras file."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from ...tensorflow.execution.loader import Loader

WEIGHTS = "model.weights.h5"
"""The member of a .keras file that holds them."""


class KerasFile(NamedTuple):
    """A file that may be loaded, and how."""

    path: str
    """Of the file that holds the weights."""
    suffix: str
    """The one that its content calls for."""
    version: str
    """Of the Keras that wrote it. Keras 2 and 3 can both write either kind of file."""
    trusted: bool
    bytecode_for: str | None
    """The only Python that may load it, such as `cpython-311`, if it holds bytecode."""
    assumed: dict[str, str]
    config: str | None = None
    """The architecture as JSON, unless it is just what the file at `path` holds."""
    is_whole: bool = True
    """False if `path` is only for the weights."""
    backend: str = "tensorflow"
    skipped: Sequence[str] = ()
    """The layers beyond a cut, whose weights are not loaded."""
    plugins: Sequence[str] = ()
    custom_objects: Mapping[str, Any] | None = None
    named_weights: Loader | None = None
    """What loads the weights by their names, if no HDF5 file holds them."""

    def loader(self, shapes: Mapping[str, Any]) -> Loader:
        """Returns what loads it into TensorFlow, with these shapes for its inputs."""
        return Loader("keras.execution.opening.load", {"file": self, "shapes": shapes})
