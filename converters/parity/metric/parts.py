"""Measures each part of a tensor on its own scale, so that large values do not excuse errors in small ones.

A part is a slice along any axis, such as a channel or a column, or all that lies far below a mask's huge values.
"""

import numpy as np

from ...core.arrays import Array
from .tensor_error import differences, largest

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
        sizes = _magnitudes(expected)
        if not (top := sizes.max(initial=0)):
            return
        for axis, length in enumerate(sizes.shape):
            shares, count = self._slices.get((axis, length), (np.zeros(length), 0))
            self._slices[axis, length] = np.maximum(shares, _by_slice(sizes, axis) / top), count + sizes.size // length

    def error(self, actual: Array, expected: Array, noise: Array | None = None) -> float:
        """Returns the worst error of a part that is much smaller than the whole, or 0 if there is none.

        A part whose differences are within its largest `noise` does not count.
        """
        if expected.dtype.kind != "f" or actual.dtype.kind not in "biuf" or actual.shape != expected.shape:
            return 0.0
        apart, sizes = differences(actual, expected), _magnitudes(expected)
        top = float(sizes.max(initial=0))
        if not top or not apart.any():
            return 0.0
        worst = 0.0
        for axis, length in enumerate(sizes.shape):
            shares, count = self._slices.get((axis, length), (np.ones(length), 0))
            if count >= _FEWEST_VALUES and length > 1:
                scales = self._scales(np.maximum(shares * top, _by_slice(sizes, axis)))
                errors = _by_slice(apart, axis)
                counts = (scales < top) & (errors > (0 if noise is None else _by_slice(noise, axis)))
                worst = max(worst, float((errors / scales).max(initial=0, where=counts)))
        return max(worst, error_below_gaps(actual, expected, noise))

    def _scales(self, tops: Array) -> Array:
        """A dead slice, which has only ever held zeros, gets the median's scale."""
        median = np.median(tops[tops > 0])
        scales = _HEADROOM * np.where(tops > 0, tops, median)
        return np.asarray(np.maximum(scales, _FLOOR * max(median, 1.0)) if self._has_floor else scales)


def error_below_gaps(actual: Array, expected: Array, noise: Array | None = None) -> float:
    """Returns the worst error of the values that lie far below the largest, or 0 if there are none."""
    if expected.dtype.kind != "f" or actual.dtype.kind not in "biuf" or actual.shape != expected.shape:
        return 0.0
    if largest(expected) < 2.0**_GAP_BITS:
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


def _by_slice(values: Array, axis: int) -> Array:
    return np.asarray(values.max(axis=tuple(other for other in range(values.ndim) if other != axis)), float)


def _scales_below_gaps(sizes: Array) -> list[float]:
    """Returns a scale for the values below each wide gap in magnitude, as between logits and a mask of -1e9.

    None is below 1, since what cancels leaves such a gap too.
    """
    exponents = np.flatnonzero(np.bincount(np.frexp(sizes.ravel())[1].clip(0)))
    return [2.0 ** int(exponent) for exponent in exponents[:-1][np.diff(exponents) > _GAP_BITS]]
