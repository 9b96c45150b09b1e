"""`modelport check`: runs the entries of a modelport.toml side by side."""

import os
import re
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor, as_completed
from contextlib import contextmanager
from functools import partial
from itertools import chain
from pathlib import Path
from typing import TypeAlias

from ...core.errors import InputError
from ...core.options import PathLike
from ...core.progress import step
from ...core.staging import check_outputs, file_identity, staged
from ...reporting import Table
from .config import Job, read_jobs
from .outcome import CheckReport, Outcome
from .summaries import as_junit, as_markdown
from .workers import Pool, run_on_cluster

Submit: TypeAlias = Callable[[Job], Future[Outcome]]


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
    if jobs is not None and scheduler:
        raise InputError("--jobs does not go with --scheduler: the cluster has its own workers. Leave it out.")
    files = [(Path(path), render) for path, render in ((junit, as_junit), (summary, as_markdown)) if path]
    everything = read_jobs(Path(config))
    check_outputs([path for path, _ in files], [Path(config)])
    for path, _ in files:
        for job in everything:
            if file_identity(path) in map(file_identity, chain(job.files_written(), job.files_read())):
                raise InputError(f"{path}: the entry {job.name!r} reads or writes this file. Choose another name.")
    entries = _shard(everything, shard)
    with _cluster(scheduler) if scheduler else _pool(jobs) as submit, step("Checking", len(entries)) as advance:
        futures = list(map(submit, entries))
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
    for path, render in files:
        with staged(path) as scratch:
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
def _pool(size: int | None) -> Iterator[Submit]:
    threads, workers = ThreadPoolExecutor(size or os.cpu_count()), Pool()
    try:
        yield lambda job: threads.submit(workers.run, job)
    finally:
        workers.close()  # first, for on Linux a process is killed when the thread that started it ends
        threads.shutdown(wait=False, cancel_futures=True)


@contextmanager
def _cluster(address: str) -> Iterator[Submit]:
    try:
        from distributed import Client
    except ImportError as error:
        raise InputError("--scheduler needs Dask: pip install 'modelport[dask]'") from error
    try:
        client = Client(address, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"--scheduler {address}: no Dask scheduler answers there: {error}") from error
    with client:
        yield partial(client.get_executor(pure=False).submit, run_on_cluster)
