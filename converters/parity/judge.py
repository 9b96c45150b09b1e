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
        ours, theirs = source_side(source, interface, options), written_side(written, interface, options)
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

    def work() -> Verdict:
        ours, runner = source_side(source, interface, options), target_runner(target, options)
        theirs = runner.declared() if isinstance(runner, Declaring) else declared
        assert theirs is not None
        changes_layout = (source.format in _CHANNELS_FIRST_FORMATS) != (target.format in _CHANNELS_FIRST_FORMATS)
        try:
            side, notes = matched_side(runner, interface, theirs, Habits(changes_layout, bool(options.outputs)))
            ports = narrowed(interface.inputs, theirs.inputs, side)
        except Misfit as error:
            return Verdict(False, ours.description, runner.description, options.tolerance, [], [], failure=str(error))
        verdict = Trial(ours, side, interface, options, guesses=True).verdict(ports)
        fixed = [port for port in ports if port not in interface.inputs]
        notes += [f"The target takes {port.name!r} only as {shown(port.dims or ())}." for port in fixed]
        moved = [name_of(key) for key in (*side.keys(IN), *side.keys(OUT)) if side.places[key].perm]
        verdict.notes[:0] = notes + ([f"The target has {listed(moved)} in another layout."] if moved else [])
        return verdict

    with step("Checking parity"):
        return deadline.within(options.timeout, work)
