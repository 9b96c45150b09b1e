"""Stores what a source computes, so that a file can be judged later without it."""

from pathlib import Path
from typing import Unpack

from ..core.errors import InputError
from ..core.options import ModelLike, Options, PathLike, takes_options
from ..core.options.keywords import RecordKeywords
from ..core.staging import staged
from ..parity.records.file import write_record
from ..parity.records.recording import record_cases
from ..pipeline.applicability import Task, check_options
from ..pipeline.paths import check_paths
from ..pipeline.preparation import signature_of
from ..pipeline.sources import identify_model
from ..reporting import Report
from .describe import describe_specs, new_report


@takes_options("record")
def record(source: ModelLike, output: PathLike, **keywords: Unpack[RecordKeywords]) -> Report:
    """Writes seeded inputs, any given as `data`, and the source's results for them to the .npz `output`."""
    files, options = identify_model(source, Options.parse(keywords, "record"))
    path = Path(output)
    if path.suffix.lower() != ".npz":
        raise InputError(f"{path}: a record is an .npz file. Give it that suffix.")
    check_options(options, Task(files))
    check_paths([path], files.paths, options)
    report, signature = new_report("record", files), signature_of(files, options)
    report.inputs, report.outputs = describe_specs(signature.inputs), describe_specs(signature.outputs)
    with staged(path) as scratch:
        recorded, notes = record_cases(files, signature, options)
        write_record(scratch, recorded)
    report.facts |= {
        "reference": recorded.reference,
        "cases": "; ".join(dict.fromkeys(case.label for case in recorded.cases)),
    }
    report.notes += notes
    report.written = [str(path)]
    return report
