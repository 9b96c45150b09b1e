"""Which inputs and outputs of a target are which of the source's, and in what layout."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from ..core.errors import InputError, listed
from ..core.signature import Dims, Perm, Signature, TensorSpec
from ..formats.base import Format
from ..formats.runner import Runner
from .sides import IN, OUT, TO_NCHW, TO_NHWC, ModelUnderTest, Place

_LAYOUTS = (None, TO_NCHW, TO_NHWC)


class Misfit(InputError):
    """The target does not take or give what the source does."""


class Habits(NamedTuple):
    """What may be assumed of a target that we know nothing else about."""

    changes_layout: bool
    """One of the two formats is usually NHWC, and the other is not."""
    is_cut: bool
    """The source was cut short, so it may end inside the target."""


def matched_side(
    target_format: Format, runner: Runner, ours: Signature, theirs: Signature, habits: Habits
) -> tuple[ModelUnderTest, list[str]]:
    """The target, and what had to be assumed."""
    fixed_inputs = {
        spec.tensor: ours.fixed_inputs[_plain(spec.name)]
        for spec in theirs.inputs
        if _plain(spec.name) in ours.fixed_inputs
    }
    inputs = _paired(ours.inputs, [spec for spec in theirs.inputs if spec.tensor not in fixed_inputs])
    steps = runner.steps([spec.tensor for spec in theirs.inputs], [spec.tensor for spec in theirs.outputs])
    # Elsewhere, taking an inner tensor for an output would leave the end of the target unchecked.
    may_be_inner = habits.is_cut or _names(theirs.outputs) <= _names(ours.outputs)
    inner = [TensorSpec(name, name) for step in steps for name in step.outputs] if may_be_inner else []
    outputs = _paired(ours.outputs, theirs.outputs, inner)

    read = {name for step in steps for name in step.inputs} - fixed_inputs.keys()
    if unfed := [spec.name for spec in theirs.inputs if spec.tensor in read and spec not in inputs.values()]:
        raise Misfit(f"the target needs the input {listed(unfed)}, which the source does not take")
    if missing := [spec.name for spec in ours.outputs if spec not in outputs]:
        there = listed(spec.name for spec in theirs.outputs)
        raise Misfit(f"the target has no output {listed(missing)}, only {there}; --outputs can name those to compare")

    side = ModelUnderTest(
        target_format,
        runner,
        {OUT + spec.name: Place(other.tensor) for spec, other in outputs.items()},
        theirs.fixed_inputs | fixed_inputs,
    )
    _place_inputs(side, inputs, habits)
    notes = [
        f"The source's {spec.name!r} was taken to be the target's {other.name!r}."
        for spec, other in (*inputs.items(), *outputs.items())
        if _plain(spec.name) != _plain(other.name)
    ]
    return side, notes


def narrowed(ours: Sequence[TensorSpec], theirs: Sequence[TensorSpec], target: ModelUnderTest) -> list[TensorSpec]:
    """The source's inputs, with the sizes that the target fixes."""
    declared = {spec.tensor: spec.dims for spec in theirs}
    fixed: dict[int | str, int] = {}
    for spec in ours:
        place = target.places.get(IN + spec.name)
        if place is None or spec.dims is None or (dims := declared.get(place.tensor)) is None:
            continue
        sizes = [(a, b) for a, b in zip(_permuted(spec.dims, place.perm), dims, strict=False) if isinstance(b, int)]
        if len(dims) != len(spec.dims) or any(isinstance(a, int) and a != b for a, b in sizes):
            raise Misfit(
                f"the input {spec.name!r} is {shown(spec.dims)} in the source but {shown(dims)} in the target; "
                "--inputs can give the source another shape"
            )
        fixed |= {a: b for a, b in sizes if isinstance(a, str)}
    return [replace(spec, dims=spec.dims and tuple(fixed.get(size, size) for size in spec.dims)) for spec in ours]


def shown(dims: Dims) -> list[int]:
    return [size if isinstance(size, int) else -1 for size in dims]


def _place_inputs(side: ModelUnderTest, inputs: Mapping[TensorSpec, TensorSpec], habits: Habits) -> None:
    """An output is allowed another layout only where that follows from the inputs: a lost transpose is a fault."""
    keeps_nhwc = changes = False
    for spec, other in inputs.items():
        perms = _fitting_layouts(spec.dims, other.dims)
        side.places[IN + spec.name] = Place(other.tensor, perms[0], other.dtype)
        if len(perms) > 1 and habits.changes_layout:
            side.unsettled.add(IN + spec.name)
        changes |= perms[0] is not None
        keeps_nhwc |= perms == [None] and _looks_nhwc(spec.dims)
    if changes or (habits.changes_layout and not keeps_nhwc):
        side.unsettled.update(side.keys(OUT))


def _looks_nhwc(dims: Dims | None) -> bool:
    if dims is None or len(dims) != 4 or isinstance(dims[3], str):
        return False
    return isinstance(dims[1], str) or dims[3] < dims[1]


def _fitting_layouts(ours: Dims | None, theirs: Dims | None) -> list[Perm | None]:
    """Those in which the most fixed sizes agree."""
    if ours is None or theirs is None or not len(ours) == len(theirs) == 4:
        return [None]

    def agreement(perm: Perm | None) -> int:
        sizes = list(zip(_permuted(ours, perm), theirs, strict=True))[1:]
        return sum(1 if a == b else -4 for a, b in sizes if isinstance(a, int) and isinstance(b, int))

    best = max(map(agreement, _LAYOUTS))
    return [perm for perm in _LAYOUTS if agreement(perm) == best]


def _permuted(dims: Dims, perm: Perm | None) -> Dims:
    return tuple(dims[axis] for axis in perm) if perm else dims


def _plain(name: str) -> str:
    return name.removesuffix(":0")


def _names(specs: Sequence[TensorSpec]) -> set[str]:
    return {_plain(spec.name) for spec in specs}


def _paired(
    ours: Sequence[TensorSpec], theirs: Sequence[TensorSpec], inner: Sequence[TensorSpec] = ()
) -> dict[TensorSpec, TensorSpec]:
    """By name; what is left, by shape where that leaves no doubt, and otherwise in order."""
    named = {_plain(spec.name): spec for spec in (*inner, *theirs)}
    pairs = {spec: other for spec in ours if (other := named.get(_plain(spec.name)) or named.get(spec.tensor))}
    left = [spec for spec in ours if spec not in pairs]
    free = [spec for spec in theirs if spec not in pairs.values()]
    for spec in list(left):
        alike = [other for other in free if _sizes(other) == _sizes(spec)]
        if len(alike) == 1 and sum(_sizes(rival) == _sizes(spec) for rival in left) == 1:
            pairs[spec] = alike[0]
            left.remove(spec)
            free.remove(alike[0])
    return pairs | (dict(zip(left, free, strict=True)) if len(left) == len(free) else {})


def _sizes(spec: TensorSpec) -> list[int]:
    return sorted(size for size in (spec.dims or ())[1:] if isinstance(size, int) and size > 1)
