"""Weights that are stored as small integers, and the rounding that quantization-aware training adds."""

import numpy as np

from ...errors import InputError
from ...graph import Builder, Value, constant, rank
from ...graph import dtype as type_of
from .operands import FLOAT32, Type
from .registry import lowers


def _rounded(x: np.typing.ArrayLike) -> np.typing.NDArray[np.float32]:
    """Halves go away from zero, as in C."""
    return np.trunc(np.asarray(x, float) + np.copysign(0.5, x)).astype(FLOAT32)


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
    """An axis of -1 is no axis: one range holds for all."""
    shape = () if axis == -1 else (-1,) + (1,) * (rank(x) - 1 - axis)
    least, most = (constant(limit).reshape(shape) for limit in (low, high))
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
    """The range is moved so that zero is one of the steps. Halves round up, where QuantizeLinear rounds them to even."""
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
