"""How far rounding alone can move a model's results: measured by nudging what it is given."""

from collections.abc import Collection, Iterable, Sequence

import numpy as np

from ..core.arrays import Array, Tensors
from ..core.errors import RejectedInputs
from ..formats.runner import Step, Trait
from .metric import are_detections, differences, error_of
from .sides import ModelUnderTest

# Both are shares of the tolerance, so that a stricter one excuses less.
ROUNDING = 0.1
"""An error that float32 arithmetic alone may leave after many layers."""
JITTER = 0.01
"""A few units in the last place."""

_NOISE_FACTOR = 8


def nudged_runs(
    side: ModelUnderTest, given: Tensors, keys: Collection[str], share: float, steps: Iterable[Step]
) -> list[Tensors]:
    """The results with each given float moved by up to `share` of itself: once up, once down. `steps` lie between."""
    if not keys:
        return []
    # Zeros are exact, but the constant images that biases make of them are not.
    moves_zeros = any(step.has(Trait.WEIGHTED) for step in steps)
    random = np.random.default_rng(0)
    up, down = dict(given), dict(given)
    for key, value in given.items():
        if value.dtype.kind == "f" and not _may_be_indices(value):
            shares = share * random.uniform(-1, 1, value.shape).astype(np.float32)
            if value.any():
                change = shares * np.where(np.isfinite(value), value, 0)
                up[key], down[key] = (np.asarray(value + sign * change, value.dtype) for sign in (1, -1))
            elif moves_zeros:
                up[key] = down[key] = np.asarray(np.abs(shares) / 10, value.dtype)
    try:
        return [side.compute(values, keys) for values in (up, down)]
    except RejectedInputs:
        return []


def is_noise(actual: Array, wanted: Array, nudged: Sequence[Array]) -> bool:
    """Whether `actual` is about as near to `wanted` as one of the nudged results is."""
    if any(other.shape != wanted.shape for other in (actual, *nudged)) or are_detections(wanted):
        return any(error_of(actual, wanted) <= _NOISE_FACTOR * error_of(other, wanted) for other in nudged)
    if wanted.dtype.kind not in "biuf" or not nudged:
        return False
    noise = np.max([differences(other, wanted) for other in nudged], axis=0)
    is_finite = np.isfinite(noise)
    apart, noise = np.where(is_finite, differences(actual, wanted), 0), np.where(is_finite, noise, 0)
    # The sum counts too: one flipped step of a staircase is as high as those of a staircase that is all wrong.
    return bool(apart.max() <= _NOISE_FACTOR * noise.max() and apart.sum() <= _NOISE_FACTOR * noise.sum())


def _may_be_indices(value: Array) -> bool:
    """Caffe keeps indices and flags in floats."""
    return bool(value.any() and value.min() >= 0 and value.ndim < 4 and (value == value.round()).all())
