"""Operators that pad, resample or reorder images."""

from functools import partial

import numpy as np

from ....core.errors import InputError
from ....graph import Builder, Ints, Value, constant, dims, static_dim
from .axes import from_channels_first, to_channels_first
from .registry import lowers


@lowers("NHWC2NCHW")
def channels_first(op: Builder, x: Value) -> Value:
    return to_channels_first(op, x, "NHWC")


@lowers("NCHW2NHWC")
def channels_last(op: Builder, x: Value) -> Value:
    return from_channels_first(op, x, "NHWC")


@lowers("PadImage")
def pad_image(
    op: Builder, x: Value, *, pads: Ints = (0, 0, 0, 0), mode: str = "constant", value: float = 0.0, order: str = "NCHW"
) -> Value:
    if mode not in ("constant", "reflect", "edge"):
        raise InputError(f"its mode is {mode!r}, and must be constant, reflect or edge")
    top, left, bottom, right = pads
    y = op.Pad(to_channels_first(op, x, order), [0, 0, top, left, 0, 0, bottom, right], value or None, mode=mode)
    return from_channels_first(op, y, order)


@lowers("ChannelShuffle", ignores={"kernels"})
def channel_shuffle(op: Builder, x: Value, *, group: int = 1, order: str = "NCHW") -> Value:
    x = to_channels_first(op, x, order)
    groups = op.reshape(x, (dims(x)[0], group, static_dim(x, 1) // group, -1))
    return from_channels_first(op, op.Reshape(op.Transpose(groups, perm=(0, 2, 1, 3)), op.Shape(x)), order)


_NEAREST = {"mode": "nearest", "coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}
_BILINEAR = {"mode": "linear", "coordinate_transformation_mode": "align_corners"}


def resize(
    method: dict[str, str],
    op: Builder,
    x: Value,
    scales: Value | None = None,
    *,
    height_scale: float = 1.0,
    width_scale: float = 1.0,
    order: str = "NCHW",
) -> Value:
    factors = [height_scale, width_scale] if scales is None else constant(scales).tolist()
    y = op.Resize(to_channels_first(op, x, order), None, [1, 1, *factors], **method)
    return from_channels_first(op, y, order)


lowers("ResizeNearest")(partial(resize, _NEAREST))
lowers("UpsampleBilinear")(partial(resize, _BILINEAR))


@lowers("UpsampleNearest")
def upsample_nearest(op: Builder, x: Value, *, scale: int = 2) -> Value:
    return resize(_NEAREST, op, x, height_scale=scale, width_scale=scale)


@lowers("RoIAlign")
def roi_align(
    op: Builder,
    x: Value,
    regions: Value,
    *,
    spatial_scale: float = 1.0,
    pooled_h: int = 1,
    pooled_w: int = 1,
    sampling_ratio: int = -1,
    aligned: int = 0,
    order: str = "NCHW",
) -> Value:
    """A region is four corners, after the number of its image unless there is only one image."""
    column = op.Gather(regions, 0, axis=1)
    images = op.cast(column if static_dim(regions, 1) == 5 else op.Mul(column, 0), np.int64)
    y = op.RoiAlign(
        to_channels_first(op, x, order),
        op.Slice(regions, [-4], [5], [1]),
        images,
        output_height=pooled_h,
        output_width=pooled_w,
        sampling_ratio=max(sampling_ratio, 0),
        spatial_scale=spatial_scale,
        coordinate_transformation_mode="half_pixel" if aligned else "output_half_pixel",
    )
    return from_channels_first(op, y, order)


@lowers("RoIPool")
def roi_pool(
    op: Builder,
    x: Value,
    regions: Value,
    *,
    spatial_scale: float = 1.0,
    pooled_h: int = 1,
    pooled_w: int = 1,
    order: str = "NCHW",
) -> Value:
    x = to_channels_first(op, x, order)
    y = op.MaxRoiPool(x, regions, pooled_shape=(pooled_h, pooled_w), spatial_scale=spatial_scale)
    return from_channels_first(op, y, order)
