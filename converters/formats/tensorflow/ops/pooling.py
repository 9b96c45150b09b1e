"""Pooling."""

import math
from functools import partial

import numpy as np

from ....core.errors import ProblemKind, UnsupportedError
from ....graph import Builder, Ints, Value, dtype, ints
from ....graph.values import GIVE_SHAPES
from .operands import INT64, Cut, Type, calculate, channels_first, joined, size_of, sliced
from .registry import lowers
from .windows import same_padding, spatial, tf_window


def max_pool(
    op: Builder,
    x: Value,
    *,
    ksize: Ints,
    strides: Ints,
    padding: str,
    data_format: str = "NHWC",
    explicit_paddings: Ints = (),
) -> Value:
    if data_format == "NHWC" and ksize[3] > 1 and tuple(ksize) == tuple(strides) == (1, 1, 1, ksize[3]):
        return _maxout(op, x, ksize[3])
    layout = channels_first(data_format)
    x = op.relayout(x, data_format, layout)
    window = tf_window(spatial(ksize, data_format, "windows"), data_format, strides, padding, (), explicit_paddings)
    if padding == "SAME":
        x, window = same_padding(op, x, window, np.iinfo(dtype(x)).min if dtype(x).kind in "iu" else -math.inf)
    return op.relayout(op.MaxPool(x, **window.attributes()), layout, data_format)


def _maxout(op: Builder, x: Value, size: int) -> Value:
    """The largest of each `size` channels in a row."""
    groups = calculate(op, "Div", size_of(op, x, 3), size)
    return op.ReduceMax(op.Reshape(x, joined(op, [0, 0, 0, groups, size])), [4], keepdims=0)


def average_pool(
    op: Builder, x: Value, *, ksize: Ints, strides: Ints, padding: str, data_format: str = "NHWC"
) -> Value:
    """Averages each window.

    Padding does not count. Where it had to be added to the input, the average of ones takes it out again.
    """
    layout = channels_first(data_format)
    x = op.relayout(x, data_format, layout)
    plain = tf_window(spatial(ksize, data_format, "windows"), data_format, strides, padding, (), ())
    wider, window = same_padding(op, x, plain) if padding == "SAME" else (x, plain)
    y = op.AveragePool(wider, **window.attributes())
    if wider is not x:
        sizes = [1, 1, *(size_of(op, x, axis) for axis in range(2, len(layout)))]
        ones, _ = same_padding(op, op.Expand(op.constant(1, dtype(x)), joined(op, sizes)), plain)
        y = op.Div(y, op.AveragePool(ones, **window.attributes()))
    return op.relayout(y, layout, data_format)


lowers("MaxPool")(max_pool)
lowers("MaxPool3D")(partial(max_pool, data_format="NDHWC"))
lowers("AvgPool")(average_pool)
lowers("AvgPool3D")(partial(average_pool, data_format="NDHWC"))


@lowers("MaxPoolV2")
def max_pool_v2(
    op: Builder, x: Value, ksize: Value, strides: Value, *, padding: str, data_format: str = "NHWC"
) -> Value:
    return max_pool(op, x, ksize=ints(ksize), strides=ints(strides), padding=padding, data_format=data_format)


@lowers("MaxPoolWithArgmax")
def max_pool_with_positions(
    op: Builder,
    x: Value,
    *,
    ksize: Ints,
    strides: Ints,
    padding: str,
    Targmax: Type = INT64,
    include_batch_in_index: bool = False,
) -> list[Value]:
    """ONNX counts positions through NCHW and TensorFlow through NHWC, so a table of the second is read at the first."""
    shape = op.Shape(x)
    positions = op.Reshape(op.Range(0, op.ReduceProd(shape, keepdims=0), 1), shape)
    if not include_batch_in_index:
        positions = op.Expand(sliced(op, positions, [Cut(0, 0, 1)]), shape)
    x = op.relayout(x, "NHWC", "NCHW")
    window = tf_window(spatial(ksize, "NHWC", "windows"), "NHWC", strides, padding, (), ())
    wider, window = same_padding(op, x, window) if padding == "SAME" else (x, window)
    if wider is not x:
        raise UnsupportedError(f"its windows have gaps between them; {GIVE_SHAPES}", kind=ProblemKind.NEEDS_SHAPE)
    y, chosen = op.several("MaxPool", 2, x, **window.attributes())
    found = op.Gather(op.Reshape(op.relayout(positions, "NHWC", "NCHW"), [-1]), chosen)
    return [op.relayout(each, "NCHW", "NHWC") for each in (y, op.cast(found, Targmax))]
