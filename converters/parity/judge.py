"""The verdict on whether a file computes what its source does."""

from ..core.errors import listed
from ..core.options import Options
from ..core.progress import step
from ..core.signature import Signature, Source, WrittenModel
from ..formats.registry import format_of
from ..formats.runner import DeclaringRunner
from ..reporting import Verdict
from . import deadline
from .metric import tolerance_of
from .pairing import pair_by_origin
from .sides import IN, OUT, name_of, source_side, target_runner, written_side
from .signatures import Habits, Misfit, matched_side, narrowed, shown
from .trial import Comparator


def judge(source: Source, signature: Signature, written: WrittenModel, options: Options) -> Verdict:
    """For a file that was just written. Raises UnverifiedError where nothing could be shown."""

    def work() -> Verdict:
        ours, theirs = source_side(source, signature, options), written_side(written, signature, options, source)
        pair_by_origin(ours, theirs, written.origins)
        assert isinstance(theirs.runner, DeclaringRunner)
        specs = narrowed(signature.inputs, theirs.runner.declared().inputs, theirs)
        return Comparator(ours, theirs, signature, options, guesses=not written.origins).verdict(specs)

    with step("Checking parity"):
        return deadline.within(options.parity.timeout, work)


def judge_other(
    source: Source, signature: Signature, target: Source, declared: Signature | None, options: Options
) -> Verdict:
    """For a file of unknown origin. `declared` is its interface, unless its runner can tell that."""
    with step("Checking parity"):
        return deadline.within(
            options.parity.timeout, lambda: _judge_other(source, signature, target, declared, options)
        )


def _judge_other(
    source: Source, signature: Signature, target: Source, declared: Signature | None, options: Options
) -> Verdict:
    ours, runner = source_side(source, signature, options), target_runner(target, options, source)
    if isinstance(runner, DeclaringRunner):
        declared = runner.declared()
    assert declared is not None
    changes_layout = format_of(source).image_layout != format_of(target).image_layout
    habits = Habits(changes_layout, is_cut=bool(options.reading.outputs))
    try:
        theirs, notes = matched_side(format_of(target), runner, signature, declared, habits)
        specs = narrowed(signature.inputs, declared.inputs, theirs)
    except Misfit as error:
        return Verdict(
            False, ours.description, runner.description, tolerance_of(options.parity), [], [], failure=str(error)
        )
    verdict = Comparator(ours, theirs, signature, options, guesses=True).verdict(specs)

    for spec in specs:
        if spec not in signature.inputs:
            notes.append(f"The target takes {spec.name!r} only as {shown(spec.dims or ())}.")
    if moved := [name_of(key) for key in (*theirs.keys(IN), *theirs.keys(OUT)) if theirs.places[key].perm]:
        notes.append(f"The target has {listed(moved)} in another layout.")
    verdict.notes = notes + verdict.notes
    return verdict
