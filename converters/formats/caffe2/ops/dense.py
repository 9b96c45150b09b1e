"""Matrix products and table look-ups."""

import numpy as np

from ....core.arrays import Array, derive
from ....core.errors import InputError
from ....core.limits import MAX_IMPLIED_BYTES, check_tensor
from ....graph import Builder, Value, constant, dims, dtype, lazy, rank, static_dim
from .axes import axis_of
from .registry import lowers


def _matrix(op: Builder, x: Value, axis: int) -> Value:
    return op.Flatten(x, axis=axis_of(x, axis))


def _affine(op: Builder, x: Value, matrix: Value, bias: Value, axis: int, *, outputs_first: bool) -> Value:
    """The axes of `x` before `axis` are kept, and the rest are one row."""
    axis, bias = axis_of(x, axis), op.Reshape(bias, [-1])
    if axis == 1:
        return op.Gemm(op.Flatten(x), matrix, bias, transB=int(outputs_first))
    matrix = op.Transpose(matrix) if outputs_first else matrix
    return op.Add(op.MatMul(op.reshape(x, (*dims(x)[:axis], static_dim(matrix, 0))), matrix), bias)


@lowers("FC")
def fully_connected(op: Builder, x: Value, w: Value, bias: Value, *, axis: int = 1, axis_w: int = 1) -> Value:
    return _affine(op, x, _matrix(op, w, axis_w), bias, axis, outputs_first=True)


@lowers("FCTransposed")
def fully_connected_transposed(
    op: Builder, x: Value, w: Value, bias: Value, *, axis: int = 1, axis_w: int = 1
) -> Value:
    return _affine(op, x, _matrix(op, w, axis_w), bias, axis, outputs_first=False)


@lowers("FC_Prune")
def pruned(op: Builder, x: Value, w: Value, mask: Value, bias: Value) -> Value:
    """Caffe2 does not apply the mask here: it is the backward pass that zeroes the weights."""
    return fully_connected(op, x, w, bias)


@lowers("FC_Sparse")
def sparse(op: Builder, x: Value, values: Value, row_starts: Value, columns: Value, bias: Value) -> Value:
    """The weights are compressed rows, and both `x` and the result hold one example in each column."""
    starts, places = constant(row_starts).ravel(), constant(columns).ravel()
    shape, counts = (len(starts) - 1, static_dim(x, 0)), np.diff(starts)
    check_tensor("its matrix", shape, 4, MAX_IMPLIED_BYTES)
    if starts[0] or (counts < 0).any() or not starts[-1] == len(places) == lazy(values).size:
        raise InputError("its row pointers do not match its values")
    if ((places < 0) | (places >= shape[1])).any():
        raise InputError(f"it has a column outside the {shape[1]} rows of its input")

    def expanded(stored: Array) -> Array:
        matrix = np.zeros(shape, stored.dtype)
        np.add.at(matrix, (np.repeat(np.arange(shape[0]), counts), places), stored.ravel())
        return matrix

    matrix = op.constant(derive(expanded, lazy(values), shape=shape), name=values.name)
    return op.Transpose(fully_connected(op, op.Transpose(x), matrix, bias))


@lowers("MatMul")
def matmul(
    op: Builder, a: Value, b: Value, *, axis_a: int = 1, axis_b: int = 1, trans_a: int = 0, trans_b: int = 0
) -> Value:
    return batch_matmul(op, _matrix(op, a, axis_a), _matrix(op, b, axis_b), trans_a=trans_a, trans_b=trans_b)


@lowers("BatchMatMul", ignores={"broadcast", "use_scratch"})
def batch_matmul(op: Builder, a: Value, b: Value, *, trans_a: int = 0, trans_b: int = 0) -> Value:
    def oriented(x: Value, is_transposed: int) -> Value:
        last = rank(x) - 1
        return op.Transpose(x, perm=(*range(last - 1), last, last - 1)) if is_transposed and last else x

    product = op.MatMul(oriented(a, trans_a), oriented(b, trans_b))
    return product if rank(product) else op.Reshape(product, [1])


@lowers("Gather")
def gather(op: Builder, data: Value, indices: Value, *, axis: int = 0) -> Value:
    return op.Gather(data, indices, axis=axis)


@lowers("BatchGather")
def batch_gather(op: Builder, data: Value, indices: Value, *, axis: int = 1) -> Value:
    return op.Gather(data, indices, axis=axis)


@lowers("SparseLengthsSum")
def sum_of_rows(op: Builder, table: Value, indices: Value, lengths: Value) -> Value:
    """Example `i` adds up the next `lengths[i]` rows: a product with a matrix that marks whose each row is."""
    counts = op.Unsqueeze(op.cast(lengths, np.int64), [1])
    ends, positions = op.CumSum(counts, 0), op.Range(0, op.Size(indices), 1)
    is_member = op.And(op.GreaterOrEqual(positions, op.Sub(ends, counts)), op.Less(positions, ends))
    sums = op.MatMul(op.cast(is_member, dtype(table)), op.Flatten(op.Gather(table, indices)))
    row = [static_dim(table, axis) for axis in range(1, rank(table))]
    return op.Reshape(sums, [0, *row])


@lowers("SparseLengthsMean")
def mean_of_rows(op: Builder, table: Value, indices: Value, lengths: Value) -> Value:
    counts = op.Reshape(op.Max(op.cast(lengths, dtype(table)), 1), [-1, *[1] * (rank(table) - 1)])
    return op.Div(sum_of_rows(op, table, indices, lengths), counts)
