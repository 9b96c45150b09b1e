"""The layers that slide a window."""

import math
from collections.abc import Sequence
from functools import reduce
from typing import Any

import numpy as np

from ....core.arrays import Array
from ....core.protobuf.schemas import Message
from ... import numpy_kernels as kernels
from .call import Call, axis_of, check, choice, computes, same_shape
from .dialect import listed


def _setting(block: Message, stem: str, values: Sequence[int], count: int, default: int) -> list[int]:
    if block.HasField(f"{stem}_h") or block.HasField(f"{stem}_w"):
        check(count == 2 and not values, f"its {stem} is spelled in two ways, or for the wrong axes")
        return [getattr(block, f"{stem}_h"), getattr(block, f"{stem}_w")]
    return list(map(int, np.broadcast_to(values or default, count)))


def _pads(block: Message, count: int) -> list[tuple[int, int]]:
    if block.pad_t or block.pad_b or block.pad_l or block.pad_r:
        check(count == 2, "it has a pad for each edge, but no plane")
        return [(block.pad_t, block.pad_b), (block.pad_l, block.pad_r)]
    return [(pad, pad) for pad in _setting(block, "pad", listed(block, "pad"), count, 0)]


def _geometry(layer: Message, sizes: Sequence[int]) -> tuple[list[int], list[int], list[tuple[int, int]], list[int]]:
    """Returns the kernel, strides, pads and dilations."""
    block, count = layer.convolution_param, len(sizes)
    kernel = _setting(block, "kernel", block.kernel_size, count, 0)
    strides = _setting(block, "stride", block.stride, count, 1)
    dilations, pads = list(map(int, np.broadcast_to(block.dilation or 1, count))), []
    for axis, (before, after) in enumerate(_pads(block, count)):
        slack = sizes[axis] + before + after - (kernel[axis] - 1) * dilations[axis] - 1
        still_counts = layer.type != "Deconvolution" and -strides[axis] < slack < 0  # C divides towards zero
        pads.append((before, after - slack if still_counts else after))
    return kernel, strides, pads, dilations


