"""What all measurements share: a row of the result, and timing whole processes."""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

MODELPORT = Path(sys.executable).with_name("modelport")


class Row(NamedTuple):
    """One figure beside its peer's. A measurement that could not run has only `what`, and the reason as `ours`."""

    what: str
    ours: str
    peer: str = ""
    ratio: float | None = None
    """How many times better ours is."""


class Cost(NamedTuple):
    seconds: float
    mebibytes: float

    def __str__(self) -> str:
        return f"{self.seconds:.2f} s, {self.mebibytes:,.0f} MiB"


def not_run(what: str, missing: object) -> Row:
    return Row(what, f"not run: needs {missing}")


def process_cost(command: Sequence[object], repeats: int = 1, cwd: Path | None = None) -> Cost:
    """Wall time and peak resident memory of the quickest of some runs."""
    return min(_run_once(list(map(str, command)), cwd) for _ in range(repeats))


def _run_once(command: list[str], cwd: Path | None) -> Cost:
    with tempfile.TemporaryFile() as log:
        started = time.perf_counter()
        process = subprocess.Popen(command, cwd=cwd, stdout=log, stderr=log)
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - started
        process.returncode = os.waitstatus_to_exitcode(status)
        if process.returncode:
            log.seek(0)
            raise RuntimeError(f"{' '.join(command)} failed:\n{log.read()[-2000:].decode(errors='replace')}")
    return Cost(seconds, usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10))


def best_seconds(function: Callable[[], object], repeats: int = 5) -> float:
    """The quickest of some calls, after one to warm up."""
    function()
    times = []
    for _ in range(repeats):
        started = time.perf_counter()
        function()
        times.append(time.perf_counter() - started)
    return min(times)
