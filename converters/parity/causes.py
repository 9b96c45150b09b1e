"""What the pattern of an error says about its cause."""

from collections.abc import Iterator
from itertools import permutations

import numpy as np

from ..arrays import Array
from .compare import differences, largest

_EXPLAINED = 0.02  # the share of the difference that a pattern may leave unexplained
_PICTURE_CELLS = 64


def likely_cause(got: Array, wanted: Array) -> str | None:
    if got.shape != wanted.shape:
        return _shape_cause(got.shape, wanted.shape)
    if wanted.dtype.kind not in "biuf" or got.dtype.kind not in "biuf":
        return None
    got, wanted = np.atleast_1d(got.astype(np.float64), wanted.astype(np.float64))
    if not (np.isfinite(got).all() and np.isfinite(wanted).all()):
        return "NaN or infinity in other places than in the source: a lost epsilon, or an overflow"
    return next(_patterns(got, wanted), None)


def picture(got: Array, wanted: Array) -> list[list[float]]:
    """Height by width for an image, and otherwise rows by the last axis. Each cell has its worst error."""
    if got.shape != wanted.shape or wanted.dtype.kind not in "biuf" or not wanted.size:
        return []
    errors = np.atleast_2d(np.minimum(differences(got, wanted) / (largest(wanted) or 1), 1e30))
    errors = errors.max(axis=(0, _channel_axis(errors.shape))) if errors.ndim == 4 else errors
    errors = errors.reshape(-1, errors.shape[-1])
    for axis, size in enumerate(errors.shape):
        errors = np.maximum.reduceat(errors, np.arange(0, size, -(-size // _PICTURE_CELLS)), axis=axis)
    return [[float(f"{error:.2g}") for error in row] for row in errors]


def _shape_cause(got: tuple[int, ...], wanted: tuple[int, ...]) -> str:
    shapes = f"the shape is {list(got)} instead of {list(wanted)}"
    if sorted(got) == sorted(wanted):
        return f"{shapes}: the axes are in another order"
    if len(got) == len(wanted) and all(abs(a - b) <= 2 for a, b in zip(got, wanted, strict=True)):
        return f"{shapes}: other padding, or a size that is rounded the other way"
    return shapes


def _channel_axis(shape: tuple[int, ...]) -> int:
    """Height and width are more alike than either is to the channels."""
    return 1 if abs(np.log(shape[2] / shape[3])) <= abs(np.log(shape[1] / shape[2])) else 3


def _patterns(got: Array, wanted: Array) -> Iterator[str]:
    bound = _EXPLAINED * np.abs(got - wanted).max()
    differs = np.abs(got - wanted) > bound

    def is_near(a: Array, b: Array) -> bool:
        return a.shape == b.shape and bool(a.size) and bool(np.abs(a - b).max() <= bound)

    if not differs.any():
        return
    for limited, free, side in ((wanted, got, "source"), (got, wanted, "target")):
        if is_near(limited, np.minimum(free, limited.max())) and np.ptp(free[differs]) > bound:
            yield f"only the {side} limits its values to {limited.max():.4g}: another activation, as ReLU for ReLU6"
    if is_near(np.sort(got, axis=None), np.sort(wanted, axis=None)) and np.ptp(wanted) < 100 * bound / _EXPLAINED:
        for perm in permutations(range(got.ndim)) if got.ndim <= 4 else ():
            if is_near(got.transpose(perm).ravel(), wanted.ravel()):
                yield "the same values with their axes exchanged: a lost or an extra transpose"
        yield "the same values in another order: a permutation, such as of channels or of concatenated parts"
    yield from _scalings(got, wanted, bound)
    if got.ndim == 4:
        spatial = [axis for axis in (1, 2, 3) if axis != _channel_axis(got.shape)]
        got, wanted, differs = (np.moveaxis(array, spatial, (0, 1)) for array in (got, wanted, differs))
        margin = max(1, min(3, min(got.shape[:2]) // 4))
        if min(got.shape[:2]) > 2 and not differs[margin:-margin, margin:-margin].any():
            yield "only the borders differ: other padding, or another way to count it"
        for shift in ((1, 1), (-1, -1), (1, 0), (-1, 0), (0, 1), (0, -1)):
            if is_near(np.roll(got, shift, (0, 1))[2:-2, 2:-2], wanted[2:-2, 2:-2]):
                yield "the image is shifted by one cell: the padding is on the other side"
    if np.abs(wanted).max() <= 1 and len({_axis_summing_to_one(got), _axis_summing_to_one(wanted)} - {None}) == 2:
        yield "the values sum to 1 along another axis: a softmax over the wrong axis"
    if (wanted[differs] <= 0).all() and (got[differs] <= 0).all() and (wanted > 0).any():
        yield "only negative values differ: another activation, or another slope"


def _scalings(got: Array, wanted: Array, bound: float) -> Iterator[str]:
    """Fits got = factor * wanted + offset, leaving out what a ReLU may have cut off."""
    live = (got != 0) & (wanted != 0) if min(got.min(), wanted.min()) == 0 else np.ones(got.shape, bool)
    if live.sum() < 4 or not (np.abs(got - wanted)[live] > bound).any():
        return
    bound = _EXPLAINED * np.abs(got - wanted)[live].max()
    for channel in (None, *dict.fromkeys([1, got.ndim - 1] if got.ndim > 1 else [])):
        axes = tuple(axis for axis in range(got.ndim) if axis != channel)
        counts = np.maximum(live.sum(axes, keepdims=True), 1)
        if counts.max() < 2:
            continue

        def mean(values: Array, axes: tuple[int, ...] = axes, counts: Array = counts) -> Array:
            return np.asarray((values * live).sum(axes, keepdims=True) / counts)

        def fits(model: Array) -> bool:
            return bool(np.abs(model - got)[live].max() <= bound)

        offset, factor = mean(got - wanted), mean(got * wanted) / np.maximum(mean(wanted**2), 1e-300)
        slope = mean((got - mean(got)) * wanted) / np.maximum(mean((wanted - mean(wanted)) ** 2), 1e-300)
        if fits(wanted + offset):
            what = "each channel is off by a constant" if channel else f"all values are off by {offset.item():.4g}"
            yield f"{what}: a lost or wrong bias or mean"
        if fits(wanted * factor):
            what = (
                "each channel is off by a constant factor" if channel else f"a constant factor of {factor.item():.4g}"
            )
            yield f"{what}: a wrong scale, variance or epsilon"
        if counts.max() > 3 and fits(slope * (wanted - mean(wanted)) + mean(got)):
            yield "the values are scaled and shifted: wrong statistics or a wrong epsilon in a normalization"


def _axis_summing_to_one(values: Array) -> int | None:
    return next((axis for axis in range(values.ndim) if np.allclose(values.sum(axis), 1, atol=1e-3)), None)
