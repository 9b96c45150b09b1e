"""Constants, and ops that move elements without computing."""

import numpy as np

from ...arrays import LazyArray
from ...errors import UnsupportedError
from ...graph import Builder, Ints, Value, ints
from .registry import lowers


@lowers("Const", ignores={"dtype"})
def const(op: Builder, *, value: LazyArray | None) -> Value:
    if value is None:
        raise UnsupportedError("its element type is not supported")
    return op.constant(value, name=op.layer)


@lowers("Reshape")
def reshape(op: Builder, x: Value, shape: Value) -> Value:
    return op.Reshape(x, op.cast(shape, np.int64))


@lowers("Squeeze")
def squeeze(op: Builder, x: Value, *, squeeze_dims: Ints = ()) -> Value:
    return op.Squeeze(x, squeeze_dims or None)


@lowers("ConcatV2")
def concat(op: Builder, *inputs: Value) -> Value:
    return op.Concat(*inputs[:-1], axis=ints(inputs[-1])[0])


@lowers("Pad")
def pad(op: Builder, x: Value, paddings: Value) -> Value:
    return op.Pad(x, op.Reshape(op.Transpose(op.cast(paddings, np.int64)), [-1]))
