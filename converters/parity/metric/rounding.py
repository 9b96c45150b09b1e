"""Measures how far rounding alone can move a model's results, by perturbing its inputs."""

from collections.abc import Collection, Iterable, Sequence

import numpy as np

from ...core.arrays import Array, Tensors
from ...core.errors import RejectedInputs
from ...formats.runner import Step, Trait
from ..models.model import ModelUnderTest
from .tensor_error import differences, error_of

# Both are shares of the tolerance, so that a stricter one excuses less.
ROUNDING = 0.1
"""An error that float32 arithmetic alone may leave after many layers."""
JITTER = 0.01
"""A few units in the last place."""

_NOISE_FACTOR = 8


def perturbed_runs(
    model: ModelUnderTest, inputs: Tensors, ids: Collection[str], share: float, steps: Iterable[Step]
) -> list[Tensors]:
    """Runs the model twice, with each float input moved by up to `share` of itself: once up, once down.

    `steps` are those between the inputs and the tensors to compute.
    """
    if not ids:
        return []
    # Zeros are exact, but the constant images that biases make of them are not.
    moves_zeros = any(step.has(Trait.WEIGHTED) for step in steps)
    try:
        return [model.compute(_perturbed(inputs, sign * share, moves_zeros), ids) for sign in (1, -1)]
    except RejectedInputs:
        return []


def _perturbed(inputs: Tensors, share: float, moves_zeros: bool) -> dict[str, Array]:
    random, moved = np.random.default_rng(0), dict(inputs)
    for tensor_id, value in inputs.items():
        if value.dtype.kind == "f" and not _may_be_indices(value):
            change = random.random(value.shape, np.float32).astype(np.result_type(value, np.float32), copy=False)
            change -= 0.5
            change *= 2 * share
            if value.any():
                # A mask may hold the type's largest number, which must not become infinite.
                change *= np.where(np.abs(value) < np.finfo(value.dtype).max / 2, value, 0)
                change += value
                moved[tensor_id] = np.asarray(change, value.dtype)
            elif moves_zeros:
                moved[tensor_id] = np.asarray(np.abs(change) / 10, value.dtype)
    return moved


def is_noise(actual: Array, expected: Array, perturbed: Sequence[Array], *, are_detections: bool = False) -> bool:
    """True if `actual` is about as near to `expected` as one of the perturbed results is."""
    if any(other.shape != expected.shape for other in (actual, *perturbed)) or are_detections:
        error, *noises = (error_of(other, expected, are_detections=are_detections) for other in (actual, *perturbed))
        return any(error <= _NOISE_FACTOR * noise for noise in noises)
    if expected.dtype.kind not in "biuf" or not perturbed:
        return False
    noise = differences(perturbed[0], expected)
    for other in perturbed[1:]:
        np.maximum(noise, differences(other, expected), out=noise)
    apart, is_unbounded = differences(actual, expected), ~np.isfinite(noise)
    apart[is_unbounded] = noise[is_unbounded] = 0
    # The sum counts too: one flipped step of a staircase is as high as those of a staircase that is all wrong.
    return bool(apart.max() <= _NOISE_FACTOR * noise.max() and apart.sum() <= _NOISE_FACTOR * noise.sum())


def noise_of(expected: Array, perturbed: Sequence[Array]) -> Array:
    """Returns how far rounding may move each value, going by the perturbed results."""
    noise = np.zeros(expected.shape, np.float32)
    for other in perturbed:
        if other.shape == expected.shape:
            noise = np.maximum(noise, _NOISE_FACTOR * differences(other, expected))
    return noise


def _may_be_indices(value: Array) -> bool:
    """True for whole numbers that may be indices or flags, which some formats keep in floats."""
    return bool(value.any() and value.min() >= 0 and value.ndim < 4 and (value == value.round()).all())
