"""Batch and local response normalization."""

from collections.abc import Sequence

from ....graph import Builder, Value, dtype, operands, producer
from ....graph.composites import divide_by_std, moments, non_channel_axes, scale_channels
from .operands import channels_first
from .registry import lowers


@lowers("FusedBatchNorm", "FusedBatchNormV2", "FusedBatchNormV3")
def fused_batch_norm(
    op: Builder,
    x: Value,
    scale: Value,
    offset: Value,
    mean: Value,
    variance: Value,
    *,
    epsilon: float = 1e-4,
    exponential_avg_factor: float = 1.0,
    data_format: str = "NHWC",
    is_training: bool = True,
) -> Sequence[Value]:
    """Half precision is computed in the type of the parameters."""
    input_dtype, layout = dtype(x), channels_first(data_format)
    x = op.relayout(op.cast(x, dtype(scale)), data_format, layout)
    if is_training:
        y, *statistics = _by_batch_statistics(op, x, scale, offset, epsilon)
        if exponential_avg_factor != 1:
            statistics = [
                op.Add(op.Mul(old, 1 - exponential_avg_factor), op.Mul(new, exponential_avg_factor))
                for old, new in zip((mean, variance), statistics, strict=True)
            ]
    else:
        y, statistics = op.BatchNormalization(x, scale, offset, mean, variance, epsilon=epsilon), [mean, variance]
    return [op.cast(op.relayout(y, layout, data_format), input_dtype), *statistics]


def _by_batch_statistics(op: Builder, x: Value, scale: Value, offset: Value, epsilon: float) -> Sequence[Value]:
    """The result, the mean and the variance. Only the variance that is handed out is divided by one less."""
    axes = non_channel_axes(x)
    mean, centered, variance = moments(op, x, axes)
    y = scale_channels(op, divide_by_std(op, centered, variance, epsilon), _unfilled(scale), _unfilled(offset))
    count = op.cast(op.ReduceProd(op.Gather(op.Shape(x), axes)), dtype(x))
    return y, op.Squeeze(mean, axes), op.Mul(op.Squeeze(variance, axes), op.Div(count, op.Max(op.Sub(count, 1), 1)))


def _unfilled(value: Value) -> Value:
    """Keras 2 builds a layer norm from this op, with a scale and an offset that are filled to size at run time."""
    fill = producer(value, "Expand")
    return value if fill is None else operands(fill)[0]


@lowers("BatchNormWithGlobalNormalization")
def global_batch_norm(
    op: Builder,
    x: Value,
    mean: Value,
    variance: Value,
    offset: Value,
    scale: Value,
    *,
    variance_epsilon: float,
    scale_after_normalization: bool,
) -> Value:
    if not scale_after_normalization:
        scale = op.Expand(op.constant(1, dtype(scale)), op.Shape(scale))
    return fused_batch_norm(op, x, scale, offset, mean, variance, epsilon=variance_epsilon, is_training=False)[0]


@lowers("LRN")
def lrn(
    op: Builder, x: Value, *, depth_radius: int = 5, bias: float = 1.0, alpha: float = 1.0, beta: float = 0.5
) -> Value:
    """ONNX divides alpha by the size of the window."""
    size = 2 * depth_radius + 1
    y = op.LRN(op.relayout(x, "NHWC", "NCHW"), size=size, alpha=alpha * size, beta=beta, bias=bias)
    return op.relayout(y, "NCHW", "NHWC")
