"""Layers that have no bottom, and are no input either."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ....core.limits import MAX_IMPLIED_BYTES, check_tensor
from ....graph import Builder, Ints, Value
from ..data_layers import declared_shape
from ..store import LayerContext
from .registry import lowers


@lowers("Parameter")
def parameter(op: Builder, *, layer: LayerContext, shape: Ints = ()) -> Value:
    return layer.blob(*shape)


@lowers("DummyData", ignores={"shape", "num", "channels", "height", "width"})
def dummy_data(op: Builder, *, layer: LayerContext, result_count: int, data_filler: Sequence[Any] = ()) -> list[Value]:
    """Only one whose fillers are all constant gets here: any other is an input."""
    values = [filler.value for filler in data_filler] or [0]
    tops = []
    for top in range(result_count):
        shape = declared_shape(layer.source.message, top) or ()
        check_tensor("its top", shape, 4, MAX_IMPLIED_BYTES)
        tops.append(op.constant(np.broadcast_to(np.float32(values[top % len(values)]), shape)))
    return tops


@lowers("ContinuationIndicator")
def continuation_indicator(op: Builder, *, time_step: int, batch_size: int) -> Value:
    """The `cont` of whole sequences: 0 at the first step, 1 after it."""
    check_tensor("its top", (time_step, batch_size), 4, MAX_IMPLIED_BYTES)
    return op.constant(np.broadcast_to(np.arange(time_step)[:, None] > 0, (time_step, batch_size)), np.float32)
