"""Activations that Caffe lacks, from those that it has."""

import math

import numpy as np

from .....graph import Builder, Value, constant, is_constant
from .....graph.rewriting import Rules
from ..emit.elementwise import is_scalar
from .axes import number
from .conditions import as_number
from .infinity import may_be_spoiled

rewrites = Rules()

_LARGEST = float(np.finfo(np.float32).max)


@rewrites("Clip")
def clip_as_max_and_min(op: Builder, x: Value, low: Value | None = None, high: Value | None = None) -> Value:
    """Clip(x, low, high)  ->  Max(Min(x, high), low). Unlike a difference of ReLUs, this never rounds."""
    if not all(bound is None or is_constant(bound) for bound in (low, high)):
        return op.Min(op.Max(x, low), high)
    most = number(high, _LARGEST)
    least = min(number(low, -_LARGEST), most)
    x = op.Min(x, most) if most < _LARGEST else x
    return op.Max(x, least) if least > -_LARGEST else x


@rewrites("HardSigmoid")
def hard_sigmoid_as_clip(op: Builder, x: Value, *, alpha: float = 0.2, beta: float = 0.5) -> Value:
    """HardSigmoid(x)  ->  Clip(alpha * x + beta, 0, 1)"""
    return op.Clip(op.Add(op.Mul(x, alpha), beta), 0, 1)


@rewrites("HardSwish")
def hard_swish_as_product(op: Builder, x: Value) -> Value:
    """HardSwish(x)  ->  x * HardSigmoid(x), with a slope of 1/6."""
    return op.Mul(x, op.HardSigmoid(x, alpha=1 / 6, beta=0.5))


@rewrites("Mish")
def mish_as_product(op: Builder, x: Value) -> Value:
    """Mish(x)  ->  x * Tanh(Softplus(x))"""
    return op.Mul(x, op.Tanh(op.Softplus(x)))


@rewrites("Selu")
def selu_as_elu(
    op: Builder, x: Value, *, alpha: float = 1.6732632423543772, gamma: float = 1.0507009873554805
) -> Value:
    """Selu(x)  ->  gamma * Elu(x)"""
    return op.Mul(op.Elu(x, alpha=alpha), gamma)


@rewrites("Celu")
def celu_as_elu(op: Builder, x: Value, *, alpha: float = 1.0) -> Value | None:
    """Celu(x)  ->  alpha * Elu(x / alpha)"""
    return op.Mul(op.Elu(op.Div(x, alpha)), alpha) if alpha > 0 else None


@rewrites("Softsign")
def softsign_as_quotient(op: Builder, x: Value) -> Value:
    """Softsign(x)  ->  x / (|x| + 1)"""
    return op.Div(x, op.Add(op.Abs(x), 1))


@rewrites("PRelu")
def prelu_as_relus(op: Builder, x: Value, slope: Value) -> Value:
    """PRelu(x, slope)  ->  Relu(x) - slope * Relu(-x), where the slope varies by more than the channel."""
    return op.Sub(op.Relu(x), op.Mul(op.Relu(op.Neg(x)), slope))


@rewrites("ThresholdedRelu")
def thresholded_relu_as_product(op: Builder, x: Value, *, alpha: float = 1.0) -> Value:
    """ThresholdedRelu(x)  ->  x * (x > alpha), or a Where if x may be infinite or NaN."""
    flag = op.Greater(x, alpha)
    return op.Where(flag, x, 0) if may_be_spoiled(x) else op.Mul(x, as_number(op, flag))


@rewrites("Sign")
def sign_as_thresholds(op: Builder, x: Value) -> Value:
    """Sign(x)  ->  (x > 0) - (-x > 0)"""
    return op.Sub(*(as_number(op, op.Greater(side, 0)) for side in (x, op.Neg(x))))


@rewrites("Pow")
def power_of_constant_as_exp(op: Builder, base: Value, x: Value) -> Value | None:
    """b ** x  ->  Exp(x * log(b)), for a number b > 0."""
    if not is_scalar(base, beside=x) or not constant(base).item() > 0:
        return None
    return op.Exp(op.Mul(x, math.log(constant(base).item())))
