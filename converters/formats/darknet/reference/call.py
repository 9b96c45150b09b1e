"""What a layer is given when it runs."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from ....core.arrays import Array, Tensors
from ....core.op_table import OpTable


class Call(NamedTuple):
    """A layer's settings and weights, and what it knows of the whole run."""

    settings: Mapping[str, Any]
    weights: Tensors
    image_size: tuple[int, ...]
    """The height and width of the net's input."""
    classes: str | None
    """The value of `--assume classes`, as it was given or as the weights tell it."""


LAYERS = OpTable[Callable[..., Array]]()
"""Each takes a `Call`, then its inputs. Shapes that do not fit raise ValueError."""


def image(x: Array) -> Array:
    """Returns `x` with a height and a width, which are 1 for a vector."""
    return x if x.ndim == 4 else x.reshape(len(x), -1, 1, 1)
