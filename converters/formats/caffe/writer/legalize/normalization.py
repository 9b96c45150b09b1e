"""Normalisations whose statistics come from the data. Caffe's MVN is no help: its epsilon lies outside the root."""

from collections.abc import Sequence

import numpy as np

from .....graph import Builder, Node, Value, attributes, operands, rank, static_shape
from .....graph.composites import along_channels, center, divide_by_std, non_channel_axes, scale_channels, standardize
from .....graph.rewriting import Rules
from .axes import as_image

rewrites = Rules()

SMALLEST = float(np.finfo(np.float32).tiny)


@rewrites("BatchNormalization", whole_node=True)
def batch_norm_as_arithmetic(op: Builder, node: Node) -> list[Value | None] | None:
    """BatchNorm(x)  ->  (x - mean) / Sqrt(variance + eps) * gamma + beta, where any of those is computed."""
    (x, gamma, beta, mean, variance), epsilon = operands(node), _epsilon(node)
    if any(result.uses() for result in node.outputs[1:]):
        return None
    if attributes(node).get("training_mode"):
        y = _standardized(op, x, non_channel_axes(x), epsilon)
    else:
        y = divide_by_std(op, op.Sub(x, along_channels(op, mean, x)), along_channels(op, variance, x), epsilon)
    return _only(node, scale_channels(op, y, gamma, beta))


@rewrites("InstanceNormalization")
def instance_norm_as_arithmetic(op: Builder, x: Value, gamma: Value, beta: Value, *, epsilon: float = 1e-5) -> Value:
    """InstanceNorm(x)  ->  (x - mean) / Sqrt(variance + eps) * gamma + beta, over the spatial axes."""
    return scale_channels(op, _standardized(op, x, range(2, rank(x)), epsilon), gamma, beta)


@rewrites("LayerNormalization", whole_node=True)
def layer_norm_as_arithmetic(op: Builder, node: Node) -> list[Value | None] | None:
    """LayerNorm(x)  ->  (x - mean) / Sqrt(variance + eps) * gamma + beta, over the axes from `axis` on."""
    x, gamma, *beta = operands(node)
    if any(result.uses() for result in node.outputs[1:]):
        return None
    y = _standardized(op, x, range(attributes(node).get("axis", -1) % rank(x), rank(x)), _epsilon(node))
    return _only(node, op.Add(op.Mul(y, gamma), *beta) if beta else op.Mul(y, gamma))


@rewrites("LpNormalization")
def lp_norm_as_quotient(op: Builder, x: Value, *, axis: int = -1, p: int = 2) -> Value:
    """LpNormalization(x)  ->  x / Max(ReduceL2(x), the least float): so zeros stay zeros."""
    return op.Div(x, op.Max(op.apply(f"ReduceL{p}", x, [axis]), SMALLEST))


@rewrites("LRN")
def lrn_by_pooling(
    op: Builder, x: Value, *, size: int, alpha: float = 1e-4, beta: float = 0.75, bias: float = 1
) -> Value:
    """LRN(x)  ->  x * (bias + alpha * AveragePool(x * x along the channels)) ** -beta, for an even size or no image."""
    squares, pads = as_image(op, op.Mul(x, x), 1, 2), ((size - 1) // 2, 0, size // 2, 0)
    mean = op.AveragePool(squares, kernel_shape=(size, 1), pads=pads, count_include_pad=1)
    return op.Mul(x, op.Pow(op.Add(op.Mul(op.Reshape(mean, static_shape(x)), alpha), bias), -beta))


def _standardized(op: Builder, x: Value, axes: Sequence[int], epsilon: float) -> Value:
    """Centers twice: over a flat image, a small variance would magnify the rounding of the first mean."""
    return standardize(op, center(op, x, axes), axes, epsilon)


def _epsilon(node: Node) -> float:
    return float(attributes(node).get("epsilon", 1e-5))


def _only(node: Node, y: Value) -> list[Value | None]:
    """Nothing reads the node's other results."""
    return [y] + [None] * (len(node.outputs) - 1)
