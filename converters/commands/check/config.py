"""Reads a modelport.toml. Every mistake in it is reported at once, by its key."""

from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ...core.errors import InputError, suggestion
from ...core.files import read_toml
from ...core.options import Options, options_of
from ...core.staging import file_identity
from ...pipeline import paths

VERSION = 1
DEFAULT_TIMEOUT = 600.0

_REQUIRED = {"convert": ("source", "output"), "transplant": ("source", "into", "output"), "verify": ("source",)}
_OPTIONAL = {"convert": (), "transplant": ("map", "expect"), "verify": ("against", "expect")}
_SEVERAL_FILES = ("source", "against")
_INPUTS = (*_SEVERAL_FILES, "into", "map", "expect")


@dataclass(frozen=True)
class Job:
    """One entry of a modelport.toml, ready to run."""

    name: str
    command: str
    folder: Path
    """Its paths start here, beside the modelport.toml."""
    arguments: dict[str, Any]
    timeout: float
    inherited: frozenset[str] = frozenset()
    """The arguments that come from [defaults]."""

    def files_read(self) -> Iterator[Path]:
        named = [Path(name) for key in _INPUTS for name in _listed(self.arguments.get(key, []))]
        settings = {key: value for key, value in self.arguments.items() if key in options_of(self.command)}
        return paths.files_read(named, Options.parse(settings, self.command), self.folder)

    def files_written(self) -> list[Path]:
        output, report, into = (
            self.folder / self.arguments[key] if key in self.arguments else None for key in ("output", "report", "into")
        )
        files = [path for path in (output, report) if path]
        with suppress(InputError):  # the entry itself reports a suffix that is no target's
            files += paths.files_written(output, into)[1:] if output else []
        return files


def read_jobs(path: Path) -> list[Job]:
    """Returns the entries of a modelport.toml."""
    config = read_toml(path)
    mistakes = list(_mistakes_at_top(config))
    jobs = []
    for command in () if mistakes else _REQUIRED:
        shared = {key: value for key, value in _keys(config.get("defaults", {})).items() if key in options_of(command)}
        for number, entry in enumerate(map(_keys, config.get(command, [])), 1):
            found = list(_mistakes_in_entry(command, entry))
            mistakes += [f"[[{command}]] number {number}: {mistake}" for mistake in found]
            jobs += [] if found else [_job(command, entry, shared, path.resolve().parent)]
    if mistakes := mistakes or list(_conflicts(jobs, path)):
        raise InputError(f"{path}: " + "".join(f"\n  {mistake}" for mistake in mistakes))
    return jobs


def _keys(table: Mapping[str, Any]) -> dict[str, Any]:
    """`swap-rb`, as on the command line, is `swap_rb`."""
    return {key.replace("-", "_"): value for key, value in table.items()}


def _mistakes_at_top(config: Mapping[str, Any]) -> Iterator[str]:
    known = ["version", "defaults", *_REQUIRED]
    for key, value in config.items():
        if key not in known:
            yield f"unknown key {key!r}.{suggestion(key, known)}"
        elif key == "version" and value != VERSION:
            yield f"version: this modelport reads version {VERSION}, not {value!r}."
        elif key == "defaults" and not isinstance(value, dict):
            yield "defaults: write it as the table [defaults]."
        elif key == "defaults":
            yield from (f"[defaults]: {mistake}" for mistake in _mistakes_in_options("convert", _keys(value)))
        elif key in _REQUIRED and not (isinstance(value, list) and all(isinstance(item, dict) for item in value)):
            yield f"{key}: start each entry with [[{key}]], in double brackets."
    if not any(config.get(command) for command in _REQUIRED):
        yield "there is nothing to check: add a [[convert]], [[transplant]] or [[verify]] entry."


def _mistakes_in_entry(command: str, entry: Mapping[str, Any]) -> Iterator[str]:
    own = ("name", *_REQUIRED[command], *_OPTIONAL[command])
    yield from (f"the key {key!r} is missing." for key in _REQUIRED[command] if key not in entry)
    if command == "verify" and ("against" in entry) == ("expect" in entry):
        yield "give either 'against' or 'expect'."
    for key in own:
        if key in entry:
            items = _listed(entry[key]) if key in _SEVERAL_FILES else [entry[key]]
            if not items or not all(item and isinstance(item, str) for item in items):
                yield f"{key}: it must be text in quotes{', or a list of such' * (key in _SEVERAL_FILES)}."
    yield from _mistakes_in_options(command, {key: value for key, value in entry.items() if key not in own}, own)


def _mistakes_in_options(command: str, table: Mapping[str, Any], others: tuple[str, ...] = ()) -> Iterator[str]:
    for key, value in table.items():
        if key not in options_of(command):
            yield f"unknown key {key!r}.{suggestion(key, [*others, *options_of(command)])}"
            continue
        try:
            Options.parse({key: value}, command)
        except InputError as error:
            yield f"{key}: {error.__cause__}."


def _job(command: str, own: dict[str, Any], shared: dict[str, Any], folder: Path) -> Job:
    entry = shared | own
    name = (
        entry.pop("name", None) or entry.get("output") or " + ".join(_listed(entry.get("against") or entry["source"]))
    )
    return Job(
        name, command, folder, entry, float(entry.pop("timeout", DEFAULT_TIMEOUT)), frozenset(shared.keys() - own)
    )


def _conflicts(jobs: list[Job], config: Path) -> Iterator[str]:
    """Entries run side by side, and perhaps on different machines, so none may depend on another."""
    outputs = [(file_identity(path), path) for job in jobs for path in job.files_written()]
    written = dict(outputs)
    for identity, count in Counter(identity for identity, _ in outputs).items():
        if count > 1:
            yield f"output: {count} entries write {written[identity]}."
    if file_identity(config) in written:
        yield "output: an entry would write over this file. Choose another name."
    for name, count in Counter(job.name for job in jobs).items():
        if count > 1:
            yield f"name: {count} entries are called {name!r}. Give each a name of its own."
    for job in jobs:
        for path in (written[key] for key in dict.fromkeys(map(file_identity, job.files_read())) if key in written):
            yield f"{job.name!r} reads {path}, which an entry writes. Entries run in any order: use a second file."


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]
