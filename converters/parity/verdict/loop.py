"""Runs a target on case after case, and decides. The cases may come from a live source or from a record."""

from collections.abc import Iterable, Mapping, Sequence

from ...core.arrays import Array, Tensors
from ...core.errors import RejectedInputs, listed
from ...formats.runner import Trait
from ...reporting import Verdict
from ..case import Case, example_of
from ..matching.layouts import comparable
from ..metric.parts import PartScales
from ..metric.rounding import ROUNDING
from ..models.model import ModelUnderTest
from ..target_errors import error_at, run_case
from ..tensor_ids import INNER, name_of
from .constant_outputs import constant_by_design
from .error_stats import ErrorStats
from .optimized_run import optimized_failure


class VerdictLoop:
    """Holds each tensor to the tolerance, as a whole and part by part.

    The first failure decides. Later cases still run, to find the tolerance that would have passed. On its own the loop
    excuses nothing: that takes a source that can be run, and `Comparator` adds it.
    """

    def __init__(self, target: ModelUnderTest, checks: Mapping[str, Sequence[str]], verdict: Verdict) -> None:
        """`checks` has each output's id, with the inner tensors that are compared along with it."""
        self.target, self.checks, self._verdict = target, checks, verdict
        self._tolerance = verdict.tolerance
        self._stats = ErrorStats(verdict.tolerance, {key for key in checks if target.bindings[key].is_detections})
        self._parts: dict[str, PartScales] = {}
        self._first: Case | None = None
        self._typical: Case | None = None
        """The case for checks that need only one: the first stable one, or else the last."""
        self._is_typical_stable = False

    @property
    def compared(self) -> list[str]:
        """The ids of all outputs and of their inner tensors."""
        return list(dict.fromkeys([*self.checks, *(key for inner in self.checks.values() for key in inner)]))

    def run(self, cases: Iterable[Case]) -> Verdict:
        """Tries each case before it asks for the next. A pass counts only if nothing is `unproven`."""
        for case in cases:
            self._try(case)
        verdict, stats = self._verdict, self._stats
        if verdict.passed and self._typical is not None:
            self._check_finally(self._typical)
        if verdict.passed:
            verdict.notes += [
                f"{name_of(output)!r} was the same on every input. It shares its selection with outputs that vary."
                for output in self._constant_by_design()
            ]
        verdict.inputs = list(stats.labels)
        verdict.outputs = stats.differences(self.checks)
        verdict.inner = stats.differences(key for key in self.compared if key.startswith(INNER))
        if not verdict.passed and not verdict.failure:
            verdict.passing_tolerance = stats.passing_tolerance
        return verdict

    def unproven(self) -> list[str]:
        """Returns the outputs that stand in the way of a pass: so far they agree only as a wrong file's might."""
        if not self._verdict.passed:
            return []
        excused = self._constant_by_design()
        return [output for output in self._stats.unproven(self.checks, self._is_constant) if output not in excused]

    def _constant_by_design(self) -> list[str]:
        idle = [key for key in self._stats.unproven(self.checks, self._is_constant) if self._stats.has_numbers(key)]
        return constant_by_design(self.target, idle, list(filter(self._stats.varies, self.checks)))

    def _try(self, case: Case) -> None:
        try:
            self.target, actual = run_case(self.target, case, [key for key in self.compared if key in case.expected])
        except RejectedInputs as error:
            if case.is_mismatched:
                names = listed(map(name_of, case.inputs))
                self._note(f"The target rejects sizes that disagree among {names}, though the source takes some.")
            elif self._verdict.passed:
                self._fail_to_run(case, error)
            return
        self._check_types(case, actual)
        actual = {key: comparable(key, value, case.expected[key]) for key, value in actual.items()}
        if case.example_labels:
            self._judge_by_example(case, actual)
        else:
            self._judge(case, actual)

    def _judge_by_example(self, case: Case, actual: Tensors) -> None:
        """Judges each example's part of the results. If the batch affects those, tries each alone, and then all."""
        examples = [case.example(index, label) for index, label in case.example_labels]
        fits = all(actual[key].shape == case.expected[key].shape for key in actual)
        results = [example_of(actual, index) for index, _ in case.example_labels] if fits else []
        if fits and all(map(self._is_as_if_alone, examples, results)):
            for example, result in zip(examples, results, strict=True):
                self._judge(example, result)
        else:
            for example in examples:
                self._try(example)
            self._judge(case, actual)

    def _is_as_if_alone(self, example: Case, results: Tensors) -> bool:
        """True if the target's results on one example of a batch are right, or else the same as on it alone.

        A difference is traced on its example alone, so it must show there too.
        """
        if self._agree(results, example.expected, self._tolerance):
            return True
        try:
            return self._agree(self.target.compute(example.inputs, results), results, ROUNDING * self._tolerance)
        except RejectedInputs:
            return False

    def _agree(self, actual: Tensors, expected: Tensors, tolerance: float) -> bool:
        return all(error_at(self.target, key, actual[key], expected[key]) <= tolerance for key in actual)

    def _judge(self, case: Case, actual: Tensors) -> None:
        first = self._first = self._first or case
        whole = {
            key: error_at(self.target, key, value, case.expected[key], first.expected.get(key))
            for key, value in actual.items()
        }
        measured = {key: max(whole[key], self._part_error(case, key, value)) for key, value in actual.items()}
        self._consider_as_typical(case, whole)
        errors: Mapping[str, float] = measured
        if self._verdict.passed and max(measured.values(), default=0) > self._tolerance:
            errors = self._judge_excess(case, actual, whole, measured)
        self._stats.add(case, errors, measured)

    def _part_error(self, case: Case, tensor_id: str, actual: Array) -> float:
        binding = self.target.bindings[tensor_id]
        if binding.is_detections:
            return 0.0
        if tensor_id not in self._parts:
            graph = self.target.graph
            tail = graph.upstream([binding.tensor], lambda name: not _is_weighted(self.target, name))
            is_approximated = any(step.has(Trait.APPROXIMATED | Trait.SATURATES | Trait.GATED) for step in tail)
            self._parts[tensor_id] = PartScales(has_floor=is_approximated or not self._can_measure_noise(case))
        if not case.is_degenerate:
            self._parts[tensor_id].observe(case.expected[tensor_id])
        return self._parts[tensor_id].error(actual, case.expected[tensor_id])

    def _consider_as_typical(self, case: Case, errors: Mapping[str, float]) -> None:
        """Keeps the first stable case: one in which rounding played no part, and that is not all zeros."""
        is_injected = any(tensor_id.startswith(INNER) for tensor_id in case.inputs)
        if not self._is_typical_stable and not is_injected:
            self._typical = case
            self._is_typical_stable = max(errors.values()) <= ROUNDING * self._tolerance and not case.is_degenerate

    def _note(self, note: str) -> None:
        if note not in self._verdict.notes:
            self._verdict.notes.append(note)

    # What follows is all that a live source does better.

    def _is_constant(self, output: str) -> bool:
        return self.target.is_constant(output)

    def _can_measure_noise(self, case: Case) -> bool:
        return False

    def _check_types(self, case: Case, actual: Tensors) -> None:
        """A record's arrays may be of any type, so it checks none."""

    def _fail_to_run(self, case: Case, error: RejectedInputs) -> None:
        self._verdict.passed, self._verdict.failure = False, f"the target does not run on {case.label}: {error}"

    def _judge_excess(
        self, case: Case, actual: Tensors, whole: Mapping[str, float], measured: Mapping[str, float]
    ) -> Mapping[str, float]:
        """Fails the verdict unless rounding explains the errors. Returns them, less what it explains."""
        self._verdict.passed = False
        return measured

    def _check_finally(self, case: Case, source: ModelUnderTest | None = None) -> None:
        is_stable = self._is_typical_stable or source is None
        failure = optimized_failure(source, self.target, case, self._tolerance, is_stable=is_stable)
        self._verdict.passed, self._verdict.failure = failure is None, failure


def _is_weighted(model: ModelUnderTest, tensor: str) -> bool:
    step = model.graph.writers.get(tensor)
    return step is not None and step.has(Trait.WEIGHTED) and not step.has(Trait.GATED)
