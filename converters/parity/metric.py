"""How far one tensor is from another."""

import math

import numpy as np

from ..core.arrays import Array
from ..core.options import ParityOptions

_DETECTION_COLUMNS = 7  # image, label, score and four corners


def error_of(actual: Array, wanted: Array, slack: float = 0.0, least_scale: float = 0.0) -> float:
    """The largest difference beyond `slack`, as a share of the largest wanted value or else of `least_scale`.

    Shapes, integers, and the places of NaN and infinity must be the same: otherwise the error is infinite.
    """
    error = _error(actual, wanted, slack, least_scale)
    if are_detections(actual) and are_detections(wanted):
        return min(_detection_error(found(actual), found(wanted)), error)
    return error


def mean_error(actual: Array, wanted: Array) -> float:
    if actual.shape != wanted.shape:
        return math.inf
    return _share(float(differences(actual, wanted).mean()), largest(wanted))


def differences(actual: Array, wanted: Array) -> Array:
    """Absolute, elementwise. Zero where both hold the same NaN or infinity; infinite where only one does."""
    kind = np.result_type(actual, wanted, np.float32)
    with np.errstate(all="ignore"):
        apart: Array = np.abs(np.subtract(actual, wanted, dtype=kind))
    if np.isfinite(apart).all():
        return apart
    same = (actual == wanted) | (np.isnan(actual) & np.isnan(wanted))
    return np.where(same, 0, np.where(np.isnan(apart), np.inf, apart))


def largest(tensor: Array) -> float:
    """The largest finite magnitude."""
    sizes = np.abs(tensor if tensor.dtype.kind in "fc" else tensor.astype(float))
    return float(sizes.max(initial=0, where=np.isfinite(sizes)))


def is_uniform(tensor: Array) -> bool:
    """Whether it holds fewer than two different finite values."""
    finite = tensor[np.isfinite(tensor)] if tensor.dtype.kind == "f" else tensor.ravel()
    return bool((finite == finite[:1]).all())


def are_detections(tensor: Array) -> bool:
    """SSD's rows, whose order and padding carry no meaning."""
    has_their_shape = tensor.ndim == 4 and tensor.shape[:2] == (1, 1) and tensor.shape[3] == _DETECTION_COLUMNS
    if tensor.dtype.kind != "f" or not has_their_shape:
        return False
    image, label, score = tensor[0, 0, :, :3].T
    is_padding = score <= 0
    whole = np.stack([image, label])
    return bool((whole == np.round(whole)).all() and (score <= 1).all() and np.isin(score[is_padding], (0, -1)).all())


def found(detections: Array) -> Array:
    rows = detections.reshape(-1, _DETECTION_COLUMNS)
    real: Array = rows[rows[:, 2] > 0]
    return real


def _error(actual: Array, wanted: Array, slack: float, least_scale: float) -> float:
    if actual.shape != wanted.shape:
        return math.inf
    if wanted.dtype.kind in "biuOSU" or actual.dtype.kind in "OSU":
        return 0.0 if np.array_equal(actual, wanted) else math.inf
    return _share(float(differences(actual, wanted).max(initial=0)) - slack, max(largest(wanted), least_scale))


def _share(difference: float, scale: float) -> float:
    return 0.0 if difference <= 0 else difference / scale if scale else math.inf


def _detection_error(actual: Array, wanted: Array) -> float:
    if len(actual) != len(wanted):
        return math.inf
    worst, free = 0.0, np.ones(len(actual), bool)
    for row in wanted:
        alike = free & (actual[:, :2] == row[:2]).all(axis=1)
        distances = np.where(alike, differences(actual[:, 2:], row[2:]).max(axis=1), np.inf)
        free[distances.argmin()] = False
        worst = max(worst, float(distances.min()))
    return _share(worst, largest(wanted[:, 2:]))


def tolerance_of(options: ParityOptions) -> float:
    """Returns the user's tolerance, or the default."""
    return 1e-4 if options.tolerance is None else options.tolerance
