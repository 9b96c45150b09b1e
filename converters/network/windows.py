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


def per_axis(x: Value, given: Any) -> list[Any]:
    values = [given] * (rank(x) - 2) if isinstance(given, Integral) else list(given)
    if len(values) != rank(x) - 2 or not values:
        raise InputError(f"{given!r} does not give one size for each spatial axis of {list(dims(x))}.")
    return values


def window_of(x: Value, kernel: Sizes, stride: Sizes, padding: Padding, dilation: Sizes = 1) -> Window:
    window = Window.make(per_axis(x, kernel), per_axis(x, stride), per_axis(x, dilation))
    if padding == "same":
        return window.same(dims(x)[2:])
    if isinstance(padding, str):
        raise InputError(f"padding={padding!r}: write 'same', or sizes.")
    before, after = zip(
        *((pad, pad) if isinstance(pad, Integral) else pad for pad in per_axis(x, padding)), strict=True
    )
    return replace(window, before=before, after=after)
