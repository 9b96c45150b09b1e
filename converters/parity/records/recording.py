"""Runs a source on the cases that a record will hold."""

from collections.abc import Iterator, Sequence

from ...core.errors import UnverifiedError
from ...core.options import Options
from ...core.progress import step
from ...core.signature import Signature, Source
from ..case import Case
from ..inputs.generator import GIVE_DATA, InputGenerator
from ..inputs.user_data import real_cases, real_inputs
from ..inputs.values import FURTHER_DISTRIBUTIONS, USUAL_DISTRIBUTIONS
from ..matching.pairs import detection_ids, rebound
from ..metric.rounding import JITTER, perturbed_runs
from ..metric.tensor_error import error_of, tolerance_of
from ..models import deadline
from ..models.model import Binding, ModelUnderTest
from ..models.opening import open_source
from ..tensor_ids import INNER, OUT
from ..verdict.error_stats import ErrorStats
from .file import Record

_AIMED_BYTES = 16 << 20


def record_cases(source: Source, signature: Signature, options: Options) -> tuple[Record, Sequence[str]]:
    """Returns a record of the user's cases followed by made-up ones, and notes on files left out."""
    with step("Recording"):
        return deadline.within(options.parity.timeout, lambda: _record_cases(source, signature, options))


def _record_cases(source: Source, signature: Signature, options: Options) -> tuple[Record, Sequence[str]]:
    model = open_source(source, signature, options)
    inner = {name for output in model.tensors(OUT) for name in model.graph.hidden_by(output, model.graph.writers)}
    model = rebound(
        model, model.bindings | {INNER + name: Binding(name) for name in sorted(inner - set(model.tensors(OUT)))}
    )
    detections = detection_ids(model)
    ids = [*model.ids(OUT), *model.ids(INNER)]
    label, batches, notes = real_inputs(options.examples, signature.inputs)
    generator = InputGenerator(model, signature.inputs, ids, example=batches[0] if batches else None)
    cases = list(real_cases(model, label, batches, ids))
    stats = ErrorStats(tolerance_of(options.parity), detections)
    for distributions in (USUAL_DISTRIBUTIONS, FURTHER_DISTRIBUTIONS):
        cases += [
            case for case in generator.cases(distributions) if _is_stable(model, case, tolerance_of(options.parity))
        ]
        for case in cases:
            stats.add(case, dict.fromkeys(ids, 0.0), {})
        if all(map(stats.varies, model.ids(OUT))):
            break
    if not any(map(stats.varies, ids)):
        why = "the source's results are constant, empty or unsteady" if cases else generator.obstacle
        raise UnverifiedError(f"A record would prove nothing: {why or 'the source is unsteady'}. {GIVE_DATA}.")
    cases += _aimed_cases(model, generator, tolerance_of(options.parity))
    return Record(model.description, cases, detections), notes


def _aimed_cases(model: ModelUnderTest, generator: InputGenerator, tolerance: float) -> Iterator[Case]:
    """Yields the cases for special values, sizes, tables and thresholds, as far as a record has room."""
    room = _AIMED_BYTES
    for case in generator.aimed_cases():
        size = sum(value.nbytes for value in (*case.inputs.values(), *case.expected.values()))
        if size <= room and _is_stable(model, case, tolerance):
            room -= size
            yield case


def _is_stable(model: ModelUnderTest, case: Case, tolerance: float) -> bool:
    """True if rounding does not matter on this case. A record cannot be run again to excuse it."""
    perturbed = perturbed_runs(model, case.inputs, case.expected, JITTER * tolerance, model.graph.steps)
    detections = detection_ids(model)
    return all(
        error_of(run[tensor_id], expected, are_detections=tensor_id in detections) <= tolerance / 2
        for run in perturbed
        for tensor_id, expected in case.expected.items()
    )
