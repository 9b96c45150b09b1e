"""Runs each job in a process that can hang or crash without taking others along.

A process serves one job after another, so it imports TensorFlow once.
"""

import atexit
import os
import pickle
import signal
import subprocess
import sys
import threading
import time
from contextlib import suppress
from importlib import import_module
from pathlib import Path
from typing import Any

from ..errors import MismatchError, ModelportError, UnverifiedError, command_context, requested_traceback
from .config import Job
from .outcome import Outcome

_SECONDS_TO_CLEAN_UP = 2
_idle: list["_Worker"] = []
_alive: set["_Worker"] = set()


def run_isolated(job: Job) -> Outcome:
    """Safe to call from many threads, here or on a Dask worker: each call has a process to itself."""
    try:
        worker = _idle.pop()
    except IndexError:
        worker = _Worker()
    started = time.monotonic()
    timer = threading.Timer(job.timeout, worker.stop)
    timer.start()
    try:
        outcome = worker.ask(job)
    except (EOFError, OSError, ValueError, pickle.UnpicklingError):
        seconds = time.monotonic() - started
        worker.stop()
        cause = f"the process died with status {worker.process.returncode}"
        if seconds >= job.timeout:
            cause = f"no result within {job.timeout:g} s; raise `timeout` if it needs longer"
        return Outcome(job.name, job.command, UnverifiedError.exit_code, seconds, cause)
    finally:
        timer.cancel()
    if worker in _alive:
        _idle.append(worker)
    return outcome


@atexit.register
def stop_workers() -> None:
    _idle.clear()
    for worker in list(_alive):
        worker.stop()


class _Worker:
    def __init__(self) -> None:
        command = [sys.executable, "-P", "-c", f"import {__name__} as workers; workers.serve()"]
        self.process: Any = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        _alive.add(self)

    def ask(self, job: Job) -> Outcome:
        pickle.dump(job, self.process.stdin)
        self.process.stdin.flush()
        outcome: Outcome = pickle.load(self.process.stdout)
        return outcome

    def stop(self) -> None:
        """It gets a moment to remove its scratch files and its own children."""
        _alive.discard(self)
        self.process.terminate()
        with suppress(subprocess.TimeoutExpired):
            self.process.wait(_SECONDS_TO_CLEAN_UP)
        self.process.kill()
        self.process.wait()


def serve() -> None:
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    answers = os.fdopen(os.dup(sys.stdout.fileno()), "wb")
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())  # whatever a framework or a plugin prints stays off the channel
    with suppress(EOFError, KeyboardInterrupt):
        while True:
            pickle.dump(_run(pickle.load(sys.stdin.buffer)), answers)
            answers.flush()
    os._exit(0)


def _run(job: Job) -> Outcome:
    started, message, report = time.monotonic(), "", None
    try:
        with command_context(job.name):
            os.chdir(job.folder)
            for key in job.arguments.keys() & {"output", "report"}:
                Path(job.arguments[key]).parent.mkdir(parents=True, exist_ok=True)
            report = getattr(import_module("..", __package__), job.command)(**job.arguments)
        code = report.exit_code
    except ModelportError as error:
        code, message, report = error.exit_code, str(error), error.report if isinstance(error, MismatchError) else None
        message = requested_traceback(error) + message
    return Outcome(job.name, job.command, code, time.monotonic() - started, message, report)
