"""Judges a file that exists already."""

from pathlib import Path
from typing import Any

from ..core.errors import InputError, MismatchError, UnsupportedError
from ..core.options import Options, PathLike, Paths
from ..core.signature import Signature, Source, WrittenModel
from ..formats.registry import identify
from ..reporting.report import Report
from .applicability import IgnoredOption, Task
from .describe import describe_specs, new_report
from .load import read_model
from .paths import check_paths
from .publishing import write_page
from .usage import check_options, task_of

_WRITTEN_FORMATS = ("onnx", "caffe")


def verify(source: Paths, against: Paths | None = None, *, expect: PathLike | None = None, **options: Any) -> Report:
    """Compares the model `against` with `source`, or else `source` with the record `expect`.

    The report is false if they differ. Where nothing could be shown, this raises UnverifiedError.
    """
    settings, files = Options.parse(options, "verify"), identify(source)
    if against is not None and expect is None:
        report = _against_model(files, identify(against), settings)
    elif expect is not None and against is None:
        report = _against_record(files, Path(expect), settings)
    else:
        raise InputError("verify needs either a model to compare --against, or a record to --expect.")
    if report.parity is not None and not report.parity.passed:
        report.exit_code = MismatchError.exit_code
    write_page(report, settings)
    return report


def signature_of(source: Source, options: Options) -> Signature:
    """Also of a model that cannot be converted: its own framework runs it all the same."""
    try:
        return read_model(source, options).signature
    except UnsupportedError as error:
        if error.signature is None or options.preprocesses:
            raise
        return error.signature


def _against_model(source: Source, target: Source, options: Options) -> Report:
    from ..parity.judge import judge_other

    check_paths([], [*source.paths, *target.paths], options)
    if target.format == "checkpoint":
        from .export import verify_export

        check_options(options, task_of(source, "weights"))
        return verify_export(source, target, options)
    check_options(options, Task(source.format, against=target.format))
    report, signature = new_report("verify", source), signature_of(source, options)
    report.inputs, report.outputs = describe_specs(signature.inputs), describe_specs(signature.outputs)
    report.facts["against"] = str(target)
    declared = None if target.format in _WRITTEN_FORMATS else signature_of(target, Options())
    report.parity = judge_other(source, signature, target, declared, options)
    return report


def _against_record(target: Source, record: Path, options: Options) -> Report:
    from ..parity.records import judge_record

    if options.data is not None:
        raise IgnoredOption("--data does not go with --expect: a record has results for its own inputs only.", "data")
    check_options(options, Task(target.format))
    check_paths([], [*target.paths, record], options)
    is_as_written = not (options.inputs or options.outputs or options.set or options.preprocesses or options.plugin)
    is_as_written &= target.format in _WRITTEN_FORMATS and options.reference_python is None
    report = new_report("verify", target)
    report.parity = judge_record(
        record, WrittenModel(target), options, None if is_as_written else signature_of(target, options)
    )
    return report
