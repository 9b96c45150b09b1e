"""Measures how far one tensor is from another."""

import math

import numpy as np

from ...core.arrays import Array
from ...core.options import ParityOptions
from .detections import COLUMNS, detected_rows, row_distance

_CHUNK = 1 << 16  # values whose temporaries stay in the cache


def error_of(
    actual: Array, expected: Array, slack: float = 0.0, least_scale: float = 0.0, *, are_detections: bool = False
) -> float:
    """Returns the largest difference beyond `slack`, as a share of the largest expected value or `least_scale`.

    Shapes, integers, and the places of NaN and infinity must be the same: otherwise the error is infinite.
    """
    error = _error(actual, expected, slack, least_scale)
    if are_detections and actual.shape[-1:] == expected.shape[-1:] == (COLUMNS,) and actual.ndim == expected.ndim:
        rows = detected_rows(expected)
        return min(_share(row_distance(detected_rows(actual), rows), largest(rows[:, 2:])), error)
    return error


def mean_error(actual: Array, expected: Array) -> float:
    """Returns the mean difference, as a share of the largest expected value."""
    if actual.shape != expected.shape:
        return math.inf
    return _share(float(differences(actual, expected).mean()), largest(expected))


def differences(actual: Array, expected: Array) -> Array:
    """Returns each absolute difference: 0 where both hold the same NaN or infinity, infinite where one does."""
    dtype = np.result_type(actual, expected, np.float32)
    with np.errstate(all="ignore"):
        apart: Array = np.asarray(np.subtract(actual, expected, dtype=dtype))
        np.abs(apart, out=apart)
    if np.isfinite(apart).all():
        return apart
    same = (actual == expected) | (np.isnan(actual) & np.isnan(expected))
    return np.where(same, 0, np.where(np.isnan(apart), np.inf, apart))


def largest_difference(actual: Array, expected: Array) -> float:
    """Returns the largest of the `differences`, without holding them all."""
    if expected.size <= _CHUNK:
        return float(differences(actual, expected).max(initial=0))
    chunks = np.nditer([actual, expected], ["external_loop", "buffered"], buffersize=_CHUNK)
    return max(float(differences(*pair).max()) for pair in chunks)


def largest(tensor: Array) -> float:
    """Returns the largest finite magnitude."""
    if tensor.dtype.kind == "f" and math.isfinite(top := float(max(tensor.max(initial=0), -tensor.min(initial=0)))):
        return top
    sizes = np.abs(tensor if tensor.dtype.kind in "fc" else tensor.astype(float))
    return float(sizes.max(initial=0, where=np.isfinite(sizes)))


def is_uniform(tensor: Array) -> bool:
    """True if the tensor holds fewer than two different finite values."""
    if tensor.size > _CHUNK and not is_uniform(sample_of(tensor)):
        return False
    if tensor.dtype.kind != "f":
        return bool((tensor.ravel() == tensor.ravel()[:1]).all())
    is_finite = np.isfinite(tensor)
    where = True if is_finite.all() else is_finite
    return bool(tensor.min(initial=np.inf, where=where) >= tensor.max(initial=-np.inf, where=where))


def sample_of(tensor: Array) -> Array:
    """Returns about a thousand of a tensor's values, from all over it."""
    return np.asarray(tensor.flat[:: tensor.size // 1021 | 1])


def _error(actual: Array, expected: Array, slack: float, least_scale: float) -> float:
    if actual.shape != expected.shape:
        return math.inf
    if expected.dtype.kind in "OSU" or actual.dtype.kind in "OSU":
        return 0.0 if _encoded(actual) == _encoded(expected) else math.inf
    if expected.dtype.kind in "biu":
        return 0.0 if np.array_equal(actual, expected) else math.inf
    return _share(largest_difference(actual, expected) - slack, max(largest(expected), least_scale))


def _encoded(texts: Array) -> list[object]:
    """TensorFlow gives text as bytes, and ONNX Runtime as str."""
    return [text.encode() if isinstance(text, str) else text for text in texts.ravel().tolist()]


def _share(difference: float, scale: float) -> float:
    return 0.0 if difference <= 0 else difference / scale if scale else math.inf


def tolerance_of(options: ParityOptions) -> float:
    """Returns the user's tolerance, or the default."""
    return 1e-4 if options.tolerance is None else options.tolerance
