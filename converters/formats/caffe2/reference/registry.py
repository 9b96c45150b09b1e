"""The table of operators. Each is a function of its arguments, then its inputs, and returns an array or a tuple."""

from collections.abc import Callable, Mapping
from typing import Any, TypeAlias

from ....core.arrays import Array
from ....core.op_table import OpTable

Arguments: TypeAlias = Mapping[str, Any]
"""As the net gives them, and `result_count`."""

OPERATORS = OpTable[Callable[..., Any]]()
computes = OPERATORS  # as a decorator


def is_nhwc(arg: Arguments) -> bool:
    """True if the operator's images have their channels last."""
    return bool(arg.get("order", "NCHW").upper() == "NHWC")


def in_either_order(function: Callable[..., Array]) -> Callable[..., Array]:
    """Lets an operator that is written for NCHW take NHWC. Its images and filters are the inputs with over two axes."""

    def ordered(arg: Arguments, *inputs: Array) -> Array:
        if not is_nhwc(arg) or inputs[0].ndim < 3:
            return function(arg, *inputs)
        y = function(arg, *(x.transpose(0, -1, *range(1, x.ndim - 1)) if x.ndim > 2 else x for x in inputs))
        return y.transpose(0, *range(2, y.ndim), 1)

    return ordered
