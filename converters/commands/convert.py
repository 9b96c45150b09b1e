"""Converts a model: `modelport convert`."""

from contextlib import nullcontext
from pathlib import Path
from typing import Unpack

from ..compression.usage import check_compression
from ..core.files import close_unused
from ..core.options import ModelLike, Options, PathLike, takes_options
from ..core.options.keywords import ConvertKeywords
from ..formats.access import source_context, write_graph
from ..formats.base import GraphTarget, WeightsTarget
from ..formats.registry import format_of, target_of
from ..pipeline.applicability import Task, check_options
from ..pipeline.preparation import prepare
from ..pipeline.sources import identify_model
from ..reporting import Report
from .describe import describe_model, new_report
from .publishing import check_destination, published


@takes_options("convert")
def convert(source: ModelLike, output: PathLike, **keywords: Unpack[ConvertKeywords]) -> Report:
    """Converts a model, and keeps the result only if it computes the same numbers.

    `source` is one path or several, or a PyTorch module with its example inputs as `data`. The suffix of `output` picks
    the target. On any error, `output` is left as it was.
    """
    options, path = Options.parse(keywords, "convert"), Path(output)
    target, (files, options) = target_of(path), identify_model(source, options)
    check_options(options, Task(files, target, weights_only=isinstance(target, WeightsTarget)))
    options = check_compression(options)
    check_destination(path, files.paths, options)
    if isinstance(target, WeightsTarget):
        from .export import export

        return export(files, target, path, options)

    assert isinstance(target, GraphTarget)
    report, parity = new_report("convert", files), options.parity
    with published(report, path, parity) as scratch:
        with (
            format_of(files).preloading_framework() if parity.verify and not parity.reference_python else nullcontext()
        ):
            model = prepare(files, options, target)
            with source_context(files):
                written = write_graph(model, scratch, options.writing)
        describe_model(report, model, written, target)
        if parity.verify:
            from ..parity.judge import judge

            report.parity = judge(files, model.signature, written, options)
            if report.parity.passed and report.parity.coverage and (names := report.parity.coverage.single_batch):
                from ..passes.single_batch import declare_single_batch

                declare_single_batch(model, names)
                close_unused(scratch.parent)
                for file in target.files_written(scratch):
                    file.unlink(missing_ok=True)
                written = write_graph(model, scratch, options.writing)
                report.notes.clear()
                describe_model(report, model, written, target)
                report.parity = judge(files, model.signature, written, options)
        if options.writing.runtime == "tensorrt" and not options.compression.is_lossy:
            from ..compression.tensorrt import check_rules

            with source_context(files):
                check_rules(scratch)  # the source may be quantized already
        if options.compression.is_lossy and (report.parity is None or report.parity.passed):
            from ..compression.steps import write_compressed

            close_unused(scratch.parent)
            write_compressed(model, files, written, path, options, report)
    return report
