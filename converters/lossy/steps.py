"""Takes a conversion that has been proved exact through the lossy steps, and holds the result to a budget."""

from pathlib import Path

from ..arrays import Array
from ..datasets import read_labels
from ..errors import MismatchError
from ..formats import blaming, write_graph
from ..graph import Model
from ..interface import Source, Written
from ..options import Options
from ..parity import deadline
from ..parity.inputs import made_up_inputs
from ..parity.sides import source_side, written_side
from ..report import Report, Table
from . import tensorrt
from .cost import measure_cost
from .examples import Examples
from .fp16 import to_fp16
from .int8 import to_int8
from .layers import name_of
from .pruning import prune, remove_dead_units
from .usage import budget_of

_AIM = 0.5  # of the budget: inputs that calibration never saw fare worse


def write_lossy(model: Model, source: Source, exact: Written, output: Path, options: Options, report: Report) -> None:
    """Replaces the `exact` file, which is in a scratch folder on its way to `output`. `options` are `settled`."""
    path = exact.files.paths[0]
    if options.data is not None:
        examples = Examples.open(model, options.data)
    else:
        examples = Examples.make_up(
            model, made_up_inputs(written_side(exact, model.interface, options), model.interface)
        )
    labels = None if options.labels is None else read_labels(options.labels, len(examples.dataset))

    with blaming(source):
        if options.prune is not None:
            _prune(model, options.prune, report)
        if options.precision != "fp32":
            calibration = examples if options.calibration is None else Examples.open(model, options.calibration)
            _lower_precision(model, calibration, options, report)
        for file in path.parent.iterdir():
            file.unlink()
        write_graph(model, path, options)
        report.facts |= model.facts
        if options.runtime == "tensorrt":
            tensorrt.check_rules(path)
            report.facts["build_engine"] = tensorrt.build_command(model, output, next(examples.feeds("Reading")))
    if options.verify:
        _hold_to_budget(model, source, path, examples, labels, options, report)


def _prune(model: Model, threshold: float, report: Report) -> None:
    zeros, total = prune(model, threshold)
    report.facts["pruned"] = f"{zeros:,} of {total:,} dense weights are zero ({zeros / max(total, 1):.1%})"
    remove_dead_units(model)


def _lower_precision(model: Model, examples: Examples, options: Options, report: Report) -> None:
    aim = _AIM * budget_of(options)
    if options.precision == "fp16":
        lowered = to_fp16(model, examples, aim)
    else:
        lowered = to_int8(model, examples, aim, options.runtime == "tensorrt")
    report.facts["precision"] = f"{lowered.layers} of {lowered.of} layers compute in {options.precision}"
    if examples.made_up:
        report.notes.append("Ranges were measured on made-up inputs, with a wide margin. --calibration takes yours.")
    if lowered.kept:
        rows = [[name_of(model, tensor), reason] for tensor, reason in lowered.kept.items()]
        report.tables.append(Table("Kept in float32", ["tensor", "reason"], rows))


def _hold_to_budget(
    model: Model, source: Source, path: Path, examples: Examples, labels: Array | None, options: Options, report: Report
) -> None:
    cost = deadline.within(
        options.timeout, lambda: measure_cost(source_side(source, model.interface, options), path, examples, labels)
    )
    budget = budget_of(options)
    report.notes.append("Parity is that of the exact float32 graph. The cost is that of the lossy file.")
    count = f"{cost.examples:,} example{'s' * (cost.examples > 1)}"
    report.tables.append(cost.table(f"Cost against the source, on {examples.name} ({count})", budget))
    name, worst = max(cost.deviations.items(), key=lambda item: item[1].share)
    if worst.share > budget:
        report.exit_code = MismatchError.exit_code
        advice = (
            "Raise --budget if that will do, or take a gentler step."
            if worst.share < float("inf")
            else "Its shape or its NaNs differ; if it selects boxes, end the model before that with --outputs."
        )
        raise MismatchError(
            f"{source}: the RMS error of {name!r} is {worst.share:.3g} of its RMS, over the budget of {budget:g}, "
            f"so nothing was written. {advice}",
            report,
        )
