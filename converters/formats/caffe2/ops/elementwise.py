"""Activations and arithmetic."""

from functools import partial, reduce

import numpy as np

from ....core.errors import InputError
from ....core.tables import table
from ....graph import Builder, Value, composites, dims, dtype, rank
from ..schema import element_type
from .axes import axis_of, per_channel
from .registry import lowers


def binary(
    onnx_type: str,
    op: Builder,
    a: Value,
    b: Value,
    *,
    broadcast: int = 0,
    axis: int = -1,
    axis_str: str = "",
    order: str = "NCHW",
) -> Value:
    """Lowers an operator of two tensors.

    With `broadcast`, the axes of `b` line up with those of `a` from `axis` on. Otherwise NumPy's rules hold.
    """
    if broadcast:
        axis = order.index(axis_str) if axis_str else axis
        spare = rank(a) - rank(b)
        trailing = 0 if axis == -1 else spare - axis
        if all(size == 1 for size in dims(b)):
            b = op.Reshape(b, [])
        elif not 0 <= trailing <= spare:
            raise InputError(f"{list(dims(b))} does not fit into {list(dims(a))} at axis {axis}")
        elif trailing:
            b = op.Unsqueeze(b, range(rank(b), rank(b) + trailing))
    return op.apply(onnx_type, a, b)


for _op_type, _onnx_type in table("caffe2")["binary"].items():
    lowers(_op_type)(partial(binary, _onnx_type))


@lowers("NE")
def not_equal(op: Builder, a: Value, b: Value, *, broadcast: int = 0, axis: int = -1) -> Value:
    return op.Not(binary("Equal", op, a, b, broadcast=broadcast, axis=axis))


@lowers("Pow")
def power(
    op: Builder, x: Value, y: Value | None = None, *, exponent: float | None = None, broadcast: int = 0, axis: int = -1
) -> Value:
    if y is not None:
        return binary("Pow", op, x, y, broadcast=broadcast, axis=axis)
    if exponent is None:
        raise InputError("it has no exponent")
    return op.Pow(x, op.constant(exponent, dtype(x)))


@lowers("Sum")
def total(op: Builder, *terms: Value) -> Value:
    return reduce(op.Add, terms)


@lowers("SumRelu")
def sum_relu(op: Builder, *terms: Value) -> Value:
    return op.Relu(total(op, *terms))


@lowers("WeightedSum")
def weighted_sum(op: Builder, *pairs: Value) -> Value:
    return total(op, *(op.Mul(x, op.Reshape(weight, [])) for x, weight in zip(pairs[::2], pairs[1::2], strict=True)))


@lowers("Scale")
def scaled(op: Builder, x: Value, *, scale: float = 1.0) -> Value:
    return op.Mul(x, scale)


@lowers("AffineChannel", ignores={"is_learnable"})
def affine_channel(op: Builder, x: Value, scale: Value, bias: Value, *, order: str = "NCHW") -> Value:
    return op.Add(op.Mul(x, per_channel(op, scale, x, order)), per_channel(op, bias, x, order))


@lowers("ElementwiseLinear")
def elementwise_linear(op: Builder, x: Value, scale: Value, bias: Value, *, axis: int = 1) -> Value:
    row = op.Shape(x, start=axis_of(x, axis))
    return op.Add(op.Mul(x, op.Reshape(scale, row)), op.Reshape(bias, row))


@lowers("Cast", ignores={"from_type"})
def cast(op: Builder, x: Value, *, to: int | str = "FLOAT") -> Value:
    return op.cast(x, element_type(to))


@lowers("FloatToHalf")
def to_half(op: Builder, x: Value) -> Value:
    return op.cast(x, np.float16)


@lowers("HalfToFloat")
def from_half(op: Builder, x: Value) -> Value:
    return op.cast(x, np.float32)


@lowers("Dropout", ignores={"ratio"})
@lowers("AliasWithName", ignores={"name", "is_backward"})
def unchanged(op: Builder, x: Value) -> Value:
    return x


@lowers("Sqr")
def square(op: Builder, x: Value) -> Value:
    return op.Mul(x, x)


@lowers("Rsqrt")
def rsqrt(op: Builder, x: Value) -> Value:
    return op.Reciprocal(op.Sqrt(x))


@lowers("Clip")
def clip(op: Builder, x: Value, *, min: float | None = None, max: float | None = None) -> Value:
    return op.Clip(x, min, max)


@lowers("ReluN")
def relu_n(op: Builder, x: Value, *, n: float = 6.0) -> Value:
    return op.Clip(x, 0, n)


@lowers("LeakyRelu")
def leaky_relu(op: Builder, x: Value, *, alpha: float = 0.01) -> Value:
    return op.LeakyRelu(x, alpha=alpha)


@lowers("PRelu")
def prelu(op: Builder, x: Value, slope: Value, *, order: str = "NCHW") -> Value:
    return op.PRelu(x, per_channel(op, slope, x, order))


@lowers("Elu")
def elu(op: Builder, x: Value, *, alpha: float = 1.0) -> Value:
    return op.Elu(x, alpha=alpha)


@lowers("Selu")
def selu(op: Builder, x: Value, *, alpha: float | None = None, scale: float | None = None) -> Value:
    return op.Selu(x, alpha=alpha, gamma=scale)


@lowers("ThresholdedRelu")
def thresholded_relu(op: Builder, x: Value, *, alpha: float = 1.0) -> Value:
    return op.ThresholdedRelu(x, alpha=alpha)


@lowers("HardSigmoid")
def hard_sigmoid(op: Builder, x: Value, *, alpha: float = 0.2, beta: float = 0.5) -> Value:
    return op.HardSigmoid(x, alpha=alpha, beta=beta)


@lowers("Swish")
def swish(op: Builder, x: Value) -> Value:
    return op.Mul(x, op.Sigmoid(x))


@lowers("Gelu")
def gelu(op: Builder, x: Value, *, fast_gelu: int = 0) -> Value:
    return composites.gelu(op, x, approximate=bool(fast_gelu))


@lowers("Logit")
def logit(op: Builder, x: Value, *, eps: float = 1e-6) -> Value:
    x = op.Clip(x, eps, 1 - eps)
    return op.Log(op.Div(x, op.Sub(1, x)))


@lowers("Glu")
def gated_linear_unit(op: Builder, x: Value, *, dim: int = -1) -> Value:
    values, gates = op.several("Split", 2, x, axis=dim, num_outputs=2)
    return op.Mul(values, op.Sigmoid(gates))
