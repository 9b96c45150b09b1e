"""Converts a model, and keeps the result only if it computes the same numbers."""

from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import Any

from ..compression.usage import settled
from ..core.files import close_unused
from ..core.options import Options, PathLike, Paths
from ..core.signature import Source
from ..formats.registry import identify, source_context, target_of, write_graph
from ..reporting.report import Report
from .applicability import refuse_for_target
from .describe import describe_model, new_report
from .load import prepare
from .publishing import check_destination, published
from .usage import check_options, task_of

_RUN_BY_TENSORFLOW = ("graphdef", "meta", "saved_model", "tf_checkpoint")


def convert(source: Paths, output: PathLike, **options: Any) -> Report:
    """Writes `source`, one path or several, to `output`, whose suffix picks the target.

    The keywords are the command line's options, such as `outputs="pool5"` or `verify=False`. On any error, `output` is
    left as it was.
    """
    settings, path = Options.parse(options, "convert"), Path(output)
    target, files = target_of(path), identify(source)
    refuse_for_target(settings, target)
    check_options(settings, task_of(files, target))
    settings = settled(settings)
    check_destination(path, files.paths, settings)
    if target == "weights":
        from .export import export

        return export(files, path, settings)

    report = new_report("convert", files)
    with published(report, path, settings) as scratch:
        with _reference_loading(files, settings):
            model = prepare(files, settings, target)
            with source_context(files):
                written = write_graph(model, scratch, settings)
        describe_model(report, model, target)
        if settings.verify:
            from ..parity.judge import judge

            report.parity = judge(files, model.signature, written, settings)
        if settings.is_lossy and (report.parity is None or report.parity.passed):
            from ..compression.steps import write_compressed

            close_unused(scratch.parent)
            write_compressed(model, files, written, path, settings, report)
    return report


def _reference_loading(source: Source, options: Options) -> AbstractContextManager[None]:
    """TensorFlow takes longer to import than most models take to convert, so the two overlap."""
    if source.format not in _RUN_BY_TENSORFLOW or not options.verify or options.reference_python:
        return nullcontext()
    from ..formats.tensorflow.importing import importing_tensorflow

    return importing_tensorflow()
