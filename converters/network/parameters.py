"""Turns a user's tensors into constants in ONNX's layouts. A layout is known or stated, never guessed."""

from typing import TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from ..core.arrays import LazyArray
from ..core.errors import InputError
from ..weights import Weight
from ..weights.layouts import rearrange, usual_layout

Parameter: TypeAlias = Weight | ArrayLike

_GROUPED = {"conv", "depthwise"}


def as_weight(parameter: Parameter) -> Weight:
    """Returns a parameter as a Weight. An array is copied, so that changing it later does not change the network."""
    return parameter if isinstance(parameter, Weight) else Weight(LazyArray.of(np.array(parameter)))


def arranged(parameter: Parameter, role: str, layout: str | None, framework: str | None) -> LazyArray:
    """Returns the tensor in ONNX's layout for `role`.

    A stated layout wins over its own, and that over the framework's.
    """
    weight = as_weight(parameter)
    if layout is None and weight.layout and weight.role not in (None, role) and {weight.role, role} != _GROUPED:
        raise InputError(f"This is a {weight.role} weight. To use it as a {role} weight, state its layout=.")
    layout = layout or weight.layout or usual_layout(framework, role, len(weight.shape))
    if layout is None:
        remedy = f"{framework} has none with {len(weight.shape)} axes" if framework else "or give Network a framework"
        raise InputError(f"The layout of this {list(weight.shape)} {role} weight is unknown: state layout=; {remedy}.")
    # A depthwise kernel that is stored as a grouped one is just that. R counts the directions of a recurrent layer.
    layout = layout.replace("(CM)1", "OI").replace("(CM)HW1", "OHWI").replace("R", "1")
    if role in _GROUPED:
        role = "depthwise" if "M" in layout else "conv"
    target = usual_layout("onnx", role, sum(map(str.isalpha, layout)))
    try:
        return rearrange(weight.tensor, layout, target or "")
    except ValueError as error:
        raise InputError(f"This {list(weight.shape)} tensor is no {role} weight in the layout {layout}.") from error
