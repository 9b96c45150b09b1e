"""Convolutions: plain, grouped, depthwise and transposed, in two and three dimensions."""

from dataclasses import replace
from functools import partial

from ....core.errors import InputError, ProblemKind, UnsupportedError
from ....core.limits import MAX_IMPLIED_BYTES, check_tensor
from ....core.signature import Dim
from ....graph import Builder, Ints, Value, dims, dtype, static_dim, static_shape
from ....graph.sizes import ratio
from ....graph.values import GIVE_SHAPES
from .arrays import mirror_pad
from .operands import END, INEXACT, Cut, Size, calculate, channels_first, elements, padded, size_of, sliced, zipped
from .registry import lowers
from .resizing import bilinear
from .windows import same_padding, same_sides, spatial, tf_window


def _weights(op: Builder, kernel: Value, depthwise: bool) -> Value:
    """Output channel c * m + j of a depthwise kernel comes from input channel c: so it is a kernel of C groups."""
    *window, channels, outputs = static_shape(kernel)
    if depthwise:
        kernel = op.Reshape(kernel, [*window, 1, channels * outputs])
    letters = "DHW"[-len(window) :]
    return op.relayout(kernel, f"{letters}IO", f"OI{letters}")


def _groups(channels: Dim | None, kernel: Value, depthwise: bool) -> int:
    """TensorFlow implies the group count by the channel ratio; ONNX wants it stated, and checks it at run time."""
    if depthwise:
        return static_dim(kernel, -2)
    return max(channels // static_dim(kernel, -2), 1) if isinstance(channels, int) else 1


def convolution(
    depthwise: bool,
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
    layout = channels_first(data_format)
    x = op.relayout(x, data_format, layout)
    window = tf_window(static_shape(kernel)[:-2], data_format, strides, padding, dilations, explicit_paddings)
    groups = _groups(dims(x)[1], kernel, depthwise)
    if padding == "SAME":
        x, window = same_padding(op, x, window)
    y = op.Conv(x, _weights(op, kernel, depthwise), group=groups, **window.attributes())
    return op.relayout(y, layout, data_format)


def transposed_convolution(
    depthwise: bool,
    op: Builder,
    shape: Value,
    kernel: Value,
    x: Value,
    *,
    strides: Ints,
    padding: str,
    data_format: str = "NHWC",
    dilations: Ints = (),
    explicit_paddings: Ints = (),
) -> Value:
    """Lowers the gradient of a convolution whose input has `shape`, which tells how much is cut off the result."""
    layout = channels_first(data_format)
    x = op.relayout(x, data_format, layout)
    window = tf_window(static_shape(kernel)[:-2], data_format, strides, padding, dilations, explicit_paddings)
    entries = elements(op, shape)
    output_sizes = dict(zipped("layout and shape", data_format if len(entries) == len(layout) else layout[2:], entries))
    channels = output_sizes.get("C")
    groups = _groups(channels if isinstance(channels, int) else None, kernel, depthwise)

    before, after, extra, cuts = [], [], [], []
    for index, size in enumerate(output_sizes[letter] for letter in layout[2:]):
        extent, stride = window.extents[index], window.strides[index]
        spread = _spread(op, dims(x)[2 + index], size, stride)
        start: Size = window.before[index]
        if padding == "SAME":
            start = same_sides(op, size, extent, stride)[0] if spread is None else max(spread + extent, 0) // 2
        if spread is not None and isinstance(start, int):
            surplus = spread + extent - start
            if surplus <= -stride:
                raise InputError(f"its input, {list(dims(x))}, is too small for the result that it asks for")
        else:  # all that could be asked for is computed, and then cut to size
            cuts.append(Cut(2 + index, start, calculate(op, "Add", start, size)))
            start, surplus = 0, 1 - stride
        before.append(start)
        after.append(max(surplus, 0))
        extra.append(max(-surplus, 0))
    settings = replace(window, before=tuple(before), after=tuple(after)).attributes()
    weights = _weights(op, kernel, depthwise)
    y = op.ConvTranspose(x, weights, group=groups, output_padding=extra if any(extra) else None, **settings)
    return op.relayout(sliced(op, y, cuts), layout, data_format)


def _spread(op: Builder, size: Dim, result: Size, stride: int) -> int | None:
    """`(size - 1) * stride - result`: where the last window starts, from the end of the result. None if that varies."""
    if isinstance(size, int) and isinstance(result, int):
        return (size - 1) * stride - result
    known = result if isinstance(result, int) else (op.contents(result) or [None])[0]
    return -stride if ratio(known, size) == stride else None


lowers("Conv2D")(partial(convolution, False))
lowers("Conv3D")(partial(convolution, False, data_format="NDHWC"))
lowers("DepthwiseConv2dNative")(partial(convolution, True))
lowers("Conv2DBackpropInput")(partial(transposed_convolution, False))
lowers("Conv3DBackpropInputV2")(partial(transposed_convolution, False, data_format="NDHWC"))
lowers("DepthwiseConv2dNativeBackpropInput")(partial(transposed_convolution, True))


@lowers("ExtractImagePatches")
def image_patches(op: Builder, x: Value, *, ksizes: Ints, strides: Ints, rates: Ints, padding: str) -> Value:
    """One strided slice for each cell of a patch."""
    height, width = spatial(ksizes, "NHWC", "patches")
    check_tensor("its patch", [height, width], 1 << 14, MAX_IMPLIED_BYTES)
    window = tf_window((height, width), "NHWC", strides, padding, rates, ())
    axes = list(zip((1, 2), window.extents, window.strides, window.dilations, strict=True))
    if padding == "SAME":
        x = padded(op, x, [(0, 0), *(same_sides(op, size_of(op, x, a), e, s) for a, e, s, _ in axes), (0, 0)])
    rows, columns = (
        [Cut(axis, offset, offset + 1 - extent or END, stride) for offset in range(0, extent, rate)]
        for axis, extent, stride, rate in axes
    )
    return op.Concat(*(sliced(op, x, [row, column]) for row in rows for column in columns), axis=3)


@lowers("FusedPadConv2D")
def pad_and_convolve(
    op: Builder, x: Value, paddings: Value, kernel: Value, *, mode: str, strides: Ints, padding: str
) -> Value:
    """TensorFlow's kernel is not always a convolution.

    It uses the first image's pixels for the whole batch, and centres its windows where a long stride leaves cells over.
    """
    if dims(x)[0] != 1:
        raise UnsupportedError(
            f"TensorFlow computes it wrongly unless the batch is 1; {GIVE_SHAPES}", kind=ProblemKind.NEEDS_SHAPE
        )
    for size, stride in zip(static_shape(kernel)[:2], strides[1:3], strict=True):
        if stride > (size + 1 if padding == "SAME" else 3):
            raise UnsupportedError(
                f"TensorFlow misplaces its windows at so long a stride; {INEXACT}", kind=ProblemKind.INEXACT
            )
    return convolution(False, op, mirror_pad(op, x, paddings, mode=mode), kernel, strides=strides, padding=padding)


@lowers("FusedResizeAndPadConv2D")
def resize_pad_and_convolve(
    op: Builder,
    x: Value,
    size: Value,
    paddings: Value,
    kernel: Value,
    *,
    mode: str,
    strides: Ints,
    padding: str,
    resize_align_corners: bool = False,
) -> Value:
    x = op.cast(bilinear(op, x, size, align_corners=resize_align_corners), dtype(x))
    return pad_and_convolve(op, x, paddings, kernel, mode=mode, strides=strides, padding=padding)
