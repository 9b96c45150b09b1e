"""Matrix products."""

import math
import string
from collections.abc import Sequence

from ...graph import Builder, Value, dims, rank
from ...graph.values import is_static, known_dims
from .operands import FLOAT32, Type, joined, size_of
from .registry import lowers


def _transposed(op: Builder, x: Value, wanted: bool) -> Value:
    return op.Transpose(x, perm=[*range(rank(x) - 2), rank(x) - 1, rank(x) - 2]) if wanted else x


@lowers("MatMul")
def matmul(op: Builder, a: Value, b: Value, *, transpose_a: bool = False, transpose_b: bool = False) -> Value:
    """Its inputs are matrices, even where a Squeeze of open sizes has hidden that."""
    a, b = (op.Reshape(x, op.Gather(op.Shape(x), [0, 1]), allowzero=1) if known_dims(x) is None else x for x in (a, b))
    return batch_matmul(op, a, b, adj_x=transpose_a, adj_y=transpose_b)


@lowers("SparseMatMul", ignores={"a_is_sparse", "b_is_sparse"})
def sparse_matmul(op: Builder, a: Value, b: Value, *, transpose_a: bool = False, transpose_b: bool = False) -> Value:
    """Its inputs are dense: the sparseness is a hint."""
    return batch_matmul(op, a, b, adj_x=transpose_a, adj_y=transpose_b, Tout=FLOAT32)


@lowers("BatchMatMul", "BatchMatMulV2", "BatchMatMulV3")
def batch_matmul(
    op: Builder, a: Value, b: Value, *, adj_x: bool = False, adj_y: bool = False, Tout: Type | None = None
) -> Value:
    a, b = (x if Tout is None else op.cast(x, Tout) for x in (a, b))
    return op.MatMul(_transposed(op, a, adj_x), _transposed(op, b, adj_y))


@lowers("Einsum")
def einsum(op: Builder, *inputs: Value, equation: str) -> Value:
    """The product of two tensors becomes a MatMul where it can: runtimes are faster at that, and Caffe has it."""
    terms, result = _spelled_out(equation, inputs)
    product = _contraction(op, inputs[0], inputs[1], terms[0], terms[1], result) if len(inputs) == 2 else None
    return op.Einsum(*inputs, equation=f"{','.join(terms)}->{result}") if product is None else product


def _spelled_out(equation: str, inputs: Sequence[Value]) -> tuple[list[str], str]:
    """The terms and the result, with letters of its own for the ellipsis."""
    left, result = equation.replace(" ", "").split("->")
    terms = left.split(",")
    widths = [rank(x) - len(term.replace("...", "")) for x, term in zip(inputs, terms, strict=True)]
    spare = "".join(letter for letter in string.ascii_letters if letter not in equation)[: max(widths)]
    spelled = [term.replace("...", spare[len(spare) - width :]) for term, width in zip(terms, widths, strict=True)]
    return spelled, result.replace("...", spare)


def _contraction(op: Builder, a: Value, b: Value, left: str, right: str, result: str) -> Value | None:
    """[batch.., rows.., summed] x [batch.., summed, columns]. None unless the axes to join have fixed sizes."""
    batch = [letter for letter in result if letter in left and letter in right]
    rows, columns = ([letter for letter in result if letter not in other] for other in (right, left))
    summed = [letter for letter in left if letter in right and letter not in result]
    if sorted(left) != sorted(batch + rows + summed) or sorted(right) != sorted(batch + summed + columns):
        return None  # a diagonal, or a sum within one input
    if len({*left}) < len(left):
        return None
    a = op.Transpose(a, perm=[left.index(letter) for letter in batch + rows + summed])
    b = op.Transpose(b, perm=[right.index(letter) for letter in batch + summed + columns])
    shared, inner = len(batch), len(batch) + len(summed)
    # Without batch axes, MatMul takes any number of row axes as they are.
    kept = shared if batch else max(len(rows) - 1, 0)
    a_matrix = _joined_axes(op, a, kept, shared + len(rows))
    b_matrix = _joined_axes(op, b, shared, inner)
    if a_matrix is None or b_matrix is None:
        return None
    y = op.MatMul(a_matrix, b_matrix)
    if (shared + len(rows) - kept, len(columns)) != (1, 1):
        sizes = [size_of(op, y, axis) for axis in range(kept)]
        sizes += [size_of(op, a, axis) for axis in range(kept, shared + len(rows))]
        y = op.Reshape(y, joined(op, sizes + [size_of(op, b, axis) for axis in range(inner, rank(b))]), allowzero=1)
    return op.Transpose(y, perm=[(batch + rows + columns).index(letter) for letter in result])


def _joined_axes(op: Builder, x: Value, start: int, middle: int) -> Value | None:
    """Keeps the axes before `start`, and joins the others into two, which part at `middle`."""
    sizes = list(dims(x))
    groups = sizes[start:middle], sizes[middle:]
    if not all(len(group) == 1 or is_static(group) for group in groups):
        return None
    return op.reshape(x, sizes[:start] + [g[0] if len(g) == 1 else math.prod(map(int, g)) for g in groups])
