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
from concurrent.futures import CancelledError
from contextlib import suppress
from importlib import import_module
from pathlib import Path
from typing import Any

from ...core.errors import ModelportError, UnverifiedError, command_context, requested_traceback
from ...core.options import options_of
from ...pipeline.applicability import IgnoredOption
from ...reporting import MismatchError, Report
from .config import Job
from .outcome import Outcome

_SECONDS_TO_CLEAN_UP = 2


class Pool:
    """Worker processes, started as they are needed. Each `check` has its own, so that it stops no other's."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._idle: list[_Worker] = []
        self._started: list[_Worker] = []
        self._is_closed = False

    def run(self, job: Job) -> Outcome:
        """Safe to call from many threads: each call has a process to itself."""
        worker = self._take()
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
        if not worker.is_stopped:
            self._idle.append(worker)
        return outcome

    def close(self) -> None:
        with self._lock:
            self._is_closed = True
        for worker in self._started:
            worker.stop()

    def _take(self) -> "_Worker":
        with self._lock:
            if self._is_closed:
                raise CancelledError
            if self._idle:
                return self._idle.pop()
            self._started.append(_Worker())
            return self._started[-1]


_cluster_pool = Pool()
atexit.register(_cluster_pool.close)


def run_on_cluster(job: Job) -> Outcome:
    """Runs a job on a Dask worker, whose processes last as long as it does."""
    return _cluster_pool.run(job)


class _Worker:
    def __init__(self) -> None:
        command = [sys.executable, "-P", "-c", f"import {__name__} as workers; workers.serve()"]
        self.process: Any = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        self.is_stopped = False

    def ask(self, job: Job) -> Outcome:
        pickle.dump(job, self.process.stdin)
        self.process.stdin.flush()
        outcome: Outcome = pickle.load(self.process.stdout)
        return outcome

    def stop(self) -> None:
        """It gets a moment to remove its scratch files and its own children."""
        self.is_stopped = True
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
            report = _call(job)
        code = report.exit_code
    except ModelportError as error:
        code, message, report = error.exit_code, str(error), error.report if isinstance(error, MismatchError) else None
        message = requested_traceback(error) + message
    return Outcome(job.name, job.command, code, time.monotonic() - started, message, report)


def _call(job: Job) -> Report:
    """Runs the job without the shared defaults that do not apply to it. Those are refused before any work is done."""
    arguments = dict(job.arguments)
    while True:
        try:
            report: Report = getattr(import_module("modelport"), job.command)(**arguments)
            return report
        except IgnoredOption as error:
            if error.option not in job.inherited & arguments.keys():
                raise
            value = arguments.pop(error.option)
            if error.key:
                choices = options_of(job.command)[error.option].parse(value)
                arguments[error.option] = {key: choice for key, choice in choices.items() if key != error.key}
