"""A layer's weight and bias in integers, with one scale for each output channel."""

from collections.abc import Hashable, Mapping

import numpy as np

from ..core.arrays import Array, LazyArray
from ..core.errors import UnsupportedError
from ..graph import Builder, Node, Value, attributes, constant, dims, dtype, is_constant, operands, static_shape
from ..graph.values import new_constant
from .layers import bias_of, output_axis

SMALLEST_SCALE = 2.0**-60  # the product of two is still a normal float32
_LARGEST_BIAS = 2.0**30  # leaves half of an int32 accumulator to the products


class IntegerWeights:
    """The quantized weights and biases of some layers."""

    def __init__(self, input_scales: Mapping[Node, np.float32], for_tensorrt: bool) -> None:
        self.drifts: dict[Node, Array] = {}
        """How far rounding moves each channel of a layer's result on average. The bias makes up for it."""
        self._input_scales, self._for_tensorrt = input_scales, for_tensorrt
        self._rounded: dict[Node, tuple[Value, Array, int | None]] = {}
        self._biases = {layer: bias for layer in input_scales if (bias := plain_bias(layer)) is not None}
        stored: dict[Hashable, Value] = {}  # so that layers go on sharing a weight
        for layer in input_scales:
            weight, scales = operands(layer)[1], self._scales(layer)
            if (key := (weight, output_axis(layer), scales.tobytes())) not in stored:
                steps = _in_steps(constant(weight), scales).reshape(static_shape(weight))
                stored[key] = new_constant(LazyArray.of(steps, np.int8), weight.name)
            self._rounded[layer] = stored[key], scales.ravel(), output_axis(layer)

    def weight(self, op: Builder, layer: Node) -> Value:
        """Adds and returns the dequantized weight that a layer reads in place of its own."""
        return _dequantized(op, *self._rounded[layer])

    def bias(self, op: Builder, layer: Node) -> Value:
        """Adds and returns a layer's `plain_bias`: in the accumulator's type, or in float for TensorRT."""
        bias = self._biases[layer]
        corrected = constant(bias) - self.drifts.get(layer, 0.0)
        if self._for_tensorrt:
            return op.constant(corrected, np.float32, bias.name)
        scales = self._rounded[layer][1] * self._input_scales[layer]
        return _dequantized(op, op.constant(np.rint(corrected / scales.astype(float)), np.int32, bias.name), scales, 0)

    def _scales(self, layer: Node) -> Array:
        groups, shape = attributes(layer).get("group", 1), static_shape(operands(layer)[1])
        is_depthwise = groups > 1 and shape[:2] == (groups, 1)
        scales = _least_scales(layer, adds_pairs=not (self._for_tensorrt or is_depthwise))
        if not self._for_tensorrt and (bias := self._biases.get(layer)) is not None:
            # A large bias beside tiny weights would overflow.
            needed = np.abs(constant(bias)).astype(float) / _LARGEST_BIAS / float(self._input_scales[layer])
            scales = np.maximum(scales, needed.reshape(scales.shape))
        return np.maximum(scales, SMALLEST_SCALE).astype(np.float32)


def plain_bias(layer: Node) -> Value | None:
    """Returns a layer's bias, if that is one finite constant for each channel, added as it is."""
    bias, settings = bias_of(layer), attributes(layer)
    if bias is None or not is_constant(bias) or not settings.get("alpha", 1) == settings.get("beta", 1) == 1:
        return None
    is_per_channel = dims(bias) == (dims(operands(layer)[1])[output_axis(layer) or 0],)
    return bias if is_per_channel and np.isfinite(constant(bias)).all() else None


def _dequantized(op: Builder, steps: Value, scales: Array, axis: int | None) -> Value:
    return op.DequantizeLinear(steps, scales, np.zeros(scales.size, dtype(steps)), axis=axis)


def _least_scales(layer: Node, adds_pairs: bool) -> Array:
    """One for each output channel, shaped to divide the weight. An all-zero channel borrows another's.

    An x86 without VNNI adds pairs of products in 16 bits, depthwise kernels excepted. Those saturate unless any two
    weights of a channel add up to 128 at most; rounding may add 1 to each.
    """
    weight, axis = constant(operands(layer)[1]), output_axis(layer)
    rows = (weight.T if axis else weight).reshape(weight.shape[axis or 0], -1)
    reach = np.maximum(-rows.min(axis=1), rows.max(axis=1))
    if not np.isfinite(reach).all():
        raise UnsupportedError(f"the weights of {layer.name!r} are not all finite, which int8 cannot express")
    if adds_pairs and rows.shape[1] > 1:
        reach = np.maximum(reach, list(map(_largest_pair, rows)))
    scales = np.where(reach > 0, reach, reach.max() or 1) / (126 if adds_pairs else 127)
    return scales.reshape([-1 if other == axis else 1 for other in range(weight.ndim)])


def _largest_pair(row: Array) -> float:
    ordered = np.sort(row)
    return float(max(-ordered[:2].sum(), ordered[-2:].sum()))


def _in_steps(weight: Array, scales: Array) -> Array:
    steps = weight / scales
    if weight.ndim == 2:
        return np.rint(steps, out=steps)
    window = weight[0, 0].size
    return _rounded_in_balance(steps.reshape(-1, window if window > 1 else weight.shape[1])).clip(-127, 127)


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
