"""Judges whether a file computes what its source does."""

from ..core.errors import listed
from ..core.options import Options
from ..core.progress import step
from ..core.signature import Signature, Source, TensorSpec, WrittenModel
from ..formats.registry import format_of
from ..formats.runner import DeclaringRunner
from ..reporting import Verdict
from .matching.by_name import match_by_name, match_by_origin
from .matching.pairs import Matched
from .matching.signatures import SignatureMismatch, TargetHints, check_types, format_dims, match_signatures, narrowed
from .metric.tensor_error import tolerance_of
from .models import deadline
from .models.opening import open_source, open_written, read_outline, target_runner
from .tensor_ids import IN, OUT, name_of
from .verdict.comparator import Comparator


def judge(source: Source, signature: Signature, written: WrittenModel, options: Options) -> Verdict:
    """Returns the verdict on a file that was just written. Raises UnverifiedError if nothing could be shown."""

    def work() -> Verdict:
        source_model, target_model = (
            open_source(source, signature, options),
            open_written(written, signature, options, source),
        )
        origins = written.origins
        matched = (
            match_by_origin(source_model, target_model, origins)
            if origins
            else match_by_name(source_model, target_model)
        )
        assert isinstance(target_model.runner, DeclaringRunner)
        specs = narrowed(signature.inputs, target_model.runner.declared().inputs, target_model)
        return Comparator(matched, signature, options, guesses=not origins).verdict(specs)

    with step("Checking parity"):
        return deadline.within(options.parity.timeout, work)


def judge_other(
    source: Source, signature: Signature, target: Source, declared: Signature | None, options: Options
) -> Verdict:
    """Returns the verdict on a file of unknown origin. `declared` is its signature, unless its runner tells that."""
    with step("Checking parity"):
        return deadline.within(
            options.parity.timeout, lambda: _judge_other(source, signature, target, declared, options)
        )


def open_other(
    source: Source,
    signature: Signature,
    target: Source,
    declared: Signature | None,
    options: Options,
    *,
    is_lossy: bool = False,
) -> tuple[Matched, list[TensorSpec], list[str]]:
    """Returns both models matched by name, the inputs that both take, and notes. Raises SignatureMismatch."""
    source_model, runner = open_source(source, signature, options), target_runner(target, options, source)
    if isinstance(runner, DeclaringRunner):
        declared = runner.declared()
    assert declared is not None
    changes_layout = format_of(source).image_layout != format_of(target).image_layout
    hints = TargetHints(changes_layout, is_cut=bool(options.reading.outputs))
    try:
        target_model, notes = match_signatures(format_of(target), runner, signature, declared, hints)
        specs = narrowed(signature.inputs, declared.inputs, target_model)
        if source_model.format.has_element_types and target_model.format.has_element_types:
            check_types(signature, declared, target_model, is_lossy=is_lossy)
    except SignatureMismatch as error:
        error.runners = source_model.description, runner.description
        raise
    target_model.outline = declared.outline or read_outline(target, options)
    for spec in specs:
        if spec not in signature.inputs:
            notes.append(f"The target takes {spec.name!r} only as {format_dims(spec.dims or ())}.")
    return match_by_name(source_model, target_model), specs, notes


def _judge_other(
    source: Source, signature: Signature, target: Source, declared: Signature | None, options: Options
) -> Verdict:
    try:
        matched, specs, notes = open_other(source, signature, target, declared, options)
    except SignatureMismatch as error:
        return Verdict(False, *error.runners, tolerance_of(options.parity), [], [], failure=str(error))
    comparator = Comparator(matched, signature, options, guesses=True)
    verdict, target_model = comparator.verdict(specs), comparator.target
    if moved := [
        name_of(tensor_id)
        for tensor_id in (*target_model.ids(IN), *target_model.ids(OUT))
        if target_model.bindings[tensor_id].perm
    ]:
        notes.append(f"The target has {listed(moved)} in another layout.")
    verdict.notes = notes + verdict.notes
    return verdict
