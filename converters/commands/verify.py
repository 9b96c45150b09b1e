"""Compares a model with another, or with a record: `modelport verify`."""

from pathlib import Path
from typing import Unpack

from ..core.errors import InputError
from ..core.options import ModelLike, Options, PathLike, Paths, takes_options
from ..core.options.keywords import VerifyKeywords
from ..core.signature import Source, WrittenModel
from ..formats.base import GraphTarget, WeightsTarget
from ..formats.registry import format_of, identify
from ..pipeline.applicability import IgnoredOption, Task, check_options
from ..pipeline.paths import check_paths
from ..pipeline.preparation import signature_of
from ..pipeline.sources import identify_model, sized_like
from ..reporting import MismatchError, Report
from .describe import describe_specs, new_report
from .export import verify_export
from .publishing import write_page


@takes_options("verify")
def verify(
    source: ModelLike,
    against: Paths | None = None,
    *,
    expect: PathLike | None = None,
    **keywords: Unpack[VerifyKeywords],
) -> Report:
    """Compares the model `against` with `source`, or else `source` with the record `expect`.

    The report is false if they differ or, with a `budget`, if a lossy file costs more than that. Where nothing could be
    shown, this raises UnverifiedError.
    """
    files, options = identify_model(source, Options.parse(keywords, "verify"))
    if options.compression.budget is not None or options.examples.labels is not None:
        from ..compression.other_files import check_budget_options

        has_two_graphs = against is not None and not isinstance(format_of(identify(against)), WeightsTarget)
        check_budget_options(options, has_two_graphs=has_two_graphs)
    if against is not None and expect is None:
        report = _against_model(files, identify(against), options)
    elif expect is not None and against is None:
        report = _against_record(files, Path(expect), options)
    else:
        raise InputError("verify needs either a model to compare --against, or a record to --expect.")
    if report.parity is not None and not report.parity.passed:
        report.exit_code = MismatchError.exit_code
    write_page(report, options.parity)
    return report


def _against_model(source: Source, target: Source, options: Options) -> Report:
    check_paths([], [*source.paths, *target.paths], options)
    if isinstance(format_of(target), WeightsTarget):
        check_options(options, Task(source, weights_only=True))
        return verify_export(source, target, options)
    from ..parity.judge import judge_other

    check_options(options, Task(source, against=target))
    shared = Options(options.reading.for_both_models())
    if not options.reading.inputs:
        source = sized_like(source, target, shared)
    report, signature = new_report("verify", source), signature_of(source, options)
    report.inputs, report.outputs = describe_specs(signature.inputs), describe_specs(signature.outputs)
    report.facts["against"] = str(target)
    declared = None if isinstance(format_of(target), GraphTarget) else signature_of(target, shared)
    if options.compression.budget is None:
        report.parity = judge_other(source, signature, target, declared, options)
    else:
        from ..compression.other_files import judge_lossy

        judge_lossy(source, signature, target, declared, options, report)
    return report


def _against_record(target: Source, record: Path, options: Options) -> Report:
    from ..parity.records.judging import judge_record

    if options.examples.data is not None:
        raise IgnoredOption("--data does not go with --expect: a record has results for its own inputs only.", "data")
    check_options(options, Task(target))
    check_paths([], [*target.paths, record], options)
    reading = options.reading
    is_changed = any(
        (reading.inputs, reading.outputs, reading.set, reading.plugin, reading.blob, options.preprocessing)
    )
    is_as_written = isinstance(format_of(target), GraphTarget) and not (is_changed or options.parity.reference_python)
    report = new_report("verify", target)
    declared = None if is_as_written else signature_of(target, options)
    report.parity = judge_record(record, WrittenModel(target), options, declared)
    return report
