"""Operators that the neutral opset lacks, or that a target lacks, built from simpler ones.

Each is written in the form that the passes and the runtimes recognize and fuse.
"""

import math
from collections.abc import Iterable
from typing import NamedTuple

from ..core.errors import InputError
from .builder import Builder
from .values import Floats, Ints, Value, dims, from_front, is_static, rank, static_dim


class Moments(NamedTuple):
    """The statistics of a tensor over some of its axes, which they keep with size one."""

    mean: Value
    centered: Value
    """The tensor minus its mean."""
    variance: Value


def center(op: Builder, x: Value, axes: Ints) -> Value:
    """Returns x - mean(x)."""
    return op.Sub(x, op.ReduceMean(x, axes))


def mean_square(op: Builder, x: Value, axes: Ints) -> Value:
    """Returns mean(x * x)."""
    return op.ReduceMean(op.Mul(x, x), axes)


def moments(op: Builder, x: Value, axes: Ints) -> Moments:
    """Returns the mean and the biased variance of `x`."""
    mean = op.ReduceMean(x, axes)
    centered = op.Sub(x, mean)
    return Moments(mean, centered, mean_square(op, centered, axes))


def divide_by_std(op: Builder, x: Value, variance: Value, epsilon: float) -> Value:
    """Returns x / sqrt(variance + epsilon)."""
    return op.Div(x, op.Sqrt(op.Add(variance, epsilon)))


def standardize(op: Builder, x: Value, axes: Ints, epsilon: float) -> Value:
    """Returns (x - mean) / sqrt(variance + epsilon): the core of batch, instance and layer normalization."""
    _, centered, variance = moments(op, x, axes)
    return divide_by_std(op, centered, variance, epsilon)


def mean_variance_norm(op: Builder, x: Value, axes: Ints, epsilon: float) -> Value:
    """Returns (x - mean) / (sqrt(variance) + epsilon). Unlike in `standardize`, epsilon is outside the root."""
    _, centered, variance = moments(op, x, axes)
    return op.Div(centered, op.Add(op.Sqrt(variance), epsilon))


def non_channel_axes(x: Value) -> list[int]:
    """Returns the axes over which batch normalization takes its statistics."""
    return [0, *range(2, rank(x))]


def along_channels(op: Builder, vector: Value, like: Value) -> Value:
    """Reshapes a vector to broadcast along axis 1 of `like`."""
    return op.Reshape(vector, [-1] + [1] * (rank(like) - 2))


def scale_channels(op: Builder, x: Value, gamma: Value, beta: Value) -> Value:
    """Returns x * gamma + beta, where both have one number for each channel."""
    return op.Add(op.Mul(x, along_channels(op, gamma, x)), along_channels(op, beta, x))


def normalize_groups(
    op: Builder, x: Value, groups: int, gamma: Value | Floats, beta: Value | Floats, epsilon: float
) -> Value:
    """Standardizes each group of channels. `gamma` and `beta` have one number for each group."""
    y = op.InstanceNormalization(op.Reshape(x, [0, groups, -1]), gamma, beta, epsilon=epsilon)
    return op.Reshape(y, op.Shape(x))


def group_norm(op: Builder, x: Value, groups: int, gamma: Value, beta: Value, epsilon: float) -> Value:
    """Standardizes each group of channels. `gamma` and `beta` have one number for each channel.

    ONNX's own GroupNormalization is of no use, since its meaning changes between opsets.
    """
    return scale_channels(op, normalize_groups(op, x, groups, [1] * groups, [0] * groups, epsilon), gamma, beta)


def gelu(op: Builder, x: Value, *, approximate: bool = False) -> Value:
    """Returns x * (1 + erf(x / sqrt(2))) / 2, or its approximation by tanh."""
    if approximate:
        curve = op.Tanh(op.Mul(op.Add(x, op.Mul(op.Mul(op.Mul(x, x), x), 0.044715)), math.sqrt(2 / math.pi)))
    else:
        curve = op.Erf(op.Div(x, math.sqrt(2)))
    return op.Mul(op.Mul(x, op.Add(curve, 1)), 0.5)


def reorg(op: Builder, x: Value, stride: int) -> Value:
    """Returns YOLOv2's reorg: SpaceToDepth of the same memory, taken for fewer and larger planes."""
    channels, sizes = static_dim(x, 1), op.Shape(x, start=2)
    if stride < 1 or channels % stride**2 or any(isinstance(size, int) and size % stride for size in dims(x)[2:]):
        raise InputError(f"a stride of {stride} does not divide an input of {list(dims(x)[1:])}")
    planes = op.Reshape(x, op.Concat([0, channels // stride**2], op.Mul(sizes, stride), axis=0))
    y = op.SpaceToDepth(planes, blocksize=stride)
    return op.Reshape(y, op.Concat([0, channels * stride**2], op.Div(sizes, stride), axis=0))


def flattened_softmax(op: Builder, x: Value, axis: int, op_type: str = "Softmax") -> Value:
    """Applies Softmax, LogSoftmax or Hardmax to all the axes from `axis` on, as if they were one."""
    if axis == -1 or all(size == 1 for size in dims(x)[axis:][1:]):
        return op.apply(op_type, x, axis=axis)
    axis = from_front(axis, rank(x))
    kept, joined = dims(x)[:axis], dims(x)[axis:]
    if axis > 1 and is_static(joined):  # Flatten would merge the batch with the axes after it
        rows = op.reshape(x, (*kept, math.prod(map(int, joined))))
    else:
        rows = op.Flatten(x, axis=axis)
    return op.Reshape(op.apply(op_type, rows, axis=rank(rows) - 1), op.Shape(x))


def stack(op: Builder, parts: Iterable[Value]) -> Value:
    """Joins tensors of one shape along a new first axis."""
    return op.Concat(*(op.Unsqueeze(part, [0]) for part in parts), axis=0)
