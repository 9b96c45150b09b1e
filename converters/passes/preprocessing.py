"""Bakes preprocessing into a model."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ..core.arrays import Array
from ..core.errors import InputError, listed
from ..core.signature import Dims, Preprocessing
from ..graph import Builder, Model, Value, dims, dtype, rank
from .channels_first import is_channels_last


def plan_preprocessing(model: Model, mean: Any, scale: Any, swap_rb: bool) -> Preprocessing:
    """Checks --mean, --scale and --swap-rb against the image input, and returns them shaped to fit it."""
    x = _image_input(model)
    axis = 3 if is_channels_last(model, x) else min(1, rank(x) - 1)
    if swap_rb and dims(x)[axis] != 3:
        raise InputError(f"--swap-rb needs three channels, and {x.name!r} has {dims(x)[axis]}.")
    mean, scale = (
        None if numbers is None else _fitted(flag, numbers, dims(x), axis).astype(dtype(x))
        for flag, numbers in (("--mean", mean), ("--scale", scale))
    )
    return Preprocessing(str(x.name), axis if swap_rb else None, mean, scale)


def bake_preprocessing(model: Model, steps: Preprocessing) -> None:
    """Adds the steps between the input and its readers."""
    x, op = model.inputs[steps.input], Builder(model)
    readers = x.uses()
    op.continue_before(model.graph[0])
    op.layer = f"{steps.input}/preprocessing"
    y = x if steps.swapped_axis is None else op.Gather(x, [2, 1, 0], axis=steps.swapped_axis)
    y = y if steps.mean is None else op.Sub(y, steps.mean)
    y = y if steps.scale is None else op.Mul(y, steps.scale)
    for node, index in readers:
        node.replace_input_with(index, y)
    if x in model.origins:
        model.origins[y] = model.origins.pop(x)


def _image_input(model: Model) -> Value:
    floats = [value for value in model.graph.inputs if dtype(value).kind == "f" and rank(value)]
    images = [value for value in floats if rank(value) == 4] or floats
    if len(images) != 1:
        found = f"it has {listed(value.name for value in images)}" if images else "it has none"
        raise InputError(f"--mean, --scale and --swap-rb need one image input of floats, and {found}.")
    return images[0]


def _fitted(flag: str, numbers: Any, sizes: Dims, channel_axis: int) -> Array:
    """Shapes one number, one for each channel, or an image. A larger image is cropped at its centre, as Caffe does."""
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
    for available, needed in zip(image.shape, sizes, strict=True):
        if isinstance(needed, str) or needed > available:
            raise InputError(
                f"{flag} is an image of {list(image.shape)}, and cannot be cropped to {_shown(sizes)}. "
                "Fix the size with --inputs, or give one value for each channel."
            )
        window.append(slice((available - needed) // 2, (available - needed) // 2 + needed))
    return image[tuple(window)]


def _shown(sizes: Sequence[int | str]) -> list[int]:
    return [size if isinstance(size, int) else -1 for size in sizes]
