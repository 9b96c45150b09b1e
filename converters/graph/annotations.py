"""Checks a node's inputs and attributes against the type annotations of its lowering."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from types import NoneType, UnionType
from typing import Any, Union, get_args, get_origin

import numpy as np

from ..core.arrays import LazyArray
from .values import Value

_ACCEPTED: dict[Any, tuple[type, ...]] = {
    bool: (int, np.integer, np.bool_),
    int: (int, np.integer),
    float: (int, float, np.number),
    str: (str, bytes),
    **{cls: (cls,) for cls in (NoneType, np.dtype, LazyArray, Value)},
}


def misfit(function: Callable[..., Any], inputs: Sequence[Any], attributes: Mapping[str, Any]) -> str | None:
    """Describes the first argument that is not of its declared type. Returns None if all are."""
    _builder, *parameters = inspect.signature(function, eval_str=True).parameters.values()
    for index, parameter in enumerate(parameters):
        if parameter.kind is parameter.KEYWORD_ONLY:
            if parameter.name in attributes and not _fits(value := attributes[parameter.name], parameter.annotation):
                return f"its attribute {parameter.name} cannot be {value!r:.40}"
        elif parameter.kind is not parameter.VAR_KEYWORD:
            values = inputs[index:] if parameter.kind is parameter.VAR_POSITIONAL else inputs[index : index + 1]
            if any(value is None for value in values) and not _fits(None, parameter.annotation):
                return f"its input {parameter.name} is left out"
    return None


def _fits(value: Any, annotation: Any) -> bool:
    origin, arguments = get_origin(annotation) or annotation, get_args(annotation)
    if origin in (Union, UnionType):
        return any(_fits(value, choice) for choice in arguments)
    if origin is Sequence:
        return isinstance(value, list | tuple | np.ndarray) and all(_fits(item, arguments[0]) for item in value)
    return isinstance(value, _ACCEPTED.get(origin, object))
