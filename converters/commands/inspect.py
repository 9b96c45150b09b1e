"""Says what a file holds, and whether it can be converted."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Unpack

from ..core.errors import InputError, Problem, UnsupportedError, listed
from ..core.options import Options, Paths, flag, names_in, takes_options
from ..core.options.keywords import InspectKeywords
from ..core.signature import Source
from ..formats.access import has_graph, read_graph, read_weights, source_context
from ..formats.base import GraphTarget
from ..formats.registry import FORMATS, format_of, identify
from ..pipeline.applicability import Task, check_options
from ..pipeline.preparation import transform
from ..reporting import Report, Table
from .describe import describe_specs, new_report

if TYPE_CHECKING:
    from ..graph import Model


@takes_options("inspect")
def inspect(source: Paths, *, target: str | None = None, **keywords: Unpack[InspectKeywords]) -> Report:
    """Lists the format, inputs, outputs, op counts and weights of a source, and any ops that are not supported.

    With a `target`, such as "caffe", those include the ops that cannot be written for it and its `runtime`.
    """
    options, files = Options.parse(keywords, "inspect"), identify(source)
    writer = _writer(target, files, options)
    check_options(options, Task(files, writer))
    report = new_report("inspect", files)
    has_weights = _describe_graph(report, files, options, writer) if has_graph(files) else True
    if has_weights:
        weights = read_weights(files, options.reading)
        report.notes += weights.notes
        report.facts["parameters"] = sum(weight.tensor.size for weight in weights.values())
        rows: list[list[Any]] = [
            [name, weight.dtype.name, list(weight.shape), weight.role or "unclassified", weight.layout]
            for name, weight in weights.items()
        ]
        report.tables.insert(0, Table("Weights", ["name", "type", "shape", "role", "layout"], rows))
    return report


def _writer(target: str | None, source: Source, options: Options) -> GraphTarget | None:
    writers = {known.name: known for known in FORMATS if isinstance(known, GraphTarget)}
    if target is None:
        if given := sorted(options.changed().keys() & names_in("writing")):
            raise InputError(f"{flag(given[0])} needs --target, which is one of {listed(writers)}.")
        return None
    if target not in writers:
        raise InputError(f"Bad value for --target: choose one of {listed(writers)}.")
    if not has_graph(source):
        raise InputError(f"{source}: this file holds weights but no graph, so --target does not apply. Leave it out.")
    return writers[target]


def _try_writing(report: Report, model: "Model", options: Options, target: GraphTarget) -> Sequence[Problem]:
    """Adds the cost of the written model to the report, or returns what stops it from being written."""
    try:
        transform(model, options, target)
        report.facts |= target.cost(model)
    except UnsupportedError as error:
        report.notes += str(error).splitlines()[-1:] if error.problems else []
        return error.problems or [Problem("", "", str(error))]
    report.rewrites = dict(model.rewrites)
    return []


def _describe_graph(report: Report, source: Source, options: Options, target: GraphTarget | None) -> bool:
    """Returns whether the source has weights to list."""
    try:
        model = read_graph(source, options.reading)
    except UnsupportedError as error:
        if error.signature is None:
            raise
        signature, problems, has_weights = error.signature, error.problems, format_of(source).has_weights(source)
    else:
        signature, problems, has_weights = model.signature, [], not model.missing_weights
        has_weights &= format_of(source).has_weights(source)  # a net may need none
        report.notes += [*model.notes, *model.preprocessing_notes]
        report.facts |= model.facts
        if target:
            with source_context(source):
                problems = _try_writing(report, model, options, target)
    report.inputs, report.outputs = describe_specs(signature.inputs), describe_specs(signature.outputs)
    report.facts["unsupported"] = len(problems)
    report.tables.append(Table("Operators", ["op", "count"], list(map(list, signature.op_counts.most_common()))))
    if problems:
        rows = [[node, op, _on_one_line(reason)] for node, op, reason, _ in problems]
        report.tables.append(Table("Unsupported", ["node", "op", "reason"], rows))
    return has_weights


def _on_one_line(reason: str) -> str:
    """Joins the indented choices that follow a reason, which a table's cell has no lines for."""
    return reason.replace(":\n    ", ": ").replace("\n    ", "; ")
