"""Convolution and pooling. `normalize_args.py` has made lists of `kernel`, `kernel_h`, `pad_t` and the like."""

from dataclasses import replace
from enum import IntEnum
from functools import partial

from ....core.errors import InputError, UnsupportedError
from ....core.signature import Dims
from ....graph import Builder, Ints, Value, Window, dims, rank, static_shape
from .axes import from_channels_first, to_channels_first
from .registry import lowers


class LegacyPad(IntEnum):
    """The values of the argument `legacy_pad`."""

    EXPLICIT = 0
    VALID = 1
    SAME = 2
    CAFFE = 3


def _padded(window: Window, sizes: Dims, legacy_pad: int) -> Window:
    if legacy_pad not in list(LegacyPad):
        raise InputError(f"there is no legacy_pad {legacy_pad}")
    window.check_rank(sizes)
    match LegacyPad(legacy_pad):
        case LegacyPad.EXPLICIT:
            return window
        case LegacyPad.VALID:
            return Window.make(window.kernel, window.strides, window.dilations)
        case LegacyPad.SAME:
            for size, kernel, stride in zip(sizes, window.extents, window.strides, strict=True):
                last_stretch = (size % stride if isinstance(size, int) else 0) or stride
                if last_stretch - kernel > 1:
                    raise UnsupportedError("SAME with a stride this much larger than the kernel crops the input")
            return window.same(sizes)
        case LegacyPad.CAFFE:
            return replace(window, after=_caffe_padding(window, sizes))


def _caffe_padding(window: Window, sizes: Dims) -> tuple[int, ...]:
    """Returns the padding at the end under Caffe's rounding, which heeds neither that padding nor dilations."""
    even = Window.make(window.kernel, window.strides, pads=window.before * 2)
    undropped = zip(even.before, even.rounded_up(sizes, drops_last=False).after, even.kernel, strict=True)
    if any(not before and after >= kernel for before, after, kernel in undropped):
        raise UnsupportedError("its last window may lie wholly outside the input")
    return even.rounded_up(sizes).after


def _kernel(filters: Value, declared: Ints) -> Ints:
    found = static_shape(filters)[2:]
    if declared and tuple(declared) != found:
        raise InputError(f"its kernel is {list(declared)}, but its filters are {list(found)}")
    return found


def _refuse_dilation(dilations: Ints) -> None:
    """Nets that came from ONNX state dilations of one everywhere."""
    if any(dilation != 1 for dilation in dilations):
        raise UnsupportedError("Caffe2 cannot run it dilated")


def conv(
    is_rectified: bool,
    op: Builder,
    x: Value,
    filters: Value,
    bias: Value | None = None,
    *,
    kernels: Ints = (),
    strides: Ints = (),
    pads: Ints = (),
    dilations: Ints = (),
    group: int = 1,
    legacy_pad: int = 0,
    order: str = "NCHW",
) -> Value:
    x, filters = to_channels_first(op, x, order), to_channels_first(op, filters, order)
    window = _padded(Window.make(_kernel(filters, kernels), strides, dilations, pads), dims(x)[2:], legacy_pad)
    y = op.Conv(x, filters, bias, group=group, **window.attributes())
    return from_channels_first(op, op.Relu(y) if is_rectified else y, order)


lowers("Conv")(partial(conv, False))
lowers("ConvRelu")(partial(conv, True))


@lowers("ConvTranspose")
def conv_transpose(
    op: Builder,
    x: Value,
    filters: Value,
    bias: Value | None = None,
    *,
    kernels: Ints = (),
    strides: Ints = (),
    pads: Ints = (),
    adjs: Ints = (),
    dilations: Ints = (),
    group: int = 1,
    legacy_pad: int = 0,
    order: str = "NCHW",
) -> Value:
    """Both VALID and SAME mean no padding here."""
    _refuse_dilation(dilations)
    x, filters = to_channels_first(op, x, order), to_channels_first(op, filters, order)
    window = Window.make(_kernel(filters, kernels), strides, pads=None if legacy_pad else pads)
    extra = adjs if any(adjs) else None
    y = op.ConvTranspose(x, filters, bias, group=group, output_padding=extra, **window.attributes())
    return from_channels_first(op, y, order)


def pool(
    op_type: str,
    op: Builder,
    x: Value,
    *,
    kernels: Ints = (),
    strides: Ints = (),
    pads: Ints = (),
    dilations: Ints = (),
    global_pooling: int = 0,
    count_include_pad: int = 0,
    legacy_pad: int = 0,
    order: str = "NCHW",
) -> Value:
    """Lowers MaxPool or AveragePool.

    Unlike Caffe's, an average leaves the padding out unless it is told to count it.
    """
    x = to_channels_first(op, x, order)
    if global_pooling:
        return from_channels_first(op, op.apply(f"Global{op_type}", x), order)
    if len(kernels) != rank(x) - 2:
        raise InputError(f"its kernel {list(kernels)} does not fit an input of {rank(x)} axes")
    _refuse_dilation(dilations)
    window = _padded(Window.make(kernels, strides, pads=pads), dims(x)[2:], legacy_pad)
    if window.may_see_only_padding:
        raise UnsupportedError("its padding is as large as its kernel")
    counting = 1 if count_include_pad and op_type == "AveragePool" else None
    return from_channels_first(op, op.apply(op_type, x, count_include_pad=counting, **window.attributes()), order)


for _op_type in ("MaxPool", "AveragePool"):
    lowers(_op_type)(partial(pool, _op_type))
