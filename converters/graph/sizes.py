"""Follows shape arithmetic as far as it is known, so that `[batch, 7 * 7 * 512]` keeps its 25088.

The contents of a small integer tensor are an object array: an int, the name of a dimension, or None for anything else.
"""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ..core.arrays import Array
from ..core.signature import Dim, Dims
from .folding import EVALUATORS, RESHAPES
from .inference import Result
from .values import Value, constant, dtype, is_constant, is_static, known_dims, numpy_type

Sizes = Sequence[Dim | None]

_MOST_ELEMENTS = 64
_ARITHMETIC = ("Add", "Sub", "Mul", "Div", "Mod", "Max", "Min")


def contents(value: Value, known: Mapping[Value, Array]) -> Array | None:
    """Returns what is known of a small integer tensor, or None for any other value."""
    if value in known:
        return known[value]
    shape: Any = known_dims(value)
    if dtype(value).kind != "i" or not is_static(shape) or math.prod(shape) > _MOST_ELEMENTS:
        return None
    return constant(value).astype(object) if is_constant(value) else np.full(shape, None)


def elements(value: Value, known: Mapping[Value, Array]) -> list[Dim | None] | None:
    """Returns `contents` as a flat list."""
    found = contents(value, known)
    return None if found is None else found.ravel().tolist()


def product(a: Dim | None, b: Dim | None) -> Dim | None:
    """Multiplies two sizes. A whole multiple of a named size has a name too, such as `height*2`."""
    return None if a is None or b is None else _dim(*_factors([a, b]))


def ratio(size: Dim | None, of: Dim) -> int | None:
    """Returns k if `size` is known to be k times `of`."""
    found = None if size is None else _quotient([size], [of])
    return found if isinstance(found, int) else None


def _factors(sizes: Sequence[Dim]) -> tuple[Counter[str], int]:
    """Returns the product of some sizes, as names and one number."""
    names, number = Counter[str](), 1
    for size in sizes:
        name, _, factor = str(size).rpartition("*")
        if isinstance(size, int):
            number *= size
        elif name and factor.isdecimal():
            names[name], number = names[name] + 1, number * int(factor)
        else:
            names[size] += 1
    return names, number


def _dim(names: Counter[str], number: int) -> Dim | None:
    if not names:
        return number
    if names.total() > 1 or number < 1:
        return None
    return next(iter(names)) + (f"*{number}" if number > 1 else "")


def _quotient(whole: Sequence[Dim], part: Sequence[Dim]) -> Dim | None:
    (names, number), (divisors, divisor) = _factors(whole), _factors(part)
    return _dim(names - divisors, number // divisor) if divisor and not number % divisor and divisors <= names else None


def propagate(
    op_type: str, inputs: Sequence[Any], attributes: dict[str, Any], result: Result, known: Mapping[Value, Array]
) -> Array | None:
    """Returns the contents of an operator's result, if anything is known of them."""
    if op_type == "Shape":
        sizes = known_dims(inputs[0])
        return None if sizes is None else np.array(sizes[attributes.get("start") : attributes.get("end")], object)
    if not any(value in known for value in inputs) and op_type != "Concat":
        return None
    if not is_static(result.dims) or numpy_type(result.dtype) not in (np.int32, np.int64):
        return None
    data = inputs if op_type in ("Concat", *_ARITHMETIC) else inputs[:1]
    parts: list[Any] = [contents(value, known) for value in data]
    selectors = inputs[len(data) :]
    if any(part is None for part in parts) or not all(value is None or is_constant(value) for value in selectors):
        return None
    if op_type in RESHAPES or op_type == "Cast":
        return np.reshape(parts[0], result.dims)  # type: ignore[arg-type]
    if op_type in ("Concat", "Gather", "Slice"):
        return np.array(EVALUATORS[op_type](*parts, *(v and constant(v) for v in selectors), **attributes), object)
    if op_type in _ARITHMETIC:

        def element(*sizes: Any) -> Dim | None:
            if op_type == "Mul":
                return product(*sizes)
            return int(EVALUATORS[op_type](*map(np.int64, sizes), **attributes)) if is_static(sizes) else None

        return np.array(np.frompyfunc(element, len(parts), 1)(*parts), object)
    return None


def reshaped(source: Dims | None, target: Sizes) -> tuple[Dim | None, ...]:
    """Returns the shape that a Reshape gives, with each 0 and, where the others tell it, the unknown size filled in."""
    if source is None:
        return tuple(None if size in (0, -1) else size for size in target)
    sizes = [source[axis] if size == 0 else None if size == -1 else size for axis, size in enumerate(target)]
    if sizes.count(None) == 1:
        sizes[sizes.index(None)] = _quotient(source, [size for size in sizes if size is not None])
    return tuple(sizes)


def reshape_operand(source: Dims | None, target: Sizes) -> list[int] | None:
    """Returns a constant that makes Reshape give `target`, if there is one."""
    copied = dict(enumerate(source or ()))
    operand = [
        size if isinstance(size, int) else 0 if size is not None and copied.get(axis) == size else -1
        for axis, size in enumerate(target)
    ]
    return operand if operand.count(-1) <= 1 else None
