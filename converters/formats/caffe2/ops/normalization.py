"""Normalization and softmax."""

from collections.abc import Sequence

from ....graph import Builder, Value, composites, rank
from .axes import axis_of, from_channels_first, to_channels_first
from .registry import lowers

_SMALLEST_NORM = 1e-12


@lowers("SpatialBN", ignores={"momentum", "num_batches"})
def batch_norm(
    op: Builder,
    x: Value,
    scale: Value,
    bias: Value,
    mean: Value,
    variance: Value,
    *,
    epsilon: float = 1e-5,
    order: str = "NCHW",
) -> Sequence[Value]:
    """Always the test form, in which the running statistics stay as they are."""
    y = op.BatchNormalization(to_channels_first(op, x, order), scale, bias, mean, variance, epsilon=epsilon)
    return from_channels_first(op, y, order), mean, variance


@lowers("InstanceNorm")
def instance_norm(
    op: Builder, x: Value, scale: Value, bias: Value, *, epsilon: float = 1e-5, order: str = "NCHW"
) -> Value:
    y = op.InstanceNormalization(to_channels_first(op, x, order), scale, bias, epsilon=epsilon)
    return from_channels_first(op, y, order)


@lowers("GroupNorm")
def group_norm(
    op: Builder, x: Value, scale: Value, bias: Value, *, group: int = 32, epsilon: float = 1e-5, order: str = "NCHW"
) -> Value:
    y = composites.group_norm(op, to_channels_first(op, x, order), group, scale, bias, epsilon)
    return from_channels_first(op, y, order)


@lowers("LayerNorm", ignores={"elementwise_affine"})
def layer_norm(
    op: Builder,
    x: Value,
    scale: Value | None = None,
    bias: Value | None = None,
    *,
    axis: int = 1,
    epsilon: float = 1e-5,
) -> Value:
    axes = range(axis_of(x, axis), rank(x))
    y = composites.standardize(op, x, axes, epsilon)
    if scale is None:
        return y
    row = op.Shape(x, start=axes.start)
    return op.Add(op.Mul(y, op.Reshape(scale, row)), op.Reshape(bias, row))


@lowers("LRN")
def local_response_norm(
    op: Builder, x: Value, *, size: int, alpha: float, beta: float, bias: float = 1.0, order: str = "NCHW"
) -> Value:
    y = op.LRN(to_channels_first(op, x, order), size=size, alpha=alpha, beta=beta, bias=bias)
    return from_channels_first(op, y, order)


@lowers("Normalize")
def normalize(op: Builder, x: Value, *, axis: int = -1) -> Value:
    return op.Div(x, op.Max(op.ReduceL2(x, [axis]), _SMALLEST_NORM))


@lowers("NormalizeL1")
def normalize_l1(op: Builder, x: Value, *, axis: int = -1) -> Value:
    norm = op.ReduceL1(x, [axis])
    return op.Div(x, op.Where(op.Equal(norm, 0), 1, norm))


@lowers("Softmax")
@lowers("SoftmaxWithLoss", ignores={"scale", "label_prob", "average_by_batch_size"})
def softmax(op: Builder, x: Value, *, axis: int = 1) -> Value:
    return composites.flattened_softmax(op, x, axis_of(x, axis))
