"""Ops that read or write at computed positions."""

from functools import partial

from ....core.errors import ProblemKind, UnsupportedError
from ....graph import Builder, Value, dtype, ints, rank
from ....graph.values import from_front
from .arithmetic import select
from .operands import (
    INEXACT,
    INT64,
    Cut,
    axis_of,
    calculate,
    elements,
    joined,
    scalar,
    size_of,
    sliced,
    vector,
    zipped,
)
from .registry import lowers


@lowers("GatherV2")
def gather(op: Builder, x: Value, indices: Value, axis: Value, *, batch_dims: int = 0) -> Value:
    along = axis_of(x, axis)
    batch = batch_dims + rank(indices) if batch_dims < 0 else batch_dims
    if not batch:
        return op.Gather(x, indices if dtype(indices).itemsize >= 4 else op.cast(indices, INT64), axis=along)
    # GatherND picks from the axis right after the batch, so the axes between step aside.
    between, picked = along - batch, rank(indices) - batch
    x = op.Transpose(x, perm=[*range(batch), along, *range(batch, along), *range(along + 1, rank(x))])
    y = op.GatherND(x, op.Unsqueeze(op.cast(indices, INT64), [-1]), batch_dims=batch)
    after = batch + picked + between
    return op.Transpose(
        y, perm=[*range(batch), *range(batch + picked, after), *range(batch, batch + picked), *range(after, rank(y))]
    )


@lowers("Gather", "ResourceGather", ignores={"dtype"})
def gather_rows(op: Builder, x: Value, indices: Value, *, batch_dims: int = 0) -> Value:
    axis = batch_dims + rank(indices) if batch_dims < 0 else batch_dims
    return gather(op, x, indices, op.constant(axis), batch_dims=batch_dims)


def _positions(op: Builder, indices: Value, policy: str) -> Value:
    if policy == "IGNORE":
        raise UnsupportedError(f"ONNX cannot ignore indices that are out of range; {INEXACT}", kind=ProblemKind.INEXACT)
    return op.cast(indices, INT64)


@lowers("GatherNd", "ResourceGatherNd", ignores={"dtype"})
def gather_nd(op: Builder, x: Value, indices: Value, *, bad_indices_policy: str = "") -> Value:
    return op.GatherND(x, _positions(op, indices, bad_indices_policy))


def _scatter(
    reduction: str | None, op: Builder, x: Value, indices: Value, updates: Value, *, bad_indices_policy: str = ""
) -> Value:
    return op.ScatterND(x, _positions(op, indices, bad_indices_policy), updates, reduction=reduction)


for _name, _reduction in {"Update": None, "Add": "add", "Max": "max", "Min": "min"}.items():
    lowers(f"TensorScatter{_name}")(partial(_scatter, _reduction))


@lowers("ScatterNd")
def scatter_nd(op: Builder, indices: Value, updates: Value, shape: Value, *, bad_indices_policy: str = "") -> Value:
    """Updates to one position add up."""
    zeros = op.Expand(op.constant(0, dtype(updates)), vector(op, shape))
    return _scatter("add", op, zeros, indices, updates, bad_indices_policy=bad_indices_policy)


@lowers("UnsortedSegmentSum")
def segment_sum(op: Builder, x: Value, segments: Value, count: Value) -> Value:
    """A negative segment is dropped: here it goes to one more row, which is then cut off."""
    (rows,) = elements(op, count)
    shape = [calculate(op, "Add", rows, 1), *(size_of(op, x, axis) for axis in range(rank(segments), rank(x)))]
    indices = op.Unsqueeze(op.Max(op.cast(segments, INT64), -1), [-1])
    return sliced(op, scatter_nd(op, indices, x, joined(op, shape)), [Cut(0, 0, rows)])


@lowers("DynamicPartition")
def partition(op: Builder, x: Value, parts: Value, *, num_partitions: int) -> list[Value]:
    if not rank(parts):
        x, parts = op.Unsqueeze(x, [0]), op.Unsqueeze(parts, [0])
    return [op.GatherND(x, true_positions(op, op.Equal(parts, part))) for part in range(num_partitions)]


@lowers("DynamicStitch", "ParallelDynamicStitch")
def stitch(op: Builder, first: Value, second: Value, *rest: Value) -> Value:
    """The indices come first, then as many tensors of rows. Where two give the same row, the later one counts."""
    inputs, count = [first, second, *rest], len(rest) // 2 + 1
    parts = [(op.cast(i, INT64), x) for i, x in zipped("indices and data", inputs[:count], inputs[count:])]
    last = op.ReduceMax(op.Concat([-1], *(op.Reshape(indices, [-1]) for indices, _ in parts), axis=0))
    row = op.Shape(inputs[count], start=rank(first))
    result = op.Expand(op.constant(0, dtype(inputs[count])), op.Concat(op.Add(last, 1), row, axis=0))
    for indices, x in parts:
        result = op.ScatterND(result, op.Unsqueeze(indices, [-1]), x)
    return result


@lowers("Where")
def true_positions(op: Builder, x: Value) -> Value:
    if not rank(x):
        raise UnsupportedError("runtimes disagree on the positions in a scalar")
    return op.Transpose(op.NonZero(op.cast(x, bool)))


@lowers("OneHot")
def one_hot(op: Builder, indices: Value, depth: Value, on: Value, off: Value, *, axis: int = -1) -> Value:
    """A negative index turns nothing on, where ONNX's own OneHot would count from the end."""
    axis = from_front(axis, rank(indices) + 1)
    classes = op.Range(0, op.cast(scalar(op, depth), INT64), 1)
    if trailing := range(1, rank(indices) - axis + 1):
        classes = op.Unsqueeze(classes, trailing)
    return select(op, op.Equal(op.Unsqueeze(op.cast(indices, INT64), [axis]), classes), on, off)


@lowers("MatrixBandPart")
def band_part(op: Builder, x: Value, below: Value, above: Value) -> Value:
    """A negative number of diagonals keeps all on that side."""
    rows, columns = (op.Range(0, scalar(op, joined(op, [size_of(op, x, axis)])), 1) for axis in (-2, -1))
    offsets = op.Sub(op.Unsqueeze(rows, [1]), columns)
    inside = [
        op.Or(op.Less(limit, 0), op.LessOrEqual(distance, op.cast(limit, INT64)))
        for distance, limit in ((offsets, below), (op.Neg(offsets), above))
    ]
    return select(op, op.And(*inside), x, op.constant(0, dtype(x)))


@lowers("MatrixDiagV3", ignores={"align"})
def diagonal_matrix(op: Builder, diagonal: Value, offset: Value, rows: Value, columns: Value, fill: Value) -> Value:
    if any(ints(offset)) or ints(rows) + ints(columns) != (-1, -1):
        raise UnsupportedError("only the main diagonal of a square matrix is supported")
    places = op.Range(0, scalar(op, joined(op, [size_of(op, diagonal, -1)])), 1)
    return select(op, op.Equal(op.Unsqueeze(places, [1]), places), op.Unsqueeze(diagonal, [-1]), fill)
