"""Layers that combine blobs, multiply by matrices, or reduce."""

from functools import reduce

import numpy as np

from ....core.errors import InputError, UnsupportedError
from ....graph import Builder, Floats, Value, dims, rank
from ..ambiguities import ARGMAX
from ..sizes import aligned, canonical, is_gate, measured, product, require_same
from ..store import LayerContext
from .activations import affine
from .registry import lowers
from .shaping import flatten


@lowers("Eltwise")
def eltwise(
    op: Builder,
    first: Value,
    second: Value,
    *more: Value,
    layer: LayerContext,
    operation: str = "SUM",
    coeff: Floats = (),
) -> Value:
    terms = [first, second, *more]
    whole = next((term for term in terms if is_gate(first, term)), first)
    for term in terms:
        compared = 2 if is_gate(term, whole) and not layer.in_place else None
        require_same(op, dims(term)[:compared], dims(whole)[:compared])
    if coeff and (len(coeff) != len(terms) or operation == "PROD"):
        raise InputError("coeff is for a SUM, and needs one value for each bottom")
    if operation == "PROD":
        return reduce(op.Mul, terms)
    weighted = list(zip(terms, coeff if coeff and operation == "SUM" else [1.0] * len(terms), strict=True))
    if layer.in_place:
        if layer.dialect.is_nvcaffe and operation == "SUM" and set(coeff) <= {1}:
            raise UnsupportedError("in place, only some NVCaffe releases add its first bottom: give its top a new name")
        layer.note("in place, Caffe clears the first bottom before it reads it. This model leaves it out as well.")
        del weighted[0]
    if operation == "MAX":
        return reduce(op.Max, [term for term, _ in weighted])
    total = affine(op, *weighted[0])
    for term, factor in weighted[1:]:
        total = op.Sub(total, term) if factor == -1 else op.Add(total, affine(op, term, factor))
    return total


@lowers("Scale")
def scale(
    op: Builder,
    x: Value,
    factor: Value | None = None,
    *,
    layer: LayerContext,
    axis: int = 1,
    num_axes: int = 1,
    bias_term: bool = False,
) -> Value:
    if factor is not None and is_gate(factor, x) and axis in (0, 1) and not bias_term:
        require_same(op, dims(factor)[:2], dims(x)[:2])
        return op.Mul(x, factor)
    y = op.Mul(x, _operand(op, x, factor, layer, axis, num_axes))
    if not bias_term:
        return y
    return op.Add(y, _operand(op, x, None, layer, axis, num_axes if factor is None else rank(factor)))


@lowers("Bias")
def bias(
    op: Builder, x: Value, term: Value | None = None, *, layer: LayerContext, axis: int = 1, num_axes: int = 1
) -> Value:
    return op.Add(x, _operand(op, x, term, layer, axis, num_axes))


def _operand(op: Builder, x: Value, bottom: Value | None, layer: LayerContext, axis: int, count: int) -> Value:
    """A second bottom or else a blob, which spans `count` axes of `x` from `axis` on."""
    count = count if bottom is None else rank(bottom)
    axis = canonical(axis, x) if count else 0
    if not -1 <= count <= rank(x) - axis:
        raise InputError(f"its operand cannot span {count} axes from axis {axis} of {rank(x)}")
    spanned = dims(x)[axis:] if count == -1 else dims(x)[axis : axis + count]
    if bottom is not None:
        require_same(op, dims(bottom), spanned)
    return aligned(op, layer.blob(*spanned) if bottom is None else bottom, x, axis)


@lowers("Axpy")
def axpy(op: Builder, gate: Value, x: Value, y: Value) -> Value:
    require_same(op, dims(x), dims(y))
    require_same(op, dims(gate), (*dims(x)[:2], *[1] * (rank(gate) - 2)))
    return op.Add(op.Mul(x, aligned(op, gate, x, 0)), y)


@lowers("InnerProduct")
def inner_product(
    op: Builder,
    x: Value,
    *,
    layer: LayerContext,
    num_output: int,
    bias_term: bool = True,
    axis: int = 1,
    transpose: bool = False,
) -> Value:
    inputs = product(dims(x)[canonical(axis, x) :])
    weight = layer.blob(inputs, num_output) if transpose else layer.blob(num_output, inputs)
    shift = layer.blob(num_output) if bias_term else None
    rows = flatten(op, x, axis=axis)
    if rank(rows) == 2:
        return op.Gemm(rows, weight, shift, transB=int(not transpose))
    y = op.MatMul(rows, weight if transpose else op.Transpose(weight))
    return y if shift is None else op.Add(y, shift)


@lowers("Embed")
def embed(
    op: Builder, x: Value, *, layer: LayerContext, num_output: int, input_dim: int, bias_term: bool = True
) -> Value:
    y = op.Gather(layer.blob(input_dim, num_output), op.cast(x, np.int64))
    return op.Add(y, layer.blob(num_output)) if bias_term else y


_REDUCTIONS = {"SUM": "ReduceSum", "ASUM": "ReduceL1", "SUMSQ": "ReduceSumSquare", "MEAN": "ReduceMean"}


@lowers("Reduction")
def reduction(op: Builder, x: Value, *, operation: str = "SUM", axis: int = 0, coeff: float = 1) -> Value:
    return affine(op, op.apply(_REDUCTIONS[operation], x, range(canonical(axis, x), rank(x)), keepdims=0), coeff)


@lowers("ArgMax")
def argmax(
    op: Builder, x: Value, *, layer: LayerContext, out_max_val: bool = False, top_k: int = 1, axis: int | None = None
) -> Value:
    if axis is not None:
        indices, values = _largest(op, x, canonical(axis, x), top_k)
        return values if out_max_val else indices
    per_pixel = _is_per_pixel(x, layer)
    indices, values = _largest(op, x if per_pixel else op.Flatten(x), 1, top_k)
    result = op.Concat(indices, values, axis=1) if out_max_val else indices
    return result if per_pixel else op.Reshape(result, [0, 1 + out_max_val, top_k] + [1] * (rank(x) - 3))


def _is_per_pixel(x: Value, layer: LayerContext) -> bool:
    """True if an ArgMax without an axis is DeepLab's. For a single pixel, all forks give the same numbers."""
    dialect = layer.dialect
    is_in_doubt = dialect.may_be_deeplab and dims(x)[2:] != (1, 1)
    if rank(x) != 4 or not (is_in_doubt or ARGMAX.key in dialect.assumed):
        return False
    return dialect.choose(ARGMAX, "it has no axis, so forks search different axes") == "per-pixel"


def _largest(op: Builder, x: Value, axis: int, count: int) -> tuple[Value, Value]:
    """Their indices, as floats, and their values. Caffe settles a tie for the later one, and TopK for the earlier."""
    if count < 1:
        raise InputError("top_k must be at least 1")
    if count == 1:
        return op.cast(op.ArgMax(x, axis=axis, select_last_index=1), np.float32), op.ReduceMax(x, [axis])
    backwards = op.Slice(x, [-1], [np.iinfo(np.int64).min], [axis], [-1])
    values, from_the_end = op.several("TopK", 2, backwards, [count], axis=axis)
    return op.cast(op.Sub(op.Sub(measured(op, x, axis, axis + 1), 1), from_the_end), np.float32), values
