"""Converts a model, and keeps the result only if it computes the same numbers."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

from ..caffe.prototxt import refuse_replacing
from ..errors import MismatchError
from ..formats import blaming, identify, target_of, write_graph
from ..interface import Source
from ..options import Options, PathLike, Paths
from ..report import Report
from ..staging import refuse_overwriting, staged
from .describe import describe_model, new_report
from .load import prepare

if TYPE_CHECKING:
    from ..graph import Model


def convert(source: Paths, output: PathLike, **options: Any) -> Report:
    """Writes `source`, one path or several, to `output`, whose suffix picks the target.

    The keywords are the command line's options, such as `outputs="pool5"` or `verify=False`. On any error, `output` is
    left as it was.
    """
    settings, path = Options.parse(options, "convert"), Path(output)
    target, files = target_of(path), identify(source)
    if target == "weights":
        from .export import export

        return export(files, path, settings)
    if target == "caffe":
        refuse_overwriting([path.with_suffix(".prototxt")], files.paths)
        refuse_replacing(path.with_suffix(".prototxt"), settings.force)
    return _write_verified(prepare(files, settings, target), files, path, settings)


def _write_verified(model: "Model", source: Source, output: Path, options: Options) -> Report:
    report = new_report("convert", source)
    index = output.with_suffix(".prototxt").name if target_of(output) == "caffe" else None
    with staged(output, source.paths, index) as scratch:
        with blaming(source):
            written = write_graph(model, scratch, options)
        describe_model(report, model)
        if options.verify:
            from ..parity.judge import judge

            report.parity = judge(source, model.interface, written, options)
            if not report.parity.passed:
                report.exit_code = MismatchError.exit_code
                raise MismatchError(f"The results differ from those of {source}, so {output} was not written.", report)
        report.written = [str(output.with_name(file.name)) for file in sorted(scratch.parent.iterdir())]
    return report
