"""Runs a real framework in the interpreter that `--reference-python` names, where modelport is not installed."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from ..arrays import Array, Tensors
from ..errors import RejectedInputs, UnverifiedError
from .process import WorkerFailed, WorkerProcess


class Channel:
    """Exchanges arrays with `worker`, a module of `formats`. Its Worker is made from `arrays` and `settings`."""

    def __init__(self, python: Path, worker: str, framework: str, arrays: Tensors, **settings: Any) -> None:
        self._python, self._framework = python, framework
        with self._explained():
            self._process = WorkerProcess([str(python)], worker)
            answer, _ = self._process.exchange(settings, arrays)
        self.description = f"{answer['description']} in {python}"

    def run(self, arrays: Tensors, **settings: Any) -> dict[str, Array]:
        """Returns what the Worker's `run` does."""
        with self._explained():
            answer, results = self._process.exchange(settings, arrays)
        if "rejected" in answer:
            raise RejectedInputs(answer["rejected"] or self._process.last_words())
        return results

    def cancel(self) -> None:
        """Ends a run that another thread waits for."""
        self._process.stop()

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except WorkerFailed as error:
            cause, framework = str(error).strip().rstrip("."), self._framework
            raise UnverifiedError(
                f"{self._python} could not run the model in {framework}: {cause}. "
                f"--reference-python needs Python 3.7 or later, with NumPy and a {framework} that has its layers."
            ) from error
