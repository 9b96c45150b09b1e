"""An operator is a function of its arguments, then its inputs. It gives an array, or a tuple of them."""

from collections.abc import Callable, Mapping
from typing import Any, TypeAlias, TypeVar

from ....core.arrays import Array

Arguments: TypeAlias = Mapping[str, Any]
"""As the net gives them, and `result_count`."""
Function = TypeVar("Function", bound=Callable[..., Any])

OPERATORS: dict[str, Callable[..., Any]] = {}


def computes(*op_types: str) -> Callable[[Function], Function]:
    def register(function: Function) -> Function:
        OPERATORS.update(dict.fromkeys(op_types, function))
        return function

    return register


def is_nhwc(arg: Arguments) -> bool:
    return bool(arg.get("order", "NCHW").upper() == "NHWC")


def in_either_order(function: Callable[..., Array]) -> Callable[..., Array]:
    """Lets an operator that is written for NCHW take NHWC. Its images and filters are the inputs with over two axes."""

    def ordered(arg: Arguments, *inputs: Array) -> Array:
        if not is_nhwc(arg) or inputs[0].ndim < 3:
            return function(arg, *inputs)
        y = function(arg, *(x.transpose(0, -1, *range(1, x.ndim - 1)) if x.ndim > 2 else x for x in inputs))
        return y.transpose(0, *range(2, y.ndim), 1)

    return ordered
