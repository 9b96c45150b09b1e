"""Threshold is Caffe's only comparison. A flag is a blob of zeros and ones."""

import math

import numpy as np

from .....core.arrays import Array
from .....core.errors import UnsupportedError
from .....graph import Builder, Value, constant, dtype, is_constant
from .....graph.rewriting import Rules
from ..profile import profile_of
from .infinity import may_be_spoiled

rewrites = Rules()


@rewrites("Greater")
def compare_with_zero(op: Builder, a: Value, b: Value) -> Value | None:
    """a > b  ->  a - b > 0"""
    return op.Greater(op.Sub(a, b), 0) if dtype(a) == np.float32 else None


@rewrites("Less")
def less_as_greater(op: Builder, a: Value, b: Value) -> Value:
    """a < b  ->  b > a"""
    return op.Greater(b, a)


@rewrites("GreaterOrEqual")
def at_least_as_not_less(op: Builder, a: Value, b: Value) -> Value:
    """a >= b  ->  not b > a"""
    return _unless_nan(op, op.Not(op.Greater(b, a)), a, b)


@rewrites("LessOrEqual")
def at_most_as_not_greater(op: Builder, a: Value, b: Value) -> Value:
    """a <= b  ->  not a > b"""
    return _unless_nan(op, op.Not(op.Greater(a, b)), a, b)


@rewrites("Equal")
def equal_as_no_distance(op: Builder, a: Value, b: Value) -> Value | None:
    """a == b  ->  not |a - b| > 0"""
    return _unless_nan(op, op.Not(op.Greater(op.Abs(op.Sub(a, b)), 0)), a, b) if dtype(a) == np.float32 else None


def _unless_nan(op: Builder, flag: Value, *compared: Value) -> Value:
    """A comparison with NaN is false, so its negation is not the opposite one. Only NaN fails both x > -1 and x < 1."""
    for x in dict.fromkeys(compared):
        if not is_constant(x) and may_be_spoiled(x):
            flag = op.And(flag, op.Or(op.Greater(x, -1), op.Greater(op.Neg(x), -1)))
    return flag


@rewrites("And")
def and_as_product(op: Builder, p: Value, q: Value) -> Value:
    """p and q  ->  p * q > 0"""
    return op.Greater(op.Mul(as_number(op, p), as_number(op, q)), 0)


@rewrites("Or")
def or_as_sum(op: Builder, p: Value, q: Value) -> Value:
    """p or q  ->  p + q > 0"""
    return op.Greater(op.Add(as_number(op, p), as_number(op, q)), 0)


@rewrites("Not")
def not_as_threshold(op: Builder, flag: Value) -> Value:
    """not p  ->  1 - p > 0"""
    return op.Greater(op.Sub(1, as_number(op, flag)), 0)


@rewrites("Where")
def where_as_extremes(op: Builder, flag: Value, a: Value, b: Value) -> Value | None:
    """Where(p, a, b)  ->  Max(Min(a, m), Min(b, -m)), where m = inf if p, else -inf.

    With p * a + (1 - p) * b, an infinity or a NaN in the branch that is not taken would spoil the result. Here the
    branch is the first bottom of an Eltwise MAX, and BVLC Caffe passes over a NaN in that one.
    """
    if dtype(a) != np.float32:
        return None
    if "Threshold" not in profile_of(op.model).layers:  # such runtimes make NaN of 0 * inf
        if any(not is_constant(branch) and may_be_spoiled(branch) for branch in (a, b)):
            raise UnsupportedError("a branch may be infinite or NaN where it is not taken, which a mask would not undo")
        if is_constant(flag):
            return op.Add(_masked(op, a, constant(flag)), _masked(op, b, ~constant(flag)))
    flag = as_number(op, flag)
    # A constant zero would turn a Min into a ReLU, which in Caffe makes NaN of minus infinity.
    a, b = (op.Add(op.Mul(flag, 0), branch) if is_constant(branch) else branch for branch in (a, b))
    bound = op.Mul(op.Add(flag, -0.5), math.inf)
    return op.Max(op.Min(a, bound), op.Min(b, op.Neg(bound)))


def _masked(op: Builder, x: Value, mask: Array) -> Value:
    if is_constant(x):
        return op.constant(np.where(mask, constant(x), 0))
    return op.Mul(x, mask.astype(np.float32))


def as_number(op: Builder, flag: Value) -> Value:
    """Casts a flag to zeros and ones in float32."""
    return op.cast(flag, np.float32)
