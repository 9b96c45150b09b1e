"""Elementwise ops, reductions and matrix products."""

import numpy as np

from ...graph import Builder, Value, rank
from .registry import lowers


@lowers("Relu6")
def relu6(op: Builder, x: Value) -> Value:
    return op.Clip(x, 0, 6)


@lowers("Rsqrt")
def rsqrt(op: Builder, x: Value) -> Value:
    return op.Reciprocal(op.Sqrt(x))


@lowers("BiasAdd")
def bias_add(op: Builder, x: Value, bias: Value, *, data_format: str = "NHWC") -> Value:
    if data_format.startswith("NC") and rank(x) > 2:
        bias = op.Unsqueeze(bias, range(1, rank(x) - 1))
    return op.Add(x, bias)


@lowers("MatMul", ignores={"grad_a", "grad_b"})
def matmul(op: Builder, a: Value, b: Value, *, transpose_a: bool = False, transpose_b: bool = False) -> Value:
    return op.MatMul(op.Transpose(a) if transpose_a else a, op.Transpose(b) if transpose_b else b)


@lowers("Mean")
def mean(op: Builder, x: Value, axes: Value, *, keep_dims: bool = False) -> Value:
    return op.ReduceMean(x, op.Reshape(op.cast(axes, np.int64), [-1]), keepdims=int(keep_dims), noop_with_empty_axes=1)
