"""Convolution, Deconvolution and Pooling."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .....core.arrays import Array
from .....graph import Node, Window, attributes, is_constant, lazy, operands, rank, static_shape
from ..profile import profile_of
from .layers import Layer, Layers, emits, unless

MOST_SUMMED_CELLS = 1 << 14
"""Pooling adds cells one by one in float32, so a longer sum would drift."""


@emits("Conv", "ConvTranspose")
def convolution(node: Node) -> Layers:
    x, *weights = operands(node)
    if not all(map(is_constant, weights)):
        return None
    window = Window.of(node) if node.op_type == "Conv" else transposed_window(node)
    if window.before != window.after or min(window.before) < 0:
        return None
    settings = {
        "num_output": static_shape(node.outputs[0])[1],
        "bias_term": unless(True, len(weights) > 1),
        "group": unless(1, attributes(node).get("group", 1)),
        "dilation": unless([1], _once(window.dilations)),
    }
    for name, values in _geometry(window.kernel, window.strides, window.before).items():
        settings[name] = values if name.endswith(("_h", "_w")) else np.atleast_1d(values).tolist()
    layer_type = "Convolution" if node.op_type == "Conv" else "Deconvolution"
    return [Layer(layer_type, [x], node.outputs, {"convolution_param": settings}, list(map(lazy, weights)))]


def transposed_window(node: Node) -> Window:
    """Returns a ConvTranspose's window. Its pads are what is cut off the full result, less any output_padding."""
    attrs, (x, weight, *_) = attributes(node), operands(node)
    window = Window.make(static_shape(weight)[2:], attrs.get("strides"), attrs.get("dilations"), attrs.get("pads"))
    axes = zip(static_shape(x)[2:], window.strides, window.extents, static_shape(node.outputs[0])[2:], strict=True)
    totals = [(size - 1) * stride + extent - output_size for size, stride, extent, output_size in axes]
    before, mode = window.before, attrs.get("auto_pad", "NOTSET")
    if mode.startswith("SAME") or "output_shape" in attrs:
        extras = attrs.get("output_padding") or (0,) * len(totals)
        shared = [max(total + extra, 0) for total, extra in zip(totals, extras, strict=True)]
        before = tuple(total // 2 if mode == "SAME_UPPER" else total - total // 2 for total in shared)
    return replace(window, before=before, after=tuple(total - pad for total, pad in zip(totals, before, strict=True)))


@dataclass(frozen=True)
class PooledAxis:
    """`count` windows along one axis."""

    size: int
    kernel: int
    stride: int
    dilation: int
    before: int
    after: int
    count: int
    counts_padding: bool

    @staticmethod
    def of(node: Node) -> list[PooledAxis]:
        """Returns the spatial axes of a pooling node."""
        window, sizes, counts = Window.of(node), static_shape(operands(node)[0]), static_shape(node.outputs[0])
        counts_padding = [bool(attributes(node).get("count_include_pad"))] * len(window.kernel)
        geometry = window.kernel, window.strides, window.dilations, window.before, window.after
        return list(map(PooledAxis, sizes[2:], *geometry, counts[2:], counts_padding))

    def in_caffe(self, pad: int, drops_last: bool = True) -> PooledAxis:
        """Returns this axis as Caffe pools it with `pad` at both ends.

        Caffe rounds the count up. If any axis is padded, it drops a last window that starts past the input.
        """
        count = -((self.kernel - self.size - 2 * pad) // self.stride) + 1
        count -= drops_last and (count - 1) * self.stride >= self.size + pad
        return replace(self, dilation=1, before=pad, after=pad, count=count, counts_padding=True)

    def rounded_down(self, pad: int) -> PooledAxis:
        """Returns this axis as it is pooled, with `pad` at both ends, by a runtime that is told to round down."""
        return replace(self.in_caffe(pad), count=(self.size + 2 * pad - self.kernel) // self.stride + 1)

    @property
    def overhang(self) -> int:
        """How far the last window reaches past the input. Negative if the last cells are never read."""
        return (self.count - 1) * self.stride + (self.kernel - 1) * self.dilation + 1 - self.before - self.size

    @property
    def cells(self) -> Array:
        """The positions that each window covers, a row for each."""
        return np.add.outer(np.arange(self.count) * self.stride - self.before, np.arange(self.kernel) * self.dilation)

    @property
    def reads(self) -> Array:
        """Which of `cells` lie in the input."""
        return (self.cells >= 0) & (self.cells < self.size)

    @property
    def divisors(self) -> Array:
        """What an average divides each window's sum by."""
        return np.asarray((self.cells < self.size + self.after if self.counts_padding else self.reads).sum(axis=1))


@emits("MaxPool", "AveragePool")
def pooling(node: Node) -> Layers:
    x = operands(node)[0]
    if rank(x) != 4:
        return None
    axes, window, profile = PooledAxis.of(node), Window.of(node), profile_of(node)
    is_average, geometry = node.op_type == "AveragePool", _geometry(window.kernel, window.strides, window.before)
    if any(axis.dilation > 1 or axis.before >= axis.kernel for axis in axes):
        return None

    def agrees(pooled: Sequence[PooledAxis]) -> bool:
        return all(
            own.count == axis.count and (not is_average or np.array_equal(own.divisors, axis.divisors))
            for own, axis in zip(pooled, axes, strict=True)
        )

    # Runtimes differ on a window that overhangs or is dropped, so rounding down is the safer form.
    is_ragged = any((axis.size + 2 * axis.before - axis.kernel) % axis.stride for axis in axes)
    if profile.floor_field and is_ragged and agrees([axis.rounded_down(axis.before) for axis in axes]):
        return _pooling(node, geometry | profile.floor_field)
    if is_average and is_ragged and not profile.average_overhang:
        return None
    is_padded = any(window.before)
    return _pooling(node, geometry) if agrees([axis.in_caffe(axis.before, is_padded) for axis in axes]) else None


@emits("GlobalMaxPool", "GlobalAveragePool")
def global_pooling(node: Node) -> Layers:
    shape = static_shape(operands(node)[0])
    if len(shape) != 4 or (node.op_type == "GlobalAveragePool" and shape[2] * shape[3] > MOST_SUMMED_CELLS):
        return None
    return _pooling(node, {"global_pooling": True})


def _pooling(node: Node, geometry: dict[str, Any]) -> Layers:
    method = "MAX" if "Max" in node.op_type else "AVE"
    return [Layer("Pooling", operands(node), node.outputs, {"pooling_param": {"pool": method, **geometry}})]


def _geometry(kernel: Sequence[int], strides: Sequence[int], pads: Sequence[int]) -> dict[str, Any]:
    """One number where the axes agree, `_h` and `_w` where two differ, and a list where more do."""
    fields: dict[str, Any] = {}
    for name, values, default in (("kernel_size", kernel, None), ("stride", strides, 1), ("pad", pads, 0)):
        if len(set(values)) > 1 and len(values) == 2:
            stem = name.removesuffix("_size")
            fields[f"{stem}_h"], fields[f"{stem}_w"] = values
        elif set(values) != {default}:
            fields[name] = values[0] if len(set(values)) == 1 else values
    return fields


def _once(values: Sequence[int]) -> list[int]:
    return list(values if len(set(values)) > 1 else values[:1])
