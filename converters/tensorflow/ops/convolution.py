"""Convolution and pooling."""

from ...graph import Builder, Ints, Value, Window, dims, static_dim, static_shape
from ...tables import table
from .registry import lowers

_STORED, _WANTED = table("layouts")["tensorflow"], table("layouts")["onnx"]


def tf_window(
    x: Value, kernel: Ints, layout: str, strides: Ints, padding: str, dilations: Ints = (), explicit: Ints = ()
) -> Window:
    """`x` is channels-first already; the attributes have an entry for each axis of `layout`."""
    axes = [axis for axis, letter in enumerate(layout) if letter not in "NC"]
    pads = [explicit[2 * axis + side] for side in (0, 1) for axis in axes] if padding == "EXPLICIT" else None
    window = Window.make(kernel, [strides[a] for a in axes], [dilations[a] for a in axes] if dilations else None, pads)
    return window.same(dims(x)[2:]) if padding == "SAME" else window


@lowers("Conv2D", ignores={"use_cudnn_on_gpu"})
def conv2d(
    op: Builder,
    x: Value,
    kernel: Value,
    *,
    strides: Ints,
    padding: str,
    data_format: str = "NHWC",
    dilations: Ints = (),
    explicit_paddings: Ints = (),
) -> Value:
    """TensorFlow implies the group count by the channel ratio; ONNX wants it stated."""
    x = op.relayout(x, data_format, "NCHW")
    kernel = op.relayout(kernel, _STORED["conv"], _WANTED["conv"])
    window = tf_window(x, static_shape(kernel)[2:], data_format, strides, padding, dilations, explicit_paddings)
    y = op.Conv(x, kernel, group=static_dim(x, 1) // static_dim(kernel, 1), **window.attributes())
    return op.relayout(y, "NCHW", data_format)


@lowers("DepthwiseConv2dNative")
def depthwise(
    op: Builder,
    x: Value,
    kernel: Value,
    *,
    strides: Ints,
    padding: str,
    data_format: str = "NHWC",
    dilations: Ints = (),
    explicit_paddings: Ints = (),
) -> Value:
    x, groups = op.relayout(x, data_format, "NCHW"), static_dim(kernel, 2)
    kernel = op.relayout(kernel, _STORED["depthwise"], _WANTED["depthwise"])
    window = tf_window(x, static_shape(kernel)[2:], data_format, strides, padding, dilations, explicit_paddings)
    return op.relayout(op.Conv(x, kernel, group=groups, **window.attributes()), "NCHW", data_format)


def _pool(op: Builder, kind: str, x: Value, ksize: Ints, strides: Ints, padding: str, layout: str, pads: Ints) -> Value:
    x = op.relayout(x, layout, "NCHW")
    kernel = [size for size, letter in zip(ksize, layout, strict=True) if letter not in "NC"]
    window = tf_window(x, kernel, layout, strides, padding, explicit=pads)
    return op.relayout(op.apply(kind, x, **window.attributes()), "NCHW", layout)


@lowers("MaxPool")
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
    return _pool(op, "MaxPool", x, ksize, strides, padding, data_format, explicit_paddings)


@lowers("AvgPool")
def average_pool(
    op: Builder, x: Value, *, ksize: Ints, strides: Ints, padding: str, data_format: str = "NHWC"
) -> Value:
    return _pool(op, "AveragePool", x, ksize, strides, padding, data_format, ())
