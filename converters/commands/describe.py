"""The parts that the reports of all commands share."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

from ..core.signature import Source, TensorSpec, WrittenModel
from ..formats.base import GraphTarget
from ..formats.registry import format_of
from ..reporting import Report, Tensor

if TYPE_CHECKING:
    from ..graph import Model


def new_report(command: str, source: Source) -> Report:
    """Returns a report that names only the command and its source."""
    return Report(command, list(map(str, source.paths)) or [str(source)], format_of(source).describe(source))


def describe_specs(specs: Iterable[TensorSpec]) -> list[Tensor]:
    """Returns inputs or outputs as a report shows them."""
    return [
        Tensor(
            spec.name,
            None if spec.dtype is None else spec.dtype.name,
            None if spec.dims is None else [size if isinstance(size, int) else -1 for size in spec.dims],
        )
        for spec in specs
    ]


def describe_model(report: Report, model: "Model", written: WrittenModel, target: GraphTarget) -> None:
    """Adds to a report the model's inputs and outputs as they are written, and what was done to it."""
    from ..graph.values import dtype, known_dims

    report.inputs, report.outputs = (
        describe_specs(TensorSpec(name, name, dtype(value), known_dims(value)) for name, value in values.items())
        for values in (model.inputs, model.outputs)
    )
    for tensor in (*report.inputs, *report.outputs):
        if tensor.name in model.channels_first:
            tensor.layout = "NCHW (NHWC in the source)"
        elif target.needs_channels_first and len(tensor.shape or ()) == 4:
            tensor.layout = "NCHW (as in the source)"
    report.notes += model.notes
    report.facts |= model.facts | written.facts
    report.rewrites = dict(model.rewrites)
