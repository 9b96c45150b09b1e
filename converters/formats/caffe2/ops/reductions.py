"""Operators that sum up, compare or rank along axes."""

from collections.abc import Sequence
from functools import partial

from ....graph import Builder, Ints, Value, ints, rank
from .registry import lowers


def reduce_axes(onnx_type: str, op: Builder, x: Value, *, axes: Ints = (), keepdims: int = 1) -> Value:
    return op.apply(onnx_type, x, axes or None, keepdims=keepdims)


def reduce_end(onnx_type: str, end: str, op: Builder, x: Value, *, num_reduce_dim: int = 1) -> Value:
    """Reduces the first or the last `num_reduce_dim` axes."""
    first = 0 if end == "Front" else rank(x) - num_reduce_dim
    return op.apply(onnx_type, x, range(first, first + num_reduce_dim), keepdims=0) if num_reduce_dim else x


def position(onnx_type: str, op: Builder, x: Value, *, axis: int = -1, keepdims: int = 1) -> Value:
    """Lowers ArgMax or ArgMin."""
    return op.apply(onnx_type, x, axis=axis, keepdims=keepdims)


for _reduction in ("Sum", "Mean", "Max", "Min", "L1", "L2"):
    lowers(f"Reduce{_reduction}")(partial(reduce_axes, f"Reduce{_reduction}"))
for _reduction in ("Sum", "Mean", "Max"):
    for _end in ("Front", "Back"):
        lowers(f"Reduce{_end}{_reduction}")(partial(reduce_end, f"Reduce{_reduction}", _end))
for _reduction in ("ArgMax", "ArgMin"):
    lowers(_reduction)(partial(position, _reduction))


@lowers("TopK")
def top_k(op: Builder, x: Value, count: Value | None = None, *, k: int = -1, axis: int = -1) -> Sequence[Value]:
    return op.several("TopK", 2, x, [k] if count is None else ints(count), axis=axis)


@lowers("DotProduct")
def dot_product(op: Builder, a: Value, b: Value) -> Value:
    """Like the distances, it gives one number for each example."""
    return op.ReduceSum(op.Flatten(op.Mul(a, b)), [1], keepdims=0)


@lowers("SquaredL2Distance")
def half_squared_distance(op: Builder, a: Value, b: Value) -> Value:
    difference = op.Sub(a, b)
    return op.Mul(dot_product(op, difference, difference), 0.5)


@lowers("L1Distance")
def l1_distance(op: Builder, a: Value, b: Value) -> Value:
    return op.ReduceL1(op.Flatten(op.Sub(a, b)), [1], keepdims=0)


@lowers("CosineSimilarity")
def cosine_similarity(op: Builder, a: Value, b: Value) -> Value:
    squares = [op.Max(dot_product(op, x, x), 1e-12) for x in (a, b)]
    return op.Div(dot_product(op, a, b), op.Sqrt(op.Mul(*squares)))
