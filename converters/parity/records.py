"""Records what a source computes, and judges a file by such a record when the source is not at hand."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from ..core.errors import RejectedInputs, UnverifiedError, listed
from ..core.options import Options
from ..core.progress import step
from ..core.signature import Signature, Source, TensorSpec, WrittenModel
from ..data.datasets import fits
from ..formats.access import open_runner
from ..formats.registry import format_of
from ..formats.runner import DeclaringRunner
from ..reporting import Verdict
from . import deadline
from .comparison import error_at, errors_on
from .evidence import ErrorStats
from .guards import hidden_keys
from .inputs import GIVE_DATA, Case, InputGenerator, real_cases, real_inputs
from .metric import error_of, tolerance_of
from .optimized_run import as_shipped
from .record_file import read_record
from .rounding import JITTER, nudged_runs
from .sides import IN, INNER, OUT, ModelUnderTest, Place, name_of, source_side, unkeyed
from .signatures import Habits, Misfit, matched_side, shown
from .values import FURTHER_STYLES, USUAL_STYLES


def record_cases(source: Source, signature: Signature, options: Options) -> tuple[str, list[Case], Sequence[str]]:
    """What ran the source, the user's cases followed by made-up ones, and notes on files left out."""
    with step("Recording"):
        return deadline.within(options.parity.timeout, lambda: _record_cases(source, signature, options))


def _record_cases(source: Source, signature: Signature, options: Options) -> tuple[str, list[Case], Sequence[str]]:
    side = source_side(source, signature, options)
    guards = {name for output in side.tensors(OUT) for name in side.flow.hidden_by(output, side.flow.writers)}
    side.places |= {INNER + name: Place(name) for name in sorted(guards - set(side.tensors(OUT)))}
    keys = [*side.keys(OUT), *side.keys(INNER)]
    label, batches, notes = real_inputs(options.examples, signature.inputs)
    inventor = InputGenerator(side, signature.inputs, keys, example=batches[0] if batches else None)
    cases = list(real_cases(side, label, batches, keys))
    evidence = ErrorStats(tolerance_of(options.parity))
    for styles in (USUAL_STYLES, FURTHER_STYLES):
        cases += [case for case in inventor.cases(styles) if _is_steady(side, case, tolerance_of(options.parity))]
        for case in cases:
            evidence.add(case, dict.fromkeys(keys, 0.0))
        if all(map(evidence.varies, side.keys(OUT))):
            break
    if not any(map(evidence.varies, keys)):
        why = "the source's results are constant, empty or unsteady" if cases else inventor.obstacle
        raise UnverifiedError(f"A record would prove nothing: {why or 'the source is unsteady'}. {GIVE_DATA}.")
    return side.description, cases, notes


def _is_steady(side: ModelUnderTest, case: Case, tolerance: float) -> bool:
    """A record cannot be run again to excuse rounding, so it keeps no made-up case on which rounding matters."""
    nudged = nudged_runs(side, case.given, case.wanted, JITTER * tolerance, side.flow.steps)
    return all(error_of(run[key], wanted) <= tolerance / 2 for run in nudged for key, wanted in case.wanted.items())


def judge_record(path: Path, written: WrittenModel, options: Options, declared: Signature | None = None) -> Verdict:
    """`declared` is the model's interface where it is read as a source, with its cuts and pins."""

    def work() -> Verdict:
        reference, cases = read_record(Path(path))
        runner = open_runner(written.files, options.reading, options.parity.reference_python)
        theirs = declared or (runner.declared() if isinstance(runner, DeclaringRunner) else None)
        assert theirs is not None
        verdict = Verdict(False, reference, runner.description, tolerance_of(options.parity), [], [])
        habits = Habits(changes_layout=bool(written.channels_first), is_cut=bool(options.reading.outputs))
        try:
            side, verdict.notes = matched_side(format_of(written.files), runner, _signature(cases), theirs, habits)
        except Misfit as error:
            return replace(verdict, failure=str(error))
        side.preprocessing = theirs.preprocessing
        return _judge_cases(side, theirs.inputs, cases, verdict)

    with step("Checking parity"):
        return deadline.within(options.parity.timeout, work)


def _signature(cases: Sequence[Case]) -> Signature:
    inputs, outputs = (
        [TensorSpec(name, name, value.dtype, value.shape) for name, value in unkeyed(kind, tensors).items()]
        for kind, tensors in ((IN, cases[0].given), (OUT, cases[0].wanted))
    )
    return Signature(inputs, outputs)


def _judge_cases(
    side: ModelUnderTest, inputs: Sequence[TensorSpec], cases: Sequence[Case], verdict: Verdict
) -> Verdict:
    outputs = side.keys(OUT)
    side.places |= {
        key: Place(name_of(key))
        for key in cases[0].wanted
        if key.startswith(INNER) and name_of(key) in side.flow.writers
    }
    guards_by_output = {output: hidden_keys(side, output) for output in outputs}
    guards = list(dict.fromkeys(key for keys in guards_by_output.values() for key in keys))
    keys = [*outputs, *guards]
    side.unsettled.update(guards)
    evidence = ErrorStats(verdict.tolerance)
    if not (fitting := [part for case in cases for part in _fitting(side, inputs, case)]):
        takes = ", ".join(f"{spec.name!r} as {shown(spec.dims or ())}" for spec in inputs)
        raise UnverifiedError(f"No recorded input fits the target, which takes {takes}. Record again with --inputs.")
    try:
        for case in fitting:
            evidence.add(case, errors_on(side, case, keys, fitting[0]))
        case = fitting[0]
        shipped = as_shipped(side, case.given)
        evidence.worsen({key: error_at(side, key, value, case.wanted[key]) for key, value in shipped.items()})
    except RejectedInputs as error:
        verdict.failure = f"the target does not run on {case.label}: {error}"
    verdict.inputs, verdict.outputs = list(evidence.labels), evidence.differences(outputs)
    verdict.inner = evidence.differences(guards)
    verdict.passed = not verdict.failure and max(evidence.errors.values()) <= verdict.tolerance
    if not verdict.passed:
        verdict.passing_tolerance = None if verdict.failure else evidence.passing_tolerance
    elif unproven := evidence.unproven(guards_by_output, side.is_constant):
        names = listed(map(name_of, unproven))
        raise UnverifiedError(
            f"The recorded {names} is constant or empty, so a wrong file might agree too. Record again with --data."
        )
    return verdict


def _fitting(side: ModelUnderTest, inputs: Sequence[TensorSpec], case: Case) -> Iterator[Case]:
    """The case if the target takes its shapes, or else its examples one by one if it takes those."""

    def is_taken(candidate: Case) -> bool:
        dims = {spec.tensor: spec.dims for spec in inputs}
        places = {key: side.places[key] for key in candidate.given if key in side.places}
        return all(fits(place.stored(candidate.given[key]).shape, dims[place.tensor]) for key, place in places.items())

    if is_taken(case):
        yield case
    else:
        yield from filter(is_taken, _examples(case))


def _examples(case: Case) -> Iterator[Case]:
    """A case for each row, if all its tensors have equally many."""
    first_axes = {value.shape[:1] for value in (*case.given.values(), *case.wanted.values())}
    if len(first_axes) > 1 or () in first_axes:
        return
    for row in range(first_axes.pop()[0]):
        given = {key: value[row : row + 1] for key, value in case.given.items()}
        wanted = {key: value[row : row + 1] for key, value in case.wanted.items()}
        yield case._replace(given=given, wanted=wanted)
