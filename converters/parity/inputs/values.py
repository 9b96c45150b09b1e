"""Makes up values for one input: of a range that exposes faults, and valid for what the model does with them."""

import re
from collections.abc import Callable, Sequence
from enum import Enum, auto
from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator

from ...core.arrays import Array
from ...core.signature import TensorSpec
from ...formats.runner import Trait
from ..models.dataflow import Dataflow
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

INDEX_BOUNDS = (30000, 1000, 100, 20, 10, 5, 3, 2, 1)


class Role(Enum):
    """What an input is for, which decides the values that it may take."""

    SIGNAL = auto()
    INDEX = auto()
    """Picks rows of a table, whose length only the source knows."""
    COUNT = auto()
    """An integer that may be a length or a size, and so must be small and positive."""
    INTEGER = auto()
    MASK = auto()
    CONTINUATION = auto()
    """A flag for each time step: 0 starts a new sequence."""
    REGIONS = auto()
    IMAGE_SIZE = auto()
    SETTING = auto()
    """A threshold or a scale beside the real input. At 0 or above 1, a loop that it controls may never end."""


BOUNDED = (Role.INDEX, Role.COUNT, Role.INTEGER)


def role_of(spec: TensorSpec, is_alone: bool, graphs: Sequence[tuple[Dataflow, str]]) -> Role:
    """Returns what an input is for. `graphs` has each model's graph, and the input's name in it."""
    uses = [use for graph, tensor in graphs for use in graph.uses(tensor)]
    kind, dims = np.dtype(spec.dtype).kind, spec.dims or ()
    if kind == "b" or (not is_alone and "mask" in spec.name.lower()):
        return Role.MASK
    if kind in "iu" and re.search("size|shape|len", spec.name, re.IGNORECASE):
        return Role.COUNT
    if any(step.has(Trait.EMBEDS) or (step.has(Trait.GATHERS) and (cast or kind != "f")) for step, _, cast in uses):
        return Role.INDEX
    if kind in "iu":
        if np.dtype(spec.dtype).itemsize == 1 or len(dims) == 4:
            return Role.SIGNAL
        return Role.INTEGER if uses and all(step.has(Trait.ARITHMETIC) for step, _, _ in uses) else Role.COUNT
    second = [step for step, position, _ in uses if position == 1]
    if len(dims) == 2 and any(step.has(Trait.RECURRENT) for step in second):
        return Role.CONTINUATION
    if any(step.has(Trait.POOLS_REGIONS) for step in second):
        return Role.REGIONS
    if spec.name == "im_info" and dims[1:] == (3,):
        return Role.IMAGE_SIZE
    is_setting = not dims or (len(dims) == 1 and re.search("thresh|factor|scale", spec.name, re.IGNORECASE))
    return Role.SETTING if is_setting and not is_alone else Role.SIGNAL


def draw(
    spec: TensorSpec, role: Role, shape: Shape, distribution: Distribution, bound: int, image: Shape, random: Generator
) -> Array:
    """Returns values for an input. `bound` lies above every index; `image` is the largest input's height and width."""
    dtype: np.dtype[Any] = np.dtype(spec.dtype)
    values: Array
    match role:
        case Role.INDEX:
            values = random.integers(0, min(bound, np.iinfo(dtype).max) if dtype.kind in "iu" else bound, shape)
        case Role.INTEGER if bound == INDEX_BOUNDS[0]:  # never 0, which may be a divisor
            values = random.integers(1, 20, shape) * (random.choice([-1, 1], shape) if dtype.kind == "i" else 1)
        case Role.COUNT | Role.INTEGER:
            values = random.integers(min(bound - 1, 1), min(bound, 5), shape)
        case Role.MASK | Role.CONTINUATION:
            values = np.asarray(random.random(shape) < 0.75)
            if shape:
                values[(..., 0) if role is Role.MASK else 0] = role is Role.MASK
        case Role.REGIONS:
            values = _regions(random, shape, image)
        case Role.IMAGE_SIZE:
            values = np.broadcast_to([*image, 1], shape)
        case Role.SETTING:
            values = random.uniform(0.5, 0.8, shape) * (40 if "size" in spec.name.lower() else 1)
        case _ if dtype.kind in "iu":
            values = _pixels(distribution.draw(random, shape), dtype)
        case _:
            values = distribution.draw(random, shape)
    return np.asarray(values, dtype, order="C")


def _pixels(values: Array, dtype: np.dtype[np.generic]) -> Array:
    """Returns the values stretched over the range of a byte."""
    low, spread = values.min(), np.ptp(values)
    stretched: Array = (values - low) * 255 / spread - (128 if dtype == np.int8 else 0) if spread else values
    return stretched.round()


def _regions(random: Generator, shape: Shape, image: Shape) -> Array:
    """Returns rows of the image's number, if there is room for it, and two corners."""
    corners = np.sort(random.uniform(0, 1, (shape[0], 2, 2)), axis=1) * (np.array(image[::-1]) - 1)
    rows = np.zeros((shape[0], max(int(np.prod(shape[1:])), 4)))
    rows[:, -4:] = corners.reshape(-1, 4)
    return np.resize(rows, shape)
