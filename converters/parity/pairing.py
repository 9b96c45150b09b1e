"""Finds the inner tensors that two models have in common, and gives each pair a key."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import partial
from itertools import islice, starmap

import numpy as np

from ..arrays import Array, Tensors
from ..interface import Origin, Perm
from . import ops
from .compare import error_of, is_uniform
from .runners import RejectedInputs
from .sides import INNER, OUT, TO_NCHW, TO_NHWC, Place, Side

_LAYOUTS: dict[int, tuple[Perm | None, ...]] = {
    2: (None, (1, 0)),
    3: (None, (0, 2, 1), (1, 0, 2)),
    4: (None, TO_NCHW, TO_NHWC),
}
_SAME = 1e-4
_MOST_GUESSES = 6


def pair_by_origin(source: Side, target: Side, origins: Mapping[str, Origin]) -> None:
    known = ((name, origins[name]) for name in target.flow.writers if name in origins)
    _add(source, target, ((origin.tensor, Place(name, origin.perm)) for name, origin in known))


def pair_by_name(source: Side, target: Side) -> None:
    """A tensor's own name, that of its layer, or else its place before the same softmax or the like."""
    layers = {step.name: step.outputs[0] for step in source.flow.steps if len(step.outputs) == 1}
    plain = [(name.removesuffix(":0"), Place(name)) for name in target.flow.writers]
    by_layer = [(layers[step.name], Place(name)) for name, step in target.flow.writers.items() if step.name in layers]
    # Shape arithmetic keeps its names when a converter changes the layout, but not its values.
    guesses = [pair for pair in (*plain, *by_layer, *_by_use(source, target)) if pair[0] not in source.flow.constants]
    target.unsettled.update(_add(source, target, guesses))


def _by_use(source: Side, target: Side) -> Iterator[tuple[str, Place]]:
    for key in source.keys(OUT):
        ours, theirs = (side.flow.hiding(side.places[key].tensor) for side in (source, target))
        if len(ours) == len(theirs) == 1 and ours[0].op.lower() == theirs[0].op.lower():
            yield from zip(ours[0].inputs[:1], map(Place, theirs[0].inputs), strict=False)


def pair_by_value(source: Side, target: Side, given: Tensors) -> None:
    """For a file whose names say little, or mislead. Past a fault, though, names are all that is left."""
    wanted, got = (_signals(tapped(side, given, list(side.flow.writers))) for side in (source, target))
    named = {target.places[key].tensor: source.places[key].tensor for key in target.keys(INNER)}
    equal = _equal_values(wanted, got, named)
    twins = {place.tensor: ours for ours, place in equal.items()}
    doubtful = {theirs: ours for theirs, ours in named.items() if twins.get(theirs) != ours}

    def is_contradicted(theirs: str, ours: str) -> bool:
        """Not if the target's tensor merely stops short of its namesake: a lost bias does that."""
        if target.flow.writers[theirs].op in ops.ADAPTING:  # these borrow the name of the layer that they serve
            return False
        return ours in equal or (theirs in twins and not source.flow.leads_to(twins[theirs], ours))

    def is_refuted(theirs: str, ours: str) -> bool:
        """One side gave the name to a part of what the other calls so. Any other twin may be the work of a fault."""
        op = target.flow.writers[theirs].op
        is_folded = theirs in twins and source.flow.leads_to(ours, twins[theirs])
        is_split = ours in equal and target.flow.leads_to(theirs, equal[ours].tensor)
        is_moved = op in ops.MOVING and source.flow.writers[ours].op not in ops.MOVING
        # A converter may store a tensor in any order that it likes; only joining parts in another is a fault.
        is_rearranged = theirs in got and ours in wanted and _have_same_values(got[theirs], wanted[ours])
        return is_folded or is_split or is_moved or (is_rearranged and op not in ops.JOINING)

    confirmed = len(named) - len(doubtful)
    trusted = doubtful if sum(starmap(is_contradicted, doubtful.items())) <= confirmed else {}
    kept = [(ours, Place(theirs)) for theirs, ours in trusted.items() if not is_refuted(theirs, ours)]
    _unpair(source, target, target.keys(INNER))
    target.unsettled.update(_add(source, target, kept))
    _add(source, target, equal.items())
    if 2 * confirmed <= len(twins):  # too few names to expect one at the fault
        apart = (_unexplained(source, wanted, equal), _unexplained(target, got, twins))
        target.unsettled.update(_add(source, target, _most_alike(*apart)))


