"""Caffe pads both ends of an axis alike, and has no output_padding."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from .....core.arrays import Array
from .....graph import Builder, Node, Value, Window, attributes, lazy, operands, static_shape
from .....graph.rewriting import Rules
from ..emit.windows import transposed_window
from .axes import crop

rewrites = Rules()

# Up to this many added products for each cell, a larger kernel costs less than cutting the result.
_CHEAP_PRODUCTS = 64


@rewrites("Conv", whole_node=True)
def pad_conv_kernel(op: Builder, node: Node) -> Value | None:
    """Conv(x, w, pads=(0, 1))  ->  Conv(x, [0, *w], pads=(1, 1)): zeros in the kernel take up the spare padding."""
    window, sizes, output_sizes = _geometry(node)
    counts = replace(window, after=window.before).output_sizes(sizes)
    after = [
        window.before[axis] if counts[axis] == output_sizes[axis] else pad for axis, pad in enumerate(window.after)
    ]
    pads = list(map(max, window.before, after))
    zeros = [(pad - first, pad - last) for pad, first, last in zip(pads, window.before, after, strict=True)]
    if max(window.dilations) > 1 or not 0 < _added_products(node, window, zeros) <= _CHEAP_PRODUCTS:
        return None
    return padded_evenly(op, node, window, pads, zeros)


@rewrites("Conv", whole_node=True)
def pad_conv_evenly(op: Builder, node: Node) -> Value:
    """Conv(x, pads=(b, a))  ->  Conv(x, pads=(p, p))[m : m + size], where p = b + m * stride reaches far enough."""
    window, sizes, output_sizes = _geometry(node)
    counts = replace(window, after=window.before).output_sizes(sizes)
    skipped = [max(size - count, 0) for size, count in zip(output_sizes, counts, strict=True)]
    pads = [pad + skip * stride for pad, skip, stride in zip(window.before, skipped, window.strides, strict=True)]
    return crop(op, padded_evenly(op, node, window, pads), skipped, output_sizes)


@rewrites("ConvTranspose", whole_node=True)
def pad_deconv_kernel(op: Builder, node: Node) -> Value | None:
    """ConvTranspose(x, w, pads=(1, 0))  ->  ConvTranspose(x, [*w, 0], pads=(1, 1)). output_padding lessens a pad."""
    window = transposed_window(node)
    pads = [max(*sides, 0) for sides in zip(window.before, window.after, strict=True)]
    zeros = [(pad - first, pad - last) for pad, first, last in zip(pads, window.before, window.after, strict=True)]
    can_be_cut = min(window.before + window.after) >= 0
    if can_be_cut and _added_products(node, window, zeros) > _CHEAP_PRODUCTS:
        return None
    return padded_evenly(op, node, window, pads, zeros)


@rewrites("ConvTranspose", whole_node=True)
def crop_deconv(op: Builder, node: Node) -> Value:
    """ConvTranspose(x, pads=(b, a))  ->  ConvTranspose(x, pads=(p, p))[b - p : p - a], where p = min(b, a)."""
    window = transposed_window(node)
    pads = list(map(min, window.before, window.after))
    starts = [first - pad for first, pad in zip(window.before, pads, strict=True)]
    return crop(op, padded_evenly(op, node, window, pads), starts, static_shape(node.outputs[0])[2:])


def _geometry(node: Node) -> tuple[Window, Sequence[int], Sequence[int]]:
    return Window.of(node), static_shape(operands(node)[0])[2:], static_shape(node.outputs[0])[2:]


def _grown(window: Window, zeros: Sequence[tuple[int, int]]) -> list[int]:
    return [extent + sum(sides) for extent, sides in zip(window.extents, zeros, strict=True)]


def _added_products(node: Node, window: Window, zeros: Sequence[tuple[int, int]]) -> int:
    return static_shape(operands(node)[1])[1] * (math.prod(_grown(window, zeros)) - math.prod(window.kernel))


def padded_evenly(
    op: Builder,
    node: Node,
    window: Window,
    pads: Sequence[int],
    zeros: Sequence[tuple[int, int]] = (),
    *,
    fills_holes: bool = False,
) -> Value:
    """The node again with even pads, and with zeros before and after its kernel. Those fill a dilation's holes too."""
    x, weight, *bias = operands(node)
    for parameter in (weight, *bias):
        lazy(parameter)  # refuses one that is computed
    dilations = window.dilations
    if fills_holes or np.any(zeros):
        shape = [*static_shape(weight)[:2], *_grown(window, zeros)]
        axes = zip(zeros, window.extents, window.dilations, strict=True)
        taps = [slice(first, first + extent, dilation) for (first, _), extent, dilation in axes]

        def embedded(kernel: Array) -> Array:
            grown = np.zeros(shape, kernel.dtype)
            grown[:, :, *taps] = kernel
            return grown

        weight, dilations = op.derive(weight, embedded, shape), (1,) * len(pads)
    settings = {"strides": window.strides, "dilations": dilations, "group": attributes(node).get("group")}
    return op.apply(node.op_type, x, weight, *bias, pads=[*pads, *pads], **settings)
