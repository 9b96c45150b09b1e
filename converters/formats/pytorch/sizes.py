"""Searches a module's dynamic sizes for values at which a condition on them fails."""

from bisect import bisect_left
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import combinations, islice, product
from typing import Any, TypeAlias

import sympy
from torch.fx.experimental.symbolic_shapes import SYMPY_INTERP
from torch.utils._sympy.printers import PythonPrinter

from .program import Program

Point: TypeAlias = tuple[int, ...]
"""A value for each dynamic size."""

_SWEPT, _NEARBY, _LARGEST = range(1, 2049), range(-128, 129), 2**31 - 1
_MOST_COMBINATIONS = 4096


class DynamicSizes:
    """The dynamic axes of a program's inputs. Conditions on them are SymPy expressions in `symbols`."""

    def __init__(self, program: Program) -> None:
        self._shapes = {name: tuple(tensor.shape) for name, tensor in program.arguments.tensors.items()}
        self.axes = [
            (name, axis) for name, shape in program.sizes.items() for axis, size in enumerate(shape) if size < 0
        ]
        self.symbols = [sympy.Symbol(f"size{index}", integer=True) for index in range(len(self.axes))]
        self.example: Point = tuple(self._shapes[name][axis] for name, axis in self.axes)
        self._ties: set[tuple[int, int]] = set()
        self._functions: dict[Any, Callable[..., Any]] = {}

    def shapes(self, point: Point) -> dict[str, tuple[int, ...]]:
        """Returns the shape of each input."""
        sizes = dict(zip(self.axes, point, strict=True))
        return {
            name: tuple(sizes.get((name, axis), own) for axis, own in enumerate(shape))
            for name, shape in self._shapes.items()
        }

    def as_python(self, condition: Any) -> str:
        """Returns a condition as its author would write it, such as `x.shape[1] <= 100`."""
        labels = (sympy.Symbol(f"{name}.shape[{axis}]", integer=True) for name, axis in self.axes)
        return str(PythonPrinter().doprint(condition.xreplace(dict(zip(self.symbols, labels, strict=True)))))

    def translate(self, conditions: Iterable[Any], traced: Sequence[Any]) -> list[Any]:
        """Rewrites conditions on PyTorch's symbols, given its expression for each axis.

        One that depends on a tensor's values, or on no size, becomes `true`.
        """
        ours = {size: symbol for size, symbol in reversed([*zip(traced, self.symbols, strict=True)]) if size.is_Symbol}
        known = set(self.symbols)
        translated = (condition.xreplace(ours) for condition in conditions)
        return [each if each.free_symbols and each.free_symbols <= known else sympy.true for each in translated]

    def tie(self, guards: Iterable[Any]) -> None:
        """Notes the sizes of different inputs that are equal in the example, and that one guard relates."""
        for guard in guards:
            places = sorted(map(self.symbols.index, guard.free_symbols))
            for one, other in combinations(places, 2):
                (name, axis), (other_name, other_axis) = self.axes[one], self.axes[other]
                is_alike = axis == other_axis or len(places) == 2
                if name != other_name and is_alike and self.example[one] == self.example[other]:
                    self._ties.add((one, other))

    def is_mismatched(self, point: Point) -> bool:
        """True if tied sizes differ, such as the lengths of tokens and of their mask."""
        return any(point[one] != point[other] for one, other in self._ties)

    def broadcasting(self, start: Point) -> list[Point]:
        """Returns the points at which one tied size is 1, where an op may broadcast instead of raising."""
        return [_moved(start, [place], 1) for place in sorted({place for pair in self._ties for place in pair})]

    def holds(self, condition: Any, point: Point) -> bool:
        if condition not in self._functions:  # SymPy itself is too slow for thousands of sizes
            self._functions[condition] = sympy.lambdify(
                self.symbols, condition, [SYMPY_INTERP], printer=PythonPrinter()
            )
        try:
            return bool(self._functions[condition](*point))
        except (ArithmeticError, ValueError):
            return False

    def candidates(self, start: Point, conditions: Sequence[Any]) -> list[Point]:
        """Returns the points at which the conditions are most likely to change, the nearest to `start` first."""
        relations = {each for condition in conditions for each in condition.atoms(sympy.Rel)}
        points: set[Point] = set()
        for group in self._varied_together(start):
            marks = {mark for each in relations for mark in (*_numbers(each), self._crossing(each, start, group))}
            sizes = {*_SWEPT, *(mark + step for mark in marks for step in _NEARBY)}
            points.update(_moved(start, group, size) for size in sizes)
        for condition in conditions:  # one such as `(h > 100) & (w < 5)` needs several sizes to change at once
            near = sorted({number + step for number in _numbers(condition) for step in (-1, 0, 1)})
            choices = (
                [own, *near] if symbol in condition.free_symbols else [own]
                for symbol, own in zip(self.symbols, start, strict=True)
            )
            points.update(islice(product(*choices), _MOST_COMBINATIONS))
        valid = (point for point in points if min(point) > 0 and max(point) <= _LARGEST)
        return sorted(valid, key=lambda point: (distance(point, start), point))

    def _crossing(self, relation: Any, start: Point, group: Sequence[int]) -> int:
        """Returns the size at which the left side passes the right, as 4,004 for `n // 4 > 1000`."""
        below = sympy.Lt(relation.lhs, relation.rhs, evaluate=False)
        at_first = self.holds(below, _moved(start, group, 1))
        return bisect_left(
            range(_LARGEST), True, 1, key=lambda size: self.holds(below, _moved(start, group, size)) != at_first
        )

    def _varied_together(self, start: Point) -> list[tuple[int, ...]]:
        """Returns each axis alone, those that may have to agree, and all but the batch."""
        places = range(len(self.axes))
        groups: list[tuple[int, ...]] = [(place,) for place in places]
        groups += [tuple(place for place in places if start[place] == size) for size in start]
        groups += [tuple(place for place in places if self.axes[place][1] == axis) for _, axis in self.axes]
        groups.append(tuple(place for place in places if self.axes[place][1] > 0))
        return list(dict.fromkeys(filter(None, groups)))


def distance(one: Point, other: Point) -> int:
    return sum(abs(a - b) for a, b in zip(one, other, strict=True))


def _moved(start: Point, group: Sequence[int], size: int) -> Point:
    return tuple(size if place in group else own for place, own in enumerate(start))


def _numbers(condition: Any) -> Iterator[int]:
    return (abs(int(number)) for number in condition.atoms(sympy.Integer))
