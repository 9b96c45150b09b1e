"""Finds the branches that a module's own Python takes at other sizes than the example's, however deep they lie.

The module is traced without values, so a size costs no memory. Each test of a size that the trace meets is then made to
come out the other way, with the tests before it as they were, and the module is traced again.
"""

import dis
import sys
from collections import deque
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass, field
from types import FrameType
from typing import Any, NamedTuple
from unittest import mock

import sympy
import torch
from torch.fx.experimental.sym_node import SymNode
from torch.onnx._internal.exporter._capture_strategies import TorchExportNonStrictStrategy

from .exporting import Flat, exporting
from .guards import expression
from .program import Program
from .sizes import DynamicSizes, Point, distance

_SYMBOLIC_NUMBERS = ("torch", "torch.fx.experimental.sym_node")  # the modules between an `if` and its evaluation


class Branch(NamedTuple):
    """Code that the export left out."""

    condition: Any
    """What leads to it."""
    points: list[Point]
    """The nearest sizes that do, and then some further on, since two branches often agree where they meet."""


@dataclass
class _Trace:
    """One call of the module."""

    point: Point
    tests: list[tuple[Hashable, Any]] = field(default_factory=list)
    """Where the module's own code tested a size, and what it found. The last may be the check of an op that failed."""
    guards: list[Any] = field(default_factory=list)
    """All that was taken for granted, by PyTorch's ops too."""
    is_complete: bool = False
    is_rejected: bool = False
    """True if the module does not take these sizes."""


def other_branches(program: Program, sizes: DynamicSizes, guards: Sequence[Any]) -> Iterator[Branch]:
    """Yields each branch that other sizes reach, unless the module raises there. A loop can have no end of them."""
    first = _trace(program, sizes, sizes.example)
    if not first.is_complete:  # the exporter had another way to capture it, so any of its guards may be a branch
        first.tests = [(guard, guard) for guard in guards]
    pending, seen = deque([first]), set[Hashable]()
    while pending:
        trace = pending.popleft()
        conditions = [condition for _, condition in trace.tests]
        # Following every combination would never end, so a test is turned once for each threshold that it has.
        keys = [(place, frozenset(condition.atoms(sympy.Symbol, sympy.Integer))) for place, condition in trace.tests]
        new = [index for index, key in enumerate(keys) if key not in seen]
        seen.update(keys)
        candidates = sizes.candidates(trace.point, [*conditions, *trace.guards]) if new else []
        for index in new:
            if conditions[index] in (sympy.true, *conditions[:index]):
                continue
            points = [
                point
                for point in candidates
                if not sizes.holds(conditions[index], point)
                and all(sizes.holds(earlier, point) for earlier in conditions[:index])
            ]
            if points:
                likeliest = _likeliest_to_run(points, trace.guards, sizes)
                pending.append(other := _trace(program, sizes, likeliest[0]))
                if not other.is_rejected:
                    tried = _near_and_far(likeliest, trace.point)
                    if sizes.is_mismatched(tried[0]):  # the target may reject those, which shows nothing
                        tried += [point for point in sizes.broadcasting(trace.point) if point in points]
                    yield Branch(sympy.Not(conditions[index]), tried)


def _likeliest_to_run(points: list[Point], guards: Sequence[Any], sizes: DynamicSizes) -> list[Point]:
    points = [point for point in points if not sizes.is_mismatched(point)] or points
    broken = [sum(not sizes.holds(guard, point) for guard in guards) for point in points]
    fewest = min(broken)
    return [point for point, count in zip(points, broken, strict=True) if count == fewest]


def _near_and_far(points: list[Point], start: Point) -> list[Point]:
    doubled = tuple(size if size == own else 2 * size + 1 for size, own in zip(points[0], start, strict=True))
    return list(dict.fromkeys([points[0], min(points, key=lambda point: distance(point, doubled))]))


class _Finished(Exception):
    """Stops the exporter once `forward` has returned: its graph is not needed."""


class _Watched(Flat):
    """Fills in a trace when the exporter calls it."""

    def __init__(self, program: Program, sizes: DynamicSizes, trace: _Trace) -> None:
        super().__init__(program)
        self._context: Callable[[], tuple[DynamicSizes, _Trace]]
        self._context = lambda: (sizes, trace)  # the exporter would copy, and then restore, plain attributes

    def forward(self, *tensors: Any) -> tuple[Any, ...]:
        sizes, trace = self._context()
        inputs = dict(zip(self.program.sizes, tensors, strict=True))
        traced = [expression(inputs[name].shape[axis]) for name, axis in sizes.axes]
        environment, evaluate = tensors[0].fake_mode.shape_env, SymNode.evaluate

        def watch(node: Any, *args: Any, **kwargs: Any) -> Any:
            tested, result, caller = node.expr, evaluate(node, *args, **kwargs), sys._getframe(1)
            while _module_of(caller) in _SYMBOLIC_NUMBERS and caller.f_back:
                caller = caller.f_back
            if not _module_of(caller).startswith("torch."):
                found = (tested if result else ~tested) if isinstance(result, bool) else sympy.Eq(tested, result)
                trace.tests.append(((caller.f_code, caller.f_lasti), sizes.translate([found], traced)[0]))
            return result

        try:
            with mock.patch.object(SymNode, "evaluate", watch):
                super().forward(*tensors)
            trace.is_complete = True
        except Exception as error:
            trace.is_rejected = _is_rejection(error)
        trace.guards = sizes.translate((guard.expr for guard in environment.guards), traced)
        if trace.is_rejected:  # other sizes may pass the check that failed, as a multiple of 8 may
            trace.tests += [(guard, guard) for guard in trace.guards[-1:]]
        raise _Finished


def _trace(program: Program, sizes: DynamicSizes, point: Point) -> _Trace:
    trace, examples = _Trace(point), program.arguments.tensors
    dynamic = tuple(
        {axis: torch.export.Dim.AUTO for owner, axis in sizes.axes if owner == name} for name in program.sizes
    )
    with exporting(program):
        with torch._subclasses.FakeTensorMode():
            tensors = tuple(
                torch.empty(shape, dtype=examples[name].dtype, device=program.device)
                for name, shape in sizes.shapes(point).items()
            )
        TorchExportNonStrictStrategy()(_Watched(program, sizes, trace), tensors, None, (dynamic,))
    return trace


def _is_rejection(error: Exception) -> bool:
    """True for an op's check of shapes, or the module's own `raise`; false for what only a trace cannot do."""
    last = error.__traceback__
    while last and last.tb_next:
        last = last.tb_next
    assert last
    code, module = last.tb_frame.f_code, _module_of(last.tb_frame)
    if code is torch._check_with.__code__:
        return True
    is_raise = dis.opname[code.co_code[last.tb_lasti]] == "RAISE_VARARGS"
    return is_raise and (module.partition(".")[0] != "torch" or module.startswith("torch.nn."))


def _module_of(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__"))
