"""Folds per-channel scaling and shifting, batch norm included, into the layer before."""

from typing import Any

import numpy as np

from ..core.arrays import Array
from ..graph import (
    Builder,
    Node,
    Value,
    attributes,
    constant,
    dims,
    dtype,
    is_constant,
    lazy,
    operands,
    rank,
    sole_producer,
    static_shape,
)
from ..graph.rewriting import Rules
from ..graph.values import known_dims

rewrites = Rules()
training_rewrites = Rules()
"""Those that only complete a layer, so that it trains as it did in the source."""

_EPSILON = 2.0**-10


@training_rewrites("MatMul")
@rewrites("MatMul")
def matmul_as_gemm(op: Builder, x: Value, w: Value) -> Value | None:
    """MatMul(x, w)  ->  Gemm(x, w), for a matrix x and a constant w: Gemm has room for a bias."""
    if known_dims(x) is None or not is_constant(w) or (rank(x), rank(w)) != (2, 2) or dtype(x) != np.float32:
        return None
    return op.Gemm(x, w)


@rewrites("Mul", commutative=True)
def fold_channel_scale(op: Builder, y: Value, factor: Value) -> Value | None:
    """Conv(x, w, b) * k  ->  Conv(x, w * k, b * k), where k varies by channel only."""
    layer = _weighted_layer(y)
    scale = per_channel_constant(factor, like=y) if layer else None
    return None if layer is None or scale is None else _absorbed(op, layer, scale, None)


@training_rewrites("Mul", commutative=True)
def fold_batch_norm_scale(op: Builder, y: Value, factor: Value) -> Value | None:
    """BatchNorm(x, gamma, beta) * k  ->  BatchNorm(x, gamma * k, beta * k), as for Caffe's BatchNorm and Scale."""
    norm = sole_producer(y, "BatchNormalization")
    return _named(fold_channel_scale(op, y, factor), 1, operands(norm)[1].name or factor.name) if norm else None


@training_rewrites("Add", commutative=True)
def attach_bias(op: Builder, y: Value, term: Value) -> Value | None:
    """Conv(x, w) + b  ->  Conv(x, w, b), and likewise for a batch norm whose shift is no weight of the source's."""
    layer = _weighted_layer(y)
    if layer is None or (len(layer.inputs) > 2 and (layer.op_type != "BatchNormalization" or operands(layer)[2].name)):
        return None
    return _named(fold_bias(op, y, term), 2, term.name)


def _named(y: Value | None, index: int, name: str | None) -> Value | None:
    """Names a new weight of the layer that makes `y` as the source does, which is how ties are known."""
    if y is not None and (layer := y.producer()):
        operands(layer)[index].name = name
    return y


@rewrites("Div")
def fold_channel_divisor(op: Builder, y: Value, divisor: Value) -> Value | None:
    """Conv(x, w, b) / k  ->  Conv(x, w / k, b / k)"""
    layer = _weighted_layer(y)
    scale = per_channel_constant(divisor, like=y) if layer else None
    return None if layer is None or scale is None or not scale.all() else _absorbed(op, layer, 1 / scale, None)


@rewrites("Add", commutative=True)
def fold_bias(op: Builder, y: Value, term: Value) -> Value | None:
    """Conv(x, w, b) + k  ->  Conv(x, w, b + k)"""
    layer = _weighted_layer(y)
    shift = per_channel_constant(term, like=y) if layer else None
    return None if layer is None or shift is None else _absorbed(op, layer, None, shift)


@rewrites("Sub")
def fold_negative_bias(op: Builder, y: Value, term: Value) -> Value | None:
    """Conv(x, w, b) - k  ->  Conv(x, w, b - k)"""
    layer = _weighted_layer(y)
    shift = per_channel_constant(term, like=y) if layer else None
    return None if layer is None or shift is None else _absorbed(op, layer, None, -shift)


