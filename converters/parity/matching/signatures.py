"""Matches the inputs and outputs of a target with the source's, and finds their layouts."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from ...core.errors import InputError, listed
from ...core.signature import Dims, Perm, Signature, TensorSpec
from ...formats.base import Format
from ...formats.runner import Runner
from ..models.model import TO_NCHW, TO_NHWC, Binding, ModelUnderTest
from ..tensor_ids import IN, OUT

_LAYOUTS = (None, TO_NCHW, TO_NHWC)


class SignatureMismatch(InputError):
    """The target does not take or give what the source does."""

    runners: tuple[str, str] = ("", "")
    """What would have run the source and the target."""


class TargetHints(NamedTuple):
    """What may be assumed of a target that we know nothing else about."""

    changes_layout: bool
    """One of the two formats is usually NHWC, and the other is not."""
    is_cut: bool
    """The source was cut short, so it may end inside the target."""


def match_signatures(
    target_format: Format, runner: Runner, source: Signature, target: Signature, hints: TargetHints
) -> tuple[ModelUnderTest, list[str]]:
    """Returns the target with its inputs and outputs bound, and notes on what had to be assumed."""
    fixed_inputs = {
        spec.tensor: source.fixed_inputs[_without_index(spec.name)]
        for spec in target.inputs
        if _without_index(spec.name) in source.fixed_inputs
    }
    inputs = _paired(source.inputs, [spec for spec in target.inputs if spec.tensor not in fixed_inputs])
    steps = runner.steps([spec.tensor for spec in target.inputs], [spec.tensor for spec in target.outputs])
    # Elsewhere, taking an inner tensor for an output would leave the end of the target unchecked.
    may_be_inner = hints.is_cut or _names(target.outputs) <= _names(source.outputs)
    inner = [TensorSpec(name, name) for step in steps for name in step.outputs] if may_be_inner else []
    outputs = _paired(source.outputs, target.outputs, inner)

    read = {name for step in steps for name in step.inputs} - fixed_inputs.keys()
    if unfed := [spec.name for spec in target.inputs if spec.tensor in read and spec not in inputs.values()]:
        raise SignatureMismatch(f"the target needs the input {listed(unfed)}, which the source does not take")
    if missing := [spec.name for spec in source.outputs if spec not in outputs]:
        there = listed(spec.name for spec in target.outputs)
        raise SignatureMismatch(
            f"the target has no output {listed(missing)}, only {there}; --outputs can name those to compare"
        )

    bindings, unknown_layouts = _bindings(inputs, outputs, hints)
    model = ModelUnderTest(
        target_format, runner, bindings, target.fixed_inputs | fixed_inputs, target.preprocessing, unknown_layouts
    )
    notes = [
        f"The source's {spec.name!r} was taken to be the target's {other.name!r}."
        for spec, other in (*inputs.items(), *outputs.items())
        if _without_index(spec.name) != _without_index(other.name)
    ]
    return model, notes


def narrowed(source: Sequence[TensorSpec], target: Sequence[TensorSpec], model: ModelUnderTest) -> list[TensorSpec]:
    """Returns the source's inputs, with the sizes that the target fixes."""
    declared = {spec.tensor: spec.dims for spec in target}
    fixed: dict[int | str, int] = {}
    for spec in source:
        binding = model.bindings.get(IN + spec.name)
        if binding is None or spec.dims is None or (dims := declared.get(binding.tensor)) is None:
            continue
        sizes = [(a, b) for a, b in zip(_permuted(spec.dims, binding.perm), dims, strict=False) if isinstance(b, int)]
        if len(dims) != len(spec.dims) or any(isinstance(a, int) and a != b for a, b in sizes):
            raise SignatureMismatch(
                f"the input {spec.name!r} is {format_dims(spec.dims)} in the source "
                f"but {format_dims(dims)} in the target; --inputs can give the source another shape"
            )
        fixed |= {a: b for a, b in sizes if isinstance(a, str)}
    return [replace(spec, dims=spec.dims and tuple(fixed.get(size, size) for size in spec.dims)) for spec in source]


