"""Measures each part of a tensor on its own scale, so that large values do not excuse errors in small ones.

A part is a slice along any axis, such as a channel or a column, or all that lies far below a mask's huge values.
"""

import math

import numpy as np

from ...core.arrays import Array
from .tensor_error import differences, largest, sample_of

_HEADROOM = 10  # parts within this factor of each other share one scale
_FEWEST_VALUES = 4  # fewer may all be small by chance
_FLOOR = 1e-2
_GAP_BITS = 8


class PartScales:
    """How large the slices of one tensor are beside the whole, over all cases so far."""

    def __init__(self, *, has_floor: bool) -> None:
        """With `has_floor`, no scale is below a hundredth of the median slice's, nor of 1: a sigmoid's range."""
        self._has_floor = has_floor
        self._slices: dict[tuple[int, int], tuple[Array, int]] = {}
        """For each axis and its size: the largest share that each slice had, and how many values each has held."""

    def observe(self, expected: Array) -> None:
        """Takes in one result of the source."""
        if expected.dtype.kind != "f":
            return
        by_axis = _largest_by_slice(expected)
        if not (top := _top(by_axis)):
            return
        for axis, tops in enumerate(by_axis):
            shares, count = self._slices.get((axis, len(tops)), (np.zeros(len(tops)), 0))
            self._slices[axis, len(tops)] = np.maximum(shares, tops / top), count + expected.size // len(tops)

    def error(self, actual: Array, expected: Array, noise: Array | None = None) -> float:
        """Returns the worst error of a part that is much smaller than the whole, or 0 if there is none.

        A part whose differences are within its largest `noise` does not count.
        """
        if expected.dtype.kind != "f" or actual.dtype.kind not in "biuf" or actual.shape != expected.shape:
            return 0.0
        by_axis = _largest_by_slice(expected)
        if not (top := _top(by_axis)):
            return 0.0
        scales = {}
        for axis, tops in enumerate(by_axis):
            shares, count = self._slices.get((axis, len(tops)), (np.ones(len(tops)), 0))
            if count >= _FEWEST_VALUES and len(tops) > 1:
                scales[axis] = self._scales(np.maximum(shares * top, tops))
        worst = error_below_gaps(actual, expected, noise) if top >= 2.0**_GAP_BITS else 0.0
        if small := [axis for axis in scales if scales[axis].min() < top]:
            errors = _by_slice(differences(actual, expected))
            noises = None if noise is None else _by_slice(noise)
            for axis in small:
                counts = (scales[axis] < top) & (errors[axis] > (noises[axis] if noises else 0))
                worst = max(worst, float((errors[axis] / scales[axis]).max(initial=0, where=counts)))
        return worst

    def _scales(self, tops: Array) -> Array:
        """A dead slice, which has only ever held zeros, gets the median's scale."""
        median = np.median(tops[tops > 0])
        scales = _HEADROOM * np.where(tops > 0, tops, median)
        return np.asarray(np.maximum(scales, _FLOOR * max(median, 1.0)) if self._has_floor else scales)


def error_below_gaps(actual: Array, expected: Array, noise: Array | None = None) -> float:
    """Returns the worst error of the values that lie far below the largest, or 0 if there are none."""
    if expected.dtype.kind != "f" or actual.dtype.kind not in "biuf" or actual.shape != expected.shape:
        return 0.0
    if (top := largest(expected)) < 2.0**_GAP_BITS:
        return 0.0
    # More values only close gaps, so a sample that leaves none between 0 and the largest settles it.
    if not _scales_below_gaps(np.append(_magnitudes(sample_of(expected)), [0, top])):
        return 0.0
    worst, sizes = 0.0, _magnitudes(expected)
    for scale in _scales_below_gaps(sizes):
        below = sizes <= scale
        error = float(differences(actual, expected).max(initial=0, where=below))
        if noise is None or error > noise.max(initial=0, where=below):
            worst = max(worst, error / scale)
    return worst


def _magnitudes(tensor: Array) -> Array:
    sizes = np.abs(tensor, dtype=np.result_type(tensor, np.float32))
    return np.asarray(sizes if np.isfinite(sizes).all() else np.where(np.isfinite(sizes), sizes, 0))


def _by_slice(values: Array, function: np.ufunc = np.maximum) -> list[Array]:
    """Returns for each axis the maximum of each slice along it. The values are read twice, whatever their rank."""
    if values.ndim < 2:
        return [np.asarray(values, float)] * values.ndim
    half = values.ndim // 2
    first, last = range(half), range(half, values.ndim)
    return [tops for axes in (last, first) for tops in _by_slice(function.reduce(values, tuple(axes)), function)]


def _largest_by_slice(tensor: Array) -> list[Array]:
    """Returns for each axis the largest finite magnitude in each slice along it."""
    if not tensor.size:
        return []
    tops = list(map(np.maximum, _by_slice(tensor), map(np.negative, _by_slice(tensor, np.minimum))))
    return tops if math.isfinite(_top(tops)) else _by_slice(_magnitudes(tensor))


def _top(by_axis: list[Array]) -> float:
    return float(by_axis[0].max()) if by_axis else 0.0


def _scales_below_gaps(sizes: Array) -> list[float]:
    """Returns a scale for the values below each wide gap in magnitude, as between logits and a mask of -1e9.

    None is below 1, since what cancels leaves such a gap too.
    """
    exponents = np.flatnonzero(np.bincount(np.frexp(sizes.ravel())[1].clip(0)))
    return [2.0 ** int(exponent) for exponent in exponents[:-1][np.diff(exponents) > _GAP_BITS]]
