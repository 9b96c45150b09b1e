"""Lowers whole subgraphs: a model's own, and those of loops, branches and composites."""

from collections.abc import Sequence
from functools import partial

from ....core.errors import InputError, ProblemKind, UnsupportedError
from ....graph import Builder, Value, dtype
from ....graph.control_flow import branch, while_loop
from ....graph.lowering import lower_inside
from ...tensorflow.ops.operands import scalar
from ..schema import Operator, Subgraph
from .flex import with_flex_attributes
from .registry import lowers
from .spectra import without_complex_tensors


def nodes_of(graph: Subgraph) -> list[Operator]:
    """Returns a subgraph's operators, ready to be lowered."""
    return list(without_complex_tensors(list(map(with_flex_attributes, graph.operators))))


def _call(node: Operator, index: int, op: Builder, inputs: Sequence[Value]) -> list[Value]:
    graph = node.subgraphs[index]
    if len(inputs) != len(graph.inputs) or not all(inputs):
        raise InputError(f"its subgraph {index} takes {len(graph.inputs)} inputs")
    if any(tensor.is_variable for tensor in graph.tensors.values()):
        raise UnsupportedError("a layer inside it keeps state from one call to the next", kind=ProblemKind.INEXACT)
    named = {tensor.name: value for tensor, value in zip(graph.inputs, inputs, strict=True)}
    origins, op.model.origins = op.model.origins, {}  # the interpreter does not show a subgraph's tensors
    try:
        return lower_inside(op, nodes_of(graph), named, [one.name for one in graph.outputs], lowers, graph.constants())
    finally:
        op.model.origins = origins


def _check_results(node: Operator, index: int, count: int) -> None:
    if len(node.subgraphs[index].outputs) != count:
        raise InputError(f"its subgraph {index} must have {count} outputs")


def _flag(op: Builder, x: Value) -> Value:
    if not isinstance(x, Value) or dtype(x) != "bool":
        raise InputError("its condition is no bool")
    return scalar(op, x)


@lowers("STABLEHLO_COMPOSITE", structured=True)
def composite(op: Builder, *inputs: Value, body: int, node: Operator) -> list[Value]:
    """A named operator that brings its own definition."""
    return _call(node, body, op, inputs)


@lowers("IF", structured=True)
def if_(
    op: Builder, condition: Value, *inputs: Value, then_branch: int, else_branch: int, node: Operator
) -> list[Value]:
    for index in (then_branch, else_branch):
        _check_results(node, index, len(node.results))
    branches = (partial(_call, node, index, inputs=inputs) for index in (then_branch, else_branch))
    return branch(op, _flag(op, condition), *branches)


@lowers("WHILE", structured=True)
def while_(op: Builder, *initial: Value, condition: int, body: int, node: Operator) -> list[Value]:
    _check_results(node, condition, 1)
    _check_results(node, body, len(initial))

    def goes_on(inner: Builder, states: Sequence[Value]) -> Value:
        return _flag(inner, _call(node, condition, inner, states)[0])

    def step(inner: Builder, states: Sequence[Value]) -> list[Value]:
        results = _call(node, body, inner, states)
        if any(isinstance(old, Value) != isinstance(new, Value) for old, new in zip(states, results, strict=True)):
            raise InputError("its body mixes up tensors and lists of them")
        return results

    return while_loop(op, goes_on, step, initial)
