"""The sizes of a convolution or a pooling, as users write them."""

from collections.abc import Sequence
from dataclasses import replace
from numbers import Integral
from typing import Any, TypeAlias

from ..core.errors import InputError
from ..graph import Ints, Value, Window, dims, rank

Sizes: TypeAlias = int | Ints
"""One for all the spatial axes, or one for each."""
Padding: TypeAlias = str | int | Sequence[int | tuple[int, int]]
"""`"same"`, one size for all sides, or for each axis a size or a (before, after) pair."""


def per_axis(x: Value, sizes: Any) -> list[Any]:
    """Returns one size for each spatial axis of `x`."""
    values = [sizes] * (rank(x) - 2) if isinstance(sizes, Integral) else list(sizes)
    if len(values) != rank(x) - 2 or not values:
        raise InputError(f"{sizes!r} does not give one size for each spatial axis of {list(dims(x))}.")
    return values


def window_of(x: Value, kernel: Sizes, stride: Sizes, padding: Padding, dilation: Sizes = 1) -> Window:
    """Returns the window that a layer's arguments describe."""
    window = Window.make(per_axis(x, kernel), per_axis(x, stride), per_axis(x, dilation))
    if padding == "same":
        return window.same(dims(x)[2:])
    if isinstance(padding, str):
        raise InputError(f"padding={padding!r}: write 'same', or sizes.")
    before, after = zip(
        *((pad, pad) if isinstance(pad, Integral) else pad for pad in per_axis(x, padding)), strict=True
    )
    return replace(window, before=before, after=after)
