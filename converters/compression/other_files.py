"""Holds another tool's fp16, int8 or pruned file to a budget: `verify --budget`."""

import math
from collections.abc import Iterator, Mapping, Sequence

from ..core.errors import InputError, RejectedInputs, UnverifiedError, listed
from ..core.options import Options
from ..core.progress import step
from ..core.signature import Signature, Source, TensorSpec
from ..data.datasets import Dataset, open_dataset, pixel_recipe
from ..data.labels import read_labels
from ..formats.runner import Trait
from ..parity.case import Case
from ..parity.inputs.generator import GIVE_DATA, made_up_inputs
from ..parity.inputs.user_data import real_cases
from ..parity.judge import open_other
from ..parity.matching.layouts import comparable
from ..parity.matching.pairs import Matched, detection_ids
from ..parity.matching.signatures import SignatureMismatch
from ..parity.models import deadline
from ..parity.models.model import ModelUnderTest
from ..parity.target_errors import run_case
from ..parity.tensor_ids import OUT, name_of
from ..parity.verdict.error_stats import ErrorStats
from ..parity.verdict.inner_checks import inner_checks
from ..reporting import MismatchError, Report
from .cost import Cost
from .examples import rows_per_batch

_LEAST_VARIATION = 1e-3


def judge_lossy(
    source: Source, signature: Signature, target: Source, declared: Signature | None, options: Options, report: Report
) -> None:
    """Adds the target's cost to the report, which is false if that is over the budget."""

    def work() -> str | None:
        try:
            matched, specs, notes = open_other(source, signature, target, declared, options, is_lossy=True)
            report.notes += notes
            return _excess(matched, specs, options, report)
        except SignatureMismatch as error:
            return str(error)
        except RejectedInputs as error:
            return f"the target does not run on inputs that the source takes: {error}"

    failure = deadline.within(options.parity.timeout, work)
    report.facts["verdict"] = f"FAILED: {failure}" if failure else "within the budget"
    if failure:
        report.exit_code = MismatchError.exit_code


def _excess(matched: Matched, specs: Sequence[TensorSpec], options: Options, report: Report) -> str | None:
    """Measures the cost, and returns what is over the budget."""
    (source, target), budget, data = matched, options.compression.budget, options.examples.data
    assert budget is not None
    if data is None:
        dataset, where = open_dataset(made_up_inputs(source, Signature(list(specs), [])), specs), "made-up inputs"
        report.notes.append(f"A file that was calibrated on real inputs may fare worse on made-up ones. {GIVE_DATA}.")
    else:
        dataset = open_dataset(data, specs, pixel_recipe(options))
        where = dataset.name
        report.notes += dataset.notes
    labels = None if options.examples.labels is None else read_labels(options.examples.labels, dataset)

    stand_ins = _selection_inputs(matched)
    names = {key: name_of(key) for key in source.ids(OUT)}
    names |= {key: f"{name_of(key)} (before selection)" for inner in stand_ins.values() for key in inner}
    detections = detection_ids(source) & names.keys()
    cost = Cost(labels, list(map(name_of, stand_ins)), list(map(name_of, detections)))
    stats = ErrorStats(_LEAST_VARIATION, detections)
    for case, rows in _cases(source, dataset, where, list(names)):
        target, results = run_case(target, case, names)
        actual = {names[key]: comparable(key, value, case.expected[key]) for key, value in results.items()}
        cost.add(actual, {names[key]: case.expected[key] for key in names}, dataset.fixed_batch or rows, rows)
        stats.add(case, dict.fromkeys(names, 0.0), {})

    report.tables.append(cost.table(f"Cost, on {where} ({len(dataset):,} example{'s' * (len(dataset) > 1)})", budget))
    error, name = max((found.share, name) for name, found in cost.deviations.items())
    if error == math.inf:
        return f"the shape, the infinities or the NaNs of {name!r} are not the source's"
    if error > budget:
        return f"the error of {name!r} is {error:.3g}, over the budget of {budget:g}"
    if not any(map(stats.varies, names)):
        raise UnverifiedError(
            f"The source's {listed(names.values())} is constant or empty, so a wrong file might agree too. {GIVE_DATA}."
        )
    return None


def _cases(source: ModelUnderTest, dataset: Dataset, label: str, ids: Sequence[str]) -> Iterator[tuple[Case, int]]:
    """Yields a case for each batch, with the number of its rows that are not padding."""
    with step("Measuring the cost", len(dataset)) as advance:
        for batch in dataset.batches(rows_per_batch(dataset)):
            rows = max((len(array) for array in batch.values() if array.ndim), default=1)
            yield next(real_cases(source, label, [dataset.filled(batch)], ids)), rows
            advance(rows)


def _selection_inputs(matched: Matched) -> Mapping[str, Sequence[str]]:
    """Returns the outputs that select, each with the tensors that it selects from, if both models have those."""
    source = matched.source
    return {
        output: inner
        for output, inner in inner_checks(*matched).items()
        if inner
        and not source.bindings[output].is_detections
        and any(step.has(Trait.SELECTS) for step in source.graph.hiding_steps(source.bindings[output].tensor))
    }


def check_budget_options(options: Options, *, has_two_graphs: bool) -> None:
    """Refuses what does not go with `--budget`, or needs it."""
    if options.compression.budget is None:
        raise InputError("--labels is for judging a lossy file. Add --budget, or leave it out.")
    if not has_two_graphs:
        raise InputError("--budget needs a whole model to compare --against.")
    if options.parity.tolerance is not None:
        raise InputError("--tolerance is for an exact file and --budget for a lossy one. Leave out one of them.")
    if options.examples.labels is not None and options.examples.data is None:
        raise InputError("--labels needs the examples that they belong to. Pass them with --data.")
