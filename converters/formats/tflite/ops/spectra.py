"""Spectrograms, RFFT2D, and the operators that read its result.

ONNX Runtime has no complex numbers, so each complex tensor is split into a real and an imaginary one.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from ....core.errors import InputError, UnsupportedError
from ....core.limits import MAX_IMPLIED_BYTES, check_tensor
from ....graph import Builder, Value, ints, is_constant, rank, static_dim
from ...tensorflow.ops import signal
from ...tensorflow.ops.operands import FLOAT32, Cut, sliced
from ..schema import Operator
from ..tensors import Tensor
from .custom_options import named_options
from .registry import lowers

_MOVES = frozenset(
    {"CONCATENATION", "EXPAND_DIMS", "GATHER", "PAD", "RESHAPE", "SLICE", "SQUEEZE", "STRIDED_SLICE", "TRANSPOSE"}
)


def _is_complex(tensor: Tensor | None) -> bool:
    return tensor is not None and tensor.dtype is not None and tensor.dtype.kind == "c"


def _part(tensor: Tensor, part: str) -> Tensor:
    return replace(tensor, name=f"{tensor.name} ({part})", dtype=FLOAT32) if _is_complex(tensor) else tensor


def _with(node: Operator, operands: Sequence[Tensor | None], results: Sequence[Tensor]) -> Operator:
    inputs, outputs = [one.name if one else "" for one in operands], [one.name for one in results]
    return replace(node, inputs=inputs, outputs=outputs, operands=operands, results=results)


def without_complex_tensors(nodes: Sequence[Operator]) -> Iterator[Operator]:
    """Yields the same computation on real and imaginary parts. What cannot be split gets a type that is refused."""
    for node in nodes:
        if not any(map(_is_complex, (*node.operands, *node.results))):
            yield node
            continue
        real, imaginary = (
            _with(node, [one and _part(one, part) for one in node.operands], [_part(one, part) for one in node.results])
            for part in ("real", "imaginary")
        )
        is_stored = any(one and one.data and _is_complex(one) for one in node.operands)
        gives_real = not any(map(_is_complex, node.results))
        if node.op == "RFFT2D":
            yield _with(node, node.operands, [*real.results, *imaginary.results])
        elif node.op in _MOVES and not is_stored:
            yield from (real, imaginary)
        elif node.op in ("REAL", "CAST", "SHAPE") and gives_real and not is_stored:
            yield real
        elif node.op in ("IMAG", "COMPLEX_ABS") and not is_stored:
            yield imaginary if node.op == "IMAG" else _with(node, [*real.operands, *imaginary.operands], node.results)
        else:
            results = [*real.results, *imaginary.results]
            yield replace(_with(node, (), results), op=f"{node.op} of complex numbers")
        for result in filter(_is_complex, node.results):
            yield replace(_with(node, (), [result]), op="a complex output")


@lowers("RFFT2D")
def rfft2d(op: Builder, x: Value, lengths: Value) -> Sequence[Value]:
    """Transforms each row, and then the columns. Those are mostly of one element: TensorFlow's RFFT becomes that."""
    if len(ints(lengths)) != 2 or min(ints(lengths)) < 1 or rank(x) < 2:
        raise InputError("it needs two axes, and a length for each")
    height, width = ints(lengths)
    x = sliced(op, x, [Cut(rank(x) - 2, 0, height)])
    rows = signal.transform(op, x, op.constant(width))
    real, imaginary = rows.real, rows.imaginary
    if height == 1:
        return [real, imaginary]
    check_tensor("its transform", [height, height], 16, MAX_IMPLIED_BYTES)
    angles = np.outer(np.arange(height), np.arange(static_dim(x, -2))) * (-2 * np.pi / height)
    cos, sin = np.cos(angles).astype(FLOAT32), np.sin(angles).astype(FLOAT32)
    return [
        op.Sub(op.MatMul(cos, real), op.MatMul(sin, imaginary)),
        op.Add(op.MatMul(sin, real), op.MatMul(cos, imaginary)),
    ]


@lowers("AudioSpectrogram")
def spectrogram(op: Builder, x: Value, *, node: Operator) -> Value:
    options = named_options(node, window_size=int, stride=int, magnitude_squared=False)
    if options["window_size"] < 2 or options["stride"] < 1 or rank(x) != 2:
        raise InputError("it needs samples by channels, a window and a stride")
    return signal.spectrogram(op, x, **options)


@lowers("Mfcc")
def mfcc(op: Builder, power: Value, sample_rate: Value, *, node: Operator) -> Value:
    """The kernel reads the limits as whole numbers."""
    if not is_constant(sample_rate):
        raise UnsupportedError(f"its sample rate must be constant. Give it, as in --set {node.inputs[1]}=16000")
    sizes = named_options(node, filterbank_channel_count=int, dct_coefficient_count=int)
    limits = named_options(node, lower_frequency_limit=int, upper_frequency_limit=int)
    low, high = limits.values()
    if min(*sizes.values(), *ints(sample_rate), static_dim(power, -1) - 1, low + 1, high - low) < 1:
        raise InputError("it needs frequencies, filters, coefficients and a sample rate")
    return signal.mfcc(op, power, sample_rate, **sizes, **limits)


@lowers("REAL", "IMAG")
def part(op: Builder, x: Value) -> Value:
    return x


@lowers("COMPLEX_ABS")
def magnitude(op: Builder, real: Value, imaginary: Value) -> Value:
    return op.Sqrt(op.Add(op.Mul(real, real), op.Mul(imaginary, imaginary)))
