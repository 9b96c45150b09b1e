"""Bakes preprocessing into a model."""

from typing import Any

from ..core.errors import InputError, listed
from ..core.preprocessing import Preprocessing, fitted
from ..graph import Builder, Model, Value, dims, dtype, rank
from .channels_first import is_channels_last


def plan_preprocessing(model: Model, mean: Any, scale: Any, swap_rb: bool) -> Preprocessing:
    x = _image_input(model)
    axis = 3 if is_channels_last(model, x) else min(1, rank(x) - 1)
    if swap_rb and dims(x)[axis] != 3:
        raise InputError(f"--swap-rb needs three channels, and {x.name!r} has {dims(x)[axis]}.")
    mean, scale = (
        None if numbers is None else fitted(flag, numbers, dims(x), axis).astype(dtype(x))
        for flag, numbers in (("--mean", mean), ("--scale", scale))
    )
    return Preprocessing(str(x.name), axis if swap_rb else None, mean, scale)


def bake_preprocessing(model: Model, steps: Preprocessing) -> None:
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
