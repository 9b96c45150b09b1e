"""The forks' ways to change an image's size."""

import numpy as np

from ....core.errors import InputError, UnsupportedError
from ....graph import Builder, Value, dims
from ..sizes import image_dims, measured, require_same, reshape_to
from .registry import lowers
from .shaping import trimmed

_NEAREST = {"mode": "nearest", "coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}
_LINEAR = {"mode": "linear", "coordinate_transformation_mode": "half_pixel"}


@lowers("Interp")
def interp(
    op: Builder,
    x: Value,
    like: Value | None = None,
    *,
    height: int | None = None,
    width: int | None = None,
    zoom_factor: int | None = None,
    shrink_factor: int | None = None,
    pad_beg: int = 0,
    pad_end: int = 0,
    use_blob_size: bool = False,
) -> Value:
    """Bilinear, with the corners aligned. It shrinks before it zooms, and its pads can only crop."""
    image_dims(x)
    if use_blob_size:  # it wins over any other size
        height = width = zoom_factor = shrink_factor = None
    factors = [factor for factor in (zoom_factor, shrink_factor) if factor is not None]
    if (like is not None) + bool(factors) + bool(height or width) != 1 or bool(height) != bool(width):
        raise UnsupportedError("its size must come from exactly one of: factors, height and width, a second bottom")
    if max(pad_beg, pad_end) > 0 or min([*factors, height or 1, width or 1]) < 1:
        raise InputError("its sizes and factors must be positive, and its pads must not be")
    x = trimmed(op, x, dict.fromkeys((2, 3), (-pad_beg, -pad_end)))
    if factors:
        gaps = op.Div(op.Sub(measured(op, x, 2), 1), shrink_factor or 1)
        plane = op.Add(op.Mul(gaps, zoom_factor or 1), 1)
    else:
        plane = op.constant([height, width]) if like is None else measured(op, like, 2)
    sizes = op.Concat(measured(op, x, 0, 2), plane, axis=0)
    return op.Resize(x, None, None, sizes, mode="linear", coordinate_transformation_mode="align_corners")


@lowers("DeephiResize")
def deephi_resize(
    op: Builder,
    x: Value,
    *,
    resize_type: str,
    new_height: int = 0,
    new_width: int = 0,
    scale_h: float = 0,
    scale_w: float = 0,
) -> Value:
    """Xilinx's layer resizes as `cv::resize` does."""
    image_dims(x)
    method = _NEAREST if resize_type == "NEAREST" else _LINEAR
    if new_height and new_width:
        return op.Resize(x, None, None, op.Concat(measured(op, x, 0, 2), [new_height, new_width], axis=0), **method)
    if new_height or new_width or not all(scale >= 1 and scale % 1 == 0 for scale in (scale_h, scale_w)):
        raise UnsupportedError("it needs new_height and new_width, or whole numbers for scale_h and scale_w")
    return op.Resize(x, None, [1, 1, scale_h, scale_w], **method)


@lowers("Upsample")
def upsample(
    op: Builder,
    x: Value,
    mask: Value | None = None,
    *,
    scale: float | None = None,
    scale_h: int | None = None,
    scale_w: int | None = None,
    pad_out_h: bool = False,
    pad_out_w: bool = False,
    upsample_h: int | None = None,
    upsample_w: int | None = None,
) -> Value:
    """The YOLO forks repeat each pixel. SegNet puts it back where a pooling's mask says that it came from."""
    image_dims(x)
    if scale is not None and (scale < 1 or scale % 1):
        raise UnsupportedError(f"its scale must be a whole number, not {scale:g}")
    if mask is None:
        if scale is None or any((scale_h, scale_w, pad_out_h, pad_out_w, upsample_h, upsample_w)):
            raise UnsupportedError("without a mask it takes a scale, and nothing else")
        if scale == 1:
            raise UnsupportedError("scale: 1 does nothing in the YOLO ports, but doubles the size in Ascend's Caffe")
        return op.Resize(x, None, [1, 1, scale, scale], **_NEAREST)
    if upsample_h and upsample_w:
        return _unpool(op, x, mask, op.constant([upsample_h, upsample_w]))
    factors = [int(factor or scale or 2) for factor in (scale_h, scale_w)]
    return _unpool(op, x, mask, op.Sub(op.Mul(measured(op, x, 2), factors), [int(pad_out_h), int(pad_out_w)]))


def _unpool(op: Builder, x: Value, mask: Value, plane: Value) -> Value:
    require_same(op, dims(mask), dims(x))
    planes, area = measured(op, x, 0, 2), op.Mul(op.Gather(plane, [0]), op.Gather(plane, [1]))
    zeros = op.Expand(op.constant(0.0), op.Concat(planes, area, axis=0))
    places, values = (op.Reshape(blob, [0, 0, -1]) for blob in (op.cast(mask, np.int64), x))
    return reshape_to(op, op.ScatterElements(zeros, places, values, axis=2), planes, plane)
