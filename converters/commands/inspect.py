"""Says what a file holds, and whether it can be converted."""

from typing import Any, Unpack

from ..core.errors import UnsupportedError
from ..core.options import Options, Paths, ReadOptions, takes_options
from ..core.options.keywords import InspectKeywords
from ..core.signature import Source
from ..formats.access import has_graph, read_graph, read_weights
from ..formats.registry import format_of, identify
from ..pipeline.applicability import Task, check_options
from ..reporting import Report, Table
from .describe import describe_specs, new_report


@takes_options("inspect")
def inspect(source: Paths, **keywords: Unpack[InspectKeywords]) -> Report:
    """Lists the format, inputs, outputs, op counts and weights of a source, and any ops that are not supported."""
    options, files = Options.parse(keywords, "inspect"), identify(source)
    check_options(options, Task(files))
    report = new_report("inspect", files)
    has_weights = _describe_graph(report, files, options.reading) if has_graph(files) else True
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


def _describe_graph(report: Report, source: Source, options: ReadOptions) -> bool:
    """Returns whether the source has weights to list."""
    try:
        model = read_graph(source, options)
    except UnsupportedError as error:
        if error.signature is None:
            raise
        signature, problems, has_weights = error.signature, error.problems, format_of(source).has_weights(source)
    else:
        signature, problems, has_weights = model.signature, [], not model.missing_weights
        has_weights &= format_of(source).has_weights(source)  # a net may need none
        report.notes += [*model.notes, *model.preprocessing_notes]
        report.facts |= model.facts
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
