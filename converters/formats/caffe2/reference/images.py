"""Convolution, pooling, and the other operators on images."""

import itertools
import math
from typing import Any

import numpy as np

from ....core.arrays import Array
from ... import numpy_kernels as kernels
from .registry import Arguments, computes, in_either_order

_VALID, _SAME, _CAFFE = 1, 2, 3


def _per_axis(arg: Arguments, name: str, count: int, default: int, suffixes: str = "hw") -> list[int]:
    values = list(arg.get(f"{name}s", ()))
    if name in arg:
        values = (values + [arg[name]] * len(suffixes))[: len(suffixes)]
    elif all(f"{name}_{suffix}" in arg for suffix in suffixes):
        values += [arg[f"{name}_{suffix}"] for suffix in suffixes]
    return values or [default] * count


def _declared_pads(arg: Arguments, count: int) -> list[tuple[int, int]]:
    sides = _per_axis(arg, "pad", 2 * count, 0, "tlbr")
    return list(zip(sides[:count], sides[count:], strict=True))


def _pads(arg: Arguments, sizes: kernels.Ints, kernel: kernels.Ints, strides: kernels.Ints) -> list[tuple[int, int]]:
    pads, legacy = [], arg.get("legacy_pad", 0)
    for size, extent, stride, (head, tail) in zip(sizes, kernel, strides, _declared_pads(arg, len(sizes)), strict=True):
        if legacy == _VALID:
            head = tail = 0
        elif legacy == _SAME:
            needed = (math.ceil(size / stride) - 1) * stride + extent - size
            head, tail = int(needed / 2), max(needed - int(needed / 2), 0)
        elif legacy == _CAFFE:
            count = math.ceil((size + 2 * head - extent) / stride) + 1
            count -= head > 0 and (count - 1) * stride >= size + head
            tail = max((count - 1) * stride + extent - size - head, 0)
        pads.append((head, tail))
    return pads


@computes("Conv", "Conv1D", "Conv2D", "Conv3D")
@in_either_order
def conv(arg: Arguments, x: Array, filters: Array, bias: Array | None = None) -> Array:
    strides, dilations = (_per_axis(arg, name, x.ndim - 2, 1) for name in ("stride", "dilation"))
    pads = _pads(arg, x.shape[2:], filters.shape[2:], strides)
    return kernels.convolve(x, filters, bias, strides, pads, dilations, arg.get("group", 1))


@computes("ConvRelu")
def conv_relu(arg: Arguments, *inputs: Array) -> Any:
    return np.maximum(conv(arg, *inputs), 0)


@computes("ConvTranspose")
@in_either_order
def conv_transpose(arg: Arguments, x: Array, filters: Array, bias: Array | None = None) -> Array:
    strides, extra = _per_axis(arg, "stride", 2, 1), _per_axis(arg, "adj", 2, 0)
    pads = _declared_pads({} if arg.get("legacy_pad") else arg, 2)
    return kernels.convolve_transposed(x, filters, bias, strides, pads, (1, 1), arg.get("group", 1), extra)


def _pool_window(arg: Arguments, x: Array) -> tuple[kernels.Ints, kernels.Ints, kernels.Pads]:
    count = x.ndim - 2
    if arg.get("global_pooling"):
        return x.shape[2:], [1] * count, [(0, 0)] * count
    kernel, strides = _per_axis(arg, "kernel", count, 0), _per_axis(arg, "stride", count, 1)
    return kernel, strides, _pads(arg, x.shape[2:], kernel, strides)


@computes("MaxPool", "MaxPool1D", "MaxPool2D", "MaxPool3D")
@in_either_order
def max_pool(arg: Arguments, x: Array) -> Array:
    return kernels.max_pool(x, *_pool_window(arg, x))


@computes("AveragePool", "AveragePool1D", "AveragePool2D", "AveragePool3D")
@in_either_order
def average_pool(arg: Arguments, x: Array) -> Any:
    window = _pool_window(arg, x)
    cells = math.prod(window[0]) if arg.get("count_include_pad") else kernels.sum_pool(np.ones_like(x[:1, :1]), *window)
    return kernels.sum_pool(x, *window) / cells


@computes("PadImage")
@in_either_order
def pad_image(arg: Arguments, x: Array) -> Any:
    mode, pads = arg.get("mode", "constant"), _declared_pads(arg, 2)
    (top, bottom), (left, right) = ((max(-head, 0), min(tail, 0) or None) for head, tail in pads)
    filling = {"constant_values": arg.get("value", 0.0)} if mode == "constant" else {}
    return np.pad(x, np.maximum([(0, 0), (0, 0), *pads], 0), mode, **filling)[..., top:bottom, left:right]


