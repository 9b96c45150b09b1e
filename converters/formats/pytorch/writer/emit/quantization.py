"""Quantized ops, computed in floats. Sums of integers are exact in float64."""

from typing import Any

import numpy as np

from .....graph import Value, Window, attributes, dims, dtype, rank, static_shape
from .code import Code, emits
from .elementwise import cast_to
from .literals import as_tuple
from .windows import convolution_settings, functional


def _along(code: Code, value: Value | None, later_axes: int = 0) -> str:
    """Returns a scale or a zero point, to broadcast along the axis that has `later_axes` after it."""
    if value is None or code.is_scalar(value):
        return code.scalar(value) if value else "0"
    is_aligned = rank(value) != 1 or not later_axes
    return code.tensor(value) + ("" if is_aligned else f".view({as_tuple([-1, *[1] * later_axes])})")


def _rounded(code: Code, x: str, zero: str) -> str:
    target = dtype(code.node.outputs[0])
    shifted, limits = code.let(f"torch.round({x})" + f" + {zero}" * (zero != "0")), np.iinfo(target)
    return cast_to(f"{shifted}.clamp({limits.min}, {limits.max})", target)


def _centered(code: Code, x: Value, zero: Value | None, later_axes: int = 0, cast: str = "double") -> str:
    offset = _along(code, zero, later_axes)
    return code.let(f"{code.tensor(x)}.{cast}()" + f" - {offset}" * (offset != "0"))


def _later_axes(code: Code, x: Value, scale: Value, axis: int) -> int:
    return 0 if code.is_scalar(scale) or not rank(scale) else rank(x) - 1 - axis % rank(x)


@emits("QuantizeLinear")
def quantize(code: Code, x: Value, scale: Value, zero: Value | None = None, *, axis: int = 1) -> str:
    later = _later_axes(code, x, scale, axis)
    return _rounded(code, f"{code.tensor(x)} / {_along(code, scale, later)}", _along(code, zero, later))


@emits("DequantizeLinear")
def dequantize(code: Code, x: Value, scale: Value, zero: Value | None = None, *, axis: int = 1) -> str:
    later = _later_axes(code, x, scale, axis)
    return f"{_centered(code, x, zero, later, 'float')} * {_along(code, scale, later)}"


@emits("DynamicQuantizeLinear")
def dynamic_quantize(code: Code, x: Value) -> list[str]:
    tensor = code.tensor(x)
    low = code.let(f"{tensor}.min().clamp(max=0)", "low")
    spread = code.let(f"{tensor}.max().clamp(min=0) - {low}", "spread")
    scale = code.let(f"torch.where({spread} > 0, {spread} / 255, 1.0)", "scale")
    zero = code.let(_rounded(code, f"-{low} / {scale}", "0"), "zero_point")
    return [_rounded(code, f"{tensor} / {scale}", zero), scale, zero]


def _product(code: Code, a: Value, b: Value, a_zero: Value | None, b_zero: Value | None) -> str:
    return code.let(f"{_centered(code, a, a_zero, 1)} @ {_centered(code, b, b_zero)}")


def _convolution(code: Code, x: Value, w: Value, x_zero: Value | None, w_zero: Value | None, group: int) -> str:
    given = attributes(code.node)
    window = Window.make(static_shape(w)[2:], given.get("strides"), given.get("dilations"), given.get("pads"))
    if given.get("auto_pad", "").startswith("SAME"):
        window = window.same(dims(x)[2:], given["auto_pad"])
    padded, settings = convolution_settings(code, _centered(code, x, x_zero), window, group)
    return code.let(functional("conv", rank(w) - 2, padded, _centered(code, w, w_zero, rank(w) - 1), **settings))


@emits("MatMulInteger")
def integer_matmul(code: Code, a: Value, b: Value, a_zero: Value | None = None, b_zero: Value | None = None) -> str:
    return f"{_product(code, a, b, a_zero, b_zero)}.int()"


@emits("ConvInteger")
def integer_conv(
    code: Code, x: Value, w: Value, x_zero: Value | None = None, w_zero: Value | None = None, **settings: Any
) -> str:
    return f"{_convolution(code, x, w, x_zero, w_zero, settings.get('group', 1))}.int()"


@emits("QLinearMatMul")
def quantized_matmul(code: Code, *inputs: Value) -> str:
    a, a_scale, a_zero, b, b_scale, b_zero, scale, zero = inputs
    factor = code.let(f"{_along(code, a_scale, 1)} * {code.tensor(b_scale)} / {_along(code, scale, 1)}", "factor")
    return _rounded(code, f"{_product(code, a, b, a_zero, b_zero)}.float() * {factor}", _along(code, zero, 1))


@emits("QLinearConv")
def quantized_conv(code: Code, *inputs: Value, group: int = 1, **_window: Any) -> str:
    x, x_scale, x_zero, w, w_scale, w_zero, scale, zero, *bias = inputs
    sums, shape = _convolution(code, x, w, x_zero, w_zero, group), as_tuple([-1, *[1] * (rank(w) - 2)])
    sums = code.let(f"{sums} + {code.tensor(bias[0])}.view({shape})") if bias else sums
    factor = code.let(f"{_along(code, x_scale)} * {code.tensor(w_scale)} / {_along(code, scale)}", "factor")
    return _rounded(code, f"{sums}.float() * {factor}.view({shape})", _along(code, zero))
