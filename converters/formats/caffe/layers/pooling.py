"""Pooling. Caffe rounds sizes up; here that is extra padding at the end, which every runtime reads alike."""

from dataclasses import replace

import numpy as np

from ....core.errors import InputError, UnsupportedError
from ....graph import Builder, Ints, Value, Window, dims, rank, static_dim
from ....graph.values import GIVE_SHAPES, is_static
from ..sizes import image_dims, measured
from ..store import LayerContext
from .convolution import EDGE_PADS, edge_pads, per_axis
from .registry import lowers


@lowers("Pooling", ignores=EDGE_PADS)
def pooling(
    op: Builder,
    x: Value,
    *,
    layer: LayerContext,
    result_count: int,
    pool: str = "MAX",
    kernel_size: int | None = None,
    kernel_h: int | None = None,
    kernel_w: int | None = None,
    stride: int | None = None,
    stride_h: int | None = None,
    stride_w: int | None = None,
    pad: int | None = None,
    pad_h: int | None = None,
    pad_w: int | None = None,
    kernel_size_per_axis: Ints = (),
    stride_per_axis: Ints = (),
    pad_per_axis: Ints = (),
    global_pooling: bool = False,
    round_mode: str = "CEIL",
    ceil_mode: bool = True,
    avg_include_pad: bool = True,
) -> list[Value]:
    """A MAX pooling's second top tells where in its plane each maximum lay."""
    if rank(x) != 5 or result_count > 1:
        image_dims(x)
    count = rank(x) - 2
    kernel = per_axis("kernel", count, kernel_size_per_axis or _listed(kernel_size), kernel_h, kernel_w, 0)
    strides = per_axis("stride", count, stride_per_axis or _listed(stride), stride_h, stride_w, 1)
    pads = per_axis("pad", count, pad_per_axis or _listed(pad), pad_h, pad_w, 0)
    pads = edge_pads(layer.source.message.pooling_param, pads)
    if global_pooling:
        if any(kernel) or any(pads) or max(strides) > 1:
            raise InputError("global_pooling goes with no kernel, stride or pad")
        if result_count == 1 and pool != "STOCHASTIC":
            return [op.GlobalMaxPool(x) if pool == "MAX" else op.GlobalAveragePool(x)]
        kernel = tuple(static_dim(x, axis) for axis in range(2, rank(x)))
    window = Window.make(kernel, strides, pads=pads)
    rounds_up = ceil_mode and round_mode == "CEIL"
    return _pool(op, x, pool, window, rounds_up, avg_include_pad, result_count > 1, layer.dialect.is_intel)


def _listed(size: int | None) -> list[int]:
    return [] if size is None else [size]


def _pool(
    op: Builder,
    x: Value,
    method: str,
    window: Window,
    rounds_up: bool = True,
    counts_pad: bool = True,
    masks: bool = False,
    is_intel: bool = False,
) -> list[Value]:
    if window.may_see_only_padding:
        raise InputError("its kernel must be larger than its pad, and its stride positive")
    is_padded, zeros = any(window.before + window.after), (0,) * len(window.kernel)
    drops_last = is_padded or (is_intel and 1 in window.kernel)
    whole = window.rounded_up(dims(x)[2:], drops_last=drops_last) if rounds_up else window
    extra = tuple(padded - pad for padded, pad in zip(whole.after, window.after, strict=True))
    if whole.may_see_only_padding and (method != "MAX" or masks):
        advice = "" if is_static(dims(x)[2:]) else f"; {GIVE_SHAPES}"
        raise UnsupportedError(f"its last window may lie outside the image, where Caffe's result is undefined{advice}")
    if method == "MAX":
        if whole.may_see_only_padding:
            lowest = op.Pad(x, [0, 0, *zeros, 0, 0, *extra], np.finfo(np.float32).min)
            return [op.MaxPool(lowest, **window.attributes())]
        return _max_with_mask(op, x, whole) if masks else [op.MaxPool(x, **whole.attributes())]
    if method == "STOCHASTIC":  # in a TEST net, each number is weighted by itself
        squares, sums = (op.AveragePool(t, **whole.attributes(), count_include_pad=1) for t in (op.Mul(x, x), x))
        return [op.Div(squares, op.Add(sums, np.finfo(np.float32).tiny))]
    counts_pad = counts_pad and is_padded
    if counts_pad and any(extra):  # the declared padding counts in an average, but the overhang does not
        padded = op.Pad(x, [0, 0, *window.before, 0, 0, *window.after])
        return [op.AveragePool(padded, **replace(window, before=zeros, after=extra).attributes())]
    return [op.AveragePool(x, **whole.attributes(), count_include_pad=int(counts_pad))]


def _max_with_mask(op: Builder, x: Value, window: Window) -> list[Value]:
    y, places = op.several("MaxPool", 2, x, **window.attributes())
    plane = op.Mul(measured(op, x, 2, 3), measured(op, x, 3))
    return [y, op.cast(op.Mod(places, plane), np.float32)]


@lowers("SPP")
def spatial_pyramid(op: Builder, x: Value, *, pyramid_height: int, pool: str = "MAX") -> Value:
    image_dims(x)
    levels = []
    for level in range(pyramid_height):
        bins, sizes = 2**level, (static_dim(x, 2), static_dim(x, 3))
        kernel = [-(-size // bins) for size in sizes]
        pads = [(cell * bins - size + 1) // 2 for cell, size in zip(kernel, sizes, strict=True)]
        levels += _pool(op, x, pool, Window.make(kernel, kernel, pads=pads * 2))
    return levels[0] if pyramid_height == 1 else op.Concat(*map(op.Flatten, levels), axis=1)


@lowers("ROIPooling")
def roi_pooling(
    op: Builder, x: Value, rois: Value, *, pooled_h: int, pooled_w: int, spatial_scale: float = 1.0
) -> Value:
    """Each region is a row of image, x1, y1, x2, y2."""
    image_dims(x)
    rows = op.Reshape(rois, [0, 5])
    return op.MaxRoiPool(x, rows, pooled_shape=(pooled_h, pooled_w), spatial_scale=spatial_scale)
