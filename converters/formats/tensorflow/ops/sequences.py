"""Greedy CTC decoding, operations on sets, the sparse tensors that they give, and lookup tables of integers."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ....core.arrays import Array
from ....core.errors import InputError, UnsupportedError
from ....graph import Builder, Value, constant, dims, dtype, rank
from .operands import INT64, joined, size_of, vector
from .registry import lowers


@lowers("CTCGreedyDecoder")
def greedy_decoder(
    op: Builder, logits: Value, lengths: Value, *, merge_repeated: bool = False, blank_index: int = -1
) -> Sequence[Value]:
    """Returns a sparse tensor's indices, values and shape, and minus the sum of the best logits."""
    logits = op.Transpose(logits, perm=[1, 0, 2])
    best = op.ArgMax(logits, axis=2, keepdims=0)
    inside = op.Less(op.Range(0, op.Gather(op.Shape(best), 1), 1), op.Unsqueeze(op.cast(lengths, INT64), [1]))
    blank = blank_index if blank_index >= 0 else op.Add(joined(op, [size_of(op, logits, 2)]), blank_index)
    kept = op.And(inside, op.Not(op.Equal(best, blank)))
    if merge_repeated:
        previous = op.Slice(op.Pad(best, [0, 1, 0, 0], -1), [0], [-1], [1])
        kept = op.And(kept, op.Not(op.Equal(best, previous)))
    places, ones = op.Transpose(op.NonZero(kept)), op.cast(kept, INT64)
    columns = op.Unsqueeze(op.GatherND(op.CumSum(ones, 1, exclusive=1), places), [1])
    longest = op.ReduceMax(op.ReduceSum(ones, [1], keepdims=0))
    return [
        op.Concat(op.Gather(places, [0], axis=1), columns, axis=1),
        op.GatherND(best, places),
        op.Concat(op.Shape(best, end=1), longest, axis=0),
        op.Neg(op.ReduceSum(op.Where(inside, op.ReduceMax(logits, [2], keepdims=0), 0), [1])),
    ]


@lowers("SparseToDense")
def sparse_to_dense(op: Builder, indices: Value, shape: Value, values: Value, default: Value) -> Value:
    indices = op.cast(indices if rank(indices) == 2 else op.Reshape(indices, [-1, 1]), INT64)
    values = values if rank(values) else op.Expand(values, op.Shape(indices, end=1))
    return op.ScatterND(op.Expand(default, vector(op, shape)), indices, values)


@lowers("DenseToDenseSetOperation", ignores={"validate_indices"})
def set_operation(op: Builder, a: Value, b: Value, *, set_operation: str) -> Sequence[Value]:
    """Returns a sparse tensor's indices, values and shape. Mask R-CNN intersects lists of boxes so."""
    if not (rank(a) == rank(b) == 2 and dims(a)[0] == dims(b)[0] == 1):
        raise UnsupportedError("only one pair of sets is supported")
    first, second = (op.cast(op.Squeeze(x, [0]), INT64) for x in ((b, a) if set_operation == "b-a" else (a, b)))
    if set_operation == "union":
        members = op.Concat(first, second, axis=0)
    else:
        # Counting works where `second` is empty.
        matches = op.ReduceSum(op.cast(op.Equal(op.Unsqueeze(first, [1]), second), INT64), [1], keepdims=0)
        shared = op.Greater(matches, 0)
        members = op.Compress(first, shared if set_operation == "intersection" else op.Not(shared), axis=0)
    values = op.Unique(members)
    columns = op.Unsqueeze(op.Range(0, op.Gather(op.Shape(values), 0), 1), [1])
    return [op.Mul(columns, [0, 1]), op.cast(values, dtype(a)), op.Concat([1], op.Shape(values), axis=0)]


@dataclass(frozen=True, eq=False)
class Table:
    """A lookup table, sorted by key."""

    keys: Array
    values: Array


@lowers("table")
def table(op: Builder, keys: Value, values: Value) -> Table:
    if dims(keys) != dims(values):
        raise InputError(f"it has keys of shape {list(dims(keys))} and values of shape {list(dims(values))}")
    if dtype(keys).kind != "i":
        raise UnsupportedError("its keys are no integers")
    ordered, places = np.unique(constant(keys), return_index=True)
    return Table(ordered, constant(values).ravel()[places])


@lowers("LookupTableFindV2", ignores={"Tin", "Tout"}, structured=True)
def find(op: Builder, table: Table, keys: Value, default: Value) -> Value:
    """A binary search for the last key that is not larger, with one step for each bit of its place."""
    if not (count := len(table.keys)):
        return op.Expand(default, op.Shape(keys))
    bits = (count - 1).bit_length()
    known, values = (op.constant(np.pad(x, (0, 2**bits - count), "edge")) for x in (table.keys, table.values))
    place = op.constant(0)
    for bit in reversed(range(bits)):
        further = op.Add(place, 1 << bit)
        place = op.Where(op.Less(keys, op.Gather(known, further)), place, further)
    return op.Where(op.Equal(op.Gather(known, place), keys), op.Gather(values, place), default)


@lowers("LookupTableSizeV2", structured=True)
def table_size(op: Builder, table: Table) -> Value:
    return op.constant(len(table.keys))
