"""Runs a model in TensorFlow itself, as the reference for parity."""

import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from ...core.arrays import Array, Tensors
from ...core.errors import RejectedInputs, UnverifiedError, reading
from ...core.signature import Source
from ...core.tables import table
from ...core.worker.channel import Channel
from ..runner import Runner, Step
from .execution.loader import Loader
from .importing import INSTALL, import_tensorflow


class LocalRunner:
    """Runs it in this process."""

    def __init__(self, source: Source, loader: Loader) -> None:
        try:
            import_tensorflow()
        except ImportError as error:
            raise UnverifiedError(
                f"{source}: checking parity needs TensorFlow ({error}): {INSTALL}, or pass --no-verify."
            ) from error
        self._source = source
        with reading(source.paths[0], "TensorFlow model"), self._explained():
            self._executor = loader.open_executor(table("side_effects"))
        self.description: str = self._executor.description

    def run(self, feeds: Tensors, fetch: Sequence[str]) -> dict[str, Array]:
        with self._explained():
            return dict(self._executor.run(feeds, fetch))

    def steps(self, feeds: Sequence[str], fetch: Sequence[str]) -> list[Step]:
        with self._explained():
            return _steps(self._executor.steps(feeds, fetch))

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


def open_runner(source: Source, loader: Loader, python: Path | None) -> Runner:
    """Returns a runner of the model that `loader` opens, in the interpreter `python` or else in this one."""
    return LocalRunner(source, loader) if python is None else RemoteRunner(python, loader)
