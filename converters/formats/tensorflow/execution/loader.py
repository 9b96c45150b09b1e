"""Says how to load a model into TensorFlow, as plain data that can be sent to another interpreter."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from importlib import import_module
from typing import Any, NamedTuple


class Loader(NamedTuple):
    """A function that returns a `Stored` graph, or an object with the methods of `Executor`, and its arguments."""

    function: str
    """Its path below `formats`, as in `tensorflow.execution.stored.load`. It is imported only where it is called."""
    arguments: dict[str, Any]

    def load(self) -> Any:
        """Calls the function."""
        module, _, name = self.function.rpartition(".")
        return getattr(import_module(f"...{module}", __package__), name)(**self.arguments)

    def open_executor(self, rules: Mapping[str, Sequence[str]]) -> Any:
        """Returns an object that runs the model. `rules` list the ops that have side effects."""
        from .session import Executor
        from .stored import Stored

        loaded = self.load()
        return Executor(loaded, rules) if isinstance(loaded, Stored) else loaded
