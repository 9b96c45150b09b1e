"""`modelport check`."""

import os
import re
from collections.abc import Iterator
from concurrent.futures import Executor, ThreadPoolExecutor, as_completed
from contextlib import contextmanager
from pathlib import Path

from ..errors import InputError
from ..options import PathLike
from ..progress import step
from ..report import Table
from ..staging import staged
from .config import Job, read_jobs
from .outcome import CheckReport
from .summaries import as_junit, as_markdown
from .workers import run_isolated, stop_workers


def check(
    config: PathLike = "modelport.toml",
    *,
    jobs: int | None = None,
    shard: str | None = None,
    scheduler: str | None = None,
    junit: PathLike | None = None,
    summary: PathLike | None = None,
) -> CheckReport:
    """Runs every entry of `config`, whatever becomes of the others. The report is false unless all passed."""
    if jobs is not None and jobs < 1:
        raise InputError("--jobs must be 1 or more.")
    files = {Path(path): render for path, render in ((junit, as_junit), (summary, as_markdown)) if path}
    if lost := [path for path in files if not path.parent.is_dir()]:
        raise InputError(f"{lost[0]}: the folder {lost[0].parent} does not exist. Create it first.")
    entries = _shard(read_jobs(Path(config)), shard)
    with _cluster(scheduler) if scheduler else _pool(jobs) as executor, step("Checking", len(entries)) as advance:
        futures = [executor.submit(run_isolated, job) for job in entries]
        for _ in as_completed(futures):
            advance(1)
        report = CheckReport("check", [str(config)], "modelport.toml", outcomes=[future.result() for future in futures])

    report.exit_code = min((outcome.exit_code for outcome in report.outcomes if outcome.exit_code), default=0)
    report.facts["passed"] = f"{sum(not outcome.exit_code for outcome in report.outcomes)} of {len(entries)}"
    rows = [[each.name, each.command, each.result, round(each.seconds, 1)] for each in report.outcomes]
    report.tables.append(Table("Entries", ["name", "command", "result", "seconds"], rows))
    for outcome in report.outcomes:
        if outcome.exit_code:
            report.tables.append(
                Table(outcome.name, [outcome.result], [[line] for line in outcome.details.splitlines()])
            )
    for path, render in files.items():
        with staged(path, [Path(config)]) as scratch:
            scratch.write_text(render(report), encoding="utf-8")
        report.written.append(str(path))
    return report


def _shard(entries: list[Job], shard: str | None) -> list[Job]:
    if shard is None:
        return entries
    match = re.fullmatch(r"(\d+)/(\d+)", shard)
    if not match or not 1 <= int(match[1]) <= int(match[2]):
        raise InputError(f"--shard {shard}: write I/N, with I from 1 to N.")
    return entries[int(match[1]) - 1 :: int(match[2])]


@contextmanager
def _pool(size: int | None) -> Iterator[Executor]:
    threads = ThreadPoolExecutor(size or os.cpu_count())
    try:
        yield threads
    finally:
        threads.shutdown(wait=False, cancel_futures=True)
        stop_workers()


@contextmanager
def _cluster(address: str) -> Iterator[Executor]:
    try:
        from distributed import Client
    except ImportError as error:
        raise InputError("--scheduler needs Dask: install modelport's `dask` extra.") from error
    try:
        client = Client(address, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"--scheduler {address}: no Dask scheduler answers there: {error}") from error
    with client:
        yield client.get_executor(pure=False)
