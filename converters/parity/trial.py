"""Puts a target through case after case, until it has been shown right or wrong."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from ..core.errors import RejectedInputs, UnverifiedError, listed
from ..core.options import Options, ParityOptions
from ..core.signature import Signature, TensorSpec
from ..reporting import Verdict
from .comparison import errors_on
from .evidence import ErrorStats
from .guards import Guards
from .inputs import GIVE_DATA, Case, InputGenerator, real_cases, real_inputs
from .locate import Finding, explain
from .metric import tolerance_of
from .optimized_run import failure_as_shipped
from .pairing import pair_by_name
from .rounding import ROUNDING
from .sides import INNER, OUT, ModelUnderTest, name_of
from .trace import Trace
from .values import FURTHER_STYLES, USUAL_STYLES

_HALF_PRECISION_TOLERANCE = 1e-2


class Comparator:
    """The first fault decides. Later cases still run, to find the tolerance that would have passed."""

    def __init__(
        self, source: ModelUnderTest, target: ModelUnderTest, signature: Signature, options: Options, *, guesses: bool
    ) -> None:
        """With `guesses`, nothing is known of the target's inner tensors, and they are paired as well as may be."""
        if guesses:
            pair_by_name(source, target)
        self._source, self._target, self._options = source, target, options
        self._tolerance = _tolerance(signature, options.parity)
        self._guards = Guards(source, target, are_guessed=guesses)
        self._evidence = ErrorStats(self._tolerance)
        self._verdict = Verdict(True, source.description, target.description, self._tolerance, [], [])
        self._first: Case | None = None
        self._typical: Case | None = None
        """The case for checks that need only one: the first calm one, or else the last."""
        self._is_typical_calm = False
        self._unsteady: set[str] = set()
        """The keys that rounding moves too far to judge them, in some case."""

    def verdict(self, specs: Sequence[TensorSpec]) -> Verdict:
        """`specs` are the inputs that both sides take."""
        for case in self._cases(specs):
            self._try(case)
        verdict, evidence = self._verdict, self._evidence
        if verdict.passed and self._typical is not None:
            self._check_finally(self._typical)
        verdict.inputs = list(evidence.labels)
        verdict.outputs = evidence.differences(self._source.keys(OUT))
        verdict.inner = evidence.differences(key for key in self._guards.compared if key.startswith(INNER))
        if not verdict.passed and not verdict.failure:
            verdict.passing_tolerance = evidence.passing_tolerance
        return verdict

    def _cases(self, specs: Sequence[TensorSpec]) -> Iterator[Case]:
        """Each is tried before the next is made, so that what it showed decides whether more are needed."""
        keys = self._guards.compared
        label, batches, notes = real_inputs(self._options.examples, specs)
        self._verdict.notes += notes
        inventor = InputGenerator(self._source, specs, keys, self._target, example=batches[0] if batches else None)
        yield from real_cases(self._source, label, batches, keys)
        yield from inventor.cases(USUAL_STYLES)
        if inventor.is_cheap or self._unproven():
            yield from inventor.cases(FURTHER_STYLES)
        if self._verdict.passed and self._typical is not None:
            yield from self._guards.probes(self._typical, self._evidence)
        if unproven := self._unproven():
            raise UnverifiedError(self._why_unproven(unproven, inventor.obstacle))

    def _try(self, case: Case) -> None:
        self._first = self._first or case
        keys = [key for key in self._guards.compared if key in case.wanted]
        try:
            errors = errors_on(self._target, case, keys, self._first)
        except RejectedInputs as error:
            if self._verdict.passed:
                self._verdict.failure = f"the target does not run on {case.label}, though the source does: {error}"
                self._guards.check_guesses(case.given)
                trace = self._trace(case)
                self._fail(trace, explain(trace, self._source.keys(OUT)))
            return
        self._consider_as_typical(case, errors)
        if self._verdict.passed and max(errors.values()) > self._tolerance:
            errors = self._investigated(case, errors)
        self._evidence.add(case, errors)

    def _consider_as_typical(self, case: Case, errors: Mapping[str, float]) -> None:
        """A case is calm if rounding played no part in it, and not merely because it is all zeros."""
        is_probe = any(key.startswith(INNER) for key in case.given)
        if not self._is_typical_calm and not is_probe:
            is_all_zeros = not any(value.any() for value in case.given.values())
            self._typical = case
            self._is_typical_calm = max(errors.values()) <= ROUNDING * self._tolerance and not is_all_zeros

    def _investigated(self, case: Case, errors: dict[str, float]) -> dict[str, float]:
        """Fails the verdict if there is a fault. Returns the errors, less what rounding explains."""
        self._guards.check_guesses(case.given)
        agreeing = {key: error for key, error in errors.items() if error <= self._tolerance}
        failing = [key for key in self._guards.compared if key in errors and key not in agreeing]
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
            self._unsteady.update(failing)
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
        failure = failure_as_shipped(self._source, self._target, case, self._tolerance, is_calm=self._is_typical_calm)
        self._verdict.passed, self._verdict.failure = failure is None, failure

    def _unproven(self) -> list[str]:
        """The outputs that stand in the way of a pass."""
        if not self._verdict.passed:
            return []
        return self._evidence.unproven(self._guards.by_output, self._source.is_constant)

    def _why_unproven(self, outputs: list[str], obstacle: str | None) -> str:
        names = listed(map(name_of, outputs))
        if not self._evidence.labels:
            return f"Parity could not be checked: {obstacle}. {GIVE_DATA}, their shapes with --inputs, or --no-verify."
        if self._unsteady.intersection(outputs):
            return (
                f"Parity could not be checked: rounding alone moves the source's {names} beyond the tolerance, "
                f"or it is random. {GIVE_DATA}, a wider --tolerance, or --no-verify."
            )
        return (
            f"Parity could not be shown: the source's {names} is constant, empty or NaN on every input tried, "
            f"so a wrong file might agree too. {GIVE_DATA}, other --outputs, or --no-verify."
        )


def _tolerance(signature: Signature, options: ParityOptions) -> float:
    """The default is finer than half precision can express."""
    is_half = any(spec.dtype == np.float16 for spec in (*signature.inputs, *signature.outputs))
    return _HALF_PRECISION_TOLERANCE if is_half and options.tolerance is None else tolerance_of(options)
