"""Compares a target with a source that can be run."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from ...core.arrays import Tensors
from ...core.errors import RejectedInputs, UnverifiedError, listed
from ...core.options import Options, ParityOptions
from ...core.signature import Signature, TensorSpec
from ...reporting import Verdict
from ..case import Case
from ..diagnosis.cancellation import cancellation_runs
from ..diagnosis.locate import Finding, explain
from ..diagnosis.low_precision import LowPrecision
from ..diagnosis.non_finite import first_nan, has_nan
from ..diagnosis.trace import Trace
from ..inputs.generator import GIVE_DATA, InputGenerator
from ..inputs.user_data import real_cases, real_inputs
from ..inputs.values import FURTHER_DISTRIBUTIONS, USUAL_DISTRIBUTIONS
from ..matching.by_value import match_by_value
from ..matching.pairs import Matched
from ..metric.parts import PartScales
from ..metric.rounding import ROUNDING, noise_of
from ..metric.tensor_error import tolerance_of
from ..models.model import ModelUnderTest
from ..tensor_ids import OUT, name_of
from .inner_checks import injected_cases, inner_checks
from .loop import VerdictLoop

_HALF_PRECISION_TOLERANCE = 1e-2


class Comparator(VerdictLoop):
    """The verdict loop with a live source, which gives the cases and tells rounding from a fault."""

    def __init__(self, matched: Matched, signature: Signature, options: Options, *, guesses: bool) -> None:
        """With `guesses`, the inner tensors were matched by name, which their values may yet correct."""
        source, target = matched
        verdict = Verdict(True, source.description, target.description, _tolerance(signature, options.parity), [], [])
        super().__init__(target, inner_checks(source, target), verdict)
        self._source, self._options, self._guesses = source, options, guesses
        self._low_precision: LowPrecision | None = None
        self._unstable: set[str] = set()
        """The tensors that rounding moves too far to judge them, in some case."""
        self._excused: dict[tuple[str, str], list[str]] = {}
        """The labels of the cases in which tensors differ by rounding, by their names and the evidence."""

    def verdict(self, specs: Sequence[TensorSpec]) -> Verdict:
        """Runs the cases and returns the verdict. `specs` are the inputs that both models take."""
        verdict = self.run(self._cases(specs))
        for (names, reason), labels in self._excused.items():
            cases = labels[0] if len(labels) == 1 else f"{labels[0]} and {len(labels) - 1} more"
            verdict.notes.append(f"With {cases}, rounding alone moves {names}; {reason}.")
        if not verdict.passed and (advice := _advice_on_sizes(specs)):
            verdict.notes.append(advice.strip())
        return verdict

    def _cases(self, specs: Sequence[TensorSpec]) -> Iterator[Case]:
        """Yields the cases. Each is tried before the next is made, so its result decides whether more are needed."""
        ids = self.compared
        label, batches, notes = real_inputs(self._options.examples, specs)
        self._verdict.notes += notes
        generator = InputGenerator(self._source, specs, ids, self.target, example=batches[0] if batches else None)
        yield from real_cases(self._source, label, batches, ids)
        yield from generator.cases(USUAL_DISTRIBUTIONS)
        if generator.is_cheap or self.unproven():
            yield from generator.cases(FURTHER_DISTRIBUTIONS)
        if self._verdict.passed:
            yield from generator.aimed_cases()
            self._verdict.coverage = generator.coverage()
        if self._verdict.passed and self._typical is not None:
            yield from injected_cases(Matched(self._source, self.target), self.checks, self._typical, self._stats)
        if unproven := self.unproven():
            raise UnverifiedError(self._why_unproven(unproven, generator.obstacle) + _advice_on_sizes(specs))

    def _is_constant(self, output: str) -> bool:
        return self._source.is_constant(output)

    def _can_measure_noise(self, case: Case) -> bool:
        return max(case.inputs.values(), key=np.size, default=np.array(0)).dtype.kind == "f"

    def _check_types(self, case: Case, actual: Tensors) -> None:
        if not (
            self._verdict.passed and self._source.format.has_element_types and self.target.format.has_element_types
        ):
            return
        for output in filter(actual.__contains__, self.checks):
            ours, theirs = case.expected[output].dtype, actual[output].dtype
            if ours != theirs and {ours.kind, theirs.kind} <= set("biuf"):
                self._verdict.passed = False
                self._verdict.failure = (
                    f"the output {name_of(output)!r} is {ours} in the source but {theirs} in the target"
                )

    def _fail_to_run(self, case: Case, error: RejectedInputs) -> None:
        self._verdict.failure = f"the target does not run on {case.label}, though the source does: {error}"
        self._check_guesses(case)
        trace = self._trace(case)
        self._fail(trace, explain(trace, self._source.ids(OUT)))

    def _judge_excess(
        self, case: Case, actual: Tensors, whole: Mapping[str, float], measured: Mapping[str, float]
    ) -> Mapping[str, float]:
        self._check_guesses(case)
        errors = {key: measured[key] for key in self.compared if key in measured}
        failing = [key for key in errors if errors[key] > self._tolerance]
        if not failing:
            return errors
        if self._low_precision is None:
            self._low_precision = LowPrecision(self._source, case.inputs)
        if self._low_precision:
            trace = self._trace(case, self._parts)
            return self._settle(trace, self._low_precision.explain(trace, failing), errors, failing)
        if as_a_whole := [key for key in failing if whole[key] > self._tolerance]:
            trace = self._trace(case)
            errors = self._settle(trace, explain(trace, as_a_whole), errors, as_a_whole)
        if self._verdict.passed and (in_part := [key for key in failing if key not in as_a_whole]):
            errors |= self._judge_parts(case, {key: actual[key] for key in in_part}, whole)
        return errors

    def _settle(
        self, trace: Trace, finding: Finding, errors: dict[str, float], failing: Sequence[str]
    ) -> dict[str, float]:
        """Fails the verdict if there is a fault. Returns the errors, less what rounding explains."""
        if finding.fault is not None:
            self._fail(trace, finding)
            return errors
        reason = finding.reason if finding.errors else "it moves the source's own as far, so that was not judged"
        self._excused.setdefault((listed(map(name_of, failing), 3), reason), []).append(trace.case.label)
        if not finding.errors:
            self._unstable.update(failing)
        return {key: error for key, error in errors.items() if key not in failing} | finding.errors

    def _judge_parts(self, case: Case, actual: Tensors, whole: Mapping[str, float]) -> dict[str, float]:
        """Fails the verdict unless the small parts that differ are small because their terms cancel."""
        perturbed = cancellation_runs(self._source, case, list(actual), ROUNDING * self._tolerance)
        errors = {}
        for key, value in actual.items():
            noise = noise_of(case.expected[key], [run[key] for run in perturbed])
            errors[key] = max(whole[key], self._parts[key].error(value, case.expected[key], noise))
        if failing := [key for key in errors if errors[key] > self._tolerance]:
            trace = self._trace(case, self._parts)
            self._fail(trace, explain(trace, failing))
            names = listed(map(name_of, failing), 3)
            self._note(f"It is small values of {names} that differ. They are judged on their own scale.")
        return errors

    def _check_guesses(self, case: Case) -> None:
        """Stops comparing the tensors that differ only because they were matched wrongly, or are arranged otherwise."""
        if not self._guesses:
            return
        self._guesses, guessed = False, self.target.bindings
        self._source, self.target = match_by_value(self._source, self.target, case.inputs)
        kept = {
            key for key, found in self.target.bindings.items() if key in guessed and guessed[key].tensor == found.tensor
        }
        self.checks = {output: [key for key in inner if key in kept] for output, inner in self.checks.items()}

    def _trace(self, case: Case, parts: Mapping[str, PartScales] | None = None) -> Trace:
        return Trace(self._source, self.target, case, self._tolerance, parts, keeps_expected=bool(self._low_precision))

    def _fail(self, trace: Trace, finding: Finding) -> None:
        self._verdict.passed, self._verdict.fault, self._verdict.layers = False, finding.fault, trace.layers()

    def _check_finally(self, case: Case, source: ModelUnderTest | None = None) -> None:
        if self._options.parity.report:
            self._verdict.layers = Trace(self._source, self.target, case, self._tolerance, keeps_actual=False).layers()
        super()._check_finally(case, self._source)

    def _why_unproven(self, outputs: list[str], obstacle: str | None) -> str:
        names = listed(map(name_of, outputs))
        if not self._stats.labels:
            return f"Parity could not be checked: {obstacle}. {GIVE_DATA}, their shapes with --inputs, or --no-verify."
        if self._unstable.intersection(outputs):
            return (
                f"Parity could not be checked: rounding alone moves the source's {names} beyond the tolerance, "
                f"or it is random. {GIVE_DATA}, a wider --tolerance, or --no-verify."
            )
        case, where = self._first, ""
        if case is not None and any(has_nan(case.expected[output]) for output in outputs):
            step = first_nan(self._source, case.inputs, self._source.graph.steps)
            where = f" The source itself gives NaN, from {step.name} ({step.op}) on." if step else ""
        return (
            f"Parity could not be shown: the source's {names} is constant, empty or NaN on every input tried, "
            f"so a wrong file might agree too.{where} {GIVE_DATA}, other --outputs, or --no-verify."
        )


def _advice_on_sizes(specs: Sequence[TensorSpec]) -> str:
    """Returns a sentence if an image is declared as one pixel, which some files do in place of an open size."""
    for spec in specs:
        if spec.dims is not None and len(spec.dims) == 4 and (1, 1) in (spec.dims[1:3], spec.dims[2:]):
            return f" The input {spec.name!r} is declared as a single pixel: give its real size with --inputs."
    return ""


def _tolerance(signature: Signature, options: ParityOptions) -> float:
    """Returns the tolerance. The default is wider for half precision, which cannot express the usual one."""
    is_half = any(spec.dtype == np.float16 for spec in (*signature.inputs, *signature.outputs))
    return _HALF_PRECISION_TOLERANCE if is_half and options.tolerance is None else tolerance_of(options)
