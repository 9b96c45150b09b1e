"""Keeps a worker process in another interpreter, and exchanges arrays with it. `serve.py` is the other end."""

import subprocess
import tempfile
import weakref
from contextlib import suppress
from pathlib import Path
from typing import IO, Any, cast

from ...core.errors import RejectedInputs
from ..arrays import Array, Tensors
from ..errors import UnverifiedError
from . import serve

_LOG_TAIL_BYTES = 1 << 14


class Channel:
    """Runs a module of `formats` in another interpreter, whose process ends with this object or with ours."""

    def __init__(self, python: Path, worker: str, framework: str, arrays: Tensors, **settings: Any) -> None:
        self._python, self._framework = python, framework
        self._log = tempfile.TemporaryFile()  # noqa: SIM115 - it lives as long as the process
        command = [str(python), serve.__file__, worker]
        try:
            self._process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=self._log)
        except OSError as error:
            self._log.close()
            raise self._failure(error.strerror) from error
        self._close = weakref.finalize(self, _stop, self._process, self._log)
        self.description = f"{self._exchange(arrays, settings)[0]['description']} in {python}"

    def run(self, arrays: Tensors, **settings: Any) -> dict[str, Array]:
        return self._exchange(arrays, settings)[1]

    def cancel(self) -> None:
        """Ends a run that another thread waits for."""
        self._process.kill()

    def _exchange(self, arrays: Tensors, settings: dict[str, Any]) -> tuple[dict[str, Any], dict[str, Array]]:
        try:
            serve.send(cast(IO[bytes], self._process.stdin), settings, arrays)
            answer, results = serve.receive(cast(IO[bytes], self._process.stdout))
        except BaseException as error:  # after an interruption too, the two sides are out of step
            cause = self._last_words()
            self._close()
            if isinstance(error, EOFError | OSError | ValueError | TypeError):
                raise self._failure(cause) from error
            raise
        if "rejected" in answer:
            raise RejectedInputs(answer["rejected"] or self._last_words())
        if "error" in answer:
            self._close()
            raise self._failure(answer["error"])
        return answer, results

    def _last_words(self) -> str:
        """A framework that aborts logs the cause on a line marked as fatal, and then a stack trace."""
        if self._log.closed:
            return "it has stopped"
        self._log.seek(max(self._log.seek(0, 2) - _LOG_TAIL_BYTES, 0))
        lines = self._log.read().decode(errors="replace").strip().splitlines()
        fatal = [line.partition("] ")[2] for line in lines if line[:1] == "F" and line[1:5].isdigit()]
        return (fatal or lines or ["it stopped without an answer"])[-1]

    def _failure(self, cause: str | None) -> UnverifiedError:
        return UnverifiedError(
            f"{self._python} could not run the model in {self._framework}: {str(cause).strip().rstrip('.')}. "
            f"--reference-python needs Python 3.7 or later, with NumPy and a {self._framework} that has its layers."
        )


def _stop(process: "subprocess.Popen[bytes]", log: IO[bytes]) -> None:
    process.kill()
    with suppress(OSError), process, log:  # leaving closes the pipes, and waits
        pass
