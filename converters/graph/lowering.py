"""The driver that turns source nodes into a neutral graph, or says everything that stands in the way."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from enum import Enum
from typing import Any

from ..core.arrays import LazyArray
from ..core.errors import InputError, Problem, ProblemKind, UnsupportedError, describe_problems, error_context
from ..core.limits import check_tensor
from ..core.signature import Origin, Signature, TensorSpec
from .builder import Builder
from .model import Model
from .pruning import prune_bodies
from .registry import Registry
from .source import SourceNode, upstream
from .values import Value, dtype, known_dims


class Absent(Enum):
    """Why a tensor has no value."""

    DEAD = "on a branch that is not taken"
    BLOCKED = "behind a node that could not be lowered"


DEAD = Absent.DEAD
"""What a lowering returns for a result that is never computed. Whatever reads it is dropped, supported or not."""

NOT_SUPPORTED = "not supported"


@dataclass(eq=False, slots=True)
class NestingNode(SourceNode):
    """A loop or a branch. Its lowering also gets blocked inputs, so that it can still report what is inside."""

    inner: Sequence[SourceNode] = ()


class _ProblemsInside(UnsupportedError):
    """What stands in the way among the nodes that another one holds."""


def _op_types(nodes: Sequence[SourceNode]) -> Iterator[str]:
    for node in nodes:
        yield node.op
        if isinstance(node, NestingNode):
            yield from _op_types(node.inner)


def lower(
    nodes: Sequence[SourceNode],
    signature: Signature,
    lowerings: Registry,
    constants: Mapping[str, LazyArray] | None = None,
) -> Model:
    """Lowers what lies between the signature's inputs and outputs. Inputs that nothing reads are dropped."""
    known = {**(constants or {}), **{name: LazyArray.of(value) for name, value in signature.fixed_inputs.items()}}
    results = [spec.tensor for spec in signature.outputs]
    nodes = upstream(nodes, results, {*known, *(spec.tensor for spec in signature.inputs)})
    driver = _Driver(Builder(Model()), lowerings, known)
    for spec in signature.inputs:
        driver.add_input(spec)
    for node in nodes:
        driver.add_node(node)

    live_nodes, live = driver.live(nodes, results)
    model = driver.op.model
    model.signature = Signature(
        [spec for spec in signature.inputs if spec.tensor in live],
        signature.outputs,
        {name: value for name, value in signature.fixed_inputs.items() if name in live},
        Counter(_op_types(live_nodes)),
    )
    if problems := driver.problems_of(live):
        raise UnsupportedError(f"cannot be converted:\n{describe_problems(problems)}", problems, model.signature)
    model.signature.outputs = [driver.add_output(spec) for spec in signature.outputs]
    model.remove_unread()
    prune_bodies(model)
    kept = {spec.name for spec in model.signature.inputs}
    model.graph.inputs[:] = [value for value in model.graph.inputs if value.name in kept]
    return model


def lower_inside(
    op: Builder,
    nodes: Sequence[SourceNode],
    inputs: Mapping[str, Value],
    results: Sequence[str],
    lowerings: Registry,
    constants: Mapping[str, LazyArray],
) -> list[Value]:
    """Lowers the nodes that one source node holds, such as the body of a loop, on values that exist already."""
    driver, layer = _Driver(op, lowerings, constants), op.layer
    driver.values.update(inputs)
    nodes = upstream(nodes, results, {*inputs, *constants})
    for node in nodes:
        driver.add_node(node)
    op.layer = layer
    if problems := driver.problems_of(driver.live(nodes, results)[1]):
        reasons = "; ".join(line.strip() for line in describe_problems(problems).splitlines())
        kinds = [problem.kind for problem in problems]
        kind = next((one for one in (ProblemKind.INEXACT, ProblemKind.NEEDS_SHAPE) if one in kinds), None)
        raise _ProblemsInside(f"inside it, {reasons}", problems, kind=kind or ProblemKind.UNSUPPORTED)
    return [driver.value(name, layer) for name in results]


