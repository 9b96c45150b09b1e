"""Judges a file by a record, when its source is not at hand."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from ...core.errors import UnverifiedError, listed
from ...core.options import Options
from ...core.progress import step
from ...core.signature import Signature, TensorSpec, WrittenModel
from ...data.datasets import fits
from ...formats.access import open_runner
from ...formats.registry import format_of
from ...formats.runner import DeclaringRunner
from ...reporting import Verdict
from ..case import Case
from ..matching.pairs import detection_ids, rebound, with_detections
from ..matching.signatures import SignatureMismatch, TargetHints, format_dims, match_signatures
from ..metric.tensor_error import tolerance_of
from ..models import deadline
from ..models.model import Binding, ModelUnderTest
from ..tensor_ids import IN, INNER, OUT, by_name, name_of
from ..verdict.inner_checks import hidden_ids
from ..verdict.loop import VerdictLoop
from .file import read_record


def judge_record(path: Path, written: WrittenModel, options: Options, declared: Signature | None = None) -> Verdict:
    """Returns the verdict on a file. `declared` is its signature if it is read with cuts or fixed inputs."""

    def work() -> Verdict:
        reference, cases, detections = read_record(Path(path))
        runner = open_runner(written.files, options.reading, options.parity.reference_python)
        target_signature = declared or (runner.declared() if isinstance(runner, DeclaringRunner) else None)
        assert target_signature is not None
        verdict = Verdict(False, reference, runner.description, tolerance_of(options.parity), [], [])
        hints = TargetHints(changes_layout=bool(written.channels_first), is_cut=bool(options.reading.outputs))
        try:
            model, verdict.notes = match_signatures(
                format_of(written.files), runner, _signature(cases), target_signature, hints
            )
        except SignatureMismatch as error:
            return replace(verdict, failure=str(error))
        model = with_detections(model, detections | detection_ids(model))
        return _judge_cases(model, target_signature.inputs, cases, verdict)

    with step("Checking parity"):
        return deadline.within(options.parity.timeout, work)


def _signature(cases: Sequence[Case]) -> Signature:
    inputs, outputs = (
        [TensorSpec(name, name, value.dtype, value.shape) for name, value in by_name(prefix, tensors).items()]
        for prefix, tensors in ((IN, cases[0].inputs), (OUT, cases[0].expected))
    )
    return Signature(inputs, outputs)


def _judge_cases(
    model: ModelUnderTest, inputs: Sequence[TensorSpec], cases: Sequence[Case], verdict: Verdict
) -> Verdict:
    inner = {
        tensor_id: Binding(name_of(tensor_id))
        for tensor_id in cases[0].expected
        if tensor_id.startswith(INNER) and name_of(tensor_id) in model.graph.writers
    }
    model = rebound(model, model.bindings | inner, model.unknown_layouts.union(inner))
    if not (fitting := [part for case in cases for part in _fitting(model, inputs, case)]):
        takes = ", ".join(f"{spec.name!r} as {format_dims(spec.dims or ())}" for spec in inputs)
        raise UnverifiedError(f"No recorded input fits the target, which takes {takes}. Record again with --inputs.")
    checks = {output: hidden_ids(model, output) for output in model.ids(OUT)}
    loop = VerdictLoop(model, checks, replace(verdict, passed=True))
    verdict = loop.run(fitting)
    if unproven := loop.unproven():
        names = listed(map(name_of, unproven))
        raise UnverifiedError(
            f"The recorded {names} is constant or empty, so a wrong file might agree too. Record again with --data."
        )
    return verdict


def _fitting(model: ModelUnderTest, inputs: Sequence[TensorSpec], case: Case) -> Iterator[Case]:
    """Yields the case if the target takes its shapes, or else its examples one by one if it takes those."""

    def is_taken(candidate: Case) -> bool:
        dims = {spec.tensor: spec.dims for spec in inputs}
        bindings = {
            tensor_id: model.bindings[tensor_id] for tensor_id in candidate.inputs if tensor_id in model.bindings
        }
        return all(
            fits(binding.from_source(candidate.inputs[tensor_id]).shape, dims[binding.tensor])
            for tensor_id, binding in bindings.items()
        )

    if is_taken(case):
        yield case
    else:
        yield from filter(is_taken, _examples(case))


def _examples(case: Case) -> Iterator[Case]:
    """Yields a case for each row, if all its tensors have equally many."""
    first_axes = {value.shape[:1] for value in (*case.inputs.values(), *case.expected.values())}
    if len(first_axes) > 1 or () in first_axes:
        return
    for row in range(first_axes.pop()[0]):
        yield case.example(row, case.label)
