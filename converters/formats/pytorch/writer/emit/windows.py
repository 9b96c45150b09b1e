"""Convolution and pooling."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from .....core.errors import UnsupportedError
from .....graph import Ints, Value, Window, dims, dtype, is_constant, rank, static_shape
from .....graph.values import GIVE_SHAPES, is_static, static_dim
from .code import Code, emits, precision, stored
from .elementwise import cast_to
from .literals import as_tuple, call, per_axis, subscript


def _suffix(count: int) -> str:
    if not 1 <= count <= 3:
        raise UnsupportedError(f"PyTorch has no window over {count} axes")
    return f"{count}d"


def _padded(code: Code, x: str, window: Window, value: str | None = None) -> str:
    """Returns `x` with the window's padding."""
    if window.auto_pad:
        odd_first = window.auto_pad == "SAME_LOWER" or None
        return code.let(call("pad_same", x, window.extents, window.strides, value=value, odd_first=odd_first))
    pads = [pad for pair in zip(window.before[::-1], window.after[::-1], strict=True) for pad in pair]
    return code.let(call("F.pad", x, as_tuple(pads), value=value), starts_line=True) if any(pads) else x


def convolution_settings(code: Code, x: str, window: Window, group: int) -> tuple[str, dict[str, Any]]:
    """Returns `x`, padded if its sides differ, and the arguments of the convolution with their defaults."""
    is_even = not window.auto_pad and window.before == window.after
    return x if is_even else _padded(code, x, window), {
        "stride": (per_axis(window.strides), "1"),
        "padding": (per_axis(window.before) if is_even else "0", "0"),
        "dilation": (per_axis(window.dilations), "1"),
        "groups": (str(group), "1"),
    }


def functional(name: str, count: int, *tensors: str, **settings: tuple[str, str]) -> str:
    """Returns the call of a function over `count` spatial axes, without the arguments that are at their defaults."""
    changed = {key: value for key, (value, default) in settings.items() if value != default}
    return call(f"F.{name}{_suffix(count)}", *tensors, **changed)


def _convolve(code: Code, x: str, w: Value, b: Value | None, group: int, settings: dict[str, Any]) -> str:
    is_transposed, count = code.node.op_type == "ConvTranspose", rank(w) - 2
    if not is_constant(w) or not (b is None or is_constant(b)):
        weights = [code.weight(w), *([code.weight(b, "bias")] if b else [])]
        return code.let(functional("conv_transpose" if is_transposed else "conv", count, x, *weights, **settings))
    first, second, *kernel = static_shape(w)
    layer = code.layer(
        "conv",
        code.node.op_type + _suffix(count),
        {"weight": stored(w), "bias": stored(b) if b else None},
        in_channels=first if is_transposed else second * group,
        out_channels=second * group if is_transposed else first,
        kernel_size=per_axis(kernel),
        **settings,
        bias=(b is not None, True),
        dtype=precision(w),
    )
    return code.let(f"{layer}({x})", starts_line=True)


@emits("Conv")
def conv(code: Code, x: Value, w: Value, b: Value | None = None, *, group: int = 1, **_window: Any) -> str:
    padded, settings = convolution_settings(code, code.tensor(x), Window.of(code.node), group)
    return _convolve(code, padded, w, b, group, settings)


