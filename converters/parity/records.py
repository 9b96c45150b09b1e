"""Records: inputs, and what a source made of them, to judge a file by without the source.

An .npz holds `in/<name>` and `out/<name>`. Further cases have the same keys under `case<number>/`, and any case may
have `inner/<tensor>` and a `label`. Other keys are ignored, so a later release can add some; it raises `version` only
if older ones would misread the file.
"""

import re
import zipfile
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from ..arrays import Array
from ..datasets import fits, stored_columns
from ..errors import InputError, UnverifiedError, listed
from ..interface import Interface, Port, Source, Written
from ..options import Options
from ..progress import step
from ..report import Verdict
from . import deadline
from .compare import error_of
from .comparison import errors_on
from .evidence import Evidence
from .guards import hidden_keys
from .inputs import GIVE_DATA, Case, Inventor, real_cases, real_inputs
from .ports import Habits, Misfit, matched_side, shown
from .rounding import JITTER, nudged_runs
from .runners import Declaring, RejectedInputs, open_runner
from .shipping import as_shipped
from .sides import IN, INNER, OUT, Place, Side, name_of, source_side, target_runner, unkeyed
from .values import FURTHER_STYLES, USUAL_STYLES

_VERSION = 1
_KEY = re.compile(r"(case\d+/)?((?:in|out|inner)/.*|label)", re.DOTALL)


def record_cases(source: Source, interface: Interface, options: Options) -> tuple[str, list[Case]]:
    """What ran the source, and the user's cases followed by made-up ones."""

    def work() -> tuple[str, list[Case]]:
        side = source_side(source, interface, options)
        inner = {name for output in side.tensors(OUT) for name in side.flow.hidden_by(output, side.flow.writers)}
        side.places |= {INNER + name: Place(name) for name in sorted(inner - set(side.tensors(OUT)))}
        keys, evidence = [*side.keys(OUT), *side.keys(INNER)], Evidence(options.tolerance)
        label, batches = real_inputs(options.data, interface.inputs)
        inventor = Inventor(side, interface.inputs, keys, example=batches[0] if batches else None)
        cases = list(real_cases(side, label, batches, keys))
        for styles in (USUAL_STYLES, FURTHER_STYLES):
            if styles is USUAL_STYLES or not all(map(evidence.varies, side.keys(OUT))):
                cases += [case for case in inventor.cases(styles) if _is_steady(side, case, options.tolerance)]
            for case in cases:
                evidence.add(case, dict.fromkeys(keys, 0.0))
        if not any(map(evidence.varies, keys)):
            why = "the source's results are constant, empty or unsteady" if cases else inventor.obstacle
            raise UnverifiedError(f"A record would prove nothing: {why or 'the source is unsteady'}. {GIVE_DATA}.")
        return side.description, cases

    with step("Recording"):
        return deadline.within(options.timeout, work)


def _is_steady(side: Side, case: Case, tolerance: float) -> bool:
    """A record cannot be run again to excuse rounding, so it keeps no made-up case on which rounding matters."""
    nudged = nudged_runs(side, case.given, case.wanted, JITTER * tolerance, side.flow.steps)
    return all(error_of(run[key], wanted) <= tolerance / 2 for run in nudged for key, wanted in case.wanted.items())


def write_record(path: Path, reference: str, cases: Sequence[Case]) -> None:
    arrays = {"version": np.array(_VERSION), "reference": np.array(reference)}
    for number, case in enumerate(cases):
        entries = {**case.given, **case.wanted, "label": np.array(case.label)}
        arrays |= {f"case{number}/{key}" if number else key: value for key, value in entries.items()}
    with zipfile.ZipFile(path, "w") as archive:  # unlike numpy.savez, this stores no time
        for key, value in arrays.items():
            member = zipfile.ZipInfo(f"{key}.npy")
            member.compress_type = zipfile.ZIP_DEFLATED
            with archive.open(member, "w", force_zip64=True) as file:
                np.lib.format.write_array(file, value.astype(str) if value.dtype.hasobject else value)


