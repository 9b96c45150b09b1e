"""Removes reshapes and transposes that only stand between two layers."""

import math
from typing import Any

from ..graph import (
    Builder,
    Node,
    Value,
    attributes,
    dims,
    dtype,
    ints,
    is_constant,
    lazy,
    operands,
    producer,
    rank,
    sole_producer,
    static_shape,
)
from ..graph.folding import RESHAPES
from ..graph.rewriting import Rules
from ..graph.sizes import reshape_operand
from ..graph.values import is_static, known_dims
from ..weights.layouts import inverse

rewrites = Rules()


@rewrites(*RESHAPES, whole_node=True)
def merge_reshapes(op: Builder, node: Node) -> Value | None:
    """Reshape(Reshape(x))  ->  Reshape(x)"""
    earlier, target = producer(operands(node)[0], *RESHAPES), known_dims(node.outputs[0])
    if earlier is None or target is None or 0 in target:
        return None
    x = operands(earlier)[0]
    operand = reshape_operand(known_dims(x), target)
    return None if operand is None else op.Reshape(x, operand)


@rewrites("BatchNormalization", whole_node=True)
def normalize_before_reshaping(op: Builder, node: Node) -> Value | None:
    """BatchNorm(Reshape(x, [N, C, 1, 1]))  ->  Reshape(BatchNorm(x), [N, C, 1, 1]), so that it can fold into a Gemm."""
    y, *parameters = operands(node)
    reshape = sole_producer(y, "Reshape", "Unsqueeze")
    if reshape is None or len(node.outputs) > 1 or known_dims(y) is None or set(dims(y)[2:]) != {1}:
        return None
    x = operands(reshape)[0]
    if known_dims(x) != dims(y)[:2]:
        return None
    return op.Unsqueeze(op.BatchNormalization(x, *parameters, **attributes(node)), range(2, rank(y)))


@rewrites("ReduceMean", "ReduceMax", whole_node=True)
def reduce_as_global_pool(op: Builder, node: Node) -> Value | None:
    """ReduceMean(x, [2, 3])  ->  GlobalAveragePool(x), which runtimes keep in their blocked layouts."""
    x, *axes = operands(node)
    if not axes or not is_constant(axes[0]) or known_dims(x) is None or rank(x) != 4 or dtype(x) != "float32":
        return None
    if sorted(axis % 4 for axis in ints(axes[0])) != [2, 3]:
        return None
    pooled = op.GlobalAveragePool(x) if node.op_type == "ReduceMean" else op.GlobalMaxPool(x)
    return pooled if attributes(node).get("keepdims", 1) else op.Flatten(pooled)


@rewrites("Gemm")
def fold_flatten_order(op: Builder, flat: Value, w: Value, *bias: Value, **settings: Any) -> Value | None:
    """Gemm(Flatten(Transpose(x)), w)  ->  Gemm(Flatten(x), w with its rows in the order of x)"""
    flatten = producer(flat, *RESHAPES)
    transpose = flatten and producer(operands(flatten)[0], "Transpose")
    if transpose is None or not is_constant(w) or settings.get("transA") or known_dims(transpose.outputs[0]) is None:
        return None
    perm, row = attributes(transpose)["perm"], dims(transpose.outputs[0])[1:]
    if perm[0] != 0 or not is_static(row):
        return None
    sizes = [int(size) for size in row]
    shape, order = static_shape(w), inverse(perm)[1:]
    if math.prod(sizes) != shape[1 if settings.get("transB") else 0]:
        return None
    if settings.get("transB"):
        reordered = lazy(w).reshape([shape[0], *sizes]).transpose([0, *order])
    else:
        reordered = lazy(w).reshape([*sizes, shape[1]]).transpose([*(axis - 1 for axis in order), len(sizes)])
    x = op.Flatten(operands(transpose)[0])
    return op.Gemm(x, op.constant(reordered.reshape(shape), name=w.name), *bias, **settings)
