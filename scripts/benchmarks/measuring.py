"""What all measurements share: a row of the result, and timing whole processes."""

import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import onnxruntime

MODELPORT = Path(sys.executable).with_name("modelport")

# A process inherits its parent's peak memory as its own, so the measured one is started from a small one.
LAUNCHER = """
import os, sys, time
started = time.perf_counter()
child = os.posix_spawn(sys.argv[1], sys.argv[1:], os.environ, file_actions=[(os.POSIX_SPAWN_DUP2, 2, 1)])
_, status, usage = os.wait4(child, 0)
print(time.perf_counter() - started, usage.ru_maxrss)
sys.exit(status != 0)
"""


class Setup(NamedTuple):
    """What the command line gave."""

    models: Path
    corpus: Path | None
    peers: dict[str, Path]
    is_full: bool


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


def or_failure(what: str, rows: Iterable[Row]) -> Iterator[Row]:
    """Yields the rows. A command that fails ends them with a row that says so, and its output goes to stderr."""
    try:
        yield from rows
    except RuntimeError as error:
        print(error, file=sys.stderr)
        yield Row(what, "a command failed")


def process_cost(command: Sequence[object], repeats: int = 1, cwd: Path | None = None) -> Cost:
    """Wall time and peak resident memory of the quickest of some runs."""
    return min(_run_once(list(map(str, command)), cwd) for _ in range(repeats))


def _run_once(command: list[str], cwd: Path | None) -> Cost:
    done = subprocess.run([sys.executable, "-S", "-c", LAUNCHER, *command], cwd=cwd, capture_output=True)
    if done.returncode:
        raise RuntimeError(f"{' '.join(command)} failed:\n{done.stderr[-2000:].decode(errors='replace')}")
    seconds, peak = map(float, done.stdout.split())
    return Cost(seconds, peak / (2**20 if sys.platform == "darwin" else 2**10))


def best_seconds(function: Callable[[], object], repeats: int = 5) -> float:
    """The quickest of some calls, after one to warm up."""
    function()
    times = []
    for _ in range(repeats):
        started = time.perf_counter()
        function()
        times.append(time.perf_counter() - started)
    return min(times)


def forward_pass(path: Path) -> Callable[[], object]:
    """A function that runs an ONNX file on one example."""
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4
    options.add_session_config_entry("session.force_spinning_stop", "1")  # an idle session must not hold a core
    session = onnxruntime.InferenceSession(path, options)
    (spec,) = session.get_inputs()
    feeds = {spec.name: np.random.default_rng(0).random((1, *spec.shape[1:]), np.float32)}
    return lambda: session.run(None, feeds)
