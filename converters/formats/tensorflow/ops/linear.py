"""Matrix products."""

from ....graph import Builder, Value, rank
from ....graph.einsum import einsum_as_matmul, parse_equation
from ....graph.values import known_dims
from .operands import FLOAT32, Type
from .registry import lowers


def _transposed(op: Builder, x: Value, transposes: bool) -> Value:
    return op.Transpose(x, perm=[*range(rank(x) - 2), rank(x) - 1, rank(x) - 2]) if transposes else x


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
    if (product := einsum_as_matmul(op, inputs, equation)) is not None:
        return product
    terms, result = parse_equation(equation, inputs)
    return op.Einsum(*inputs, equation=f"{','.join(terms)}->{result}")
