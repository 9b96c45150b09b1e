"""Caffe adds, multiplies and takes maxima, and broadcasts one operand only, over a run of axes."""

from functools import reduce

import numpy as np

from .....graph import Builder, Node, Value, dims, is_constant, operands, producer, static_shape
from .....graph.rewriting import Rules
from ..emit import obstacle
from ..emit.elementwise import aligned_shape, with_scalar

patterns, rewrites = Rules(), Rules()


@patterns("Add", "Sub", "Mul", "Div", whole_node=True)
def broadcast_without_expanding(op: Builder, node: Node) -> Value | None:
    """x * Expand(gate)  ->  x * gate, where x has the result's shape: Scale broadcasts without a Tile."""
    a, b = operands(node)
    if obstacle(node):
        return None
    if (expand := producer(b, "Expand")) and dims(a) == dims(node.outputs[0]):
        return op.apply(node.op_type, a, operands(expand)[0])
    if (expand := producer(a, "Expand")) and dims(b) == dims(node.outputs[0]):
        return op.apply(node.op_type, operands(expand)[0], b)
    return None


@rewrites("Sub")
def subtract_as_add(op: Builder, a: Value, b: Value) -> Value:
    """a - b  ->  a + -b"""
    return op.Add(a, op.Neg(b))


@rewrites("Div")
def divide_as_multiply(op: Builder, a: Value, b: Value) -> Value:
    """a / b  ->  a * b ** -1"""
    return op.Mul(a, op.Reciprocal(b))


@rewrites("Sum")
def sum_as_adds(op: Builder, *terms: Value) -> Value:
    """Sum(a, b, c)  ->  a + b + c, where their shapes differ."""
    return reduce(op.Add, terms)


@rewrites("Mean")
def mean_as_sum(op: Builder, *terms: Value) -> Value:
    """Mean(a, b, c)  ->  Sum(a, b, c) / 3"""
    return op.Div(op.Sum(*terms), len(terms))


@rewrites("Min")
def min_as_max(op: Builder, *values: Value) -> Value:
    """Min(a, b)  ->  -Max(-a, -b)"""
    return op.Neg(op.Max(*map(op.Neg, values)))


@rewrites("Max", whole_node=True)
def max_as_relu(op: Builder, node: Node) -> Value | None:
    """Max(x, 0)  ->  Relu(x)"""
    found = with_scalar(node) if len(node.inputs) == 2 else None
    return op.Relu(found[0]) if found and found[1] == 0 else None


@rewrites("Max", whole_node=True)
def broadcast_for_max(op: Builder, node: Node) -> Value:
    """Max(x, y, c)  ->  Max(x, Expand(y), 0 * x + c). With a scale of 0, Caffe's Power does not even read x."""
    shape = static_shape(node.outputs[0])
    computed = [op.Expand(value, shape) for value in operands(node) if not is_constant(value)]
    bounds = [op.Add(op.Mul(computed[0], 0), value) for value in operands(node) if is_constant(value)]
    return op.Max(*computed, *bounds)


@rewrites("Add", "Mul", whole_node=True)
def broadcast_by_tiling(op: Builder, node: Node) -> Value:
    """a * b  ->  Expand(a) * b, until one is as large as the result and the other varies along one run of its axes."""
    (y,) = node.outputs
    large, small = sorted(operands(node), key=lambda value: (is_constant(value), -np.prod(static_shape(value))))
    if static_shape(large) == static_shape(y):
        own = aligned_shape(small, y)
        last = max(axis for axis, size in enumerate(own) if size != 1)
        return op.apply(node.op_type, large, op.Expand(small, [*static_shape(y)[:last], *own[last:]]))
    return op.apply(node.op_type, op.Expand(large, static_shape(y)), small)
