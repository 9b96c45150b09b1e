"""Weights that are stored as small integers, and the rounding that quantization-aware training adds."""

import numpy as np

from ....core.arrays import Array
from ....core.errors import InputError, ProblemKind, UnsupportedError
from ....graph import Builder, Value, constant, rank
from ....graph import dtype as type_of
from .operands import FLOAT32, INEXACT, Type
from .registry import lowers


def _rounded(x: Array) -> Array:
    """Halves go away from zero, as in C."""
    return np.asarray(np.trunc(x.astype(float) + np.copysign(0.5, x)), FLOAT32)


def _ranges(x: Value, low: Value, high: Value, axis: int) -> tuple[Array, Array]:
    """An axis of -1 is no axis: one range holds for all."""
    shape = () if axis == -1 else (-1,) + (1,) * (rank(x) - 1 - axis)
    return constant(low).reshape(shape), constant(high).reshape(shape)


@lowers("Dequantize")
def dequantize(
    op: Builder,
    x: Value,
    low: Value,
    high: Value,
    *,
    mode: str = "MIN_COMBINED",
    narrow_range: bool = False,
    axis: int = -1,
    dtype: Type = FLOAT32,
) -> Value:
    least, most = _ranges(x, low, high, axis)
    steps = np.iinfo(type_of(x))
    numbers, scale = op.cast(x, FLOAT32), (most - least) / np.float32(steps.max - steps.min)
    if mode == "SCALED":
        scale = np.maximum(most / steps.max, least / (steps.min + narrow_range)) if steps.min else most / steps.max
        return op.cast(op.Mul(numbers, scale), dtype)
    if mode == "MIN_FIRST":  # the range is moved so that zero is one of the steps
        least = np.where(scale == 0, least, _rounded(least / np.where(scale == 0, 1, scale)) * scale)
    elif mode != "MIN_COMBINED":
        raise InputError(f"there is no mode {mode!r}")
    return op.cast(op.Add(op.Mul(op.Sub(numbers, steps.min) if steps.min else numbers, scale), least), dtype)


@lowers("FakeQuantWithMinMaxVars", "FakeQuantWithMinMaxVarsPerChannel")
def fake_quantize(
    op: Builder, x: Value, low: Value, high: Value, *, num_bits: int = 8, narrow_range: bool = False
) -> Value:
    """The range is moved so that zero is one of the steps. Halves round up; QuantizeLinear would round to even."""
    first, last = np.float32(narrow_range), np.float32(2**num_bits - 1)
    least, most = constant(low), constant(high)
    scale = (most - least) / (last - first)
    width = np.where(scale == 0, 1, most - least)  # an empty range gives zeros
    zero = _rounded(np.clip(first - least / (width / (last - first)), first, last))
    least, most = (first - zero) * scale, (last - zero) * scale
    steps = op.Mul(op.Sub(op.Max(op.Min(x, most), least), least), (last - first) / width)
    return op.Mul(op.Floor(op.Add(op.Sub(steps, zero - first), 0.5)), scale)


@lowers("FakeQuantWithMinMaxArgs")
def fake_quantize_fixed(
    op: Builder, x: Value, *, min: float = -6.0, max: float = 6.0, num_bits: int = 8, narrow_range: bool = False
) -> Value:
    return fake_quantize(op, x, op.constant(min), op.constant(max), num_bits=num_bits, narrow_range=narrow_range)


@lowers("QuantizeAndDequantizeV2", "QuantizeAndDequantizeV4")
def quantize_and_dequantize(
    op: Builder,
    x: Value,
    low: Value,
    high: Value,
    *,
    signed_input: bool = True,
    num_bits: int = 8,
    range_given: bool = False,
    round_mode: str = "HALF_TO_EVEN",
    narrow_range: bool = False,
    axis: int = -1,
) -> Value:
    """The steps are symmetric about zero, and as fine as the wider end of the range allows."""
    if not range_given:
        raise UnsupportedError(
            f"it measures its range anew on every input, as in training; {INEXACT}", kind=ProblemKind.INEXACT
        )
    first = np.float32(narrow_range - 2 ** (num_bits - 1) if signed_input else 0)
    last = np.float32(2 ** (num_bits - signed_input) - 1)
    least, most = _ranges(x, low, high, axis)
    with np.errstate(all="ignore"):
        by_least = np.where(first * least > 0, first / least, np.inf)
        by_most = np.where(last * most > 0, last / most, np.inf)
        step = np.where(by_least < by_most, least / first, most / last)
    steps = op.Mul(op.Max(op.Min(x, last * step), first * step), np.minimum(by_least, by_most))
    return op.Mul(op.Round(steps) if round_mode == "HALF_TO_EVEN" else op.Floor(op.Add(steps, 0.5)), step)
