"""Convolutions, connected layers and batch normalization."""

from ....graph import Builder, Ints, Value, Window
from .activations import ACTIVATIONS
from .registry import as_image, lowers
from .windows import blur

EPSILON = 1e-5


@lowers("batchnorm")
def batchnorm(op: Builder, x: Value, biases: Value, scales: Value, mean: Value, variance: Value) -> Value:
    return op.BatchNormalization(x, scales, biases, mean, variance, epsilon=EPSILON)


@lowers("conv", ignores={"filters"})
def conv(op: Builder, x: Value, kernel: Value, biases: Value, *statistics: Value, size: int, strides: Ints,
         padding: int, dilation: int, groups: int, flipped: int, antialiasing: int,
         activation: str) -> Value:  # fmt: skip
    """The padding grows with the dilation. With antialiasing, a blur after the activation takes the stride."""
    window = Window.make([size] * 2, None if antialiasing else strides, [dilation] * 2, [padding * dilation] * 4)
    kernel = op.relayout(kernel, "IHWO", "OIHW") if flipped else kernel
    y = op.Conv(as_image(op, x), kernel, None if statistics else biases, group=groups, **window.attributes())
    y = ACTIVATIONS[activation](op, batchnorm(op, y, biases, *statistics) if statistics else y)
    return blur(op, y, antialiasing, strides)


@lowers("connected")
def connected(op: Builder, x: Value, matrix: Value, biases: Value, *statistics: Value, activation: str) -> Value:
    y = op.Gemm(op.Flatten(x, axis=1), matrix, None if statistics else biases, transB=1)
    return ACTIVATIONS[activation](op, batchnorm(op, y, biases, *statistics) if statistics else y)
