"""Numbers, types and calls as Python source."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from .....core.errors import UnsupportedError

_TYPES = ("bool", "uint8", "int8", "int16", "int32", "int64", "bfloat16", "float16", "float32", "float64")
_STORAGE_ONLY = ("uint16", "uint32", "uint64")


def torch_type(dtype: np.dtype[Any], *, computes: bool = False) -> str:
    """Returns PyTorch's name of a type, or refuses one that it lacks. Some types can only be stored and cast."""
    if dtype.name not in _TYPES and (computes or dtype.name not in _STORAGE_ONLY):
        raise UnsupportedError(f"PyTorch cannot compute with {'text' if dtype.kind in 'OSU' else dtype}")
    return f"torch.{dtype.name}"


def number(value: Any) -> str:
    """Returns the shortest literal that gives a number in its own precision. A Python float counts as float32."""
    value = np.float32(value) if type(value) is float else np.asarray(value).reshape(())[()]
    if value.dtype.kind in "biu":
        text = repr(value.item())
    elif np.isfinite(value):
        # The shortest digits of the largest float32 are beyond its range, which PyTorch refuses.
        is_short = value.dtype == np.float32 and abs(value) < 3.4e38
        text = repr(float(str(value)) if is_short else float(value))
    else:
        text = "math.nan" if np.isnan(value) else "math.inf" if value > 0 else "-math.inf"
    return text


def as_int(code: str) -> int | None:
    """Returns the value of an integer literal, or None for any other code."""
    return int(code) if code.removeprefix("-").isdecimal() else None


def as_tuple(items: Iterable[object]) -> str:
    """Returns a tuple of these expressions."""
    texts = list(map(str, items))
    return f"({', '.join(texts)}{',' * (len(texts) == 1)})"


def per_axis(items: Sequence[object]) -> str:
    """Returns one expression if all axes have the same, and a tuple otherwise."""
    return str(items[0]) if len(set(items)) == 1 else as_tuple(items)


def call(function: str, *arguments: object, **keywords: object) -> str:
    """Returns a call. A keyword that is None is left out."""
    named = [f"{key}={value}" for key, value in keywords.items() if value is not None]
    return f"{function}({', '.join([*map(str, arguments), *named])})"


def subscript(x: str, indices: Mapping[int, str]) -> str:
    """Returns `x` indexed along some axes. Either all of them count from the front, or all from the end."""
    if not indices:
        return x
    axes = range(min(indices), 0) if min(indices) < 0 else range(max(indices) + 1)
    return f"{x}[{'..., ' * (min(indices) < 0)}{', '.join(indices.get(axis, ':') for axis in axes)}]"
