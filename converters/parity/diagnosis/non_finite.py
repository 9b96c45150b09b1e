"""Finds where a source itself starts to give NaN."""

from collections.abc import Sequence

import numpy as np

from ...core.arrays import Array, Tensors
from ...formats.runner import Step
from ..models.model import ModelUnderTest
from ..models.sweep import sweep


def has_nan(value: Array) -> bool:
    """True if any element is NaN."""
    return value.dtype.kind == "f" and bool(np.isnan(value).any())


def first_nan(model: ModelUnderTest, inputs: Tensors, steps: Sequence[Step]) -> Step | None:
    """Returns the first of the steps whose result holds a NaN."""
    values = sweep(model, inputs, [step.outputs[0] for step in steps])
    return next((model.graph.writers[name] for name, value in values if has_nan(value)), None)
