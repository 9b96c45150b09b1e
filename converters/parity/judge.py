"""The verdict on whether a file computes what its source does."""

from ..core.errors import listed
from ..core.options import Options
from ..core.progress import step
from ..core.signature import Signature, Source, WrittenModel
from ..formats.runner import DeclaringRunner
from ..reporting.report import Verdict
from . import deadline
from .pairing import pair_by_origin
from .sides import IN, OUT, name_of, source_side, target_runner, written_side
from .signatures import Habits, Misfit, matched_side, narrowed, shown
from .trial import Comparator

_CHANNELS_FIRST_FORMATS = ("onnx", "caffe", "caffe2")


def judge(source: Source, signature: Signature, written: WrittenModel, options: Options) -> Verdict:
    """For a file that was just written. Raises UnverifiedError where nothing could be shown."""

    def work() -> Verdict:
        ours, theirs = source_side(source, signature, options), written_side(written, signature, options, source)
        pair_by_origin(ours, theirs, written.origins)
        assert isinstance(theirs.runner, DeclaringRunner)
        specs = narrowed(signature.inputs, theirs.runner.declared().inputs, theirs)
        return Comparator(ours, theirs, signature, options, guesses=not written.origins).verdict(specs)

    with step("Checking parity"):
        return deadline.within(options.timeout, work)


def judge_other(
    source: Source, signature: Signature, target: Source, declared: Signature | None, options: Options
) -> Verdict:
    """For a file of unknown origin. `declared` is its interface, unless its runner can tell that."""
    with step("Checking parity"):
        return deadline.within(options.timeout, lambda: _judge_other(source, signature, target, declared, options))


def _judge_other(
    source: Source, signature: Signature, target: Source, declared: Signature | None, options: Options
) -> Verdict:
    ours, runner = source_side(source, signature, options), target_runner(target, options, source)
    if isinstance(runner, DeclaringRunner):
        declared = runner.declared()
    assert declared is not None
    changes_layout = (source.format in _CHANNELS_FIRST_FORMATS) != (target.format in _CHANNELS_FIRST_FORMATS)
    habits = Habits(changes_layout, is_cut=bool(options.outputs))
    try:
        theirs, notes = matched_side(runner, signature, declared, habits)
        specs = narrowed(signature.inputs, declared.inputs, theirs)
    except Misfit as error:
        return Verdict(False, ours.description, runner.description, options.tolerance, [], [], failure=str(error))
    verdict = Comparator(ours, theirs, signature, options, guesses=True).verdict(specs)

    for spec in specs:
        if spec not in signature.inputs:
            notes.append(f"The target takes {spec.name!r} only as {shown(spec.dims or ())}.")
    if moved := [name_of(key) for key in (*theirs.keys(IN), *theirs.keys(OUT)) if theirs.places[key].perm]:
        notes.append(f"The target has {listed(moved)} in another layout.")
    verdict.notes = notes + verdict.notes
    return verdict
