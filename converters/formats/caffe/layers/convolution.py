"""Convolution and its relatives, over any number of spatial axes."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from ....core.errors import InputError
from ....core.limits import MAX_IMPLIED_BYTES, check_tensor
from ....core.protobuf.schemas import Message
from ....graph import Builder, Ints, Value, Window, dims, rank, static_dim
from ..sizes import canonical, measured, require_same, reshape_to
from ..store import LayerContext
from .registry import lowers

EDGE_PADS = ("pad_t", "pad_l", "pad_b", "pad_r")
# `_window` reads these.
_SIDES = ("kernel_h", "kernel_w", "stride_h", "stride_w", "pad_h", "pad_w")
_WINDOW_FIELDS = ("kernel_size", "stride", "pad", "dilation", *_SIDES, *EDGE_PADS)


def per_axis(
    name: str, count: int, listed: Ints, height: int | None, width: int | None, default: int
) -> tuple[int, ...]:
    """Returns a setting for each axis. A layer states it once for all, once for each, or as `_h` and `_w`."""
    if height is None and width is None:
        if len(listed) not in (0, 1, count):
            raise InputError(f"it has {len(listed)} {name} values for {count} spatial axes")
        return tuple(listed) if len(listed) == count else (listed[0] if listed else default,) * count
    if listed or count != 2:
        raise InputError(f"{name}_h and {name}_w are for two spatial axes, and replace the other spelling")
    return height or 0, width or 0


def edge_pads(block: Message, pads: tuple[int, ...]) -> tuple[int, ...]:
    """Returns the pads in ONNX's order: Synopsys's one for each edge, or else `pads` at both ends."""
    if not any(edges := tuple(getattr(block, name) for name in EDGE_PADS)):
        return pads * 2
    if pads != (0, 0):
        raise InputError("pad_t, pad_l, pad_b and pad_r are for two spatial axes, and replace the other spellings")
    return edges


def _window(x: Value, axis: int, layer: LayerContext) -> Window:
    block, count = layer.source.message.convolution_param, rank(x) - canonical(axis, x) - 1

    def setting(name: str, listed: Ints, default: int) -> tuple[int, ...]:
        sides = [getattr(block, field) if block.HasField(field) else None for field in (f"{name}_h", f"{name}_w")]
        return per_axis(name, count, listed, sides[0], sides[1], default)

    if count < 1:
        raise InputError("its bottom has no spatial axis")
    kernel, pads = setting("kernel", block.kernel_size, 0), setting("pad", block.pad, 0)
    if min(kernel) < 1:
        raise InputError("it needs a kernel_size, or kernel_h and kernel_w")
    dilations = per_axis("dilation", count, block.dilation, None, None, 1)
    return Window.make(kernel, setting("stride", block.stride, 1), dilations, edge_pads(block, pads))


def _covering(window: Window, x: Value) -> Window:
    """Caffe's division rounds towards zero, so an image that falls short by less than a stride still gets a window."""
    after = []
    axes = zip(dims(x)[2:], window.before, window.after, window.extents, window.strides, strict=True)
    for size, before, pad, extent, stride in axes:
        short = max(extent - size - before - pad, 0) if isinstance(size, int) else 0
        after.append(pad + short if short < stride else pad)
    return replace(window, after=tuple(after))


def _batched(op: Builder, x: Value, axis: int, function: Callable[[Value], Value]) -> Value:
    """All the axes before the channels are the batch."""
    if (axis := canonical(axis, x)) == 1:
        return function(x)
    y = function(reshape_to(op, x, [-1], measured(op, x, axis)))
    return reshape_to(op, y, measured(op, x, 0, axis) if axis else [], measured(op, y, 1))


def _convolution(
    op_type: str,
    op: Builder,
    first: Value,
    *others: Value,
    layer: LayerContext,
    num_output: int,
    group: int = 1,
    bias_term: bool = True,
    axis: int = 1,
) -> list[Value]:
    """Each bottom gives one top, with the same weights."""
    for other in others:
        require_same(op, dims(other), dims(first))
    window, channels = _window(first, axis, layer), dims(first)[axis]
    if group < 1 or num_output < 1 or num_output % group or (isinstance(channels, int) and channels % group):
        raise InputError(f"{channels} input and {num_output} output channels do not divide into {group} groups")
    if op_type == "Conv":
        weight = layer.blob(num_output, channels // group if isinstance(channels, int) else channels, *window.kernel)
    else:
        weight = layer.blob(channels, num_output // group, *window.kernel)
    bias = layer.blob(num_output) if bias_term else None

    def convolve(x: Value) -> Value:
        reach = _covering(window, x) if op_type == "Conv" else window
        return op.apply(op_type, x, weight, bias, group=group, **reach.attributes())

    return [_batched(op, x, axis, convolve) for x in (first, *others)]


lowers("Convolution", "DepthwiseConvolution", ignores=_WINDOW_FIELDS)(partial(_convolution, "Conv"))
lowers("Deconvolution", ignores=_WINDOW_FIELDS)(partial(_convolution, "ConvTranspose"))


@lowers("ConvolutionDepthwise", ignores={*_WINDOW_FIELDS, "num_output", "group"})
def convolution_depthwise(op: Builder, x: Value, *, layer: LayerContext, bias_term: bool = True) -> list[Value]:
    """One filter for each channel, whatever `group` and `num_output` say."""
    channels = static_dim(x, 1)
    return _convolution("Conv", op, x, layer=layer, num_output=channels, group=channels, bias_term=bias_term)


@lowers("Im2col", ignores={*_WINDOW_FIELDS, "num_output", "group", "bias_term"})
def im2col(op: Builder, x: Value, *, layer: LayerContext, axis: int = 1) -> Value:
    """A depthwise convolution in which each filter picks one cell of the window."""
    window, channels = _window(x, axis, layer), static_dim(x, axis)
    cells = math.prod(window.kernel)
    check_tensor("its window", (channels, cells, cells), 4, MAX_IMPLIED_BYTES)
    picks = np.tile(np.eye(cells, dtype=np.float32), (channels, 1)).reshape(-1, 1, *window.kernel)
    return _batched(
        op, x, axis, lambda images: op.Conv(images, picks, group=channels, **_covering(window, images).attributes())
    )
