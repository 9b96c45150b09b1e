"""Runs a model in TensorFlow itself, as the reference for parity."""

import json
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from ...core.arrays import Array, Tensors
from ...core.errors import InputError, RejectedInputs, UnverifiedError, reading
from ...core.signature import Source
from ...core.tables import table
from ...core.worker.channel import Channel
from ..runner import Runner, Step
from .execution.loader import Loader
from .importing import INSTALL, import_tensorflow, load_for_graphs


class LocalRunner:
    """Runs it in this process. A stored graph starts out on the C library, and moves to the package if that fails."""

    def __init__(self, source: Source, loader: Loader, *, is_graph: bool) -> None:
        self._source, self._loader = source, loader
        self._executor: Any = None
        self._is_on_package = False
        self._load(load_for_graphs if is_graph else import_tensorflow)
        self.description: str = self._call(lambda executor: executor.description)

    def run(self, feeds: Tensors, fetch: Sequence[str]) -> dict[str, Array]:
        return dict(self._call(lambda executor: executor.run(feeds, fetch)))

    def steps(self, feeds: Sequence[str], fetch: Sequence[str]) -> list[Step]:
        return _steps(self._call(lambda executor: executor.steps(feeds, fetch)))

    def _load(self, load: Callable[[], object]) -> None:
        try:
            load()
        except ImportError as error:
            raise UnverifiedError(
                f"{self._source}: checking parity needs TensorFlow ({error}): {INSTALL}, or pass --no-verify."
            ) from error

    def _call(self, function: Callable[[Any], Any]) -> Any:
        from .execution.nodes import has_package

        try:
            if self._executor is None:
                self._is_on_package = has_package()
                with reading(self._source.paths[0], "TensorFlow model"), self._explained():
                    self._executor = self._loader.open_executor(table("side_effects"))
            with self._explained():
                return function(self._executor)
        except (UnverifiedError, InputError) as error:
            if self._is_on_package or isinstance(error, RejectedInputs):
                raise
        self._executor = None  # the package has more ops, and more element types
        self._load(import_tensorflow)
        return self._call(function)

    @contextmanager
    def _explained(self) -> Iterator[None]:
        from .execution.nodes import BadInputs, CannotRun

        try:
            yield
        except BadInputs as error:
            raise RejectedInputs(str(error)) from error
        except CannotRun as error:
            raise UnverifiedError(
                f"{self._source}: TensorFlow cannot check this model: {str(error).rstrip('.')}. "
                "Pass --no-verify to do without."
            ) from error


class RemoteRunner:
    """Runs it in the interpreter that `--reference-python` names."""

    def __init__(self, python: Path, loader: Loader) -> None:
        self._channel = Channel(
            python, "tensorflow.worker", "TensorFlow", {}, loader=loader, rules=table("side_effects")
        )
        self.description = self._channel.description

    def run(self, feeds: Tensors, fetch: Sequence[str]) -> dict[str, Array]:
        return self._channel.run(feeds, fetch=list(fetch))

    def steps(self, feeds: Sequence[str], fetch: Sequence[str]) -> list[Step]:
        return _steps(json.loads(self._channel.run({}, fetch=list(fetch), steps_from=list(feeds))["steps"].tobytes()))


def _steps(rows: list[Any]) -> list[Step]:
    return [Step(name, op, tuple(inputs), tuple(outputs)) for name, op, inputs, outputs in rows]


def open_runner(source: Source, loader: Loader, python: Path | None, *, is_graph: bool = False) -> Runner:
    """Returns a runner of the model that `loader` opens, in the interpreter `python` or else in this one.

    `is_graph` says that the loader only parses a stored graph, for which it needs no Python code of TensorFlow's.
    """
    return LocalRunner(source, loader, is_graph=is_graph) if python is None else RemoteRunner(python, loader)
