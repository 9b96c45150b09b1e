"""Convolutions, connected layers and batch normalization."""

import numpy as np

from ....core.arrays import Array
from ....graph import Builder, Ints, Value, Window, static_dim
from .activations import ACTIVATIONS
from .registry import as_image, lowers
from .windows import blur

EPSILON = 1e-5


@lowers("batchnorm")
def batchnorm(op: Builder, x: Value, biases: Value, scales: Value, mean: Value, variance: Value) -> Value:
    return op.BatchNormalization(x, scales, biases, mean, variance, epsilon=EPSILON)


@lowers("conv", ignores={"filters"})
def conv(op: Builder, x: Value, kernel: Value, biases: Value, *statistics: Value, size: int, strides: Ints,
         padding: int, dilation: int, groups: int, flipped: int, antialiasing: int, xnor: int,
         activation: str) -> Value:  # fmt: skip
    """The padding grows with the dilation. With antialiasing, a blur after the activation takes the stride."""
    window = Window.make([size] * 2, None if antialiasing else strides, [dilation] * 2, [padding * dilation] * 4)
    kernel = op.relayout(kernel, "IHWO", "OIHW") if flipped else kernel
    x, shift = as_image(op, x), None if statistics else biases
    if xnor:
        x, kernel, shift = _binarized(op, x, kernel, shift)
    y = op.Conv(x, kernel, shift, group=groups, **window.attributes())
    y = ACTIVATIONS[activation](op, batchnorm(op, y, biases, *statistics) if statistics else y)
    return blur(op, y, antialiasing, strides)


def _binarized(op: Builder, x: Value, kernel: Value, bias: Value | None) -> tuple[Value, Value, Value]:
    """Returns the operands of an xnor layer, whose inputs are 1 if positive and else -1, the padding included.

    Conv(2 * bits - 1, w) = Conv(bits, 2 * w) - sum(w), and the bits can be padded with zeros.
    """

    def signs(weights: Array) -> Array:
        return np.asarray(np.where(weights > 0, 1, -1) * np.abs(weights).mean((1, 2, 3), keepdims=True))

    shift = op.derive(kernel, lambda weights: -signs(weights).sum((1, 2, 3)), [static_dim(kernel, 0)])
    doubled = op.derive(kernel, lambda weights: 2 * signs(weights))
    return op.cast(op.Greater(x, 0), np.float32), doubled, shift if bias is None else op.Add(bias, shift)


@lowers("connected")
def connected(op: Builder, x: Value, matrix: Value, biases: Value, *statistics: Value, activation: str) -> Value:
    y = op.Gemm(op.Flatten(x, axis=1), matrix, None if statistics else biases, transB=1)
    return ACTIVATIONS[activation](op, batchnorm(op, y, biases, *statistics) if statistics else y)