@rewrites("BatchNormalization")
def fold_batch_norm(
    op: Builder, y: Value, *parameters: Value, epsilon: float = 1e-5, training_mode: int = 0, **_: Any
) -> Value | None:
    """BatchNorm(Conv(x, w, b))  ->  Conv(x, w * k, (b - mean) * k + beta), where k = gamma / sqrt(variance + eps)."""
    layer = _weighted_layer(y)
    if layer is None or training_mode or not all(map(is_constant, parameters)):
        return None
    gamma, beta, mean, variance = (constant(parameter).astype(np.float64) for parameter in parameters)
    if not (variance + epsilon > 0).all():
        return None
    scale = gamma / np.sqrt(variance + epsilon)
    return _absorbed(op, layer, scale, beta - mean * scale) if np.isfinite([scale, beta, mean]).all() else None


@rewrites("Add", commutative=True)
def scale_and_shift_as_batch_norm(op: Builder, y: Value, term: Value) -> Value | None:
    """x * k + c  ->  BatchNorm(x, k, c, 0, 1): one pass over an image instead of two."""
    product = sole_producer(y, "Mul")
    if product is None or known_dims(y) is None or rank(y) != 4 or dtype(y) != np.float32:
        return None
    x, factor = sorted(operands(product), key=is_constant)
    scale, shift = per_channel_constant(factor, like=x), per_channel_constant(term, like=x)
    if scale is None or shift is None or np.ptp(scale) == np.ptp(shift) == 0:
        return None
    # Epsilon makes up part of the unit variance, since some runtimes take an epsilon of zero for "unset".
    statistics = np.zeros_like(scale), np.full_like(scale, 1 - _EPSILON)
    return op.BatchNormalization(x, *(v.astype(np.float32) for v in (scale, shift, *statistics)), epsilon=_EPSILON)


def per_channel_constant(value: Value, like: Value) -> Array | None:
    """Returns a finite float64 for each channel of `like`, if `value` is a constant that varies along no other axis."""
    sizes = known_dims(like)
    if not is_constant(value) or sizes is None or len(sizes) < max(2, rank(value)) or isinstance(sizes[1], str):
        return None
    shape = (1,) * (len(sizes) - rank(value)) + dims(value)
    if shape[1] not in (1, sizes[1]) or any(size != 1 for size in (shape[0], *shape[2:])):
        return None
    numbers = constant(value).astype(np.float64).ravel()
    return (numbers if shape[1] != 1 else numbers.repeat(sizes[1])) if np.isfinite(numbers).all() else None


def _weighted_layer(y: Value) -> Node | None:
    """Returns the layer that makes `y` for one reader, from constant weights. Half precision would round a fold."""
    layer = sole_producer(y, "Conv", "ConvTranspose", "Gemm", "BatchNormalization")
    if layer is None or dtype(y) not in (np.float32, np.float64) or not all(map(is_constant, layer.inputs[1:])):
        return None
    if layer.op_type == "Gemm" and len(layer.inputs) > 2 and per_channel_constant(operands(layer)[2], y) is None:
        return None
    return layer if len(layer.outputs) == 1 else None


def _absorbed(op: Builder, layer: Node, scale: Array | None, shift: Array | None) -> Value:
    """Adds the layer again, with its result multiplied by `scale` and then shifted."""
    x, weight, *rest = operands(layer)
    settings, weight_type = attributes(layer), dtype(weight)
    bias = constant(rest[0]).ravel() * np.float64(settings.pop("beta", 1)) if rest else None
    if scale is not None:
        weight = op.constant(lazy(weight).scaled(_along_outputs(layer, scale)), name=weight.name)
        bias = None if bias is None else bias * scale
    if shift is not None:
        bias = shift if bias is None else bias + shift
    op.layer = layer.name or ""
    name = rest[0].name if rest else f"{op.layer}/bias"
    return op.apply(
        layer.op_type, x, weight, None if bias is None else op.constant(bias, weight_type, name), *rest[1:], **settings
    )


def _along_outputs(layer: Node, scale: Array) -> Array:
    """Returns `scale`, shaped to multiply the layer's weight."""
    shape, settings = static_shape(operands(layer)[1]), attributes(layer)
    if layer.op_type == "Gemm" and not settings.get("transB"):
        return scale
    if layer.op_type == "ConvTranspose":  # (inputs, outputs of that input's group, ...)
        groups = settings.get("group", 1)
        return scale.reshape(groups, -1).repeat(shape[0] // groups, 0).reshape(shape[:2] + (1,) * (len(shape) - 2))
    return scale.reshape((-1,) + (1,) * (len(shape) - 1))
