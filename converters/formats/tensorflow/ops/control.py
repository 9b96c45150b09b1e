"""Constants, variables, branches, and what training leaves behind."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ....core.arrays import LazyArray
from ....core.errors import UnsupportedError
from ....core.limits import check_tensor
from ....graph import Builder, Ints, Value, constant, is_constant
from ....graph.lowering import DEAD
from ..schema import KINDS
from .operands import Type, vector
from .registry import lowers

_RUN_TIME_BRANCH = "its branch is chosen at run time"


@lowers("Const", ignores={"dtype"})
def const(op: Builder, *, value: LazyArray | None) -> Value:
    if value is None or value.dtype.kind == "c":
        raise UnsupportedError("it holds no real numbers")
    return op.constant(value, name=op.layer)


@lowers("Variable", ignores={"key"})
def variable(op: Builder, *, value: LazyArray | None, dtype: Type | None = None, shape: Ints | None = None) -> Value:
    """Zeros stand in for a variable that no checkpoint holds, so that the graph can still be inspected."""
    if value is None and dtype is not None:
        check_tensor("it", shape or (), dtype.itemsize)
        op.model.missing_weights.append(op.layer)
        value = LazyArray.of(np.broadcast_to(np.zeros((), dtype), shape or ()))
    return const(op, value=value)


@lowers(*KINDS["identities"], ignores={"dtype", "shape", "message", "first_n", "summarize"})
def identity(op: Builder, x: Value, *printed: Value) -> Value:
    return x


@lowers(*KINDS["switches"])
def switch(op: Builder, x: Value, predicate: Value) -> Sequence[Any]:
    """The first result is for the false branch. An If also takes a number, or a tensor that is true unless empty."""
    if not is_constant(predicate):
        if is_constant(x):  # flags and rates stay known in both branches, whose Merge is refused
            return [x, x]
        raise UnsupportedError(_RUN_TIME_BRANCH)
    value = constant(predicate)
    return [DEAD, x] if (value.item() if value.size == 1 else value.size) else [x, DEAD]


@lowers("Merge", "RefMerge", merges=True)
def merge(op: Builder, *taken: Value) -> Value:
    if len(taken) > 1:
        raise UnsupportedError(_RUN_TIME_BRANCH)
    return taken[0]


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
