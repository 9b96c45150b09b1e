"""Normalization and softmax."""

from collections.abc import Sequence

from ....graph import Builder, Value, dims, rank
from .axes import axis_of, from_channels_first, per_channel, to_channels_first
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
    """ONNX's own GroupNormalization changes its meaning between opsets, so each group is normalized as an instance."""
    x = to_channels_first(op, x, order)
    groups = op.InstanceNormalization(op.Reshape(x, [0, group, -1]), [1] * group, [0] * group, epsilon=epsilon)
    y = op.Mul(op.Reshape(groups, op.Shape(x)), per_channel(op, scale, x, "NCHW"))
    return from_channels_first(op, op.Add(y, per_channel(op, bias, x, "NCHW")), order)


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
    centred = op.Sub(x, op.ReduceMean(x, axes))
    y = op.Div(centred, op.Sqrt(op.Add(op.ReduceMean(op.Mul(centred, centred), axes), epsilon)))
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
    """Over all the axes from `axis` on, together."""
    axis = axis_of(x, axis)
    if all(size == 1 for size in dims(x)[axis + 1 :]):
        return op.Softmax(x, axis=axis)
    return op.Reshape(op.Softmax(op.reshape(x, (*dims(x)[:axis], -1)), axis=axis), op.Shape(x))