def check_types(source: Signature, target: Signature, model: ModelUnderTest, *, is_lossy: bool = False) -> None:
    """Raises SignatureMismatch if an input or output has another element type. A lossy file may have other floats."""
    for prefix, role, specs, others in (
        (IN, "input", source.inputs, target.inputs),
        (OUT, "output", source.outputs, target.outputs),
    ):
        declared = {spec.tensor: spec.dtype for spec in others}
        for spec in specs:
            binding = model.bindings.get(prefix + spec.name)
            ours, theirs = spec.dtype, declared.get(binding.tensor) if binding else None
            if ours is None or theirs is None or ours == theirs or {ours.kind, theirs.kind} <= set("OSU"):
                continue
            if not (is_lossy and ours.kind == theirs.kind == "f"):
                raise SignatureMismatch(f"the {role} {spec.name!r} is {ours} in the source but {theirs} in the target")


def format_dims(dims: Dims) -> list[int]:
    """Returns a shape for a message, with -1 for each open size."""
    return [size if isinstance(size, int) else -1 for size in dims]


def _bindings(
    inputs: Mapping[TensorSpec, TensorSpec], outputs: Mapping[TensorSpec, TensorSpec], hints: TargetHints
) -> tuple[dict[str, Binding], frozenset[str]]:
    """Returns the bindings, and the ids of those whose layout is not known.

    An output may have another layout only if the inputs imply it: a lost transpose is a fault.
    """
    bindings, unknown = {OUT + spec.name: Binding(other.tensor) for spec, other in outputs.items()}, set()
    keeps_nhwc = changes = False
    for spec, other in inputs.items():
        perms = _fitting_layouts(spec.dims, other.dims)
        bindings[IN + spec.name] = Binding(other.tensor, perms[0], other.dtype)
        if len(perms) > 1 and hints.changes_layout:
            unknown.add(IN + spec.name)
        changes |= perms[0] is not None
        keeps_nhwc |= perms == [None] and _looks_nhwc(spec.dims)
    if changes or (hints.changes_layout and not keeps_nhwc):
        unknown.update(OUT + spec.name for spec in outputs)
    return bindings, frozenset(unknown)


def _looks_nhwc(dims: Dims | None) -> bool:
    if dims is None or len(dims) != 4 or isinstance(dims[3], str):
        return False
    return isinstance(dims[1], str) or dims[3] < dims[1]


def _fitting_layouts(source: Dims | None, target: Dims | None) -> list[Perm | None]:
    """Returns the layouts in which the most fixed sizes agree."""
    if source is None or target is None or not len(source) == len(target) == 4:
        return [None]

    def agreement(perm: Perm | None) -> int:
        sizes = list(zip(_permuted(source, perm), target, strict=True))[1:]
        return sum(1 if a == b else -4 for a, b in sizes if isinstance(a, int) and isinstance(b, int))

    best = max(map(agreement, _LAYOUTS))
    return [perm for perm in _LAYOUTS if agreement(perm) == best]


def _permuted(dims: Dims, perm: Perm | None) -> Dims:
    return tuple(dims[axis] for axis in perm) if perm else dims


def _without_index(name: str) -> str:
    return name.removesuffix(":0")


def _names(specs: Sequence[TensorSpec]) -> set[str]:
    return {_without_index(spec.name) for spec in specs}


def _paired(
    source: Sequence[TensorSpec], target: Sequence[TensorSpec], inner: Sequence[TensorSpec] = ()
) -> dict[TensorSpec, TensorSpec]:
    """Pairs by name; what is left, by shape where that leaves no doubt, and otherwise in order."""
    named = {_without_index(spec.name): spec for spec in (*inner, *target)}
    pairs = {
        spec: other for spec in source if (other := named.get(_without_index(spec.name)) or named.get(spec.tensor))
    }
    left = [spec for spec in source if spec not in pairs]
    free = [spec for spec in target if spec not in pairs.values()]
    for spec in list(left):
        alike = [other for other in free if _sizes(other) == _sizes(spec)]
        if len(alike) == 1 and sum(_sizes(rival) == _sizes(spec) for rival in left) == 1:
            pairs[spec] = alike[0]
            left.remove(spec)
            free.remove(alike[0])
    return pairs | (dict(zip(left, free, strict=True)) if len(left) == len(free) else {})


def _sizes(spec: TensorSpec) -> list[int]:
    return sorted(size for size in (spec.dims or ())[1:] if isinstance(size, int) and size > 1)
