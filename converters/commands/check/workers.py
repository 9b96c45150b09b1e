"""Runs each job in a process that can hang or crash without taking others along.

A process serves one job after another, so it imports TensorFlow once.
"""

import atexit
import os
import threading
import time
from concurrent.futures import CancelledError
from importlib import import_module
from pathlib import Path

from ...core.errors import ModelportError, UnverifiedError, command_context, requested_traceback
from ...core.options import options_of
from ...core.worker.calls import Subprocess
from ...core.worker.process import WorkerFailed
from ...pipeline.applicability import IgnoredOption
from ...reporting import MismatchError, Report
from .config import Job
from .outcome import Outcome


class Pool:
    """Worker processes, started as they are needed. Each `check` has its own, so that it stops no other's."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._idle: list[Subprocess] = []
        self._started: list[Subprocess] = []
        self._is_closed = False

    def run(self, job: Job) -> Outcome:
        """Runs one job. Many threads may call this: each call has a process to itself."""
        worker = self._take()
        started = time.monotonic()
        timer = threading.Timer(job.timeout, worker.stop)
        timer.start()
        try:
            outcome: Outcome = worker.call(f"{__name__}:_run", job)
        except WorkerFailed as error:
            seconds = time.monotonic() - started
            cause = str(error) if error.status is None else f"the process died with status {error.status}"
            if seconds >= job.timeout:
                cause = f"no result within {job.timeout:g} s; raise `timeout` if it needs longer"
            return Outcome(job.name, job.command, UnverifiedError.exit_code, seconds, cause)
        finally:
            timer.cancel()
            timer.join()  # if it has just fired, the worker is gone before another job can take it
        self._idle.append(worker)
        return outcome

    def close(self) -> None:
        """Stops every process, busy or not."""
        with self._lock:
            self._is_closed = True
        for worker in self._started:
            worker.stop()

    def _take(self) -> Subprocess:
        with self._lock:
            if self._is_closed:
                raise CancelledError
            while self._idle:
                if (worker := self._idle.pop()).is_running:
                    return worker
            self._started.append(Subprocess(shares_stderr=True))
            return self._started[-1]


_cluster_pool = Pool()
atexit.register(_cluster_pool.close)


def run_on_cluster(job: Job) -> Outcome:
    """Runs a job on a Dask worker, whose processes last as long as it does."""
    return _cluster_pool.run(job)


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
