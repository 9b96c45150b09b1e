"""`--swap-rb`, `--mean` and `--scale`, which act on a model's image input in that order."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from .arrays import Array
from .errors import InputError
from .signature import Dims


@dataclass(frozen=True)
class Preprocessing:
    """`mean` and `scale` broadcast against the input, in the source's layout."""

    input: str
    swapped_axis: int | None
    mean: Array | None
    scale: Array | None

    def __call__(self, x: Array) -> Array:
        """What the source must be given, so that it sees what the written model makes of `x`."""
        y = x if self.swapped_axis is None else np.flip(x, self.swapped_axis)
        y = y if self.mean is None else y - self.mean
        return np.ascontiguousarray(y if self.scale is None else y * self.scale, x.dtype)


def fitted(flag: str, numbers: Any, sizes: Dims, channel_axis: int) -> Array:
    """One number, one for each channel, or an image. A larger image is cropped at its centre, as Caffe does."""
    array = np.asarray(numbers, np.float64)
    if not np.isfinite(array).all():
        raise InputError(f"{flag} holds a number that is not finite.")
    if array.size == 1:
        return array.reshape(())
    channels = sizes[channel_axis]
    if array.size == channels and array.size in array.shape:
        return array.reshape([-1] + [1] * (len(sizes) - 1 - channel_axis))
    image = array[0] if array.ndim == len(sizes) and len(array) == 1 else array
    if image.ndim == len(sizes) - 1 and image.shape[channel_axis - 1] == channels:
        return _cropped(flag, image, sizes[1:])
    raise InputError(
        f"{flag} has the shape {list(array.shape)}, "
        f"which fits neither the input's channels nor its shape {_shown(sizes)}."
    )


def _cropped(flag: str, image: Array, sizes: Dims) -> Array:
    window = []
    for have, want in zip(image.shape, sizes, strict=True):
        if isinstance(want, str) or want > have:
            raise InputError(
                f"{flag} is an image of {list(image.shape)}, and cannot be cropped to {_shown(sizes)}. "
                "Fix the size with --inputs, or give one value for each channel."
            )
        window.append(slice((have - want) // 2, (have - want) // 2 + want))
    return image[tuple(window)]


def _shown(sizes: Sequence[int | str]) -> list[int]:
    return [size if isinstance(size, int) else -1 for size in sizes]
