"""Takes a conversion that has been proved exact through the lossy steps, and holds the result to a budget."""

import math
from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import Any

from onnxruntime import InferenceSession

from ..core.arrays import Tensors
from ..core.errors import InputError, UnverifiedError
from ..core.options import Options
from ..core.signature import Source, WrittenModel
from ..data.datasets import pixel_recipe
from ..data.labels import read_labels
from ..formats.access import source_context, write_graph
from ..formats.onnx.session import open_session
from ..graph import Model
from ..parity.inputs.generator import made_up_inputs
from ..parity.models import deadline
from ..parity.models.opening import open_source, open_written
from ..reporting import MismatchError, Report, Table
from . import tensorrt
from .cost import Cost, Run, as_function, measure_costs
from .dynamic import prepare_dynamic, quantize_file
from .examples import Examples
from .footprint import footprint_facts, measure_footprint
from .fp16 import to_fp16
from .int8 import to_int8
from .layers import is_layer, name_of
from .pruning import prune, remove_dead_units
from .results import add_selection_inputs, remove_selection_inputs
from .sensitivity import Search
from .usage import budget_of, is_dynamic

_AIM = 0.5  # of the budget: inputs that calibration never saw fare worse


def write_compressed(
    model: Model, source: Source, exact: WrittenModel, output: Path, options: Options, report: Report
) -> None:
    """Compresses the model and replaces the `exact` file, which is in a scratch folder on its way to `output`."""
    path = exact.files.paths[0]

    @cache
    def examples() -> Examples:
        if options.examples.data is not None:
            return _open(model, options.examples.data, options, report)
        return Examples.make_up(model, made_up_inputs(open_written(exact, model.signature, options), model.signature))

    labels = None if options.examples.labels is None else read_labels(options.examples.labels, examples().dataset)
    with source_context(source):
        try:
            timed: Tensors | None = next(examples().feeds("Timing"))
            footprints = {"float32": measure_footprint(path, timed)}
        except (InputError, UnverifiedError):  # a step that cannot do without inputs will say so itself
            timed, footprints = None, {"float32": measure_footprint(path, None)}
        selection_inputs = add_selection_inputs(model) if options.parity.verify else []
        before = _inner_values(model, selection_inputs)
        if options.compression.prune is not None:
            _prune(model, options.compression.prune, report)
        strict = None
        if is_dynamic(options):
            prepare_dynamic(model)
        elif options.compression.precision != "fp32":
            strict = _lower_precision(model, examples(), options, report)
        after = _inner_values(model, selection_inputs)
        remove_selection_inputs(model, selection_inputs)

        _rewrite(model, path, options, report)
        if is_dynamic(options):
            layers = sum(map(is_layer, model.graph.all_nodes()))
            report.facts["precision"] = f"{quantize_file(path)} of {layers} layers compute in int8"
        footprints["written"] = measure_footprint(path, timed)
        report.facts |= footprint_facts(footprints, timed)
        if options.writing.runtime == "tensorrt":
            tensorrt.check_rules(path)
            report.facts["build_engine"] = tensorrt.build_command(model, output, next(examples().feeds("Reading")))
        if not options.parity.verify:
            return
        file = as_function(open_session(path))

    def measure() -> dict[str, Cost]:
        runs: dict[str, Run] = {"Cost": lambda feeds: after(feeds) | file(feeds)}
        runs |= {"Cost with every step rounded": as_function(strict)} if strict else {}
        return measure_costs(open_source(source, model.signature, options), before, runs, examples(), labels)

    _hold_to_budget(deadline.within(options.parity.timeout, measure), examples(), budget_of(options), report)


def _open(model: Model, data: Any, options: Options, report: Report) -> Examples:
    examples = Examples.open(model, data, pixel_recipe(options))
    noted = [*report.notes, *(report.parity.notes if report.parity else ())]
    report.notes += [note for note in examples.dataset.notes if note not in noted]
    return examples


def _inner_values(model: Model, selection_inputs: Sequence[str]) -> Run:
    """Runs the graph as it is now, if there is a need to."""
    return as_function(open_session(model)) if selection_inputs else lambda _: {}


def _rewrite(model: Model, path: Path, options: Options, report: Report) -> None:
    for file in path.parent.iterdir():
        file.unlink()
    report.facts |= model.facts | write_graph(model, path, options.writing).facts


def _prune(model: Model, threshold: float, report: Report) -> None:
    zeros, total = prune(model, threshold)
    report.facts["pruned"] = f"{zeros:,} of {total:,} dense weights are zero ({zeros / max(total, 1):.1%})"
    remove_dead_units(model)


def _lower_precision(model: Model, examples: Examples, options: Options, report: Report) -> InferenceSession | None:
    """Returns `PrecisionChange.strict`."""
    if options.compression.calibration is not None:
        examples = _open(model, options.compression.calibration, options, report)
    search = Search(_AIM * budget_of(options), options.parity.timeout)
    if options.compression.precision == "fp16":
        change = to_fp16(model, examples, search)
    else:
        change = to_int8(model, examples, search, options.writing.runtime == "tensorrt")
    report.facts["precision"] = f"{change.layers} of {change.of} layers compute in {options.compression.precision}"
    if examples.made_up:
        report.notes.append(
            "Ranges were measured on made-up inputs, with a wide margin; a layer that this keeps in float32 still "
            "stores float16 weights. Pass real inputs with --calibration."
        )
    if change.kept:
        rows = [[name_of(model, tensor), reason] for tensor, reason in change.kept.items()]
        report.tables.append(Table("Kept in float32", ["tensor", "reason"], rows))
    return change.strict


def _hold_to_budget(costs: Mapping[str, Cost], examples: Examples, budget: float, report: Report) -> None:
    report.notes.append("Parity is that of the exact float32 graph. The cost is that of the lossy file.")
    where = f"on {examples.name} ({len(examples.dataset):,} example{'s' * (len(examples.dataset) > 1)})"
    report.tables += [cost.table(f"{title}, {where}", budget) for title, cost in costs.items()]
    error, name = max((found.share, name) for cost in costs.values() for name, found in cost.deviations.items())
    if error == math.inf:
        raise MismatchError(
            f"The shape, the infinities or the NaNs of {name!r} are not the source's, so nothing was written. "
            "Calibrate on inputs like these.",
            report,
        )
    if error > budget:
        advice = (
            "or pass real inputs with --data" if examples.made_up else "or compress less with --precision or --prune"
        )
        raise MismatchError(
            f"The error of {name!r} is {error:.3g}, over the budget of {budget:g}, so nothing was "
            f"written. Raise --budget, {advice}.",
            report,
        )
