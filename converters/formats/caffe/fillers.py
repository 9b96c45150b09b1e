"""The blobs that Caffe makes for a layer whose weights are not stored, where those are not random."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from ...core.arrays import LazyArray
from ...core.limits import MAX_IMPLIED_BYTES, check_tensor
from .ambiguities import BILINEAR
from .dialect import Dialect


def filled(filler: dict[str, Any], shape: Sequence[int], dialect: Dialect) -> LazyArray | None:
    """Returns what a constant or a bilinear filler gives, and None for any other."""
    if filler["type"] == "constant":
        values: Any = filler["value"]
    elif filler["type"] == "bilinear" and len(shape) == 4 and shape[2] == shape[3]:
        check_tensor("its kernel", shape[2:], 8, MAX_IMPLIED_BYTES)
        size = shape[3]
        reach = math.ceil(size / 2)
        peak = (2 * reach - 1 - reach % 2) / 2
        doubt = f"releases of Caffe fill a bilinear kernel of {size} differently"
        if peak != (size - 1) / 2 and dialect.choose(BILINEAR, doubt) == "centred":
            peak = (size - 1) / 2
        slope = 1 - np.abs(np.arange(size) - peak) / reach
        values = np.outer(slope, slope)
    else:
        return None
    check_tensor("a blob", shape, 4, MAX_IMPLIED_BYTES)
    return LazyArray.of(np.broadcast_to(np.asarray(values, np.float32), shape))
