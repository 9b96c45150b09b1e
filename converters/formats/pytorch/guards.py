"""Finds the input shapes for which `torch.export` does not vouch: it keeps one side of each test of a size."""

from itertools import chain
from typing import Any, NamedTuple

import sympy
import torch

from .program import Program
from .sizes import DynamicSizes, Point


class Breach(NamedTuple):
    """Dynamic sizes, and the guards that they break."""

    point: Point
    guards: list[Any]


def breaches(guards: list[Any], sizes: DynamicSizes) -> list[Breach]:
    """Returns sizes that break each guard, and as few others as can be, so that the module is likely to take them."""
    points = sizes.candidates(sizes.example, guards) if guards else []
    trials = (Breach(point, [guard for guard in guards if not sizes.holds(guard, point)]) for point in points)
    found, covered = [], set[Any]()
    for trial in sorted(trials, key=lambda trial: (sizes.is_mismatched(trial.point), len(trial.guards))):
        if not covered.issuperset(trial.guards):
            covered.update(trial.guards)
            found.append(trial)
    return found


def guards_of(program: Program, sizes: DynamicSizes) -> list[Any]:
    """Returns what the exporter took for granted about the dynamic sizes."""
    exported = program.captured
    inputs = exported.graph_signature.user_inputs
    values = (node.meta.get("val") for node in exported.graph.find_nodes(op="placeholder") if node.name in inputs)
    tensors = dict(zip(program.sizes, filter(torch.is_tensor, values), strict=True))
    shape = [tensors[name].shape[axis] for name, axis in sizes.axes]
    traced = list(map(expression, shape))
    # A size may have become a constant, or follow from another.
    conditions = [sympy.Eq(symbol, size) for symbol, size in zip(sizes.symbols, traced, strict=True)]
    for size, bounds in exported.range_constraints.items():
        # A lower bound of 2 is the exporter's default, under which a size of 1 works too.
        conditions += [sympy.Ge(size, bounds.lower, evaluate=False)] if bounds.lower > 2 else []
        conditions += [sympy.Le(size, bounds.upper, evaluate=False)] if bounds.upper.is_Integer else []
    for environment in {size.node.shape_env for size in shape if isinstance(size, torch.SymInt)}:
        stated = chain(environment.guards, *environment.deferred_runtime_asserts.values())
        conditions += [environment.replace(guard.expr) for guard in stated]
    return [guard for guard in dict.fromkeys(sizes.translate(conditions, traced)) if guard is not sympy.true]


def expression(size: Any) -> Any:
    """Returns the size of a traced tensor's axis in PyTorch's symbols."""
    return size.node.expr if isinstance(size, torch.SymInt) else sympy.Integer(size)