@computes("ChannelShuffle")
@in_either_order
def channel_shuffle(arg: Arguments, x: Array) -> Array:
    return x[:, np.arange(x.shape[1]).reshape(arg.get("group", 1), -1).T.ravel()]


def _scales(arg: Arguments, scales: Array | None) -> Array:
    return np.array([arg.get("height_scale", 1), arg.get("width_scale", 1)] if scales is None else scales, np.float32)


@computes("ResizeNearest")
@in_either_order
def resize_nearest(arg: Arguments, x: Array, scales: Array | None = None) -> Array:
    for axis, scale in enumerate(_scales(arg, scales), 2):
        positions = np.arange(int(x.shape[axis] * scale), dtype=np.float32) / scale
        x = x.take(positions.astype(int), axis, mode="clip")
    return x


@computes("UpsampleNearest")
def upsample_nearest(arg: Arguments, x: Array) -> Array:
    return x.repeat(arg.get("scale", 2), -2).repeat(arg.get("scale", 2), -1)


def _interpolated(x: Array, positions: Array, axis: int) -> Any:
    """Returns `x` at these positions: linear between cells, and level beyond the first and the last."""
    positions = np.clip(positions, 0, x.shape[axis] - 1)
    low = positions.astype(int)
    share = (positions - low).astype(x.dtype).reshape(-1, *[1] * (x.ndim - 1 - axis))
    return x.take(low, axis) * (1 - share) + x.take(low + 1, axis, mode="clip") * share


@computes("UpsampleBilinear")
def upsample_bilinear(arg: Arguments, x: Array, scales: Array | None = None) -> Array:
    for axis, scale in enumerate(_scales(arg, scales), 2):
        x = _interpolated(x, np.linspace(0, x.shape[axis] - 1, int(x.shape[axis] * scale)), axis)
    return x


def _image_of(x: Array, region: Array) -> Any:
    number = int(region[0]) if len(region) == 5 else 0
    if not 0 <= number < len(x):
        raise ValueError(f"a region names image {number} of {len(x)}")
    return x[number]


@computes("RoIAlign")
@in_either_order
def roi_align(arg: Arguments, x: Array, regions: Array) -> Array:
    bins, is_aligned = (arg.get("pooled_h", 1), arg.get("pooled_w", 1)), bool(arg.get("aligned"))
    results = np.zeros((len(regions), x.shape[1], *bins), x.dtype)
    for index, region in enumerate(regions):
        left, top, right, bottom = region[-4:] * arg.get("spatial_scale", 1.0) - is_aligned / 2
        y = _image_of(x, region)
        for axis, start, end, count in ((1, top, bottom, bins[0]), (2, left, right, bins[1])):
            length = end - start if is_aligned else max(end - start, 1)
            samples = max(arg.get("sampling_ratio", -1), 0) or max(math.ceil(length / count), 1)
            positions = start + (np.arange(count * samples) + 0.5) * length / (count * samples)
            is_inside = ((positions >= -1) & (positions <= y.shape[axis])).reshape(-1, *[1] * (2 - axis))
            y = _interpolated(y, positions, axis) * is_inside
            y = y.reshape(*y.shape[:axis], count, samples, *y.shape[axis + 1 :]).mean(axis + 1)
        results[index] = y
    return results


@computes("RoIPool")
@in_either_order
def roi_pool(arg: Arguments, x: Array, regions: Array) -> Array:
    def cells(start: int, end: int, count: int) -> list[slice]:
        step = np.float32(max(end - start + 1, 1)) / count
        bounds = ((start + math.floor(step * i), start + math.ceil(step * (i + 1))) for i in range(count))
        return [slice(max(first, 0), max(last, 0)) for first, last in bounds]

    height, width = arg.get("pooled_h", 1), arg.get("pooled_w", 1)
    results = np.zeros((len(regions), x.shape[1], height * width), x.dtype)
    for index, region in enumerate(regions):
        corners = region[1:] * arg.get("spatial_scale", 1.0)
        left, top, right, bottom = np.trunc(corners + np.copysign(0.5, corners)).astype(int).tolist()
        for place, cell in enumerate(itertools.product(cells(top, bottom, height), cells(left, right, width))):
            if (patch := _image_of(x, region)[(..., *cell)]).size:
                results[index, :, place] = patch.max((1, 2))
    return results.reshape(len(regions), -1, height, width)
