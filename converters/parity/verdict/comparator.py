"""Runs a target on case after case, until it has been shown right or wrong."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from ...core.errors import RejectedInputs, UnverifiedError, listed
from ...core.options import Options, ParityOptions
from ...core.signature import Signature, TensorSpec
from ...reporting import Verdict
from ..case import Case
from ..diagnosis.locate import Finding, explain
from ..diagnosis.trace import Trace
from ..inputs.generator import GIVE_DATA, InputGenerator
from ..inputs.user_data import real_cases, real_inputs
from ..inputs.values import FURTHER_DISTRIBUTIONS, USUAL_DISTRIBUTIONS
from ..matching.by_name import match_by_name
from ..metric.rounding import ROUNDING
from ..metric.tensor_error import tolerance_of
from ..models.model import ModelUnderTest
from ..target_errors import errors_on
from ..tensor_ids import INNER, OUT, name_of
from .error_stats import ErrorStats
from .inner_checks import InnerChecks
from .optimized_run import optimized_failure

_HALF_PRECISION_TOLERANCE = 1e-2


class Comparator:
    """Compares a target with its source.

    The first fault decides. Later cases still run, to find the tolerance that would have passed.
    """

    def __init__(
        self, source: ModelUnderTest, target: ModelUnderTest, signature: Signature, options: Options, *, guesses: bool
    ) -> None:
        """With `guesses`, nothing is known of the target's inner tensors, and they are matched as well as may be."""
        if guesses:
            match_by_name(source, target)
        self._source, self._target, self._options = source, target, options
        self._tolerance = _tolerance(signature, options.parity)
        self._checks = InnerChecks(source, target, are_guessed=guesses)
        self._stats = ErrorStats(self._tolerance)
        self._verdict = Verdict(True, source.description, target.description, self._tolerance, [], [])
        self._first: Case | None = None
        self._typical: Case | None = None
        """The case for checks that need only one: the first stable one, or else the last."""
        self._is_typical_stable = False
        self._unstable: set[str] = set()
        """The tensors that rounding moves too far to judge them, in some case."""

    def verdict(self, specs: Sequence[TensorSpec]) -> Verdict:
        """Runs the cases and returns the verdict. `specs` are the inputs that both models take."""
        for case in self._cases(specs):
            self._try(case)
        verdict, stats = self._verdict, self._stats
        if verdict.passed and self._typical is not None:
            self._check_finally(self._typical)
        verdict.inputs = list(stats.labels)
        verdict.outputs = stats.differences(self._source.ids(OUT))
        verdict.inner = stats.differences(
            tensor_id for tensor_id in self._checks.compared if tensor_id.startswith(INNER)
        )
        if not verdict.passed and not verdict.failure:
            verdict.passing_tolerance = stats.passing_tolerance
        return verdict

    def _cases(self, specs: Sequence[TensorSpec]) -> Iterator[Case]:
        """Yields the cases. Each is tried before the next is made, so its result decides whether more are needed."""
        ids = self._checks.compared
        label, batches, notes = real_inputs(self._options.examples, specs)
        self._verdict.notes += notes
        generator = InputGenerator(self._source, specs, ids, self._target, example=batches[0] if batches else None)
        yield from real_cases(self._source, label, batches, ids)
        yield from generator.cases(USUAL_DISTRIBUTIONS)
        if generator.is_cheap or self._unproven():
            yield from generator.cases(FURTHER_DISTRIBUTIONS)
        if self._verdict.passed:
            yield from generator.aimed_cases()
            self._verdict.coverage = generator.coverage()
        if self._verdict.passed and self._typical is not None:
            yield from self._checks.injected_cases(self._typical, self._stats)
        if unproven := self._unproven():
            raise UnverifiedError(self._why_unproven(unproven, generator.obstacle))

    def _try(self, case: Case) -> None:
        self._first = self._first or case
        ids = [tensor_id for tensor_id in self._checks.compared if tensor_id in case.expected]
        try:
            errors = errors_on(self._target, case, ids, self._first)
        except RejectedInputs as error:
            if self._verdict.passed:
                self._verdict.failure = f"the target does not run on {case.label}, though the source does: {error}"
                self._checks.check_guesses(case.inputs)
                trace = self._trace(case)
                self._fail(trace, explain(trace, self._source.ids(OUT)))
            return
        self._consider_as_typical(case, errors)
        if self._verdict.passed and max(errors.values()) > self._tolerance:
            errors = self._investigated(case, errors)
        self._stats.add(case, errors)

    def _consider_as_typical(self, case: Case, errors: Mapping[str, float]) -> None:
        """Keeps the first stable case: one in which rounding played no part, and that is not all zeros."""
        is_injected = any(tensor_id.startswith(INNER) for tensor_id in case.inputs)
        if not self._is_typical_stable and not is_injected:
            is_all_zeros = not any(value.any() for value in case.inputs.values())
            self._typical = case
            self._is_typical_stable = max(errors.values()) <= ROUNDING * self._tolerance and not is_all_zeros

    def _investigated(self, case: Case, errors: dict[str, float]) -> dict[str, float]:
        """Fails the verdict if there is a fault. Returns the errors, less what rounding explains."""
        self._checks.check_guesses(case.inputs)
        agreeing = {tensor_id: error for tensor_id, error in errors.items() if error <= self._tolerance}
        failing = [
            tensor_id for tensor_id in self._checks.compared if tensor_id in errors and tensor_id not in agreeing
        ]
        if not failing:
            return agreeing
        trace = self._trace(case)
        finding = explain(trace, failing)
        if finding.fault is not None:
            self._fail(trace, finding)
            return errors
        names = listed(map(name_of, failing), 3)
        if finding.errors:
            note = f"With {case.label}, rounding alone moves {names}; from equal inner values on, the results agree."
        else:
            note = f"With {case.label}, {names} was not judged: rounding alone moves the source's own result as far."
            self._unstable.update(failing)
        if note not in self._verdict.notes:
            self._verdict.notes.append(note)
        return agreeing | finding.errors

    def _trace(self, case: Case) -> Trace:
        return Trace(self._source, self._target, case, self._tolerance)

    def _fail(self, trace: Trace, finding: Finding) -> None:
        self._verdict.passed, self._verdict.fault, self._verdict.layers = False, finding.fault, trace.layers()

    def _check_finally(self, case: Case) -> None:
        if self._options.parity.report:
            self._verdict.layers = self._trace(case).layers()
        failure = optimized_failure(
            self._source, self._target, case, self._tolerance, is_stable=self._is_typical_stable
        )
        self._verdict.passed, self._verdict.failure = failure is None, failure

    def _unproven(self) -> list[str]:
        """Returns the outputs that stand in the way of a pass."""
        if not self._verdict.passed:
            return []
        return self._stats.unproven(self._checks.by_output, self._source.is_constant)

    def _why_unproven(self, outputs: list[str], obstacle: str | None) -> str:
        names = listed(map(name_of, outputs))
        if not self._stats.labels:
            return f"Parity could not be checked: {obstacle}. {GIVE_DATA}, their shapes with --inputs, or --no-verify."
        if self._unstable.intersection(outputs):
            return (
                f"Parity could not be checked: rounding alone moves the source's {names} beyond the tolerance, "
                f"or it is random. {GIVE_DATA}, a wider --tolerance, or --no-verify."
            )
        return (
            f"Parity could not be shown: the source's {names} is constant, empty or NaN on every input tried, "
            f"so a wrong file might agree too. {GIVE_DATA}, other --outputs, or --no-verify."
        )


def _tolerance(signature: Signature, options: ParityOptions) -> float:
    """Returns the tolerance. The default is wider for half precision, which cannot express the usual one."""
    is_half = any(spec.dtype == np.float16 for spec in (*signature.inputs, *signature.outputs))
    return _HALF_PRECISION_TOLERANCE if is_half and options.tolerance is None else tolerance_of(options)