def _equal_values(wanted: Tensors, got: Tensors, named: Mapping[str, str]) -> dict[str, Place]:
    """By source tensor. Among several with the same values, a name decides, and then the order."""
    by_size: dict[int, dict[str, float]] = {}
    for name, value in wanted.items():
        by_size.setdefault(value.size, {})[name] = _norm(value)
    equal: dict[str, Place] = {}
    for theirs in sorted(got, key=lambda name: name not in named):
        norm, rivals = _norm(got[theirs]), by_size.get(got[theirs].size, {})
        alike = [ours for ours, other in rivals.items() if math.isclose(other, norm, rel_tol=10 * _SAME)]
        for ours in sorted(alike, key=lambda name: name != named.get(theirs)):
            error, perm = best_layout(got[theirs], wanted[ours], reshapes=True)
            if error <= _SAME:
                equal[ours] = Place(theirs, perm)
                del rivals[ours]
                break
    return equal


def _unpair(source: Side, target: Side, keys: Iterable[str]) -> None:
    for key in list(keys):
        del source.places[key], target.places[key]
        target.unsettled.discard(key)


def tapped(side: Side, given: Tensors, tensors: Sequence[str]) -> dict[str, Array]:
    """As many of the tensors as the model computes before it fails. They must be in the order of its steps."""
    results: dict[str, Array] = {}
    working, failing, count = 0, len(tensors) + 1, len(tensors)
    while count > working:
        try:
            results, working = side.fetch(given, tensors[:count]), count
        except RejectedInputs:
            failing = count
        count = (working + failing) // 2
    return {name: np.asarray(value) for name, value in results.items() if isinstance(value, np.ndarray | np.generic)}


def best_layout(got: Array, wanted: Array, *, reshapes: bool) -> tuple[float, Perm | None]:
    """The perm that brings `got` nearest to `wanted`, and the error that remains. Where none helps, shapes decide."""

    def attempt(perm: Perm | None) -> tuple[bool, int, float]:
        restored = Place("", perm).restored(got)
        error = error_of(like(restored, wanted) if reshapes else restored, wanted)
        misfit = sum(abs(a - b) for a, b in zip(restored.shape, wanted.shape, strict=False))
        return error > _SAME, misfit if error > _SAME else 0, error

    perms = _LAYOUTS.get(got.ndim, (None,)) if reshapes or got.ndim == 4 else (None,)
    attempts = {perm: attempt(perm) for perm in perms}
    best = min(attempts, key=attempts.__getitem__)
    return attempts[best][2], best


def are_equal(got: Array, wanted: Array) -> bool:
    return got.size == wanted.size and best_layout(got, wanted, reshapes=True)[0] <= _SAME


def _have_same_values(got: Array, wanted: Array) -> bool:
    """In whatever order."""
    if got.size != wanted.size or not math.isclose(_norm(got), _norm(wanted), rel_tol=10 * _SAME):
        return False
    return error_of(np.sort(got, None), np.sort(wanted, None)) <= _SAME


def like(value: Array, other: Array) -> Array:
    """Inside a model, the same elements in another shape are the same tensor."""
    return value.reshape(other.shape) if value.size == other.size else value


def _add(source: Side, target: Side, pairs: Iterable[tuple[str, Place]]) -> list[str]:
    ours, theirs = ({place.tensor for place in side.places.values()} for side in (source, target))
    keys = []
    for tensor, place in pairs:
        if tensor in source.flow.writers and tensor not in ours and place.tensor not in theirs:
            keys.append(INNER + tensor)
            source.places[keys[-1]], target.places[keys[-1]] = Place(tensor), place
            ours.add(tensor)
            theirs.add(place.tensor)
    return keys


def _signals(tensors: Tensors) -> dict[str, Array]:
    """Those that would not be equal by chance."""
    return {name: value for name, value in tensors.items() if value.dtype.kind == "f" and not is_uniform(value)}


def _norm(value: Array) -> float:
    return float(np.abs(value).sum(dtype=np.float64))


def _unexplained(side: Side, values: Tensors, matched: Iterable[str]) -> dict[str, Array]:
    """The first few tensors from which nothing is computed that the other side has too."""
    explained = {name for step in side.flow.behind(matched) for name in step.outputs}
    computed = (name for name in values if name not in explained and side.flow.writers[name].op not in ops.ADAPTING)
    return {name: values[name] for name in islice(computed, _MOST_GUESSES)}


def _most_alike(wanted: Tensors, got: Tensors) -> list[tuple[str, Place]]:
    """The target's first tensor past a fault, with the one of the source's that it was probably meant to be."""

    def distance(theirs: str, ours: str) -> float:
        perm = best_layout(got[theirs], wanted[ours], reshapes=True)[1]
        a, b = Place("", perm).restored(got[theirs]).ravel(), wanted[ours].ravel()
        return _norm(a - b) / (_norm(a) + _norm(b))

    for theirs in islice(got, 1):
        if rivals := [ours for ours in wanted if wanted[ours].size == got[theirs].size]:
            return [(min(rivals, key=partial(distance, theirs)), Place(theirs))]
    return []
