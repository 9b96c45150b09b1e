"""Measures the error of a quantized layer, in steps of its quantization.

Correct kernels round in their own ways, so a few values may be one step off. A wrong scale or zero point moves some
further, or most of them.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ...core.arrays import Array
from .tensor_error import differences, largest

_EIGHT_BITS = 255
_MOST_TIPPED = 0.35  # the mean of two values is a tie half of the time, and half of those may fall either way
_FEWEST_LEVELS = 3
_MOST_LEVELS = 1 << 16


@dataclass
class Tipped:
    """Counts the values of one tensor that are a step off, over all cases: one case of a small tensor shows little."""

    off: int = 0
    total: int = 0

    def add(self, steps: Array, is_tie: Callable[[], Array | bool]) -> None:
        """Takes in one case's differences, in steps. Where many are off, those that a tie explains do not count."""
        is_off = steps > 0.5
        if np.count_nonzero(is_off) > _MOST_TIPPED * steps.size:
            is_off &= np.logical_not(is_tie())
        self.off += int(np.count_nonzero(is_off))
        self.total += steps.size

    @property
    def is_too_many(self) -> bool:
        return self.off > _MOST_TIPPED * self.total + 1.5 * math.sqrt(self.total)


def grid_step(actual: Array, expected: Array) -> float | None:
    """Returns the step of the grid that both tensors lie on, or None if they share none."""
    if expected.dtype.kind in "iu":
        return 1.0
    values = np.union1d(actual, expected).astype(float)
    least = largest(values) / _MOST_LEVELS / 2
    gaps = np.diff(values)
    gaps = gaps[gaps > least]
    if not gaps.size or not np.isfinite(gaps).all() or gaps.min() > largest(values) / _FEWEST_LEVELS:
        return None
    multiples = gaps / gaps.min()
    is_grid = np.abs(multiples - multiples.round()).max() < 0.05 and gaps.min() > 1.9 * least
    return float(gaps.min()) if is_grid else None


def eight_bit_step(expected: Array) -> float:
    """Returns the step that 8 bits would have over the tensor's range, which includes zero."""
    finite = expected[np.isfinite(expected)]
    return (float(finite.max(initial=0)) - float(finite.min(initial=0))) / _EIGHT_BITS


def steps_apart(actual: Array, expected: Array, step: float) -> Array:
    """Returns each difference, in steps."""
    return np.asarray(differences(actual, expected) / (step or np.finfo(np.float32).tiny))


def is_systematic(actual: Array, expected: Array) -> bool:
    """True if the differences are mostly one factor or one offset, which rounding does not give."""
    exact = expected.astype(float).ravel()
    apart = actual.astype(float).ravel() - exact
    if np.count_nonzero(apart) < 4:
        return False
    least_cosine = float(np.clip(4 / math.sqrt(apart.size), 0.7, 0.99))
    return any(
        abs(apart @ pattern) > least_cosine * np.linalg.norm(apart) * np.linalg.norm(pattern)
        for pattern in (exact, np.ones_like(exact))
    )