@emits("ConvTranspose")
def conv_transpose(
    code: Code,
    x: Value,
    w: Value,
    b: Value | None = None,
    *,
    group: int = 1,
    auto_pad: str = "NOTSET",
    kernel_shape: Ints = (),
    strides: Ints = (),
    dilations: Ints = (),
    pads: Ints = (),
    output_padding: Ints = (),
    output_shape: Ints = (),
) -> str:
    """Its pads crop the result. What `padding` and `output_padding` cannot crop is sliced off."""
    window = Window.make(kernel_shape or static_shape(w)[2:], strides, dilations, pads)
    padding, extras, slices = [], [], {}
    for axis, (stride, extent) in enumerate(zip(window.strides, window.extents, strict=True)):
        before, after, extra = window.before[axis], window.after[axis], output_padding[axis] if output_padding else 0
        if output_shape or auto_pad.startswith("SAME"):
            total = extra + extent - stride
            if output_shape:
                total += stride * static_dim(x, axis + 2) - output_shape[axis - len(window.kernel)]
            if total <= -stride or (total < 0 and not output_shape):
                raise UnsupportedError("its result is larger than its kernel and stride can fill")
            before = max(total // 2 if auto_pad == "SAME_UPPER" else total - total // 2, 0)
            after = total - before
        end = after - extra
        fits = 0 <= before - end < stride
        padding.append(before if fits else 0)
        extras.append(before - end if fits else max(-end, 0))
        if not fits:
            slices[axis + 2] = f"{before or ''}:{-end if end > 0 else ''}"
    settings = {
        "stride": (per_axis(window.strides), "1"),
        "padding": (per_axis(padding), "0"),
        "output_padding": (per_axis(extras), "0"),
        "dilation": (per_axis(window.dilations), "1"),
        "groups": (str(group), "1"),
    }
    return subscript(_convolve(code, code.tensor(x), w, b, group, settings), slices)


def _ceil_mode(window: Window, sizes: Sequence[Any], rounds_up: bool) -> bool | None:
    """Returns the `ceil_mode` with which PyTorch's even padding gives the same windows, or None if neither does."""
    if window.auto_pad or any(2 * pad > size for pad, size in zip(window.before, window.kernel, strict=True)):
        return None
    even = replace(window, after=window.before)
    if window == even:
        return rounds_up
    window = window.rounded_up(sizes) if rounds_up else window
    for mode, candidate in ((False, even), (True, even.rounded_up(sizes))):
        if candidate == window or (is_static(sizes) and candidate.output_sizes(sizes) == window.output_sizes(sizes)):
            return mode
    return None


def _pool_layer(code: Code, name: str, x: str, window: Window, ceil_mode: bool | None, **settings: Any) -> str:
    """Returns `x` through a pooling layer. Where `ceil_mode` is None, `x` has its padding already."""
    layer = code.layer(
        "pool",
        name + _suffix(len(window.kernel)),
        kernel_size=per_axis(window.kernel),
        stride=(per_axis(window.strides), None),
        padding=(0 if ceil_mode is None else per_axis(window.before), 0),
        ceil_mode=(bool(ceil_mode), False),
        **settings,
    )
    return f"{layer}({x})"


@emits("MaxPool")
def max_pool(code: Code, x: Value, *, ceil_mode: int = 0, storage_order: int = 0, **_window: Any) -> list[str]:
    window, sizes, is_integer = Window.of(code.node), dims(x)[2:], dtype(x).kind in "iu"
    mode, tensor = _ceil_mode(window, sizes, bool(ceil_mode)), code.tensor(x)
    tensor = code.let(f"{tensor}.float()") if is_integer else tensor
    if mode is None:
        window = window.rounded_up(sizes) if ceil_mode and not window.auto_pad else window
        tensor = _padded(code, tensor, window, "-math.inf")
    has_indices = any(value.uses() for value in code.node.outputs[1:])
    settings = {"dilation": (per_axis(window.dilations), 1), "return_indices": (has_indices, False)}
    pooled = _pool_layer(code, "MaxPool", tensor, window, mode, **settings)
    y, *indices = code.unpack(pooled, 2) if has_indices else [code.let(pooled, starts_line=True)]
    if has_indices:
        if storage_order or (mode is None and window.auto_pad):
            raise UnsupportedError(f"its indices are by column, or depend on open sizes; {GIVE_SHAPES}")
        indices = [_flat_indices(code, x, tensor, indices[0], window.before if mode is None else None)]
    return [cast_to(y, dtype(x)) if is_integer else y, *indices]


def _flat_indices(code: Code, x: Value, padded: str, indices: str, before: Ints | None) -> str:
    """PyTorch counts within each padded plane, and ONNX through the whole tensor."""
    tensor = code.tensor(x)
    places = code.let(f"torch.arange({tensor}.numel(), device={tensor}.device).view({tensor}.shape)", "places")
    if before is not None:
        pads = [
            pad
            for axis, start in reversed(list(enumerate(before, 2)))
            for pad in (start, f"{padded}.shape[{axis}] - {tensor}.shape[{axis}] - {start}")
        ]
        places = code.let(call("F.pad", places, as_tuple(pads)), "places")
    return f"{places}.flatten(2).gather(2, {indices}.flatten(2)).view_as({indices})"


@emits("AveragePool")
def average_pool(code: Code, x: Value, *, ceil_mode: int = 0, count_include_pad: int = 0, **_window: Any) -> str:
    window, tensor = Window.of(code.node), code.tensor(x)
    mode = _ceil_mode(window, dims(x)[2:], bool(ceil_mode))
    sides = zip(dims(x)[2:], window.kernel, strict=True)
    is_too_small = rank(x) == 5 and any(isinstance(size, int) and size < kernel for size, kernel in sides)
    # AvgPool3d compares its kernel with the sizes before padding.
    if mode is not None and not is_too_small and (window.before == window.after or not count_include_pad):
        counts = (bool(count_include_pad) or not any(window.before), True)
        return code.let(_pool_layer(code, "AvgPool", tensor, window, mode, count_include_pad=counts), starts_line=True)
    if count_include_pad and not ceil_mode:
        return _pool_layer(code, "AvgPool", _padded(code, tensor, window), window, None)
    whole = window.rounded_up(dims(x)[2:]) if ceil_mode and not window.auto_pad else window
    ones = code.let(f"torch.ones_like({tensor}[:1, :1])")
    if count_include_pad and whole != window:
        overhang = tuple(np.subtract(whole.after, window.after).tolist())
        counted = replace(window, before=(0,) * len(overhang), after=overhang)
        ones = _padded(code, _padded(code, ones, window, "1.0"), counted)
    else:
        ones = _padded(code, ones, whole, "1.0" if count_include_pad else None)
    share = code.let(_average(ones, window), "share")
    return f"{code.let(_average(_padded(code, tensor, whole), window))} / {share}"


def _average(x: str, window: Window) -> str:
    return functional("avg_pool", len(window.kernel), x, per_axis(window.kernel), per_axis(window.strides))


@emits("LpPool")
def lp_pool(code: Code, x: Value, *, p: int = 2, ceil_mode: int = 0, **_window: Any) -> str:
    window = Window.of(code.node)
    if max(window.dilations) > 1:
        raise UnsupportedError("PyTorch has no dilated average")
    window = window.rounded_up(dims(x)[2:]) if ceil_mode and not window.auto_pad else window
    mean = code.let(_average(_padded(code, code.let(f"{code.tensor(x)}.abs().pow({p})"), window), window))
    return f"torch.pow({mean} * {math.prod(window.kernel)}, 1 / {p})"


@emits("GlobalAveragePool", "GlobalMaxPool")
def global_pool(code: Code, x: Value) -> str:
    name = "AdaptiveAvgPool" if code.node.op_type == "GlobalAveragePool" else "AdaptiveMaxPool"
    return code.let(
        f"{code.layer('pool', name + _suffix(rank(x) - 2), output_size=1)}({code.tensor(x)})", starts_line=True
    )


@emits("GlobalLpPool")
def global_lp_pool(code: Code, x: Value, *, p: int = 2) -> str:
    return call("torch.linalg.vector_norm", code.tensor(x), p, dim=as_tuple(range(2, rank(x))), keepdim=True)


@emits("MaxUnpool")
def max_unpool(code: Code, x: Value, indices: Value, shape: Value | None = None, **_window: Any) -> str:
    window, tensor = Window.of(code.node), code.tensor(x)
    sizes = [code.size(x, 0), code.size(x, 1)]
    for axis, (kernel, stride) in enumerate(zip(window.kernel, window.strides, strict=True)):
        sizes.append(f"({code.size(x, axis + 2)} - 1) * {stride} + {kernel - window.before[axis] - window.after[axis]}")
    zeros = code.let(call(f"{tensor}.new_zeros", as_tuple(code.ints(shape) if shape else sizes)), "zeros")
    return f"{zeros}.put({code.tensor(indices)}, {tensor})"


@emits("Col2Im")
def fold(
    code: Code, x: Value, image: Value, block: Value, *, dilations: Ints = (), pads: Ints = (), strides: Ints = ()
) -> str:
    if len(sizes := code.ints(image)) != 2:
        raise UnsupportedError("PyTorch folds only images")
    window = Window.make((1, 1), strides, dilations, pads)
    padded = [
        f"{size} + {a + b}" if a + b else size for size, a, b in zip(sizes, window.before, window.after, strict=True)
    ]
    settings = {"dilation": per_axis(window.dilations), "stride": per_axis(window.strides)}
    y = code.let(call("F.fold", code.tensor(x), as_tuple(padded), as_tuple(code.ints(block)), **settings))
    sides = enumerate(zip(window.before, window.after, strict=True), 2)
    return subscript(y, {axis: f"{a or ''}:{-b or ''}" for axis, (a, b) in sides if a or b})
