"""Ops that work along axes: sums, extremes and rankings."""

from functools import partial

import numpy as np

from ....core.tables import table
from ....graph import Builder, Value, dtype, ints, rank
from ....graph.values import from_front, known_dims
from .arithmetic import is_integer
from .operands import INT32, INT64, Type, integer, scalar, vector
from .registry import lowers


def _widened(op: Builder, x: Value) -> Value:
    """Runtimes have these operators for int32 and int64 only. Cutting the result down again wraps it as it should."""
    input_dtype = dtype(x)
    return (
        op.cast(x, INT32 if input_dtype.itemsize < 4 else INT64)
        if input_dtype.kind in "biu" and input_dtype not in (INT32, np.uint64)
        else x
    )


def reduction(op_type: str, op: Builder, x: Value, axes: Value, *, keep_dims: bool = False) -> Value:
    """Lowers a reduction. An empty list of axes means none of them, where ONNX would take all."""
    if not (listed := ints(axes)):
        return op.Abs(x) if op_type == "ReduceL2" else x
    if known_dims(x) is not None:
        listed = tuple(sorted({from_front(axis, rank(x)) for axis in listed}))
    return op.cast(op.apply(op_type, _widened(op, x), listed, keepdims=int(keep_dims)), dtype(x))


for _op, _onnx_op in table("tensorflow")["reductions"].items():
    lowers(_op)(partial(reduction, _onnx_op))


@lowers("Mean")
def mean(op: Builder, x: Value, axes: Value, *, keep_dims: bool = False) -> Value:
    """A mean of integers is rounded towards zero."""
    if not is_integer(x):
        return reduction("ReduceMean", op, x, axes, keep_dims=keep_dims)
    total = reduction("ReduceSum", op, op.cast(x, INT64), axes, keep_dims=keep_dims)
    count = op.ReduceProd(op.Gather(op.Shape(x), vector(op, axes)), keepdims=0)
    return op.cast(op.Div(total, count), dtype(x))


@lowers("Any")
def any_(op: Builder, x: Value, axes: Value, *, keep_dims: bool = False) -> Value:
    return op.Greater(reduction("ReduceSum", op, op.cast(x, INT32), axes, keep_dims=keep_dims), 0)


@lowers("All")
def all_(op: Builder, x: Value, axes: Value, *, keep_dims: bool = False) -> Value:
    return op.Not(any_(op, op.Not(x), axes, keep_dims=keep_dims))


@lowers("L2Loss")
def l2_loss(op: Builder, x: Value) -> Value:
    return op.Mul(op.ReduceSum(op.Mul(x, x), keepdims=0), 0.5)


def _arg_extreme(op_type: str, op: Builder, x: Value, axis: Value, *, output_type: Type = INT64) -> Value:
    return op.cast(op.apply(op_type, _widened(op, x), axis=integer(axis), keepdims=0), output_type)


for _op in ("ArgMax", "ArgMin"):
    lowers(_op)(partial(_arg_extreme, _op))


@lowers("TopKV2", ignores={"sorted"})
def top_k(op: Builder, x: Value, k: Value, *, index_type: Type = INT32) -> list[Value]:
    """Unsorted results may come in any order, so sorted ones will do."""
    values, indices = op.several("TopK", 2, _widened(op, x), vector(op, k))
    return [op.cast(values, dtype(x)), op.cast(indices, index_type)]


@lowers("TopK", ignores={"sorted"})
def top_k_v1(op: Builder, x: Value, *, k: int) -> list[Value]:
    return top_k(op, x, op.constant(k))


@lowers("Cumsum")
def cumulative_sum(op: Builder, x: Value, axis: Value, *, exclusive: bool = False, reverse: bool = False) -> Value:
    sums = op.CumSum(_widened(op, x), scalar(op, axis), exclusive=int(exclusive), reverse=int(reverse))
    return op.cast(sums, dtype(x))


@lowers("Unique")
def unique(op: Builder, x: Value, *, out_idx: Type = INT32) -> list[Value]:
    values, _, positions = op.several("Unique", 3, op.cast(x, INT64) if is_integer(x) else x, sorted=0)
    return [op.cast(values, dtype(x)), op.cast(op.Reshape(positions, [-1]), out_idx)]
