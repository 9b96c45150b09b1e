"""Every reduction from two: a pooling's maximum and its average."""

import math
from collections.abc import Callable
from functools import reduce
from itertools import groupby

import numpy as np

from .....core.tables import table
from .....graph import Builder, Node, Value, attributes, dtype, ints, operands, rank, static_shape
from .....graph.rewriting import Rules
from ..emit.windows import MOST_SUMMED_CELLS
from .axes import as_image, cut, take

rewrites = Rules()

Axes = list[int]
_MOST_FACTORS = 64


@rewrites("GlobalAveragePool", "GlobalMaxPool", whole_node=True)
def global_pool_as_reduction(op: Builder, node: Node) -> Value:
    """GlobalAveragePool(x)  ->  ReduceMean(x, [2, ..]), where x is no image or a very large one."""
    x = operands(node)[0]
    return op.apply("ReduceMax" if "Max" in node.op_type else "ReduceMean", x, list(range(2, rank(x))))


@rewrites(*table("operators")["reductions"], whole_node=True)
def reduce_by_pooling(op: Builder, node: Node) -> Value | None:
    """ReduceMean(x, axes)  ->  AveragePool with those axes as the height. The others build on that or on MaxPool."""
    x, *listed = operands(node)
    axes = sorted({axis % rank(x) for axis in ints(listed[0])}) if listed else []
    if not axes and not attributes(node).get("noop_with_empty_axes"):
        axes = list(range(rank(x)))
    if node.op_type == "ReduceProd" and _count(x, axes) > _MOST_FACTORS:
        return None
    return op.Reshape(_REDUCTIONS[node.op_type](op, x, axes), static_shape(node.outputs[0]))


def _pooled(op: Builder, op_type: str, x: Value, axes: Axes) -> Value:
    shape = list(static_shape(x))
    if rank(x) == 4 and axes and axes[0] >= 2 and _count(x, axes) <= MOST_SUMMED_CELLS:
        kernel = [shape[axis] if axis in axes else 1 for axis in (2, 3)]
        return op.apply(f"Global{op_type}", x) if axes == [2, 3] else op.apply(op_type, x, kernel_shape=kernel)
    for is_reduced, group in groupby(range(len(shape)), key=axes.__contains__):
        if is_reduced:
            run = list(group)
            pooled = as_image(op, x, run[0], run[-1] + 1)
            for cells in _stages(_count(x, run)):
                strides = (cells, 1) if cells < static_shape(pooled)[2] else None
                pooled = op.apply(op_type, pooled, kernel_shape=(cells, 1), strides=strides)
            shape[run[0] : run[-1] + 1] = [1] * len(run)
            x = op.Reshape(pooled, shape)
    return x


def _stages(count: int) -> list[int]:
    """The heights of the windows that pool `count` cells: two about equal factors of a long run."""
    limit = math.isqrt(count) if count > MOST_SUMMED_CELLS else 1
    first = next(factor for factor in range(limit, 0, -1) if count % factor == 0)
    return [cells for cells in (first, count // first) if cells > 1]


def _count(x: Value, axes: Axes) -> int:
    return math.prod(static_shape(x)[axis] for axis in axes)


def _max(op: Builder, x: Value, axes: Axes) -> Value:
    return _pooled(op, "MaxPool", x, axes)


def _mean(op: Builder, x: Value, axes: Axes) -> Value:
    return _pooled(op, "AveragePool", x, axes)


def _sum(op: Builder, x: Value, axes: Axes) -> Value:
    return x if _count(x, axes) == 1 else op.Mul(_mean(op, x, axes), _count(x, axes))


def _product(op: Builder, x: Value, axes: Axes) -> Value:
    for axis in axes:
        x = reduce(op.Mul, [cut(op, x, axis, index, index + 1) for index in range(static_shape(x)[axis])])
    return x


def _log_sum_exp(op: Builder, x: Value, axes: Axes) -> Value:
    largest = _max(op, x, axes)
    return op.Add(op.Log(_sum(op, op.Exp(op.Sub(x, largest)), axes)), largest)


_REDUCTIONS: dict[str, Callable[[Builder, Value, Axes], Value]] = {
    "ReduceMax": _max,
    "ReduceMean": _mean,
    "ReduceSum": _sum,
    "ReduceProd": _product,
    "ReduceLogSumExp": _log_sum_exp,
    "ReduceMin": lambda op, x, axes: op.Neg(_max(op, op.Neg(x), axes)),
    "ReduceL1": lambda op, x, axes: _sum(op, op.Abs(x), axes),
    "ReduceL2": lambda op, x, axes: op.Sqrt(_sum(op, op.Mul(x, x), axes)),
    "ReduceLogSum": lambda op, x, axes: op.Log(_sum(op, x, axes)),
    "ReduceSumSquare": lambda op, x, axes: _sum(op, op.Mul(x, x), axes),
}


@rewrites("LogSoftmax")
def log_softmax_by_reductions(op: Builder, x: Value, *, axis: int = -1) -> Value:
    """LogSoftmax(x)  ->  z - Log(ReduceSum(Exp(z))), where z = x - ReduceMax(x). Log(Softmax(x)) would underflow."""
    z = op.Sub(x, op.ReduceMax(x, [axis]))
    return op.Sub(z, op.ReduceLogSum(op.Exp(z), [axis]))


@rewrites("ArgMax", "ArgMin", whole_node=True)
def arg_max_from_the_end(op: Builder, node: Node) -> Value | None:
    """ArgMax(x)  ->  n - 1 - ArgMax(x reversed), since Caffe gives a tie to the last. ArgMin(x) is ArgMax(-x)."""
    x, attrs = operands(node)[0], attributes(node)
    if dtype(x) != np.float32:
        return None
    axis, x = attrs.get("axis", 0) % rank(x), op.Neg(x) if node.op_type == "ArgMin" else x
    last = static_shape(x)[axis] - 1
    if attrs.get("select_last_index"):
        index = op.ArgMax(x, axis=axis, select_last_index=1)
    else:
        index = op.Sub(last, op.ArgMax(take(op, x, axis, np.arange(last, -1, -1)), axis=axis, select_last_index=1))
    return op.Reshape(index, static_shape(node.outputs[0]))
