"""Bounds on what a file may declare. Each lies far above real models, and keeps a refusal quick."""

import math
from collections.abc import Sequence

from .errors import InputError

MAX_TENSOR_BYTES = 16 << 30
MAX_IMPLIED_BYTES = 1 << 30  # a tensor that a file describes without storing it, such as a filled constant
MAX_RANK = 32
MAX_NODES = 2_000_000
MAX_NESTING = 64


def check_tensor(what: str, shape: Sequence[int], itemsize: int, limit: int = MAX_TENSOR_BYTES) -> None:
    """Refuses a declared shape that is impossible or too large, before anything is allocated for it."""
    if len(shape) > MAX_RANK:
        raise InputError(f"{what} declares {len(shape)} axes; the limit is {MAX_RANK}.")
    if any(size < 0 for size in shape):
        raise InputError(f"{what} declares the impossible shape {list(shape)}.")
    if math.prod(max(size, 1) for size in shape) * itemsize > limit:
        raise InputError(f"{what} declares the shape {list(shape)}, over the limit of {limit >> 30} GiB.")
