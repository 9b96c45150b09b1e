"""Tells the likely cause of an error from its pattern."""

import math
from collections.abc import Iterator
from itertools import permutations

import numpy as np

from ...core.arrays import Array
from ..metric.tensor_error import differences, largest

_EXPLAINED = 0.02  # the share of the difference that a pattern may leave unexplained
_PICTURE_CELLS = 64
_MOST_VALUES = 1 << 19  # of a larger tensor, patterns are sought around the worst difference


def likely_cause(actual: Array, expected: Array) -> str | None:
    """Returns a sentence on what probably makes two tensors differ, or None if no pattern fits."""
    if actual.shape != expected.shape:
        return _shape_cause(actual.shape, expected.shape)
    if not expected.size or expected.dtype.kind not in "biuf" or actual.dtype.kind not in "biuf":
        return None
    actual, expected = np.atleast_1d(actual, expected)
    if not (np.isfinite(actual).all() and np.isfinite(expected).all()):
        return "NaN or infinity in other places than in the source: a lost epsilon, or an overflow"
    return next(_patterns(actual, expected), None)


def picture(actual: Array, expected: Array) -> list[list[float]]:
    """Returns a small grid of the worst errors: height by width for an image, otherwise rows by the last axis."""
    if actual.shape != expected.shape or expected.dtype.kind not in "biuf" or not expected.size:
        return []
    errors = np.atleast_2d(np.minimum(differences(actual, expected) / (largest(expected) or 1), 1e30))
    errors = errors.max(axis=(0, _channel_axis(errors.shape))) if errors.ndim == 4 else errors
    errors = errors.reshape(-1, errors.shape[-1])
    for axis, size in enumerate(errors.shape):
        errors = np.maximum.reduceat(errors, np.arange(0, size, -(-size // _PICTURE_CELLS)), axis=axis)
    return [[float(f"{error:.2g}") for error in row] for row in errors]


def _shape_cause(actual: tuple[int, ...], expected: tuple[int, ...]) -> str:
    shapes = f"the shape is {list(actual)} instead of {list(expected)}"
    if sorted(actual) == sorted(expected):
        return f"{shapes}: the axes are in another order"
    if len(actual) == len(expected) and all(abs(a - b) <= 2 for a, b in zip(actual, expected, strict=True)):
        return f"{shapes}: other padding, or a size that is rounded the other way"
    return shapes


def _channel_axis(shape: tuple[int, ...]) -> int:
    """Height and width are more alike than either is to the channels."""
    return 1 if abs(np.log(shape[2] / shape[3])) <= abs(np.log(shape[1] / shape[2])) else 3


def _patterns(actual: Array, expected: Array) -> Iterator[str]:
    """Yields a sentence for each pattern that fits, the most specific first."""
    worst, at = _worst_difference(actual, expected)
    if not worst:
        return
    bound, window = _EXPLAINED * worst, _window(actual.shape, at)
    permuted = _permutations(actual, expected, bound)
    channels = _channel_axis(actual.shape) if actual.ndim == 4 else None
    actual, expected = actual[window].astype(np.float64), expected[window].astype(np.float64)
    differs = np.abs(actual - expected) > bound
    yield from _limits(actual, expected, differs, bound)
    yield from permuted
    yield from _scalings(actual, expected, differs)
    if channels is not None:
        yield from _paddings(actual, expected, differs, bound, channels)
    summed_axes = {_axis_summing_to_one(actual), _axis_summing_to_one(expected)} - {None}
    if np.abs(expected).max() <= 1 and len(summed_axes) == 2:
        yield "the values sum to 1 along another axis: a softmax over the wrong axis"
    if (expected[differs] <= 0).all() and (actual[differs] <= 0).all() and (expected > 0).any():
        yield "only negative values differ: another activation, or another slope"


def _worst_difference(actual: Array, expected: Array) -> tuple[float, list[int]]:
    apart = differences(actual, expected)
    return float(apart.max()), [int(index) for index in np.unravel_index(apart.argmax(), apart.shape)]


def _window(shape: tuple[int, ...], centre: list[int]) -> tuple[slice, ...]:
    """Returns a part of at most `_MOST_VALUES` around one place."""
    sizes = list(shape)
    while math.prod(sizes) > _MOST_VALUES:
        sizes[sizes.index(max(sizes))] //= 2
    starts = np.clip(np.subtract(centre, np.floor_divide(sizes, 2)), 0, np.subtract(shape, sizes))
    return tuple(map(slice, starts, starts + sizes))


def _are_near(a: Array, b: Array, bound: float) -> bool:
    return a.shape == b.shape and bool(a.size) and bool(differences(a, b).max() <= bound)


def _limits(actual: Array, expected: Array, differs: Array, bound: float) -> Iterator[str]:
    for limited, free, which in ((expected, actual, "source"), (actual, expected, "target")):
        if _are_near(limited, np.minimum(free, limited.max()), bound) and np.ptp(free[differs]) > bound:
            yield f"only the {which} limits its values to {limited.max():.4g}: another activation, as ReLU for ReLU6"


def _permutations(actual: Array, expected: Array, bound: float) -> Iterator[str]:
    is_slight = float(expected.max()) - float(expected.min()) >= 100 * bound / _EXPLAINED  # sorting would hide it
    if is_slight or not _are_near(np.sort(actual, axis=None), np.sort(expected, axis=None), bound):
        return
    perms = permutations(range(actual.ndim)) if actual.ndim <= 4 else ()
    if any(_are_near(actual.transpose(perm).ravel(), expected.ravel(), bound) for perm in perms):
        yield "the same values with their axes exchanged: a lost or an extra transpose"
    yield "the same values in another order: a permutation, such as of channels or of concatenated parts"


def _paddings(actual: Array, expected: Array, differs: Array, bound: float, channels: int) -> Iterator[str]:
    spatial = [axis for axis in (1, 2, 3) if axis != channels]
    actual, expected, differs = (np.moveaxis(array, spatial, (0, 1)) for array in (actual, expected, differs))
    shortest = min(actual.shape[:2])
    margin = max(1, min(3, shortest // 4))
    if shortest > 2 and not differs[margin:-margin, margin:-margin].any():
        yield "only the borders differ: other padding, or another way to count it"
    for shift in ((1, 1), (-1, -1), (1, 0), (-1, 0), (0, 1), (0, -1)):
        if _are_near(np.roll(actual, shift, (0, 1))[2:-2, 2:-2], expected[2:-2, 2:-2], bound):
            yield "the image is shifted by one cell: the padding is on the other side"


def _scalings(actual: Array, expected: Array, differs: Array) -> Iterator[str]:
    """Looks for a scale or an offset, overall and then by channel. What a ReLU may have cut off is left out."""
    may_be_cut = min(actual.min(), expected.min()) == 0
    live = (actual != 0) & (expected != 0) if may_be_cut else np.ones(actual.shape, bool)
    if live.sum() < 4 or not differs[live].any():
        return
    channel_axes = sorted({1, actual.ndim - 1}) if actual.ndim > 1 else []
    for channel in (None, *channel_axes):
        yield from _linear_fits(actual, expected, live, channel)


def _linear_fits(actual: Array, expected: Array, live: Array, channel: int | None) -> Iterator[str]:
    """Fits actual = factor * expected + offset to the `live` values, for each index of the axis `channel`."""
    bound = _EXPLAINED * np.abs(actual - expected)[live].max()
    axes = tuple(axis for axis in range(actual.ndim) if axis != channel)
    counts = np.maximum(live.sum(axes, keepdims=True), 1)
    if counts.max() < 2:
        return

    def mean(values: Array) -> Array:
        return np.asarray((values * live).sum(axes, keepdims=True) / counts)

    def fits(fitted: Array) -> bool:
        return bool(np.abs(fitted - actual)[live].max() <= bound)

    offset = mean(actual - expected)
    if fits(expected + offset):
        what = "each channel is off by a constant" if channel else f"all values are off by {offset.item():.4g}"
        yield f"{what}: a lost or wrong bias, mean or epsilon"
    factor = mean(actual * expected) / np.maximum(mean(expected**2), 1e-300)
    if fits(expected * factor):
        what = "each channel is off by a constant factor" if channel else f"a constant factor of {factor.item():.4g}"
        yield f"{what}: a wrong scale, variance or epsilon"
    centred = expected - mean(expected)
    slope = mean((actual - mean(actual)) * expected) / np.maximum(mean(centred**2), 1e-300)
    if counts.max() > 3 and fits(slope * centred + mean(actual)):
        yield "the values are scaled and shifted: wrong statistics or a wrong epsilon in a normalization"


def _axis_summing_to_one(values: Array) -> int | None:
    return next((axis for axis in range(values.ndim) if np.allclose(values.sum(axis), 1, atol=1e-3)), None)
