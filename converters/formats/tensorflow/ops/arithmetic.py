"""Elementwise ops that are more than one ONNX operator. The others are rows of mappings/tensorflow.toml."""

import math
from functools import reduce

import numpy as np

from ....core.errors import ProblemKind, UnsupportedError
from ....graph import Builder, Floats, Value, dims, dtype, rank
from .operands import INEXACT, INT32, Complex, Type
from .registry import lowers


def is_integer(x: Value) -> bool:
    """True if `x` has a signed or an unsigned integer type."""
    return dtype(x).kind in "iu"


@lowers("Cast")
def cast_to_any(op: Builder, x: Value, *, DstT: Type | None, Truncate: bool = False) -> Value | Complex:
    if DstT is None or DstT.kind != "c":
        return cast(op, x, DstT=DstT, Truncate=Truncate)
    real = cast(op, x, DstT=Complex.part_type(DstT), Truncate=Truncate)
    return Complex(real, op.Expand(op.constant(0, dtype(real)), op.Shape(x)))


def cast(op: Builder, x: Value, *, DstT: Type | None, Truncate: bool = False) -> Value:
    """Casts to a real type."""
    if DstT is None or DstT.kind == "c":
        raise UnsupportedError("its result is no real number")
    if Truncate and DstT.kind not in "biu" and DstT.itemsize < dtype(x).itemsize:
        raise UnsupportedError(f"ONNX rounds where this truncates; {INEXACT}", kind=ProblemKind.INEXACT)
    return op.cast(x, DstT)


@lowers("AddN")
def add_n(op: Builder, first: Value, *rest: Value) -> Value:
    return reduce(op.Add, rest, first)


@lowers("BiasAdd")
def bias_add(op: Builder, x: Value, bias: Value, *, data_format: str = "NHWC") -> Value:
    if data_format.startswith("NC") and rank(x) > 2:
        bias = op.Unsqueeze(bias, range(1, rank(x) - 1))
    return op.Add(x, bias)


@lowers("Relu6")
def relu6(op: Builder, x: Value) -> Value:
    return op.Clip(x, 0, 6)


@lowers("LeakyRelu")
def leaky_relu(op: Builder, x: Value, *, alpha: float = 0.2) -> Value:
    return op.LeakyRelu(x, alpha=alpha)


@lowers("ClipByValue")
def clip_by_value(op: Builder, x: Value, low: Value, high: Value) -> Value:
    return op.Max(op.Min(x, high), low)


@lowers("Square")
def square(op: Builder, x: Value) -> Value:
    return op.Mul(x, x)


@lowers("SquaredDifference")
def squared_difference(op: Builder, a: Value, b: Value) -> Value:
    return square(op, op.Sub(a, b))


@lowers("Rsqrt")
def rsqrt(op: Builder, x: Value) -> Value:
    return op.Reciprocal(op.Sqrt(x))


@lowers("Erfc")
def erfc(op: Builder, x: Value) -> Value:
    return op.Sub(1, op.Erf(x))


@lowers("Expm1")
def expm1(op: Builder, x: Value) -> Value:
    """Exp(x) - 1 would lose a small x to rounding."""
    return op.Mul(op.Tanh(op.Mul(x, 0.5)), op.Add(op.Exp(x), 1))


@lowers("Log1p")
def log1p(op: Builder, x: Value) -> Value:
    """Where 1 + x rounds, the slope of the logarithm puts back what was lost."""
    total = op.Add(x, 1)
    bounded = op.Clip(x, -0.5, 1)
    lost = op.Sub(bounded, op.Sub(op.Add(bounded, 1), 1))
    return op.Add(op.Log(total), op.Div(lost, op.Add(bounded, 1)))


@lowers("Round")
def round_(op: Builder, x: Value) -> Value:
    return x if is_integer(x) else op.Round(x)


@lowers("IsFinite")
def is_finite(op: Builder, x: Value) -> Value:
    return op.Less(op.Abs(x), math.inf)


@lowers("FloorDiv")
def floor_div(op: Builder, a: Value, b: Value) -> Value:
    """ONNX rounds an integer quotient towards zero, so the remainder goes first."""
    return op.Div(op.Sub(a, op.Mod(a, b)), b) if is_integer(a) else op.Floor(op.Div(a, b))


