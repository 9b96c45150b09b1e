"""Constants, variables, branches, and what training leaves behind."""

from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ....core.arrays import LazyArray
from ....core.errors import UnsupportedError
from ....core.limits import check_tensor
from ....graph import Builder, Ints, Value, constant, dtype, is_constant, rank
from ....graph.bodies import discard
from ....graph.control_flow import State, branch, while_loop
from ....graph.lowering import DEAD, Absent, lower_inside
from ....graph.registry import Registry
from ....graph.source import SourceNode
from ....graph.values import known_dims
from ..schema import KINDS
from .operands import Complex, Type, vector
from .registry import lowers

_RUN_TIME_BRANCH = "its branch is chosen at run time"


@lowers("Const", ignores={"dtype"})
def const(op: Builder, *, value: LazyArray | None) -> Value | Complex:
    if value is None:
        raise UnsupportedError("it holds no numbers")
    if value.dtype.kind == "c":
        return Complex(op.constant(value.numpy().real), op.constant(value.numpy().imag))
    return op.constant(value, name=op.layer)


@lowers("Variable", ignores={"key"})
def variable(
    op: Builder, *, value: LazyArray | None, dtype: Type | None = None, shape: Ints | None = None
) -> Value | Complex:
    """Zeros stand in for a variable that no checkpoint holds, so that the graph can still be inspected."""
    if value is None and dtype is not None:
        check_tensor("it", shape or (), dtype.itemsize)
        op.model.missing_weights.append(op.layer)
        value = LazyArray.of(np.broadcast_to(np.zeros((), dtype), shape or ()))
    return const(op, value=value)


@lowers(*KINDS["identities"], ignores={"dtype", "shape", "message", "first_n", "summarize"}, structured=True)
def identity(op: Builder, x: Value, *printed: Value) -> Value:
    return x


@lowers(*KINDS["switches"], structured=True)
def switch(op: Builder, x: Value, predicate: Value) -> Sequence[Any]:
    """The first result is for the false branch. An If also takes a number, or a tensor that is true unless empty."""
    if not is_constant(predicate):
        if isinstance(x, Value) and is_constant(
            x
        ):  # flags and rates stay known in both branches, whose Merge is refused
            return [x, x]
        raise UnsupportedError(_RUN_TIME_BRANCH)
    value = constant(predicate)
    return [DEAD, x] if (value.item() if value.size == 1 else value.size) else [x, DEAD]


@lowers("Merge", "RefMerge", merges=True, structured=True)
def merge(op: Builder, *taken: Value) -> Value:
    if len(taken) > 1:
        raise UnsupportedError(_RUN_TIME_BRANCH)
    return taken[0]


class Part(NamedTuple):
    """The condition or the body of a loop, or one side of a branch."""

    nodes: Sequence[SourceNode]
    inputs: Sequence[Sequence[str]]
    """Each row has a name for each state."""
    results: Sequence[str]
    captured: Sequence[str]
    """What it reads from around it."""

    def lower(
        self, lowerings: Registry, scope: dict[str, State], op: Builder, states: Sequence[State] = ()
    ) -> list[State]:
        """Adds its nodes to `op`, and returns its results."""
        own = {name: state for names in self.inputs for name, state in zip(names, states, strict=False) if name}
        return lower_inside(op, self.nodes, scope | own, self.results, lowerings, {})


def loop(
    lowerings: Registry, op: Builder, *inputs: State, condition: Part, body: Part, captured: Sequence[str]
) -> Sequence[State] | Absent:
    count = len(body.results)
    scope = dict(zip(captured, inputs[count:], strict=True))
    if Absent.BLOCKED in inputs:
        return _blocked(lowerings, op, scope, [condition, body], count)

    def goes_on(op: Builder, states: Sequence[State]) -> Value:
        return _truth(op, condition.lower(lowerings, scope, op, states)[0])

    return while_loop(op, goes_on, partial(body.lower, lowerings, scope), inputs[:count])


def conditional(
    lowerings: Registry, op: Builder, *inputs: State, if_true: Part, if_false: Part, captured: Sequence[str]
) -> Sequence[State] | Absent:
    predicate, scope = inputs[0], dict(zip(captured, inputs[1:], strict=True))
    if Absent.BLOCKED in inputs and (predicate is Absent.BLOCKED or not is_constant(predicate)):
        return _blocked(lowerings, op, scope, [if_false, if_true])
    return branch(op, _truth(op, predicate), *(partial(part.lower, lowerings, scope) for part in (if_true, if_false)))


def _blocked(
    lowerings: Registry, op: Builder, scope: dict[str, State], parts: Sequence[Part], count: int = 0
) -> Absent:
    """Raises what stands in the way inside, as far as that shows without the states."""
    for part in parts:
        part.lower(lowerings, scope, scratch := Builder(op.model.nested()), [Absent.BLOCKED] * count)
        discard(scratch)
    return Absent.BLOCKED


@lowers("predicate")
def _truth(op: Builder, x: Value, *, equals: int | None = None) -> Value:
    """A scalar is true unless it is zero, and any other tensor unless it is empty. One truth value is itself."""
    if equals is not None:  # the index of a Case
        return op.Equal(op.Reshape(x, []), equals)
    if (dtype(x) == "bool" and set(known_dims(x) or ()) <= {1}) or not rank(x):
        return op.Reshape(op.cast(x, bool), [])
    return op.Greater(op.ReduceProd(op.Shape(x), keepdims=0), 0)


@lowers("dropout")
def dropout(op: Builder, rate: Value, *, keeps: bool) -> Value:
    if not is_constant(rate) or not (constant(rate) == int(keeps)).all():
        raise UnsupportedError("dropout is on, so the result is random. Export the model for inference")
    return op.constant(True)


@lowers("masked")
def masked(op: Builder, x: Value, keeps_all: Value, noise_shape: Value) -> Value:
    """Where nothing is dropped the mask is all ones, which only broadcasts."""
    return op.Expand(x, vector(op, noise_shape))


@lowers(*KINDS["random"])
def random(op: Builder) -> Value:
    raise UnsupportedError("its result is random. Export the model for inference, or name it in --inputs to feed it")
