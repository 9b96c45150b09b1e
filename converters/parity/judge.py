"""The verdict on whether a file computes what its source does."""

from ..errors import listed
from ..interface import Interface, Source, Written
from ..options import Options
from ..progress import step
from ..report import Verdict
from . import deadline
from .pairing import pair_by_origin
from .ports import Habits, Misfit, matched_side, narrowed, shown
from .runners import Declaring
from .sides import IN, OUT, name_of, source_side, target_runner, written_side
from .trial import Trial

_CHANNELS_FIRST_FORMATS = ("onnx", "caffe", "caffe2")


def judge(source: Source, interface: Interface, written: Written, options: Options) -> Verdict:
    """For a file that was just written. Raises UnverifiedError where nothing could be shown."""

    def work() -> Verdict:
        ours, theirs = source_side(source, interface, options), written_side(written, interface, options, source)
        pair_by_origin(ours, theirs, written.origins)
        assert isinstance(theirs.runner, Declaring)
        ports = narrowed(interface.inputs, theirs.runner.declared().inputs, theirs)
        return Trial(ours, theirs, interface, options, guesses=not written.origins).verdict(ports)

    with step("Checking parity"):
        return deadline.within(options.timeout, work)


def judge_other(
    source: Source, interface: Interface, target: Source, declared: Interface | None, options: Options
) -> Verdict:
    """For a file of unknown origin. `declared` is its interface, unless its runner can tell that."""
    with step("Checking parity"):
        return deadline.within(options.timeout, lambda: _judge_other(source, interface, target, declared, options))


def _judge_other(
    source: Source, interface: Interface, target: Source, declared: Interface | None, options: Options
) -> Verdict:
    ours, runner = source_side(source, interface, options), target_runner(target, options, source)
    if isinstance(runner, Declaring):
        declared = runner.declared()
    assert declared is not None
    changes_layout = (source.format in _CHANNELS_FIRST_FORMATS) != (target.format in _CHANNELS_FIRST_FORMATS)
    habits = Habits(changes_layout, is_cut=bool(options.outputs))
    try:
        theirs, notes = matched_side(runner, interface, declared, habits)
        ports = narrowed(interface.inputs, declared.inputs, theirs)
    except Misfit as error:
        return Verdict(False, ours.description, runner.description, options.tolerance, [], [], failure=str(error))
    verdict = Trial(ours, theirs, interface, options, guesses=True).verdict(ports)

    for port in ports:
        if port not in interface.inputs:
            notes.append(f"The target takes {port.name!r} only as {shown(port.dims or ())}.")
    if moved := [name_of(key) for key in (*theirs.keys(IN), *theirs.keys(OUT)) if theirs.places[key].perm]:
        notes.append(f"The target has {listed(moved)} in another layout.")
    verdict.notes = notes + verdict.notes
    return verdict
