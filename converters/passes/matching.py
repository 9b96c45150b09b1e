"""Finds an expression in the graph.

A pattern is `(op_type, *operands)`. An operand is another pattern, a name that stands for the same value wherever it
appears, a name with `#` that stands for a constant number, or that number itself:

    ("Max", ("Mul", "x", "#slope"), "x")
"""

import math
from collections.abc import Iterator, Sequence
from typing import Any, TypeAlias

import numpy as np

from ..graph import Value, attributes, constant, is_constant, lazy

Pattern: TypeAlias = tuple[Any, ...]
Bindings: TypeAlias = dict[str, Any]

_COMMUTATIVE = frozenset({"Add", "Mul", "Max", "Min"})
_MOST_COMPARED = 8


def match(pattern: Pattern, value: Value) -> Bindings | None:
    """Returns what the names stand for, without their `#`, or None. A reduction matches only if it keeps its axes."""
    found = next(_matches(pattern, value, {}), None)
    return None if found is None else {name.removeprefix("#"): bound for name, bound in found.items()}


def op_types(pattern: Pattern) -> set[str]:
    """Returns the types of operator in a pattern."""
    return {pattern[0]}.union(*(op_types(operand) for operand in pattern[1:] if isinstance(operand, tuple)))


def _matches(pattern: Pattern | str | float, value: Value | None, bound: Bindings) -> Iterator[Bindings]:
    if value is None:
        return
    if isinstance(pattern, tuple):
        node = value.producer()
        if node is None or node.op_type != pattern[0] or len(node.inputs) != len(pattern) - 1:
            return
        if attributes(node).get("keepdims", 1):
            yield from _all_match(pattern[1:], node.inputs, bound)
            if node.op_type in _COMMUTATIVE:
                yield from _all_match(pattern[1:], node.inputs[::-1], bound)
    elif isinstance(pattern, str) and pattern[0] != "#":
        if _same(bound.get(pattern, value), value):
            yield {pattern: value} | bound
    elif is_constant(value) and lazy(value).size == 1 and math.isfinite(number := constant(value).item()):
        if pattern == number:
            yield bound
        elif isinstance(pattern, str) and bound.get(pattern, number) == number:
            yield {pattern: number} | bound


def _all_match(patterns: Sequence[Any], values: Sequence[Value | None], bound: Bindings) -> Iterator[Bindings]:
    if not patterns:
        yield bound
    else:
        for further in _matches(patterns[0], values[0], bound):
            yield from _all_match(patterns[1:], values[1:], further)


def _same(a: Value, b: Value) -> bool:
    """True for one value, or for equal short constants: lists of axes are often written out again."""
    if a is b or not (is_constant(a) and is_constant(b)) or lazy(a).size > _MOST_COMPARED:
        return a is b
    return lazy(a).shape == lazy(b).shape and np.array_equal(constant(a), constant(b))
