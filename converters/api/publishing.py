"""The end of every command that writes a model: the file takes its name only if it passes."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from ..caffe.prototxt import refuse_replacing
from ..errors import MismatchError
from ..formats import target_of
from ..options import Options
from ..report import Report
from ..staging import refuse_overwriting, staged


def check_destination(output: Path, sources: Sequence[Path], options: Options, keeps_prototxt: bool = False) -> None:
    """Refuses, before any work is done, to replace a file that the user would miss."""
    refuse_overwriting([output, *filter(None, [options.report])], sources)
    if target_of(output) == "caffe" and not keeps_prototxt:
        refuse_overwriting([output.with_suffix(".prototxt")], sources)
        refuse_replacing(output.with_suffix(".prototxt"), options.force)


@contextmanager
def published(report: Report, output: Path, sources: Sequence[Path], options: Options) -> Iterator[Path]:
    """Yields the scratch path to write. What is there at the end is kept unless `report.parity` has failed."""
    index = output.with_suffix(".prototxt").name if target_of(output) == "caffe" else None
    try:
        with staged(output, sources, index) as scratch:
            yield scratch
            if report.parity is not None and not report.parity.passed:
                raise MismatchError(f"The results differ, so {output} was not written.", report)
            names = sorted(file.name for file in scratch.parent.iterdir())
    except MismatchError:
        report.exit_code = MismatchError.exit_code
        _write_page(report, options)
        raise
    report.written = [str(output.with_name(name)) for name in names]
    _write_page(report, options)


def _write_page(report: Report, options: Options) -> None:
    if options.report:
        from ..render.page import write_page

        write_page(report, options.report)
