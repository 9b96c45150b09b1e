"""A source and a target side by side."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from ..arrays import Array, Tensors
from . import ops
from .compare import error_of
from .pairing import best_layout, like
from .sides import INNER, Side

_APPROXIMATION = 3e-7


@dataclass
class Comparison:
    source: Side
    target: Side
    tolerance: float

    @property
    def rounding(self) -> float:
        """An error that float32 arithmetic alone may leave. A stricter tolerance excuses less."""
        return self.tolerance / 10

    @property
    def jitter(self) -> float:
        """How far to nudge a value, to see what rounding it otherwise would do."""
        return self.tolerance / 100

    @property
    def is_continuous(self) -> bool:
        return not any(step.op in ops.DISCONTINUOUS for side in (self.source, self.target) for step in side.flow.steps)

    def guards(self, output: str) -> list[str]:
        """The inner tensors whose errors this output may hide."""
        ours, theirs = (set(hidden_keys(side, output)) for side in (self.source, self.target))
        # A name alone may mislead, unless both models put the tensor to the same use.
        return [
            key
            for key in self.target.keys(INNER)
            if key in ours & theirs or key in (ours | theirs) - self.target.unsettled
        ]

    def errors(self, got: Tensors, wanted: Tensors, keys: Iterable[str]) -> dict[str, float]:
        return {key: error_at(self.target, key, got[key], wanted[key]) for key in keys}


def hidden_keys(side: Side, output: str) -> list[str]:
    keys = {side.places[key].tensor: key for key in side.keys(INNER)}
    return [keys[name] for name in side.flow.hidden_by(side.places[output].tensor, keys)]


def error_at(target: Side, key: str, got: Array, wanted: Array) -> float:
    slack = _APPROXIMATION if target.flow.maker(target.places[key].tensor) in ops.APPROXIMATED else 0.0
    return error_of(like(got, wanted) if key.startswith(INNER) else got, wanted, slack)


def settled(target: Side, got: Tensors, wanted: Tensors) -> dict[str, Array]:
    """Chooses, once and for all, the layouts that were left open. Returns `got` in them."""
    results = dict(got)
    for key in target.unsettled & got.keys() & wanted.keys():
        perm = best_layout(got[key], wanted[key], reshapes=key.startswith(INNER))[1]
        target.places[key] = target.places[key]._replace(perm=perm)
        target.unsettled.remove(key)
        results[key] = target.places[key].restored(got[key])
    return results


def nudged(given: Tensors, share: float) -> Sequence[dict[str, Array]]:
    """Two copies, with each float moved by up to `share` of itself: in one copy up, in the other down."""
    random = np.random.default_rng(0)
    up, down = dict(given), dict(given)
    for key, value in given.items():
        if value.dtype.kind == "f" and not _may_be_indices(value):
            step = share * random.uniform(-1, 1, value.shape).astype(np.float32)
            step = step * value if value.any() else np.abs(step) / 10
            up[key], down[key] = np.asarray(value + step, value.dtype), np.asarray(value - step, value.dtype)
    return up, down


def _may_be_indices(value: Array) -> bool:
    """Caffe keeps indices and flags in floats."""
    return bool(value.any() and value.min() >= 0 and value.ndim < 4 and (value == value.round()).all())
