"""The end of every command that writes a model: the file takes its name only if it passes."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path

from ..core.errors import InputError
from ..core.options import Options, ParityOptions
from ..core.staging import check_links, staged
from ..formats.registry import target_of
from ..pipeline.paths import check_paths, files_written
from ..reporting import MismatchError, Report


def check_destination(output: Path, inputs: Sequence[Path], options: Options, into: Path | None = None) -> None:
    """Refuses, before any work is done, to replace a file that the user would miss."""
    target, files = target_of(output), files_written(output, into)
    check_paths(files, inputs, options)
    check_links(output, target.files_written(output))
    for file in () if options.writing.force else files:
        target.check_replaceable(file)


@contextmanager
def published(report: Report, output: Path, options: ParityOptions) -> Iterator[Path]:
    """Yields the scratch path to write. What is there at the end is kept unless `report.parity` has failed."""
    index = target_of(output).files_written(output)[0].name
    try:
        with ExitStack() as pages, staged(output, index) as scratch:
            yield scratch
            if report.parity is not None and not report.parity.passed:
                raise MismatchError(f"The results differ, so {output} was not written.", report)
            report.written = [str(output.with_name(file.name)) for file in sorted(scratch.parent.iterdir())]
            if options.report:  # a page that does not fit on the disk must leave the output as it was
                pages.enter_context(_staged_page(report, options.report))
    except MismatchError:
        report.exit_code = MismatchError.exit_code
        write_page(report, options)
        raise


def write_page(report: Report, options: ParityOptions) -> None:
    """Writes the page of `--report`. A failure to write it never hides that the results differ."""
    try:
        if options.report:
            with _staged_page(report, options.report):
                pass
    except InputError as error:
        if report.ok:
            raise
        report.notes.append(str(error))


@contextmanager
def _staged_page(report: Report, path: Path) -> Iterator[None]:
    """Writes the page at once, and gives it its name at the end."""
    from ..reporting.html import as_page

    with staged(path) as scratch:
        scratch.write_text(as_page(report), encoding="utf-8")
        yield
