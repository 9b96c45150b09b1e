"""Operators that make a tensor out of their arguments."""

from functools import partial
from typing import Any

import numpy as np

from ....core.arrays import LazyArray
from ....core.errors import InputError, UnsupportedError
from ....core.limits import MAX_IMPLIED_BYTES, check_tensor
from ....core.tables import table
from ....graph import Builder, Ints, Value
from ....graph.values import is_static
from ..schema import element_type
from .registry import lowers


def given_tensor(implied_dtype: str, values: LazyArray, shape: Ints, dtype: int | None = None) -> LazyArray:
    """Returns the tensor of a GivenTensorFill. The argument `dtype` overrides the type that its name implies."""
    return values.reshape(shape).astype(implied_dtype if dtype is None else element_type(dtype))


def constant_tensor(shape: Ints, value: float = 0.0, dtype: int | None = None) -> LazyArray:
    """Returns the tensor of a ConstantFill. Without `dtype`, an integer makes int64 and any other value float32."""
    fill_dtype = element_type(dtype or ("INT64" if isinstance(value, int) else "FLOAT"))
    check_tensor("a ConstantFill", shape, fill_dtype.itemsize, MAX_IMPLIED_BYTES)
    return LazyArray.of(np.broadcast_to(np.array(value).astype(fill_dtype), shape))


def given_fill(
    implied_dtype: str, op: Builder, *, values: LazyArray, shape: Ints = (), dtype: int | None = None
) -> Value:
    return op.constant(given_tensor(implied_dtype, values, shape, dtype), name=op.layer)


for _op_type, _dtype in table("caffe2")["given_fills"].items():
    lowers(_op_type)(partial(given_fill, _dtype))


@lowers("ConstantFill")
def constant_fill(
    op: Builder,
    like: Value | None = None,
    *,
    shape: Ints = (),
    value: float = 0.0,
    dtype: int | None = None,
    input_as_shape: int = 0,
    extra_shape: Ints = (),
) -> Value:
    if like is not None:
        if shape:
            raise InputError("it has both an input and a shape")
        sizes = op.Concat(op.cast(like, np.int64) if input_as_shape else op.Shape(like), list(extra_shape), axis=0)
        known: Any = op.contents(sizes)
        if not is_static(known):
            return op.Expand(op.constant(constant_tensor((), value, dtype)), sizes)
        shape = known
    return op.constant(constant_tensor(shape, value, dtype), name=op.layer)


UNTRAINED = "a random fill, so the net is untrained. Give the init net or the checkpoint that was saved after training"


@lowers(*table("caffe2")["random_fills"])
def random_fill(op: Builder, *inputs: Value, **arguments: Any) -> Value:
    raise UnsupportedError(UNTRAINED)