@computes("Convolution", "Deconvolution", "ConvolutionDepthwise", "DepthwiseConvolution")
def convolution(call: Call, *bottoms: Array) -> Any:
    block, x = call.layer.convolution_param, bottoms[0]
    same_shape(*bottoms)
    axis = axis_of(x, block.axis)
    kernel, *window = _geometry(call.layer, x.shape[axis + 1 :])
    inputs, outputs, groups = x.shape[axis], block.num_output, block.group
    if call.layer.type == "ConvolutionDepthwise":
        outputs = groups = inputs
    check(groups and not inputs % groups and not outputs % groups, "its channels do not divide into its groups")
    transposed = call.layer.type == "Deconvolution"
    channels = [inputs, outputs // groups] if transposed else [outputs, inputs // groups]
    weight, bias = call.blobs(channels + kernel, [outputs] if block.bias_term else None)
    function: Any = kernels.convolve_transposed if transposed else kernels.convolve
    tops = [function(bottom.reshape(-1, *x.shape[axis:]), weight, bias, *window, groups) for bottom in bottoms]
    return [top.reshape(x.shape[:axis] + top.shape[1:]) for top in tops]


@computes("Im2col")
def im2col(call: Call, x: Array) -> Any:
    axis = axis_of(x, call.layer.convolution_param.axis)
    view = kernels.windows(x.reshape(-1, *x.shape[axis:]), *_geometry(call.layer, x.shape[axis + 1 :]))
    columns = np.stack(list(kernels.taps(view)), axis=2)
    return columns.reshape(*x.shape[:axis], -1, *columns.shape[3:])


@computes("Pooling")
def pooling(call: Call, x: Array) -> Any:
    block = call.layer.pooling_param
    check(x.ndim in (4, 5), "it takes four or five axes")
    kernel = _setting(block, "kernel", listed(block, "kernel_size"), x.ndim - 2, 0)
    strides, pads = _setting(block, "stride", listed(block, "stride"), x.ndim - 2, 1), _pads(block, x.ndim - 2)
    if block.global_pooling:
        check(
            not any(kernel) and not np.any(pads) and set(strides) == {1},
            "global pooling takes no kernel, stride or pad",
        )
        kernel = list(x.shape[2:])
    rounding = math.ceil if block.ceil_mode and choice(block, "round_mode") == "CEIL" else math.floor
    padding = _padding(x, kernel, strides, pads, rounding, call.dialect.is_intel)
    y = _pooled(x, choice(block, "pool"), kernel, strides, padding, pads if block.avg_include_pad else None)
    if len(call.layer.top) == 1:
        return y
    check(choice(block, "pool") == "MAX", "only MAX pooling has a mask")
    indices = np.arange(math.prod(x.shape[2:]), dtype=np.float32).reshape(1, 1, *x.shape[2:])
    cells = (kernels.taps(kernels.windows(blob, kernel, strides, padding, fill=np.nan)) for blob in (x, indices))
    mask = np.full_like(y, -1)
    for values, index in reversed(list(zip(*cells, strict=True))):  # the first of equal cells wins
        mask = np.where(values == y, index, mask)
    return [y, mask]


def _padding(
    x: Array, kernel: list[int], strides: list[int], pads: kernels.Pads, rounding: Any, is_intel: bool = False
) -> list[tuple[int, int]]:
    """Returns the padding that gives as many windows as Caffe counts."""
    padding = []
    for size, cell, stride, (pad, after) in zip(x.shape[2:], kernel, strides, pads, strict=True):
        check(max(pad, after) < cell and stride, "its pad must be smaller than its kernel")
        count = rounding((size + pad + after - cell) / stride) + 1
        if (np.any(pads) or (is_intel and 1 in kernel)) and (count - 1) * stride >= size + pad:
            count -= 1
        check(count > 0, f"{list(x.shape)} is too small for it")
        padding.append((pad, max((count - 1) * stride + cell - size - pad, 0)))
    return padding


def _pooled(
    x: Array,
    method: str,
    kernel: list[int],
    strides: list[int],
    padding: list[tuple[int, int]],
    counted_pads: kernels.Pads | None,
) -> Any:
    if method == "MAX":
        return kernels.max_pool(x, kernel, strides, padding)
    sums = kernels.sum_pool(x, kernel, strides, padding)
    if method == "STOCHASTIC":
        return kernels.sum_pool(x * x, kernel, strides, padding) / (sums + np.finfo(np.float32).tiny)
    lengths = []
    for axis, (before, after) in enumerate(counted_pads or [(0, 0)] * len(kernel)):
        starts = np.arange(sums.shape[2 + axis]) * strides[axis] - padding[axis][0]
        lengths.append(np.minimum(starts + kernel[axis], x.shape[2 + axis] + after) - np.maximum(starts, -before))
    return sums / reduce(np.multiply.outer, lengths).astype(np.float32)


@computes("SPP")
def spatial_pyramid(call: Call, x: Array) -> Any:
    block, levels = call.layer.spp_param, []
    check(x.ndim == 4, "it takes four axes")
    for bins in (1 << level for level in range(block.pyramid_height)):
        kernel = [math.ceil(size / bins) for size in x.shape[2:]]
        pads = [
            (pad := math.ceil((cell * bins - size) / 2), pad) for cell, size in zip(kernel, x.shape[2:], strict=True)
        ]
        levels.append(
            _pooled(x, choice(block, "pool"), kernel, kernel, _padding(x, kernel, kernel, pads, math.ceil), pads)
        )
    return levels[0] if len(levels) == 1 else np.hstack([level.reshape(len(x), -1) for level in levels])


@computes("LRN")
def local_response(call: Call, x: Array) -> Any:
    block = call.layer.lrn_param
    size = block.local_size
    check(x.ndim == 4 and size % 2, "it takes four axes and an odd local_size")
    if choice(block, "norm_region") == "ACROSS_CHANNELS":
        return kernels.lrn(x, size, block.alpha, block.beta, block.k)
    sums = kernels.sum_pool(x * x, (size, size), (1, 1), [(size // 2, size // 2)] * 2)
    return x / (1 + block.alpha / size**2 * sums) ** block.beta
