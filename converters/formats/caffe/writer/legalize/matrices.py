"""InnerProduct multiplies by a constant matrix on the right, and adds a vector."""

import math

from .....core.errors import UnsupportedError
from .....graph import Builder, Node, Value, is_constant, operands, rank, static_shape
from .....graph.einsum import einsum_as_matmul
from .....graph.rewriting import Rules
from .axes import multiply

rewrites = Rules()

_MOST_PRODUCTS = 1 << 26


@rewrites("Gemm")
def gemm_as_plain_product(
    op: Builder,
    a: Value,
    b: Value,
    c: Value | None = None,
    *,
    alpha: float = 1,
    beta: float = 1,
    transA: int = 0,
    transB: int = 0,
) -> Value:
    """Gemm(a, b, c)  ->  MatMul(a', alpha * b') + beta * c. A c that is a constant row stays the layer's bias."""
    a, b = op.Transpose(a) if transA else a, op.Transpose(b) if transB else b
    b = b if alpha == 1 else op.Mul(b, alpha)
    if c is None or beta == 0:
        return op.MatMul(a, b)
    c = c if beta == 1 else op.Mul(c, beta)
    if is_constant(b) and is_constant(c) and math.prod(static_shape(c)[:-1]) == 1:
        return op.Gemm(a, b, op.Expand(c, [static_shape(b)[1]]))
    return op.Add(op.MatMul(a, b), c)


@rewrites("MatMul", whole_node=True)
def multiply_by_constant_matrix(op: Builder, node: Node) -> Value | None:
    """MatMul(w, x)  ->  a 1x1 Conv over the rows of x. A vector, or a stack of one, is made a matrix."""
    a, b = operands(node)
    if is_constant(b) and math.prod(static_shape(b)[:-2]) == 1:
        y = op.MatMul(op.Reshape(a, [1, -1]) if rank(a) == 1 else a, op.Reshape(b, [static_shape(a)[-1], -1]))
    elif is_constant(a) and math.prod(static_shape(a)[:-2]) == 1:
        y = multiply(op, b, max(rank(b) - 2, 0), op.Reshape(a, [-1, static_shape(a)[-1]]))
    else:
        return None
    return op.Reshape(y, static_shape(node.outputs[0]))


@rewrites("MatMul", whole_node=True)
def matmul_as_summed_products(op: Builder, node: Node) -> Value:
    """MatMul(a, b)  ->  ReduceSum(a[.., :, :, None] * b[.., None, :, :]), where neither is one constant matrix."""
    (a, b), shape = operands(node), static_shape(node.outputs[0])
    if (count := math.prod(shape) * static_shape(a)[-1]) > _MOST_PRODUCTS:
        raise UnsupportedError(f"no layer multiplies two computed matrices, and these have {count:,} products to hold")
    columns = op.Reshape(b, [-1, 1]) if rank(b) == 1 else op.Unsqueeze(b, [-3])
    return op.Reshape(op.ReduceSum(op.Mul(op.Unsqueeze(a, [-1]), columns), [-2]), shape)


@rewrites("Einsum")
def einsum_as_product(op: Builder, *inputs: Value, equation: str) -> Value | None:
    """Einsum(a, b)  ->  Transpose(MatMul(Transpose(a), Transpose(b)))"""
    return einsum_as_matmul(op, inputs, equation)