@lowers("FloorMod")
def floor_mod(op: Builder, a: Value, b: Value) -> Value:
    """The result has the sign of `b`, which ONNX offers for integers only."""
    if is_integer(a):
        return op.Mod(a, b)
    rest = op.Mod(a, b, fmod=1)
    return op.Where(op.Less(op.Mul(op.Sign(rest), b), 0), op.Add(rest, b), rest)


@lowers("TruncateDiv")
def truncate_div(op: Builder, a: Value, b: Value) -> Value:
    quotient = op.Div(a, b)
    return quotient if is_integer(a) else op.Mul(op.Sign(quotient), op.Floor(op.Abs(quotient)))


@lowers("Mod", "TruncateMod")
def truncate_mod(op: Builder, a: Value, b: Value) -> Value:
    """Runtimes take fmod of integers in floating point, which large ones do not survive."""
    return op.Sub(a, op.Mul(op.Div(a, b), b)) if is_integer(a) else op.Mod(a, b, fmod=1)


def _unless_zero(op: Builder, x: Value, result: Value) -> Value:
    return op.Where(op.Equal(x, 0), 0, result)


@lowers("DivNoNan")
def div_no_nan(op: Builder, a: Value, b: Value) -> Value:
    return _unless_zero(op, b, op.Div(a, b))


@lowers("MulNoNan")
def mul_no_nan(op: Builder, a: Value, b: Value) -> Value:
    return _unless_zero(op, b, op.Mul(a, b))


@lowers("Xdivy")
def xdivy(op: Builder, x: Value, y: Value) -> Value:
    return _unless_zero(op, x, op.Div(x, y))


@lowers("Xlogy")
def xlogy(op: Builder, x: Value, y: Value) -> Value:
    return _unless_zero(op, x, op.Mul(x, op.Log(y)))


@lowers("Atan2")
def atan2(op: Builder, y: Value, x: Value) -> Value:
    """A reciprocal tells the two zeros apart."""
    angle = _unless_zero(op, y, op.Atan(op.Div(y, x)))
    half_turn = op.Where(op.Less(op.Reciprocal(y), 0), op.constant(-math.pi, dtype(y)), math.pi)
    return op.Where(op.Less(op.Reciprocal(x), 0), op.Add(angle, half_turn), angle)


@lowers("Equal")
def equal(op: Builder, a: Value, b: Value, *, incompatible_shape_error: bool = True) -> Value:
    """Without the error, shapes that do not broadcast are simply unequal."""
    sizes = zip(dims(a)[::-1], dims(b)[::-1], strict=False) if not incompatible_shape_error else ()
    if any(isinstance(i, int) and isinstance(j, int) and i != j and 1 not in (i, j) for i, j in sizes):
        return op.constant(False)
    return op.Equal(a, b)


@lowers("NotEqual")
def not_equal(op: Builder, a: Value, b: Value, *, incompatible_shape_error: bool = True) -> Value:
    return op.Not(equal(op, a, b, incompatible_shape_error=incompatible_shape_error))


@lowers("SelectV2")
def select(op: Builder, condition: Value, a: Value, b: Value) -> Value:
    """ONNX Runtime has no Where of booleans."""
    if dtype(a) == "bool":
        return op.Or(op.And(condition, a), op.And(op.Not(condition), b))
    return op.Where(condition, a, b)


@lowers("Select")
def select_rows(op: Builder, condition: Value, a: Value, b: Value) -> Value:
    """A vector of conditions picks along the first axis, not the last."""
    if rank(condition) == 1 and rank(a) > 1:
        condition = op.Unsqueeze(condition, range(1, rank(a)))
    return select(op, condition, a, b)


@lowers("Bucketize")
def bucketize(op: Builder, x: Value, *, boundaries: Floats) -> Value:
    passed = op.GreaterOrEqual(op.Unsqueeze(op.cast(x, np.float64), [-1]), np.array(boundaries, np.float64))
    return op.ReduceSum(op.cast(passed, INT32), [-1], keepdims=0)
