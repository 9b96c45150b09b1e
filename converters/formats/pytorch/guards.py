"""Finds the input shapes for which `torch.export` does not vouch: a Python `if` on a size leaves only a guard."""

from collections.abc import Callable, Iterator, Mapping
from itertools import chain
from typing import Any, NamedTuple, TypeAlias

import sympy
import torch
from torch.fx.experimental.symbolic_shapes import SYMPY_INTERP
from torch.utils._sympy.printers import PythonPrinter

from .program import Program

Axis: TypeAlias = tuple[str, int]
"""The name of an input, and the index of one of its axes."""

_SWEPT = range(1, 2049)


class Breach(NamedTuple):
    """Input shapes, and the guards that they break, as Python."""

    shapes: dict[str, tuple[int, ...]]
    guards: list[str]


def breaches(exported: Any, program: Program) -> list[Breach]:
    """Returns shapes that break each guard, and as few others as can be, so that the module is likely to take them."""
    examples = {name: tuple(tensor.shape) for name, tensor in program.arguments.tensors.items()}
    axes = [(name, axis) for name, shape in program.sizes.items() for axis, size in enumerate(shape) if size < 0]
    if not axes:
        return []
    example = {(name, axis): examples[name][axis] for name, axis in axes}
    symbols = {axis: sympy.Symbol(f"size{index}", integer=True) for index, axis in enumerate(axes)}
    labels = {symbol: sympy.Symbol(f"{name}.shape[{axis}]", integer=True) for (name, axis), symbol in symbols.items()}
    guards = {guard: _compiled(guard, list(symbols.values())) for guard in _guards(exported, program, symbols)}
    numbers = {
        abs(int(number)) + step for guard in guards for number in guard.atoms(sympy.Integer) for step in (-1, 0, 1)
    }
    candidates = {*_SWEPT, *(number for number in numbers if 0 < number < 2**31)}

    found: dict[tuple[int, ...], Breach] = {}
    for group in _varied_together(example):
        trials = []
        for size in candidates:
            sizes = example | dict.fromkeys(group, size)
            broken = [guard for guard, holds in guards.items() if not holds(*sizes.values())]
            trials.append((len(broken), abs(size - example[group[0]]), size, broken))
        covered: set[Any] = set()
        for *_, size, broken in sorted(trials):
            if not covered.issuperset(broken):
                covered.update(broken)
                sizes = example | dict.fromkeys(group, size)
                shapes = {
                    name: tuple(sizes.get((name, axis), own) for axis, own in enumerate(shape))
                    for name, shape in examples.items()
                }
                texts = [PythonPrinter().doprint(guard.xreplace(labels)) for guard in broken]
                found[tuple(sizes.values())] = Breach(shapes, texts)
    return list(found.values())


def _guards(exported: Any, program: Program, symbols: Mapping[Axis, Any]) -> Iterator[Any]:
    """Yields what the exporter took for granted about the open sizes, in terms of `symbols`."""
    inputs = exported.graph_signature.user_inputs
    values = (node.meta.get("val") for node in exported.graph.find_nodes(op="placeholder") if node.name in inputs)
    traced = dict(zip(program.sizes, filter(torch.is_tensor, values), strict=True))
    ours: dict[Any, Any] = {}
    conditions, environment = [], None
    for (name, axis), symbol in symbols.items():
        if isinstance(size := traced[name].shape[axis], torch.SymInt):
            environment, size = size.node.shape_env, size.node.expr
            if size.is_Symbol:
                ours.setdefault(size, symbol)
        conditions.append(sympy.Eq(symbol, size))  # it may have become a constant, or follow from another size
    for size, bounds in exported.range_constraints.items():
        # A lower bound of 2 is the exporter's default, under which a size of 1 works too.
        conditions += [sympy.Ge(size, bounds.lower, evaluate=False)] if bounds.lower > 2 else []
        conditions += [sympy.Le(size, bounds.upper, evaluate=False)] if bounds.upper.is_Integer else []
    if environment is not None:
        stated = chain(environment.guards, *environment.deferred_runtime_asserts.values())
        conditions += [environment.replace(guard.expr) for guard in stated]
    for condition in conditions:
        guard = condition.xreplace(ours)
        if guard.free_symbols and guard.free_symbols <= set(symbols.values()):  # others depend on a tensor's values
            yield guard


def _compiled(guard: Any, symbols: list[Any]) -> Callable[..., bool]:
    """SymPy itself is too slow for thousands of sizes."""
    function = sympy.lambdify(symbols, guard, [SYMPY_INTERP], printer=PythonPrinter())

    def holds(*sizes: int) -> bool:
        try:
            return bool(function(*sizes))
        except (ArithmeticError, ValueError):
            return False

    return holds


def _varied_together(example: Mapping[Axis, int]) -> list[tuple[Axis, ...]]:
    """Returns each axis alone, those that may have to agree, and all but the batch."""
    groups: list[tuple[Axis, ...]] = [(axis,) for axis in example]
    groups += [tuple(axis for axis in example if example[axis] == size) for size in example.values()]
    groups += [tuple(axis for axis in example if axis[1] == index) for _, index in example]
    groups.append(tuple(axis for axis in example if axis[1] > 0))
    return list(dict.fromkeys(filter(None, groups)))
