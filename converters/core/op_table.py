"""A table of functions by operator type, filled by a decorator."""

from collections.abc import Callable
from typing import Any, TypeVar

Entry = TypeVar("Entry")
Function = TypeVar("Function", bound=Callable[..., Any])


class OpTable(dict[str, Entry]):
    """One function for each operator type, so the order of imports decides nothing. Use it as a decorator:

    emits = OpTable[Emitter]()

    @emits("MaxPool", "AveragePool")
    def pooling(node: Node) -> Layers:
    """

    def __call__(self, *op_types: str) -> Callable[[Function], Function]:
        def register(function: Any) -> Any:
            self.add(function, *op_types)
            return function

        return register

    def add(self, entry: Entry, *op_types: str) -> None:
        """Enters `entry` under each type. Raises ValueError if one of them has an entry already."""
        if taken := self.keys() & op_types:
            raise ValueError(f"{sorted(taken)} are registered already")
        self.update(dict.fromkeys(op_types, entry))
