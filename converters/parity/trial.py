"""Puts a target through case after case, until it has been shown right or wrong."""

from collections.abc import Iterator, Sequence

import numpy as np

from ..errors import UnverifiedError, listed
from ..interface import Interface, Port
from ..options import Options
from ..report import Verdict
from .comparison import as_shipped, error_at, errors_on, guards_of, is_continuous
from .evidence import Evidence
from .inputs import GIVE_DATA, Case, Inventor, real_cases, real_inputs
from .locate import Investigation
from .pairing import pair_by_name, pair_by_value
from .rounding import ROUNDING, is_noise, reruns
from .runners import RejectedInputs
from .sides import INNER, OUT, Side, name_of
from .values import FURTHER_STYLES, NOISE, USUAL_STYLES

_HALF_PRECISION_TOLERANCE = 1e-2


class Trial:
    def __init__(self, source: Side, target: Side, interface: Interface, options: Options, *, guesses: bool) -> None:
        """With `guesses`, nothing is known of the target's inner tensors, and they are paired as well as may be."""
        self.source, self.target, self.options = source, target, options
        self.are_pairs_guessed = guesses
        if guesses:
            pair_by_name(source, target)
        self.guards = {output: guards_of(source, target, output) for output in source.keys(OUT)}
        """For each output, the inner tensors that are compared with it."""
        self.keys = list(dict.fromkeys([*self.guards, *(key for keys in self.guards.values() for key in keys)]))
        self.tolerance = _tolerance(interface, options)
        self.rounding = ROUNDING * self.tolerance
        self.evidence = Evidence(self.tolerance)
        self.result = Verdict(True, source.description, target.description, self.tolerance, [], [])
        self.witness: Case | None = None
        """The first case in which rounding played no part, or else the last."""
        self.is_witness_calm = False
        self.unstable: set[str] = set()

    def verdict(self, ports: Sequence[Port]) -> Verdict:
        """`ports` are the inputs that both sides take."""
        result = self.result
        for case in self._cases(ports):
            self._judge(case)
        if result.passed and self.witness is not None:
            if self.options.report:
                result.layers = Investigation(self.source, self.target, self.witness, self.tolerance).layers
            result.failure = self._failure_as_shipped(self.witness)
            result.passed = result.failure is None
        result.inputs = list(self.evidence.labels)
        result.outputs = self.evidence.differences(self.guards)
        result.inner = self.evidence.differences(key for key in self.keys if key.startswith(INNER))
        if not result.passed and not result.failure:
            result.passing_tolerance = self.evidence.passing_tolerance
        return result

    def _cases(self, ports: Sequence[Port]) -> Iterator[Case]:
        label, batches = real_inputs(self.options.data, ports) if self.options.data is not None else ("", [])
        inventor = Inventor(self.source, ports, self.keys, self.target, batches[0] if batches else None)
        yield from real_cases(self.source, label, batches, self.keys)
        yield from inventor.cases(USUAL_STYLES)
        if inventor.is_cheap or (self.result.passed and self._unshown()):
            yield from inventor.cases(FURTHER_STYLES)
        if self.result.passed and self.witness is not None:
            yield from self._probes(self.witness)
        if self.result.passed and (unshown := self._unshown()):
            raise UnverifiedError(self._why_not(unshown, inventor.obstacle))

    def _judge(self, case: Case) -> None:
        try:
            errors = errors_on(self.target, case, [key for key in self.keys if key in case.wanted])
        except RejectedInputs as error:
            if self.result.passed:
                self.result.passed = False
                self.result.failure = f"the target does not run on {case.label}, though the source does: {error}"
                self._investigate(case, list(self.guards))
            return
        if not self.is_witness_calm and not any(key.startswith(INNER) for key in case.given):
            is_all_zeros = not any(map(np.any, case.given.values()))
            self.witness, self.is_witness_calm = case, max(errors.values()) <= self.rounding and not is_all_zeros
        failing = [key for key, error in errors.items() if error > self.tolerance]
        if failing and self.result.passed and (explained := self._investigate(case, failing)) is not None:
            errors = {key: error for key, error in errors.items() if key not in failing} | explained
        self.evidence.add(case, errors)

    def _investigate(self, case: Case, failing: list[str]) -> dict[str, float] | None:
        """The errors that remain of those which rounding explains. None if there is a fault."""
        if self.are_pairs_guessed:
            self._check_pairs(case)
            if not (failing := [key for key in failing if key in self.keys]):
                return {}
        investigation = Investigation(self.source, self.target, case, self.tolerance)
        finding = investigation.explain(failing)
        if finding.fault is not None or not self.result.passed:
            self.result.passed, self.result.fault, self.result.layers = False, finding.fault, investigation.layers
            return None
        names = listed(map(name_of, failing), 3)
        if finding.errors:
            note = f"With {case.label}, rounding alone moves {names}; from equal inner values on, the results agree."
        else:
            note = f"With {case.label}, {names} was not judged: rounding alone moves the source's own result as far."
            self.unstable.update(failing)
        self.result.notes += [] if note in self.result.notes else [note]
        return finding.errors

    def _check_pairs(self, case: Case) -> None:
        """Drops the guards that differ only because the guess was wrong, or the other tool arranges them otherwise."""
        before = {key: self.target.places[key].tensor for key in self.keys}
        pair_by_value(self.source, self.target, case.given)
        after = {key: place.tensor for key, place in self.target.places.items()}
        self.keys[:] = [key for key in before if after.get(key) == before[key]]  # in place: the inventor has it too
        self.guards = {output: [key for key in keys if key in self.keys] for output, keys in self.guards.items()}
        self.are_pairs_guessed = False

    def _probes(self, base: Case) -> Iterator[Case]:
        """An output that stayed saturated or empty is set moving from inside, so that its last layers are tried too."""
        random = np.random.default_rng(0)
        for output in list(self.guards):
            tensors = self.source.keys_by_tensor(self.guards[output])
            first = [key for tensor, key in tensors.items() if not self.source.flow.nearest(tensor, tensors)]
            if self.evidence.varies(output) or not first:
                continue
            inner = {
                key: NOISE.draw(random, value.shape).astype(value.dtype)
                for key, value in self.target.compute(base.given, first).items()
                if value.dtype.kind == "f" and value.shape == base.wanted[key].shape and self.evidence.varies(key)
            }
            try:
                wanted = self.source.compute(base.given | inner, [output])
            except RejectedInputs:
                continue
            if inner:
                yield Case(f"noise in place of {listed(map(name_of, inner), 3)}", base.given | inner, wanted)

    def _unshown(self) -> list[str]:
        """The outputs that have not been seen to agree in a way that a wrong file could not."""
        judged = [key for key in self.guards if key in self.evidence.errors]
        varying = [key for key in judged if any(map(self.evidence.varies, [key, *self.guards[key]]))]
        constant = [key for key in judged if varying and self.source.is_constant(key)]
        return [key for key in self.guards if key not in (*varying, *constant)]

    def _why_not(self, unshown: list[str], obstacle: str | None) -> str:
        names = listed(map(name_of, unshown))
        if not self.evidence.labels:
            return f"Parity could not be checked: {obstacle}. {GIVE_DATA}, their shapes with --inputs, or --no-verify."
        if self.unstable.intersection(unshown):
            return (
                f"Parity could not be checked: rounding alone moves the source's {names} beyond the tolerance, "
                f"or it is random. {GIVE_DATA}, a wider --tolerance, or --no-verify."
            )
        return (
            f"Parity could not be shown: the source's {names} is constant, empty or NaN on every input tried, "
            f"so a wrong file might agree too. {GIVE_DATA}, other --outputs, or --no-verify."
        )

    def _failure_as_shipped(self, case: Case) -> str | None:
        """So far the runtime's optimizer was off, lest it hide a fault. Users will have it on."""
        try:
            got = as_shipped(self.target, case.given)
        except RejectedInputs as error:
            return f"the target fails under its runtime's default settings: {error}"
        errors = {key: error_at(self.target, key, value, case.wanted[key]) for key, value in got.items()}
        failing = [
            key
            for key, error in errors.items()
            if error > self.tolerance and self.is_witness_calm and is_continuous(self.target.span(key, ()))
        ]
        nudged = reruns(self.source, case.given, failing, self.rounding, self.source.flow.steps)
        for key in failing:
            if not is_noise(got[key], case.wanted[key], [run[key] for run in nudged]):
                return f"with the optimizer on, as it is by default, {name_of(key)!r} is off by {errors[key]:.1e}"
        return None


def _tolerance(interface: Interface, options: Options) -> float:
    """The default is finer than half precision can express."""
    is_half = any(port.dtype == np.float16 for port in (*interface.inputs, *interface.outputs))
    return _HALF_PRECISION_TOLERANCE if is_half and options.tolerance == Options().tolerance else options.tolerance
