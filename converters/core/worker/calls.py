"""Calls modelport's own functions in a process that can hang or crash without taking this one along.

Both sides are the same installation, so arguments and results travel as pickles, each in one array of a message.
"""

import pickle
import signal
import sys
from pkgutil import resolve_name
from typing import Any

import numpy as np

from ..arrays import Array
from ..host import claim_process
from .process import WorkerFailed, WorkerProcess

_SECONDS_TO_CLEAN_UP = 2  # its scratch files and its own children


class Subprocess(WorkerProcess):
    """Serves one call after another, so it imports a framework once."""

    def __init__(self, *, shares_stderr: bool = False) -> None:
        python = [sys.executable, "-P"]  # keeps the script's folder off the module path
        super().__init__(python, __name__, shares_stderr=shares_stderr, grace_seconds=_SECONDS_TO_CLEAN_UP)
        self._has_started = False

    def call(self, function: str, *arguments: Any) -> Any:
        """Returns the result of `function`, which is named as `module:name` so that only the worker imports it."""
        if not self._has_started:
            self._has_started = True
            self.exchange({}, {})
        answer, arrays = self.exchange({"function": function}, _pickled(arguments))
        if "rejected" in answer:
            self.stop()
            raise WorkerFailed(answer["rejected"])
        return pickle.loads(arrays["pickle"].data)


class Worker:
    """The other end of a Subprocess."""

    description = "modelport"

    def __init__(self, _: dict[str, Array]) -> None:
        claim_process()
        signal.signal(signal.SIGTERM, signal.default_int_handler)

    def run(self, arrays: dict[str, Array], function: str) -> dict[str, Array]:
        return _pickled(resolve_name(function)(*pickle.loads(arrays["pickle"].data)))


def _pickled(value: Any) -> dict[str, Array]:
    return {"pickle": np.frombuffer(pickle.dumps(value), np.uint8)}
