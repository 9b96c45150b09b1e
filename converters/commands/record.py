"""Stores what a source computes, so that a file can be judged later without it."""

from pathlib import Path
from typing import Any

from ..core.errors import InputError
from ..core.options import Options, PathLike, Paths
from ..core.staging import staged
from ..formats.registry import identify
from ..parity.record_file import write_record
from ..parity.records import record_cases
from ..reporting.report import Report
from .applicability import Task
from .describe import describe_specs, new_report
from .paths import check_paths
from .usage import check_options
from .verify import signature_of


def record(source: Paths, output: PathLike, **options: Any) -> Report:
    """Writes seeded inputs, any given as `data`, and the source's results for them to the .npz `output`."""
    settings, files, path = Options.parse(options, "record"), identify(source), Path(output)
    if path.suffix != ".npz":
        raise InputError(f"{path}: a record is an .npz file. Give it that suffix.")
    check_options(settings, Task(files.format))
    check_paths([path], files.paths, settings)
    report, signature = new_report("record", files), signature_of(files, settings)
    report.inputs, report.outputs = describe_specs(signature.inputs), describe_specs(signature.outputs)
    with staged(path) as scratch:
        reference, cases, notes = record_cases(files, signature, settings)
        write_record(scratch, reference, cases)
    report.facts |= {"reference": reference, "cases": "; ".join(dict.fromkeys(case.label for case in cases))}
    report.notes += notes
    report.written = [str(path)]
    return report