class _Driver:
    def __init__(self, op: Builder, lowerings: Registry, constants: Mapping[str, LazyArray]) -> None:
        self.op, self.lowerings, self.constants = op, lowerings, constants
        self.values: dict[str, Any] = {"": None}
        self.problems: dict[str, Sequence[Problem]] = {}
        """By the tensor that each one blocks. It counts only if an output turns out to need that tensor."""

    def add_input(self, spec: TensorSpec) -> None:
        if spec.dtype is None or spec.dims is None:
            what = (
                "type is not supported" if spec.dtype is None else f"shape is unknown: pass --inputs '{spec.name}[..]'"
            )
            self._block(spec.tensor, Problem(spec.name, "Input", f"its {what}"))
        else:
            fixed = [size for size in spec.dims if isinstance(size, int)]
            check_tensor(f"the input {spec.name!r}", fixed, 1)
            self.values[spec.tensor] = value = self.op.input(spec.name, spec.dtype, spec.dims)
            self.op.model.origins[value] = Origin(spec.tensor, spec.name, "Input")

    def add_node(self, node: SourceNode) -> None:
        try:
            results = self._lowered(node)
        except _ProblemsInside as error:
            results = Absent.BLOCKED
            self.problems.update(dict.fromkeys(filter(None, node.outputs), error.problems))
        origins = self.op.model.origins
        for index, name in enumerate(node.outputs):
            if not name or name in self.values or name in self.constants:  # the user cut here
                continue
            result: Any = results
            if not isinstance(results, Absent | Problem):
                result = results[index] if index < len(results) else None
            if result is None or isinstance(result, Problem):
                self._block(name, result or Problem(node.name, node.op, f"its output {index} is {NOT_SUPPORTED}"))
            else:
                self.values[name] = result
                if isinstance(result, Value) and result not in origins:
                    origins[result] = Origin(name, node.name, node.op)

    def add_output(self, spec: TensorSpec) -> TensorSpec:
        value = self.value(spec.tensor, spec.name)
        if value is None:
            raise InputError("one of its outputs has no name")
        if isinstance(value, Absent):
            raise InputError(f"the output {spec.name!r} is {value.value}")
        if not isinstance(value, Value):
            raise UnsupportedError(
                f"the output {spec.name!r} is no tensor of real numbers. Name others with --outputs."
            )
        self.op.layer = spec.name
        self.op.output(spec.name, value)
        return replace(spec, dtype=dtype(value), dims=known_dims(value))

    def live(self, nodes: Sequence[SourceNode], results: Sequence[str]) -> tuple[list[SourceNode], set[str]]:
        """Returns the nodes and tensors that the results are computed from, now that dead branches are known."""
        tensors, kept = set(results), []
        for node in reversed(nodes):
            if not tensors.isdisjoint(node.outputs):
                kept.append(node)
                tensors.update(name for name in node.inputs if self.values.get(name) is not DEAD)
        return kept[::-1], tensors

    def problems_of(self, live: set[str]) -> list[Problem]:
        return list(dict.fromkeys(one for name, found in self.problems.items() if name in live for one in found))

    def _lowered(self, node: SourceNode) -> Sequence[Any] | Absent | Problem:
        """Returns the node's results, their absence, or the reason why it cannot be lowered."""
        inputs = [self.value(name, node.name) for name in node.inputs]
        lowering = self.lowerings.find(node)
        if lowering is not None and lowering.merges:
            inputs = [value for value in inputs if value is not DEAD] or [DEAD]
        elif node.guards and any(self.values.get(name) is DEAD for name in node.guards):
            return DEAD
        absent: list[Absent] = []
        if unusual := [value for value in inputs if value is not None and not isinstance(value, Value)]:
            absent = [value for value in unusual if type(value) is Absent]
            if DEAD in absent:
                return DEAD
            other = next((value for value in unusual if type(value) is not Absent), None)
            if other is not None and not (lowering and lowering.structured):
                lowering = self.lowerings.overload(node, other)
        if lowering is None:
            return Problem(node.name, node.op, NOT_SUPPORTED)
        if (objection := lowering.objection(node)) or (absent and not isinstance(node, NestingNode)):
            return objection or Absent.BLOCKED
        self.op.layer = node.name
        try:
            with error_context(f"{node.op} {node.name!r}"):
                results = lowering(self.op, node, inputs)
        except UnsupportedError as error:
            if isinstance(error, _ProblemsInside) and isinstance(node, NestingNode):
                raise
            return Problem(node.name, node.op, str(error), error.kind)
        except InputError as error:
            raise InputError(f"{node.op} {node.name!r}: {error}") from error
        return results if isinstance(results, list | tuple | Absent) else [results]

    def value(self, name: str, reader: str) -> Any:
        if name not in self.values:
            if name not in self.constants:
                raise InputError(f"{reader!r} reads {name!r}, which nothing produces")
            self.values[name] = self.op.constant(self.constants[name], name=name)
        return self.values[name]

    def _block(self, tensor: str, problem: Problem) -> None:
        self.values[tensor], self.problems[tensor] = Absent.BLOCKED, [problem]
