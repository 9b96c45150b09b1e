"""Holds a command's options to its source and target, before any work is done."""

from ..core.assumptions import check_assumptions
from ..core.errors import UnverifiedError
from ..core.options import Options
from ..core.signature import Source
from ..data.datasets import pixel_recipe
from ..formats.registry import has_graph, source_context
from .applicability import WITH_FRAMEWORK, IgnoredOption, Task, refuse_ignored


class MissingFramework(IgnoredOption, UnverifiedError):
    """The interpreter of `--reference-python` can run neither side."""

    exit_code = UnverifiedError.exit_code


def task_of(source: Source, target: str | None = None, into: str | None = None, runs_source: bool = True) -> Task:
    """Returns the task of a command whose source may hold weights alone."""
    with source_context(source):
        return Task(source.format, target, into=into, runs_source=runs_source, has_graph=has_graph(source))


def check_options(options: Options, task: Task) -> None:
    """Refuses an option that would have no effect on the task."""
    refuse_ignored(options, task)
    pixel_recipe(options)
    if options.assume and "keras" not in (task.source, task.against):  # not every route reaches Caffe's reader
        from ..formats.caffe.ambiguities import AMBIGUITIES

        check_assumptions(options.assume, AMBIGUITIES, "Caffe")
    python = options.reference_python
    if python and task.target == "caffe" and not (task.runs_source and task.graph in WITH_FRAMEWORK):
        from ..formats.caffe.remote import has_caffe

        if not has_caffe(python):
            raise MissingFramework(
                f"--reference-python {python} is to run the written net, but it is no Python with Caffe. "
                "Name one that is, or leave the option out.",
                "reference_python",
            )