def read_record(path: Path) -> tuple[str, list[Case]]:
    columns = stored_columns(path)
    if "version" in columns and not np.array_equal(columns["version"].whole(), _VERSION):
        raise InputError(f"{path}: this record is from a newer release. Upgrade modelport, or record it again.")
    groups: dict[str, dict[str, Array]] = {"": {}}
    for key, column in columns.items():
        if match := _KEY.fullmatch(key):
            groups.setdefault(match[1] or "", {})[match[2]] = column.whole()
    cases = []
    for arrays in groups.values():
        label = str(arrays.pop("label", path.name))
        given = {key: value for key, value in arrays.items() if key.startswith(IN)}
        cases.append(Case(label, given, {key: arrays[key] for key in arrays if key not in given}, is_real=True))
        if not unkeyed(OUT, arrays) or not given or arrays.keys() != groups[""].keys():
            raise InputError(
                f"{path}: a record needs arrays named in/<input> and out/<output>; see `modelport record`."
            )
    made_by = f" of {columns['reference'].whole()}" if "reference" in columns else ""
    return f"the record {path.name}{made_by}", cases


def judge_record(path: Path, written: Written, options: Options, declared: Interface | None = None) -> Verdict:
    """`declared` is the model's interface where it is read as a source, with its cuts and pins."""

    def work() -> Verdict:
        reference, cases = read_record(Path(path))
        runner = (open_runner if declared else target_runner)(written.files, options)
        theirs = declared or (runner.declared() if isinstance(runner, Declaring) else None)
        assert theirs is not None
        verdict = Verdict(False, reference, runner.description, options.tolerance, [], [])
        habits = Habits(changes_layout=bool(written.channels_first), is_cut=bool(options.outputs))
        try:
            side, verdict.notes = matched_side(runner, _interface(cases), theirs, habits)
        except Misfit as error:
            return replace(verdict, failure=str(error))
        side.preprocessing = theirs.preprocessing
        return _judge_cases(side, theirs.inputs, cases, verdict)

    with step("Checking parity"):
        return deadline.within(options.timeout, work)


def _interface(cases: Sequence[Case]) -> Interface:
    inputs, outputs = (
        [Port(name, name, value.dtype, value.shape) for name, value in unkeyed(kind, tensors).items()]
        for kind, tensors in ((IN, cases[0].given), (OUT, cases[0].wanted))
    )
    return Interface(inputs, outputs)


def _judge_cases(side: Side, inputs: Sequence[Port], cases: Sequence[Case], verdict: Verdict) -> Verdict:
    outputs = side.keys(OUT)
    side.places |= {
        key: Place(name_of(key))
        for key in cases[0].wanted
        if key.startswith(INNER) and name_of(key) in side.flow.writers
    }
    guards = list(dict.fromkeys(key for output in outputs for key in hidden_keys(side, output)))
    keys = [*outputs, *guards]
    side.unsettled.update(guards)
    evidence = Evidence(verdict.tolerance)
    if not (fitting := [part for case in cases for part in _fitting(side, inputs, case)]):
        takes = ", ".join(f"{port.name!r} as {shown(port.dims or ())}" for port in inputs)
        raise UnverifiedError(f"No recorded input fits the target, which takes {takes}. Record again with --inputs.")
    try:
        for case in fitting:
            evidence.add(case, errors_on(side, case, keys))
        as_shipped(side, case.given)
    except RejectedInputs as error:
        verdict.failure = f"the target does not run on {case.label}: {error}"
    verdict.inputs, verdict.outputs = list(evidence.labels), evidence.differences(outputs)
    verdict.inner = evidence.differences(guards)
    verdict.passed = not verdict.failure and max(evidence.errors.values()) <= verdict.tolerance
    if not verdict.passed:
        verdict.passing_tolerance = None if verdict.failure else evidence.passing_tolerance
    elif not any(map(evidence.varies, keys)):
        names = listed(map(name_of, outputs))
        raise UnverifiedError(
            f"The recorded {names} is constant or empty, so a wrong file might agree too. Record again with --data."
        )
    return verdict


def _fitting(side: Side, inputs: Sequence[Port], case: Case) -> Iterator[Case]:
    """The case if the target takes its shapes, or else its examples one by one if it takes those."""

    def is_taken(candidate: Case) -> bool:
        dims = {port.tensor: port.dims for port in inputs}
        places = {key: side.places[key] for key in candidate.given if key in side.places}
        return all(fits(place.stored(candidate.given[key]).shape, dims[place.tensor]) for key, place in places.items())

    lengths = {value.shape[:1] for value in (*case.given.values(), *case.wanted.values())}
    if is_taken(case):
        yield case
    elif len(lengths) == 1 and (length := lengths.pop()):
        for row in range(length[0]):
            given, wanted = (
                {key: value[row : row + 1] for key, value in part.items()} for part in (case.given, case.wanted)
            )
            yield from filter(is_taken, [case._replace(given=given, wanted=wanted)])
