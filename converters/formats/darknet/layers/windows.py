"""Pooling and resampling."""

import numpy as np

from ....core.errors import InputError, UnsupportedError
from ....graph import Builder, Ints, Value, Window, dims, static_dim
from .registry import as_image, lowers


def blur(op: Builder, x: Value, antialiasing: int, strides: Ints) -> Value:
    """Applies the fixed, strided filter of `antialiasing`: none for 0, a 2 x 2 box for 2, else a 3 x 3 binomial."""
    if not antialiasing:
        return x
    taps, pad = ([1 / 2, 1 / 2], 0) if antialiasing == 2 else ([1 / 4, 1 / 2, 1 / 4], 1)
    channels = static_dim(x, 1)
    kernel = np.broadcast_to(np.outer(taps, taps).astype(np.float32), (channels, 1, len(taps), len(taps)))
    return op.Conv(x, kernel, group=channels, **Window.make([len(taps)] * 2, strides, pads=[pad] * 4).attributes())


def _window(x: Value, size: int, strides: Ints | None, padding: int) -> Window:
    """`padding` is that of both sides together, and its odd cell goes at the end."""
    before, steps = padding // 2, strides or (1, 1)
    after = []
    for length, step in zip(dims(x)[2:], steps, strict=True):  # the padding that no window reaches is left out
        unreached = (length + padding - size) % step if isinstance(length, int) else 0
        after.append(max(padding - before - unreached, 0))
    window = Window.make([size] * 2, steps, pads=[before, before, *after])
    if window.may_see_only_padding:
        raise UnsupportedError(f"with padding={padding}, a window of size {size} sees nothing but padding")
    return window


@lowers("maxpool")
def maxpool(op: Builder, x: Value, *, size: int, strides: Ints, padding: int, antialiasing: int, maxpool_depth: int,
            out_channels: int) -> Value:  # fmt: skip
    x = as_image(op, x)
    if maxpool_depth:
        if out_channels == 1:
            return op.ReduceMax(x, [1])
        count = static_dim(x, 1) // out_channels
        return op.Max(*op.several("Split", count, x, [out_channels] * count, axis=1))
    y = op.MaxPool(x, **_window(x, size, None if antialiasing else strides, padding).attributes())
    return blur(op, y, antialiasing, strides)


@lowers("local_avgpool")
def local_avgpool(op: Builder, x: Value, *, size: int, strides: Ints, padding: int) -> Value:
    x = as_image(op, x)
    return op.AveragePool(x, count_include_pad=0, **_window(x, size, strides, padding).attributes())


@lowers("avgpool")
def avgpool(op: Builder, x: Value) -> Value:
    return op.GlobalAveragePool(as_image(op, x))


@lowers("upsample")
def upsample(op: Builder, x: Value, *, stride: int, scale: float) -> Value:
    """A negative stride sums blocks of that size."""
    x = as_image(op, x)
    if stride < 0:
        y, scale = op.AveragePool(x, **Window.make([-stride] * 2, [-stride] * 2).attributes()), scale * stride**2
    else:
        method = {"mode": "nearest", "coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}
        y = op.Resize(x, None, [1, 1, stride, stride], **method)
    return y if scale == 1 else op.Mul(y, scale)


@lowers("crop")
def crop(op: Builder, x: Value, *, crop_height: int, crop_width: int, noadjust: int) -> Value:
    """Takes the middle, and maps 0..1 to -1..1."""
    x = as_image(op, x)
    for axis, size in ((2, crop_height), (3, crop_width)):
        if (spare := static_dim(x, axis) - size) < 0:
            raise InputError(f"it cannot take {size} pixels out of {size + spare}.")
        if spare:
            x = op.Slice(x, [spare // 2], [spare // 2 + size], [axis])
    return x if noadjust else op.Add(op.Mul(x, 2), -1)
