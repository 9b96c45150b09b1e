"""Runs a frozen graph, a checkpoint or a SavedModel in TensorFlow."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from ...arrays import Array, Tensors
from ...errors import UnverifiedError, reading
from ...interface import Source
from ...options import Options
from ...tables import table
from ...tensorflow.importing import INSTALL, import_tensorflow
from ...tensorflow.locating import load_arguments
from . import RejectedInputs, Runner, Step


class GraphRunner:
    def __init__(self, source: Source, start: Callable[[], Any]) -> None:
        self._source = source
        with reading(source.paths[0], "TensorFlow model"), self._explained():
            self._executor = start()
        self.description = self._executor.description

    def run(self, feeds: Tensors, fetch: Sequence[str]) -> dict[str, Array]:
        with self._explained():
            return dict(self._executor.run(feeds, fetch))

    def steps(self, feeds: Sequence[str], fetch: Sequence[str]) -> list[Step]:
        with self._explained():
            rows = self._executor.steps(feeds, fetch)
        return [Step(name, op, tuple(inputs), tuple(outputs)) for name, op, inputs, outputs in rows]

    @contextmanager
    def _explained(self) -> Iterator[None]:
        from ...tensorflow.execution.nodes import BadInputs, CannotRun

        try:
            yield
        except BadInputs as error:
            raise RejectedInputs(str(error)) from error
        except CannotRun as error:
            raise UnverifiedError(
                f"{self._source}: TensorFlow cannot check this model: {str(error).rstrip('.')}. "
                "Cut it with --inputs and --outputs, or pass --no-verify."
            ) from error


def require_tensorflow(source: Source) -> None:
    try:
        import_tensorflow()
    except ImportError as error:
        raise UnverifiedError(
            f"{source}: checking parity needs TensorFlow ({error}): {INSTALL}, or pass --no-verify."
        ) from error


def open_runner(source: Source, options: Options) -> Runner:
    require_tensorflow(source)
    from ...tensorflow.execution.session import Executor
    from ...tensorflow.execution.stored import load

    return GraphRunner(source, lambda: Executor(load(**load_arguments(source, options)), table("side_effects")))
