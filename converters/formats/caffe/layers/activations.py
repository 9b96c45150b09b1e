"""Layers that map each number on its own."""

import math

import numpy as np

from ....core.errors import InputError, UnsupportedError
from ....graph import Builder, Value, dims
from ..sizes import aligned, canonical
from ..store import LayerContext
from .registry import lowers


@lowers("ReLU")
def relu(op: Builder, x: Value, *, negative_slope: float = 0) -> Value:
    return op.LeakyRelu(x, alpha=negative_slope) if negative_slope else op.Relu(x)


@lowers("ReLU6")
def relu6(op: Builder, x: Value, *, negative_slope: float = 0) -> Value:
    return op.Clip(op.LeakyRelu(x, alpha=negative_slope), None, 6) if negative_slope else op.Clip(x, 0, 6)


@lowers("PReLU")
def prelu(op: Builder, x: Value, *, layer: LayerContext, channel_shared: bool = False) -> Value:
    channels = dims(x)[canonical(1, x)]
    slope = layer.blob(any_layout=True) if channel_shared else aligned(op, layer.blob(channels), x, 1)
    return op.PRelu(x, slope)


@lowers("ELU")
def elu(op: Builder, x: Value, *, alpha: float = 1.0) -> Value:
    return op.Elu(x, alpha=alpha)


@lowers("Clip")
def clip(op: Builder, x: Value, *, min: float, max: float) -> Value:
    return op.Clip(x, min, max)


@lowers("Swish")
def swish(op: Builder, x: Value, *, beta: float = 1) -> Value:
    return op.Mul(x, op.Sigmoid(affine(op, x, beta)))


@lowers("Threshold")
def threshold(op: Builder, x: Value, *, threshold: float = 0) -> Value:
    return op.cast(op.Greater(x, threshold), np.float32)


@lowers("Dropout")
def dropout(
    op: Builder, x: Value, *, layer: LayerContext, dropout_ratio: float = 0.5, scale_train: bool = True
) -> Value:
    if layer.is_training and dropout_ratio:
        raise UnsupportedError("its own `phase: TRAIN` makes it random even in a TEST net: delete that line")
    return x if scale_train else affine(op, x, 1 - dropout_ratio)


@lowers("Power")
def power(op: Builder, x: Value, *, power: float = 1, scale: float = 1, shift: float = 0) -> Value:
    if power * scale == 0:  # Caffe does not look at x then, so not even an infinity in it shows
        with np.errstate(all="ignore"):
            return op.Expand(op.constant(np.float32(shift) ** np.float32(power)), op.Shape(x))
    x = affine(op, x, scale, shift)
    return x if power == 1 else op.Pow(x, float(power))


@lowers("Exp")
def exp(op: Builder, x: Value, *, base: float = -1, scale: float = 1, shift: float = 0) -> Value:
    return op.Exp(affine(op, x, scale * _log_of(base), shift * _log_of(base)))


@lowers("Log")
def log(op: Builder, x: Value, *, base: float = -1, scale: float = 1, shift: float = 0) -> Value:
    return affine(op, op.Log(affine(op, x, scale, shift)), 1 / _log_of(base))


def _log_of(base: float) -> float:
    if base <= 0 and base != -1:
        raise InputError(f"its base must be positive, or -1 for e, not {base:g}")
    return 1 if base == -1 else math.log(base)


def affine(op: Builder, x: Value, scale: float, shift: float = 0) -> Value:
    """Returns x * scale + shift, without a step that would change nothing."""
    x = x if scale == 1 else op.Mul(x, scale)
    return x if shift == 0 else op.Add(x, shift)
