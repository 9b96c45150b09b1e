"""Resizing images.

Where ONNX's Resize would round a coordinate differently from TensorFlow, the samples are taken explicitly.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from ....core.arrays import Array
from ....core.limits import MAX_IMPLIED_BYTES, check_tensor
from ....graph import Builder, Value, constant, dims, dtype, ints, is_constant, static_dim
from ....graph.sizes import ratio
from ....graph.values import is_static
from .operands import FLOAT32, INT64, Size, elements, joined, scalar, size_of, vector
from .registry import lowers

_CUBIC_STEPS = 1024  # TensorFlow looks its cubic weights up in a table of this many
_MOST_EXACT_REPEATS = 32  # with larger factors, TensorFlow's coordinates can round down to the pixel before
_RESIZED_BY_RUNTIMES = ("float16", "float32", "int8", "uint8", "int32")


def _resized(
    op: Builder, x: Value, size: Value, align_corners: bool, half_pixel_centers: bool, **settings: Any
) -> Value:
    mode = "align_corners" if align_corners else "half_pixel" if half_pixel_centers else "asymmetric"
    factors, x = _factors(op, x, size), op.relayout(x, "NHWC", "NCHW")
    scales = [1.0, 1.0, *map(float, factors)] if all(factors) else None
    sizes = None if scales else joined(op, [size_of(op, x, 0), size_of(op, x, 1), *elements(op, size)])
    return op.relayout(
        op.Resize(x, None, scales, sizes, coordinate_transformation_mode=mode, **settings), "NCHW", "NHWC"
    )


def _factors(op: Builder, x: Value, size: Value) -> list[int]:
    """How many times larger the height and the width become, or 0 where that is no known whole number."""
    output_sizes = op.contents(vector(op, size)) or [None, None]
    return [ratio(new, old) or 0 for new, old in zip(output_sizes, dims(x)[1:3], strict=True)]


@lowers("ResizeBilinear")
def bilinear(
    op: Builder, x: Value, size: Value, *, align_corners: bool = False, half_pixel_centers: bool = False
) -> Value:
    return _resized(op, op.cast(x, FLOAT32), size, align_corners, half_pixel_centers, mode="linear")


@lowers("ResizeNearestNeighbor")
def nearest(
    op: Builder, x: Value, size: Value, *, align_corners: bool = False, half_pixel_centers: bool = False
) -> Value:
    """A coordinate that falls exactly between two pixels goes by how float32 rounds it."""
    repeats = not align_corners and all(0 < factor <= _MOST_EXACT_REPEATS for factor in _factors(op, x, size))
    if repeats and dtype(x).name in _RESIZED_BY_RUNTIMES:
        return _resized(op, x, size, False, False, mode="nearest", nearest_mode="floor")
    for axis, new in enumerate(elements(op, size), 1):
        old = size_of(op, x, axis)
        if new != old:
            x = op.Gather(x, _nearest_pixels(op, old, new, align_corners, half_pixel_centers), axis=axis)
    return x


def _nearest_pixels(op: Builder, old: Size, new: Size, align_corners: bool, half_pixel_centers: bool) -> Value:
    before, after = (scalar(op, op.cast(joined(op, [size]), FLOAT32)) for size in (old, new))
    positions = op.cast(op.Range(0, scalar(op, joined(op, [new])), 1), FLOAT32)
    if align_corners:
        exact = op.Mul(positions, op.Div(op.Sub(before, 1), op.Max(op.Sub(after, 1), 1)))
        pixels = op.Sub(op.Floor(op.Mul(exact, 2)), op.Floor(exact))  # rounds a half up, with no error of its own
    else:
        pixels = op.Floor(op.Mul(op.Add(positions, 0.5) if half_pixel_centers else positions, op.Div(before, after)))
    return op.cast(op.Min(pixels, op.Sub(before, 1)), INT64)


@lowers("ResizeBicubic")
def bicubic(
    op: Builder, x: Value, size: Value, *, align_corners: bool = False, half_pixel_centers: bool = False
) -> Value:
    x, sharpness = op.cast(x, FLOAT32), -0.5 if half_pixel_centers else -0.75
    if not align_corners and all(factor and _CUBIC_STEPS // 2 % factor == 0 for factor in _factors(op, x, size)):
        settings = {"cubic_coeff_a": sharpness, "exclude_outside": int(half_pixel_centers)}
        return _resized(op, x, size, False, half_pixel_centers, mode="cubic", **settings)

    def weights(old: int, new: int) -> Array:
        taps, shares = map(constant, _cubic_taps(op, old, new, sharpness, align_corners, half_pixel_centers))
        matrix = np.zeros((new, old))
        np.add.at(matrix, (np.arange(new)[:, None], taps), shares)
        return matrix

    if is_constant(size) and is_static(dims(x)[1:3]):
        return _resampled(op, x, size, weights)
    for axis, new in enumerate(elements(op, size), 1):
        taps, shares = _cubic_taps(op, size_of(op, x, axis), new, sharpness, align_corners, half_pixel_centers)
        weighted = op.Mul(op.Gather(x, taps, axis=axis), op.Unsqueeze(shares, list(range(2, 5 - axis))))
        x = op.ReduceSum(weighted, [axis + 1], keepdims=0)
    return x


def _cubic_taps(
    op: Builder, old: Size, new: Size, sharpness: float, align_corners: bool, half_pixel_centers: bool
) -> tuple[Value, Value]:
    """Returns the four pixels that each result reads along one axis, and their weights."""
    before, after = (scalar(op, op.cast(joined(op, [size]), FLOAT32)) for size in (old, new))
    last, shift = op.Sub(before, 1), 0.5 * half_pixel_centers
    step = op.Div(last, op.Max(op.Sub(after, 1), 1)) if align_corners else op.Div(before, after)
    positions = op.Unsqueeze(op.cast(op.Range(0, scalar(op, joined(op, [new])), 1), FLOAT32), [1])
    centres = op.Sub(op.Mul(op.Add(positions, shift), step), shift)
    taps = op.Add(op.Floor(centres), np.arange(-1, 3, dtype=FLOAT32))
    distance = op.Abs(op.Sub(taps, op.Div(op.Round(op.Mul(centres, _CUBIC_STEPS)), _CUBIC_STEPS)))
    near = op.Add(op.Mul(op.Sub(op.Mul(distance, sharpness + 2), sharpness + 3), op.Mul(distance, distance)), 1)
    far = op.Mul(op.Mul(op.Sub(distance, 1), sharpness), op.Pow(op.Sub(distance, 2), 2.0))
    shares, inside = op.Where(op.LessOrEqual(distance, 1), near, far), op.Min(op.Max(taps, 0), last)
    if half_pixel_centers:  # a tap beyond the edge is left out; otherwise it reads the edge
        shares = op.Where(op.Equal(inside, taps), shares, 0)
        shares = op.Div(shares, op.ReduceSum(shares, [1]))
    return op.cast(inside, INT64), shares


@lowers("ResizeArea")
def area(op: Builder, x: Value, size: Value, *, align_corners: bool = False) -> Value:
    """Each result is the mean over the stretch that it covers. Beyond the edge, the last pixel goes on."""

    def weights(old: int, new: int) -> Array:
        step = float(_step(old, new, align_corners))
        starts, edges = np.arange(new)[:, None] * step, np.append(np.arange(old), np.inf)
        return np.diff(edges.clip(starts, starts + step)) / step

    return _resampled(op, op.cast(x, FLOAT32), size, weights)


def _step(old: int, new: int, align_corners: bool) -> np.float32:
    spare = int(align_corners and new > 1)
    return np.float32(old - spare) / np.float32(new - spare)


def _resampled(op: Builder, x: Value, size: Value, weights: Callable[[int, int], Array]) -> Value:
    """Multiplies by a matrix of weights for the rows, and one for the columns."""
    sizes = [(static_dim(x, axis), new) for axis, new in enumerate(ints(size), 1)]
    for pair in sizes:
        check_tensor("its table of weights", pair, 8, MAX_IMPLIED_BYTES)
    rows, columns = (weights(*pair).astype(FLOAT32) for pair in sizes)
    return op.relayout(op.MatMul(op.MatMul(rows, op.relayout(x, "NHWC", "NCHW")), columns.T), "NCHW", "NHWC")


@lowers("AdjustContrastv2")
def adjust_contrast(op: Builder, x: Value, factor: Value) -> Value:
    mean = op.ReduceMean(x, [-3, -2])
    return op.Add(op.Mul(op.Sub(x, mean), op.cast(factor, dtype(x))), mean)
