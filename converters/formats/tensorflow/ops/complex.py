"""Complex tensors. ONNX computes with none, so each is a pair of real tensors until an op makes it real again."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

from ....core.errors import UnsupportedError
from ....graph import Builder, Value
from . import arithmetic, arrays, reductions, slicing  # noqa: F401  (their lowerings are applied to each part)
from .operands import INT32, Complex, Type
from .registry import lowers

_LINEAR = (
    *("Add", "AddV2", "ConcatV2", "ExpandDims", "Mean", "Neg", "Pack", "Pad", "Reshape", "ReverseV2", "Slice"),
    *("Split", "SplitV", "Squeeze", "StridedSlice", "Sub", "Sum", "Tile", "Transpose", "Unpack"),
)


def _by_parts(function: Callable[..., Any], op: Builder, *inputs: Value | Complex, **attributes: Any) -> Any:
    real, imaginary = (
        function(op, *(getattr(x, part) if isinstance(x, Complex) else x for x in inputs), **attributes)
        for part in ("real", "imaginary")
    )
    return Complex(real, imaginary) if isinstance(real, Value) else list(map(Complex, real, imaginary))


for _op in _LINEAR:
    _real = lowers[_op]
    _function = partial(_by_parts, _real.function)
    lowers.add(replace(_real, function=_function, accepts=frozenset(_real.keywords)), f"complex {_op}")


@lowers("Complex", ignores={"Tout"})
def complex_(op: Builder, real: Value, imaginary: Value) -> Complex:
    shape = op.Shape(op.Add(real, imaginary))
    return Complex(op.Expand(real, shape), op.Expand(imaginary, shape))


@lowers("complex Cast", ignores={"Truncate"})
def cast(op: Builder, z: Complex, *, DstT: Type | None) -> Value | Complex:
    if DstT is None or DstT.kind not in "cf":
        raise UnsupportedError("it casts a complex number to an integer")
    kind = Complex.part_type(DstT)
    return Complex(op.cast(z.real, kind), op.cast(z.imaginary, kind)) if DstT.kind == "c" else op.cast(z.real, kind)


@lowers("complex Shape")
def shape(op: Builder, z: Complex, *, out_type: Type = INT32) -> Value:
    return arrays.shape(op, z.real, out_type=out_type)


@lowers("complex Real", ignores={"Tout"})
def real(op: Builder, z: Complex) -> Value:
    return z.real


@lowers("complex Imag", ignores={"Tout"})
def imaginary(op: Builder, z: Complex) -> Value:
    return z.imaginary


@lowers("complex ComplexAbs", ignores={"Tout"})
def magnitude(op: Builder, z: Complex) -> Value:
    return op.Sqrt(z.power(op))


@lowers("complex Angle", ignores={"Tout"})
def angle(op: Builder, z: Complex) -> Value:
    return arithmetic.atan2(op, z.imaginary, z.real)


@lowers("complex Conj")
def conjugate(op: Builder, z: Complex) -> Complex:
    return Complex(z.real, op.Neg(z.imaginary))


@lowers("complex Mul")
def multiply(op: Builder, a: Complex, b: Complex) -> Complex:
    return Complex(
        op.Sub(op.Mul(a.real, b.real), op.Mul(a.imaginary, b.imaginary)),
        op.Add(op.Mul(a.real, b.imaginary), op.Mul(a.imaginary, b.real)),
    )


@lowers("complex RealDiv")
def divide(op: Builder, a: Complex, b: Complex) -> Complex:
    product, power = multiply(op, a, conjugate(op, b)), b.power(op)
    return Complex(op.Div(product.real, power), op.Div(product.imaginary, power))


@lowers("complex Exp")
def exp(op: Builder, z: Complex) -> Complex:
    length = op.Exp(z.real)
    return Complex(op.Mul(length, op.Cos(z.imaginary)), op.Mul(length, op.Sin(z.imaginary)))
