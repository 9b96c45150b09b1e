"""A layer's weight and bias in integers, with one scale for each output channel."""

from collections.abc import Hashable
from functools import partial
from typing import NamedTuple

import numpy as np

from ..arrays import Array, LazyArray, derive
from ..errors import UnsupportedError
from ..graph import Builder, Node, Value, attributes, constant, dims, dtype, is_constant, lazy, operands, static_shape
from ..graph.values import new_constant
from .layers import bias_of, output_axis
from .sensitivity import Rounding

SMALLEST_SCALE = 2.0**-60  # the product of two is still a normal float32
_LARGEST_BIAS = 2.0**30  # leaves half of an int32 accumulator to the products


class Parameters(NamedTuple):
    """Each adds the DequantizeLinear that the layer reads instead."""

    weight: Rounding
    bias: Rounding | None
    """None if it stays in float."""


class IntegerWeights:
    def __init__(self, for_tensorrt: bool) -> None:
        self._for_tensorrt = for_tensorrt
        self._stored: dict[Hashable, Value] = {}  # so that layers go on sharing a weight

    def of(self, layer: Node, input_scale: np.float32) -> Parameters:
        weight, axis, bias = operands(layer)[1], output_axis(layer), self._integer_bias(layer)
        limit = self._limit(layer)
        scales = _peaks(layer) / limit
        if bias is not None:  # a large bias beside tiny weights would overflow
            needed = np.abs(constant(bias)).astype(float) / _LARGEST_BIAS / float(input_scale)
            scales = np.maximum(scales, needed.reshape(scales.shape))
        scales = np.maximum(scales, SMALLEST_SCALE).astype(np.float32)

        if (key := (weight, axis, scales.tobytes())) not in self._stored:
            steps = derive(partial(_in_steps, scales=scales, limit=limit), lazy(weight), dtype=np.int8)
            self._stored[key] = new_constant(steps, weight.name)
        stored, scales = self._stored[key], scales.ravel()
        dequantized = partial(_dequantized, steps=stored, scales=scales, axis=axis)
        if bias is None:
            return Parameters(dequantized, None)
        scales = scales * input_scale
        whole = new_constant(LazyArray.of(np.rint(constant(bias) / scales.astype(float)), np.int32), bias.name)
        return Parameters(dequantized, partial(_dequantized, steps=whole, scales=scales, axis=0))

    def _limit(self, layer: Node) -> int:
        """An x86 without VNNI adds pairs of products in 16 bits, which saturate unless weights keep within +-64.

        Its depthwise kernels do not.
        """
        groups = attributes(layer).get("group", 1)
        is_depthwise = groups > 1 and static_shape(operands(layer)[1])[:2] == (groups, 1)
        return 127 if self._for_tensorrt or is_depthwise else 64

    def _integer_bias(self, layer: Node) -> Value | None:
        """The bias, if it can be added in the accumulator. TensorRT wants it in float."""
        bias, settings = bias_of(layer), attributes(layer)
        if self._for_tensorrt or bias is None or not is_constant(bias):
            return None
        is_plain = settings.get("alpha", 1) == settings.get("beta", 1) == 1
        is_per_channel = dims(bias) == (dims(operands(layer)[1])[output_axis(layer) or 0],)
        return bias if is_plain and is_per_channel and np.isfinite(constant(bias)).all() else None


def _dequantized(op: Builder, steps: Value, scales: Array, axis: int | None) -> Value:
    return op.DequantizeLinear(steps, scales, np.zeros(scales.size, dtype(steps)), axis=axis)


def _peaks(layer: Node) -> Array:
    """The largest magnitude in each output channel. An all-zero channel borrows another's, as no scale may be zero."""
    weight = constant(operands(layer)[1])
    others = tuple(axis for axis in range(weight.ndim) if axis != output_axis(layer))
    peaks = np.maximum(-weight.min(others, keepdims=True), weight.max(others, keepdims=True))
    if not np.isfinite(peaks).all():
        raise UnsupportedError(f"the weights of {layer.name!r} are not all finite, which int8 cannot express")
    return np.where(peaks > 0, peaks, peaks.max() or 1)


def _in_steps(weight: Array, scales: Array, limit: int) -> Array:
    steps = weight / scales
    if weight.ndim == 2:
        return np.rint(steps, out=steps)
    window = weight[0, 0].size
    return _rounded_in_balance(steps.reshape(-1, window if window > 1 else weight.shape[1])).clip(-limit, limit)


def _rounded_in_balance(rows: Array) -> Array:
    """Rounds so that each row keeps its sum, by turning the closest calls the other way.

    Neighbouring pixels are alike, so errors that cancel within a filter also cancel in its result.
    """
    whole = np.rint(rows)
    errors = whole - rows
    excess = np.rint(errors.sum(axis=1, keepdims=True))
    direction = np.sign(excess)
    places = np.argsort(-errors * direction, axis=1, kind="stable").argsort(axis=1)
    turned: Array = whole - direction * (places < np.abs(excess))
    return turned
