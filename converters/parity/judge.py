"""The verdict on whether a file computes what its source does."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from ..arrays import Array
from ..errors import UnverifiedError, listed
from ..interface import Interface, Port, Source, Written
from ..options import Options
from ..progress import step
from ..report import Verdict
from . import deadline
from .compare import error_of
from .comparison import Comparison, nudged, settled
from .evidence import Evidence
from .inputs import GIVE_DATA, Case, Inventor, real_cases, real_inputs
from .locate import Investigation
from .pairing import pair_by_name, pair_by_origin, pair_by_value
from .ports import Habits, Misfit, matched_side, narrowed, shown
from .runners import Declaring, RejectedInputs, Shipping
from .sides import IN, INNER, OUT, TO_NCHW, TO_NHWC, Side, name_of, source_side, target_runner, written_side
from .values import FURTHER_STYLES, NOISE, USUAL_STYLES

_CHANNELS_FIRST_FORMATS = ("onnx", "caffe", "caffe2")


def judge(source: Source, interface: Interface, written: Written, options: Options) -> Verdict:
    """For a file that was just written. Raises UnverifiedError where nothing could be shown."""

    def work() -> Verdict:
        ours, theirs = source_side(source, interface, options), written_side(written, interface, options)
        pair_by_origin(ours, theirs, written.origins)
        assert isinstance(theirs.runner, Declaring)
        return _Trial(ours, theirs, interface, options).verdict(theirs.runner.declared().inputs)

    with step("Checking parity"):
        return deadline.within(options.timeout, work)


def judge_other(
    source: Source, interface: Interface, target: Source, declared: Interface | None, options: Options
) -> Verdict:
    """For a file of unknown origin. `declared` is its interface, unless its runner can tell that."""

    def work() -> Verdict:
        ours, runner = source_side(source, interface, options), target_runner(target, options)
        theirs = runner.declared() if isinstance(runner, Declaring) else declared
        assert theirs is not None
        changes_layout = (source.format in _CHANNELS_FIRST_FORMATS) != (target.format in _CHANNELS_FIRST_FORMATS)
        try:
            side, notes = matched_side(runner, interface, theirs, Habits(changes_layout, bool(options.outputs)))
        except Misfit as error:
            return Verdict(False, ours.description, runner.description, options.tolerance, [], [], failure=str(error))
        verdict = _Trial(ours, side, interface, options).verdict(theirs.inputs)
        moved = [name_of(key) for key in (*side.keys(IN), *side.keys(OUT)) if side.places[key].perm]
        verdict.notes[:0] = notes + ([f"The target has {listed(moved)} in another layout."] if moved else [])
        return verdict

    with step("Checking parity"):
        return deadline.within(options.timeout, work)


class _Trial:
    """Goes through cases until one shows a fault, or all have agreed."""

    def __init__(self, source: Side, target: Side, interface: Interface, options: Options) -> None:
        self.source, self.target, self.interface, self.options = source, target, interface, options
        self.may_pair_by_value = not target.keys(INNER)
        if self.may_pair_by_value:
            pair_by_name(source, target)
        tolerance = _tolerance(interface, options)
        self.comparison, self.evidence = Comparison(source, target, tolerance), Evidence(tolerance)
        self.guards = {key: self.comparison.guards(key) for key in source.keys(OUT)}
        self.keys = list(dict.fromkeys([*self.guards, *(key for keys in self.guards.values() for key in keys)]))
        self.result = Verdict(True, source.description, target.description, tolerance, [], [])
        self.calmest: tuple[float, Case] | None = None
        self.unstable: list[str] = []

    def verdict(self, declared: Sequence[Port]) -> Verdict:
        result = self.result
        try:
            ports = narrowed(self.interface.inputs, declared, self.target)
        except Misfit as error:
            return replace(result, passed=False, failure=str(error))
        fixed = [new for old, new in zip(self.interface.inputs, ports, strict=True) if old != new]
        result.notes += [f"The target takes {port.name!r} only as {shown(port.dims or ())}." for port in fixed]
        for case in self._cases(ports):
            self._judge(case)
        if result.passed:
            self._run_as_shipped()
        if result.passed and self.options.report and not result.layers and self.calmest:
            result.layers = Investigation(self.comparison, self.calmest[1]).layers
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
        if self.result.passed:
            yield from self._probes()
        if self.result.passed and (unshown := self._unshown()):
            raise UnverifiedError(self._why_not(unshown, inventor.obstacle))

    def _judge(self, case: Case) -> None:
        try:
            errors = self._errors(case)
        except RejectedInputs as error:
            if self.result.passed:
                self.result.passed = False
                self.result.failure = f"the target does not run on {case.label}, though the source does: {error}"
                self._investigate(case, list(self.guards))
            return
        failing = [key for key, error in errors.items() if error > self.comparison.tolerance]
        if failing and self.result.passed:
            kept = {key: error for key, error in errors.items() if key not in failing}
            errors = errors if (explained := self._investigate(case, failing)) is None else kept | explained
        elif not failing and case.given.keys() <= set(self.source.keys(IN)) and any(map(np.any, case.given.values())):
            worst = max(errors.values())
            self.calmest = (
                (worst, case) if self.calmest is None or self.calmest[0] > self.comparison.rounding else self.calmest
            )
        self.evidence.add(case, errors)

    def _errors(self, case: Case) -> dict[str, float]:
        if open_inputs := self.target.unsettled & case.given.keys():
            self._settle_inputs(case, open_inputs)
        keys = [key for key in case.wanted if key in self.keys]
        got = settled(self.target, self.target.compute(case.given, keys), case.wanted)
        return self.comparison.errors(got, case.wanted, keys)

    def _settle_inputs(self, case: Case, keys: set[str]) -> None:
        """Where shapes leave the inputs' layout open, it is the one in which the results agree best."""
        self.target.unsettled -= keys
        attempts = []
        for perm in (None, TO_NCHW, TO_NHWC):
            places = {
                key: place._replace(perm=perm) if key in keys else place for key, place in self.target.places.items()
            }
            side = replace(self.target, places=places, unsettled=set(self.target.unsettled))
            try:
                got = settled(side, side.compute(case.given, self.guards), case.wanted)
            except RejectedInputs:
                continue
            attempts.append((max(error_of(got[key], case.wanted[key]) for key in got), places))
        if attempts:
            best = min(attempts, key=lambda attempt: attempt[0])[1]
            self.target.places |= {key: best[key] for key in keys}

    def _investigate(self, case: Case, failing: list[str]) -> dict[str, float] | None:
        """The errors that remain of those which rounding explains. None if there is a fault."""
        if self.may_pair_by_value:
            self.may_pair_by_value = False
            named = {key: self.target.places[key].tensor for key in self.target.keys(INNER)}
            pair_by_value(self.source, self.target, case.given)
            refuted = {
                key for key in named if key not in self.target.places or self.target.places[key].tensor != named[key]
            }
            self.keys[:] = [key for key in self.keys if key not in refuted]
            if not (failing := [key for key in failing if key not in refuted]):
                return {}
        investigation = Investigation(self.comparison, case)
        finding = investigation.explain(failing)
        if finding.fault is not None or not self.result.passed:
            self.result.passed, self.result.fault, self.result.layers = False, finding.fault, investigation.layers
            return None
        names = listed(map(name_of, failing), 3)
        if finding.errors:
            note = f"With {case.label}, rounding alone moves {names}; from equal inner values on, the results agree."
        else:
            note = f"With {case.label}, {names} was not judged: rounding alone moves the source's own result as far."
            self.unstable += failing
        self.result.notes += [] if note in self.result.notes else [note]
        return finding.errors

    def _probes(self) -> Iterator[Case]:
        """An output that stayed saturated or empty is set moving from inside, so that its last layers are tried too."""
        if self.calmest is None:
            return
        base = self.calmest[1]
        for output, guards in self.guards.items():
            guards = [key for key in guards if key in self.keys and base.wanted[key].dtype.kind == "f"]
            if self.evidence.varies(output) or not guards:
                continue
            got, random = self.target.compute(base.given, guards), np.random.default_rng(0)
            tensors = {self.source.places[key].tensor: key for key in guards}
            inner: dict[str, Array] = {
                key: NOISE.draw(random, got[key].shape).astype(got[key].dtype)
                for tensor, key in tensors.items()
                if got[key].shape == base.wanted[key].shape and not self.source.flow.nearest(tensor, tensors)
            }
            try:
                wanted = self.source.compute(base.given | inner, [output])
            except RejectedInputs:
                continue
            yield Case(f"noise in place of {listed(map(name_of, inner), 3)}", base.given | inner, wanted)

    def _unshown(self) -> list[str]:
        """The outputs that have not been seen to agree in a way that a wrong file could not."""
        varying = {key for key, guards in self.guards.items() if any(map(self.evidence.varies, [key, *guards]))}
        return [
            key
            for key in self.guards
            if key not in self.evidence.errors
            or (key not in varying and not (varying and self.source.flow.is_constant(self.source.places[key].tensor)))
        ]

    def _why_not(self, unshown: list[str], obstacle: str | None) -> str:
        names = listed(map(name_of, unshown))
        if not self.evidence.labels:
            return f"Parity could not be checked: {obstacle}. {GIVE_DATA}, their shapes with --inputs, or --no-verify."
        if set(unshown) & set(self.unstable):
            return (
                f"Parity could not be checked: rounding alone moves the source's {names} beyond the tolerance, "
                f"or it is random. {GIVE_DATA}, a wider --tolerance, or --no-verify."
            )
        return (
            f"Parity could not be shown: the source's {names} is constant, empty or NaN on every input tried, "
            f"so a wrong file might agree too. {GIVE_DATA}, other --outputs, or --no-verify."
        )

    def _run_as_shipped(self) -> None:
        """So far the runtime's optimizer was off, lest it hide a fault. Users will have it on."""
        if not isinstance(runner := self.target.runner, Shipping) or self.calmest is None:
            return
        case, declared = self.calmest[1], {port.tensor for port in runner.declared().outputs}
        places = {key: place for key in self.guards if (place := self.target.places[key]).tensor in declared}
        try:
            got = runner.run_as_shipped(self.target.feeds(case.given), [place.tensor for place in places.values()])
        except RejectedInputs as error:
            self.result.passed, self.result.failure = False, f"the target fails under default settings: {error}"
            return
        restored = {key: place.restored(np.asarray(got[place.tensor])) for key, place in places.items()}
        errors = self.comparison.errors(restored, case.wanted, places)
        failing = [key for key, error in errors.items() if error > self.comparison.tolerance]
        if failing and self.comparison.is_continuous:
            rerun = self.source.compute(nudged(case.given, self.comparison.rounding)[0], failing)
            if wrong := [key for key in failing if errors[key] > 8 * error_of(rerun[key], case.wanted[key])]:
                self.result.passed = False
                self.result.failure = (
                    f"the file is right as written, but with the runtime's optimizer on, as it is by default, "
                    f"{name_of(wrong[0])!r} is off by {errors[wrong[0]]:.1e}"
                )


def _tolerance(interface: Interface, options: Options) -> float:
    """The default is finer than half precision can express."""
    is_half = any(port.dtype == np.float16 for port in (*interface.inputs, *interface.outputs))
    return 1e-2 if is_half and options.tolerance == Options().tolerance else options.tolerance
