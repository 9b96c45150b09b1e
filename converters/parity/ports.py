"""Which inputs and outputs of a target are which of the source's, and in what layout."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from ..errors import InputError, listed
from ..interface import Dims, Interface, Perm, Port
from .runners import Runner
from .sides import IN, OUT, TO_NCHW, TO_NHWC, Place, Side

_LAYOUTS = (None, TO_NCHW, TO_NHWC)


class Misfit(InputError):
    """The target does not take or give what the source does."""


class Habits(NamedTuple):
    """What may be assumed of a target that we know nothing else about."""

    changes_layout: bool
    """One of the two formats is usually NHWC, and the other is not."""
    is_cut: bool
    """The source was cut short, so it may end inside the target."""


def matched_side(runner: Runner, ours: Interface, theirs: Interface, habits: Habits) -> tuple[Side, list[str]]:
    """The target, and what had to be assumed."""
    pins = {port.tensor: ours.pins[_plain(port.name)] for port in theirs.inputs if _plain(port.name) in ours.pins}
    inputs = _paired(ours.inputs, [port for port in theirs.inputs if port.tensor not in pins])
    steps = runner.steps([port.tensor for port in theirs.inputs], [port.tensor for port in theirs.outputs])
    # Elsewhere, taking an inner tensor for an output would leave the end of the target unchecked.
    may_be_inner = habits.is_cut or _names(theirs.outputs) <= _names(ours.outputs)
    inner = [Port(name, name) for step in steps for name in step.outputs] if may_be_inner else []
    outputs = _paired(ours.outputs, theirs.outputs, inner)

    read = {name for step in steps for name in step.inputs} - pins.keys()
    if unfed := [port.name for port in theirs.inputs if port.tensor in read and port not in inputs.values()]:
        raise Misfit(f"the target needs the input {listed(unfed)}, which the source does not take")
    if missing := [port.name for port in ours.outputs if port not in outputs]:
        there = listed(port.name for port in theirs.outputs)
        raise Misfit(f"the target has no output {listed(missing)}, only {there}; --outputs can name those to compare")

    side = Side(runner, {OUT + port.name: Place(other.tensor) for port, other in outputs.items()}, theirs.pins | pins)
    _place_inputs(side, inputs, habits)
    notes = [
        f"The source's {port.name!r} was taken to be the target's {other.name!r}."
        for port, other in (*inputs.items(), *outputs.items())
        if _plain(port.name) != _plain(other.name)
    ]
    return side, notes


def narrowed(ours: Sequence[Port], theirs: Sequence[Port], target: Side) -> list[Port]:
    """The source's inputs, with the sizes that the target fixes."""
    declared = {port.tensor: port.dims for port in theirs}
    fixed: dict[int | str, int] = {}
    for port in ours:
        place = target.places.get(IN + port.name)
        if place is None or port.dims is None or (dims := declared.get(place.tensor)) is None:
            continue
        sizes = [(a, b) for a, b in zip(_permuted(port.dims, place.perm), dims, strict=False) if isinstance(b, int)]
        if len(dims) != len(port.dims) or any(isinstance(a, int) and a != b for a, b in sizes):
            raise Misfit(
                f"the input {port.name!r} is {shown(port.dims)} in the source but {shown(dims)} in the target; "
                "--inputs can give the source another shape"
            )
        fixed |= {a: b for a, b in sizes if isinstance(a, str)}
    return [replace(port, dims=port.dims and tuple(fixed.get(size, size) for size in port.dims)) for port in ours]


def shown(dims: Dims) -> list[int]:
    return [size if isinstance(size, int) else -1 for size in dims]


def _place_inputs(side: Side, inputs: Mapping[Port, Port], habits: Habits) -> None:
    """An output is allowed another layout only where that follows from the inputs: a lost transpose is a fault."""
    keeps_nhwc = changes = False
    for port, other in inputs.items():
        perms = _fitting_layouts(port.dims, other.dims)
        side.places[IN + port.name] = Place(other.tensor, perms[0], other.dtype)
        if len(perms) > 1 and habits.changes_layout:
            side.unsettled.add(IN + port.name)
        changes |= perms[0] is not None
        keeps_nhwc |= perms == [None] and _looks_nhwc(port.dims)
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


def _names(ports: Sequence[Port]) -> set[str]:
    return {_plain(port.name) for port in ports}


def _paired(ours: Sequence[Port], theirs: Sequence[Port], inner: Sequence[Port] = ()) -> dict[Port, Port]:
    """By name; what is left, by shape where that leaves no doubt, and otherwise in order."""
    named = {_plain(port.name): port for port in (*inner, *theirs)}
    pairs = {port: other for port in ours if (other := named.get(_plain(port.name)) or named.get(port.tensor))}
    left = [port for port in ours if port not in pairs]
    free = [port for port in theirs if port not in pairs.values()]
    for port in list(left):
        alike = [other for other in free if _sizes(other) == _sizes(port)]
        if len(alike) == 1 and sum(_sizes(rival) == _sizes(port) for rival in left) == 1:
            pairs[port] = alike[0]
            left.remove(port)
            free.remove(alike[0])
    return pairs | (dict(zip(left, free, strict=True)) if len(left) == len(free) else {})


def _sizes(port: Port) -> list[int]:
    return sorted(size for size in (port.dims or ())[1:] if isinstance(size, int) and size > 1)
