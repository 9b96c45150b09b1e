"""Makes cases that reach both sides of each threshold, limit and branch, in either model."""

from collections.abc import Iterator
from contextlib import suppress

import numpy as np

from ...core.arrays import Array
from ...core.errors import RejectedInputs
from ..case import Case
from ..models.model import ModelUnderTest
from ..tensor_ids import IN
from .probes import Probes, Threshold, thresholds_in, value_range
from .roles import Role
from .sampler import Sampler
from .shapes import Shapes
from .values import NOISE, USUAL_DISTRIBUTIONS, with_landmarks

_COMPARED = (Role.SIGNAL, Role.INDEX, Role.INTEGER, Role.COUNT)
_TRIES, _MOST_RUNS, _MOST_COSTLY_RUNS = 4, 48, 6
_OVERSHOOT = 4.0
_FEW_VALUES = 64


def landmark_cases(sampler: Sampler, shapes: Shapes) -> Iterator[Case]:
    """Yields cases in which inputs hold the very values that they are compared with, and their neighbours."""
    random = np.random.default_rng(0)
    for name, purpose in sampler.purposes.items():
        if not purpose.landmarks or purpose.role not in _COMPARED:
            continue
        inputs = sampler.draw(NOISE, shapes, is_full=True)
        usual = inputs[IN + name]
        is_small = usual.size < _FEW_VALUES  # then one case has no room for them all
        for landmarks in [[value] for value in purpose.landmarks] if is_small else [purpose.landmarks]:
            for beside in (False, True):
                values = with_landmarks(usual, landmarks, beside, random)
                if purpose.role is Role.INDEX:  # frameworks differ on an index outside the table
                    stop = min((lookup.indices.stop for lookup in purpose.lookups), default=np.inf)
                    is_tested = np.isin(values, landmarks)
                    values = np.where(((values >= 0) & (values < stop)) | is_tested, values, usual)
                label = f"values {'around' if beside else 'at'} {', '.join(f'{x + 0:g}' for x in landmarks)}"
                if case := sampler.case(label, inputs | {IN + name: values}):
                    yield case


def crossing_cases(sampler: Sampler, shapes: Shapes, is_cheap: bool) -> Iterator[Case]:
    """Yields cases whose signals are scaled until a tensor passes a threshold that it has not passed yet."""
    signals = [IN + name for name, purpose in sampler.purposes.items() if purpose.role in (Role.SIGNAL, Role.INTEGER)]
    watched = [(sampler.source, threshold) for threshold in sampler.probes.thresholds]
    if sampler.target is not None:
        own = Probes.of_target(sampler.target, {each.value for each in thresholds_in(sampler.source.outline)})
        watched += [(sampler.target, threshold) for threshold in own.thresholds]
    runs = iter(range(_MOST_RUNS if is_cheap else _MOST_COSTLY_RUNS))
    for model, threshold in watched if signals else ():
        for distribution, sign in ((NOISE, 1), (USUAL_DISTRIBUTIONS[2], 1), (USUAL_DISTRIBUTIONS[2], -1), (NOISE, -1)):
            if threshold.is_crossed:
                break
            base = sampler.draw(distribution, shapes, is_full=True)
            inputs = _steered(model, threshold, base, signals, sign, runs)
            if inputs and (case := sampler.case(f"values scaled past {threshold.value:g}", inputs)):
                yield case


def _steered(
    model: ModelUnderTest,
    threshold: Threshold,
    base: dict[str, Array],
    signals: list[str],
    factor: float,
    runs: Iterator[int],
) -> dict[str, Array] | None:
    """Returns `base` scaled so that the tensor reaches a new side of the threshold, or None if scaling does not."""
    tensor, value, previous = str(threshold.operand.tensor), threshold.value, None
    for _ in zip(range(_TRIES), runs, strict=False):
        inputs = base | {name: _scaled(base[name], factor) for name in signals}
        low, high = np.inf, -np.inf
        with suppress(RejectedInputs):
            low, high = value_range(model.compute_watching(inputs, [], [tensor])[1][tensor])
        if low > high:
            return None
        is_unseen = threshold.low > threshold.high
        is_new = low < value <= threshold.low or threshold.high <= value < high
        if (low < value < high) or (is_new and not is_unseen):
            threshold.low, threshold.high = min(threshold.low, low), max(threshold.high, high)
            return inputs
        if is_unseen:
            threshold.low, threshold.high = low, high
        reach = max(abs(low), abs(high))
        if not reach or (previous and abs(reach / previous - 1) < 0.01):  # a normalization or a sigmoid lies between
            return None
        grows = reach <= abs(value) or not value
        factor *= max(abs(value) / reach, 1) * _OVERSHOOT if grows else abs(value) / reach / _OVERSHOOT
        previous = reach
    return None


def _scaled(values: Array, factor: float) -> Array:
    """Returns the product, kept so far inside the type's range that its square is too."""
    if values.dtype.kind == "f":
        top = max(float(np.finfo(values.dtype.name).max) ** 0.5 / 16, 1024)
        low = -top
    else:
        limits = np.iinfo(values.dtype.name)
        low, top = max(limits.min, -(1 << 24)), min(limits.max, 1 << 24)
    return np.asarray(np.clip(values.astype(np.float64) * factor, low, top)).astype(values.dtype)
