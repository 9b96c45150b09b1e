"""Makes up values for one input: of a range that exposes faults, and valid for what the model does with them."""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator

from ...core.arrays import Array
from ...core.signature import TensorSpec
from .roles import Lookup, Purpose, Role
from .shapes import Shape


class Distribution(NamedTuple):
    """A named way to draw random values."""

    label: str
    draw: Callable[[Generator, Shape], Array]


def _multiscale_noise(random: Generator, shape: Shape) -> Array:
    """Returns values in 0..1 with structure at several scales. Pooling would average white noise away."""
    total = random.standard_normal(shape, np.float32)
    for width in (4, 16, 64):
        cells = [np.arange(size) // (width if size > width else 1) for size in shape]
        if any(size > width for size in shape):
            total += random.standard_normal([cell[-1] + 1 for cell in cells], np.float32)[np.ix_(*cells)]
    bounded: Array = 0.5 + 0.5 * np.tanh(total / 2)
    return bounded


# Values in 0..1 never reach the top of a ReLU6; large ones drown a bias; only positive ones suit a logarithm.
NOISE = Distribution("noise around 0", lambda random, shape: random.standard_normal(shape, np.float32) * 2)
USUAL_DISTRIBUTIONS = (
    NOISE,
    Distribution("0..255", lambda random, shape: _multiscale_noise(random, shape) * 255),
    Distribution("0..1", _multiscale_noise),
    Distribution("zeros", lambda _, shape: np.zeros(shape)),
)
FURTHER_DISTRIBUTIONS = (
    Distribution("-128..128", lambda random, shape: _multiscale_noise(random, shape) * 256 - 128),
    Distribution("-1..1", lambda random, shape: _multiscale_noise(random, shape) * 2 - 1),
    Distribution("faint noise", lambda random, shape: random.standard_normal(shape, np.float32) / 100),
    Distribution("whole and half numbers", lambda random, shape: random.integers(-6, 7, shape) / 2),
)


class Context(NamedTuple):
    """What the values of one input depend on, beside its purpose."""

    image: Shape
    """The height and width of the largest input."""
    steps: int
    """The length of its sequences."""
    bound: int | None = None
    """Lies above every integer, if the source was seen to need that."""
    is_full: bool = False
    """True if masks and lengths must hide nothing."""


def draw(
    spec: TensorSpec, purpose: Purpose, shape: Shape, distribution: Distribution, context: Context, random: Generator
) -> Array:
    """Returns values for an input."""
    dtype: np.dtype[Any] = np.dtype(spec.dtype)
    role, bound = purpose.role, context.bound
    values: Array
    match role:
        case Role.INDEX if bound is None and purpose.lookups:
            values = np.array(distribution.draw(random, shape) if dtype.kind == "f" else np.ones(shape), np.float64)
            for lookup in purpose.lookups:  # where tables share an input, the shortest has the last word
                part = columns_of(lookup)
                values[part] = random.integers(lookup.indices.start, lookup.indices.stop, values[part].shape)
        case Role.INDEX:
            values = random.integers(0, bound or 2, shape)
        case Role.LENGTH:
            longest = min(context.steps, bound - 1) if bound else context.steps
            values = random.integers(longest if context.is_full else min(longest, 1), longest + 1, shape)
        case Role.INTEGER if bound is None:  # never 0, which may be a divisor
            values = random.integers(1, 20, shape) * (random.choice([-1, 1], shape) if dtype.kind == "i" else 1)
        case Role.COUNT | Role.INTEGER:
            values = random.integers(min((bound or 5) - 1, 1), min(bound or 5, 5), shape)
        case Role.MASK if math.prod(shape) == 1:  # a switch, which the usual distributions set both ways
            values = np.full(shape, context.is_full or distribution not in USUAL_DISTRIBUTIONS[1::2])
        case Role.MASK | Role.CONTINUATION:
            values = np.asarray(random.random(shape) < (1 if context.is_full else 0.75))
            if shape:
                values[(..., 0) if role is Role.MASK else 0] = role is Role.MASK
        case Role.REGIONS:
            values = _regions(random, shape, context.image)
        case Role.IMAGE_SIZE:
            values = np.resize([*context.image, 1][: shape[-1] if shape else 1], shape)
        case Role.SETTING | Role.DIVISOR:
            values = random.uniform(0.5, 0.8, shape) * (40 if role is Role.DIVISOR else 1)
        case _ if dtype.kind in "iu":
            values = _pixels(distribution.draw(random, shape), dtype)
        case _:
            values = distribution.draw(random, shape)
    return np.asarray(values).astype(dtype, order="C")


def columns_of(lookup: Lookup) -> Any:
    """Returns the NumPy index of the part of an input that picks a table's rows."""
    return ... if lookup.use.path.columns is None else (..., list(lookup.use.path.columns))


def with_landmarks(values: Array, landmarks: Sequence[float], beside: bool, random: Generator) -> Array:
    """Returns `values` with the landmarks strewn in: singly, as whole rows, and as the padding of a sequence.

    With `beside`, values just below and above each, and twice as large, are among them.
    """
    points = np.array(landmarks, np.float64)
    if beside:
        step = np.maximum(np.abs(points) / 16, 1e-3) if values.dtype.kind == "f" else 1
        points = np.concatenate([points, points - step, points + step, points * 2])
    limits = np.finfo(values.dtype.name) if values.dtype.kind == "f" else np.iinfo(values.dtype.name)
    points = points[(points >= float(limits.min)) & (points < float(limits.max))]
    if not points.size:
        return values
    result = values.copy()
    places = random.permutation(values.size)[: max(values.size // 3, min(values.size, points.size))]
    result.flat[places] = np.resize(random.permutation(points), places.size)
    if not beside and values.ndim > 1 and values.shape[1] > 3:
        result[-1, -2:] = result[0, 1] = points[0]
    return result


def _pixels(values: Array, dtype: np.dtype[np.generic]) -> Array:
    """Returns the values stretched over the range of a byte, or over its lowest steps if they are faint.

    int16 is sound, or an activation of 16 bits. It swings around zero.
    """
    low, spread = values.min(), np.ptp(values)
    steps = 15 if spread < 0.125 else 255
    if dtype == np.int16 and spread:
        return np.asarray(np.round(((values - low) / spread - 0.5) * steps * 256))
    stretched: Array = (values - low) * steps / spread - (128 if dtype == np.int8 else 0) if spread else values
    return stretched.round()


def _regions(random: Generator, shape: Shape, image: Shape) -> Array:
    """Returns rows of the image's number, if there is room for it, and two corners."""
    corners = np.sort(random.uniform(0, 1, (shape[0], 2, 2)), axis=1) * (np.array(image[::-1]) - 1)
    rows = np.zeros((shape[0], max(int(np.prod(shape[1:])), 4)))
    rows[:, -4:] = corners.reshape(-1, 4)
    return np.resize(rows, shape)
