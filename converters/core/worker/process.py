"""Starts a worker process, exchanges messages with it, and stops it. `serve.py` is the other end."""

import subprocess
import tempfile
import weakref
from collections.abc import Sequence
from contextlib import suppress
from typing import IO, Any, cast

from ..arrays import Array, Tensors
from . import serve

_LOG_TAIL_BYTES = 1 << 14


class WorkerFailed(Exception):
    """The worker died or raised, and has been stopped. The message is the last thing that it said."""

    def __init__(self, cause: str, status: int | None = None) -> None:
        super().__init__(cause)
        self.status = status
        """The exit status, if it died."""


class WorkerProcess:
    """A process that serves the module `worker`, and ends with this object or with our process.

    Its output is kept for error messages, unless it `shares_stderr`. When stopped, it gets `grace_seconds` to clean up.
    """

    def __init__(
        self, python: Sequence[str], worker: str, *, shares_stderr: bool = False, grace_seconds: float = 0
    ) -> None:
        self._log = tempfile.TemporaryFile()  # noqa: SIM115 - it lives as long as the process
        command, stderr = [*python, serve.__file__, worker], None if shares_stderr else self._log
        try:
            self._process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=stderr)
        except OSError as error:
            self._log.close()
            raise WorkerFailed(str(error.strerror)) from error
        self._grace_seconds = grace_seconds
        self._close = weakref.finalize(self, _close, self._process, self._log, grace_seconds)

    @property
    def is_running(self) -> bool:
        return self._process.poll() is None

    def exchange(self, fields: dict[str, Any], arrays: Tensors) -> tuple[dict[str, Any], dict[str, Array]]:
        """Sends a request, and returns the answer."""
        try:
            serve.send(cast(IO[bytes], self._process.stdin), fields, arrays)
            answer, results = serve.receive(cast(IO[bytes], self._process.stdout))
        except BaseException as error:  # after an interruption too, the two sides are out of step
            cause = self.last_words()
            self._close()
            if isinstance(error, EOFError | OSError | ValueError | TypeError):
                raise WorkerFailed(cause, self._process.returncode) from error
            raise
        if "error" in answer:
            self._close()
            raise WorkerFailed(answer["error"])
        return answer, results

    def stop(self) -> None:
        """Ends the process, also while another thread waits for its answer."""
        _stop(self._process, self._grace_seconds)

    def close(self) -> None:
        """Ends the process, and frees its pipes."""
        self._close()

    def last_words(self) -> str:
        """Returns the last line of its output. A framework that aborts marks one as fatal, before a stack trace."""
        if self._log.closed:
            return "it has stopped"
        self._log.seek(max(self._log.seek(0, 2) - _LOG_TAIL_BYTES, 0))
        lines = self._log.read().decode(errors="replace").strip().splitlines()
        fatal = [line.partition("] ")[2] for line in lines if line[:1] == "F" and line[1:5].isdigit()]
        return (fatal or lines or ["it stopped without an answer"])[-1]


def _stop(process: "subprocess.Popen[bytes]", grace_seconds: float) -> None:
    if grace_seconds:
        process.terminate()
        with suppress(subprocess.TimeoutExpired):
            process.wait(grace_seconds)
    process.kill()
    process.wait()


def _close(process: "subprocess.Popen[bytes]", log: IO[bytes], grace_seconds: float) -> None:
    with suppress(OSError), process, log:  # leaving closes the pipes
        _stop(process, grace_seconds)
