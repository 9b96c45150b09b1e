"""A table of functions by operator type and opset, filled by a decorator."""

from collections.abc import Callable
from typing import Any

from ...core.op_table import Function


class OpsetTable:
    """Like an `OpTable`, but a function may hold for some opsets only, as in `@lowers("Resize", since=11)`."""

    def __init__(self) -> None:
        self._entries: dict[str, list[tuple[range, Callable[..., Any]]]] = {}

    def __call__(self, *op_types: str, since: int = 1, before: int = 1000) -> Callable[[Function], Function]:
        def register(function: Function) -> Function:
            for op_type in op_types:
                entries = self._entries.setdefault(op_type, [])
                if any(since < opsets.stop and opsets.start < before for opsets, _ in entries):
                    raise ValueError(f"{op_type} is registered already for some of these opsets")
                entries.append((range(since, before), function))
            return function

        return register

    def find(self, op_type: str, opset: int) -> Callable[..., Any] | None:
        """Returns the function for an operator at an opset, if there is one."""
        return next((function for opsets, function in self._entries.get(op_type, ()) if opset in opsets), None)
