"""Sections that join, gate or rearrange the results of others."""

import math

import numpy as np

from ....core.arrays import Array
from ....core.errors import InputError, UnsupportedError
from ....graph import Builder, Value, composites, constant, dims, static_dim
from .activations import ACTIVATIONS, NORMALIZATION_EPSILON
from .registry import as_image, lowers


@lowers("dropout", "empty")
def identity(op: Builder, x: Value) -> Value:
    return x


@lowers("activation")
def activate(op: Builder, x: Value, *, activation: str) -> Value:
    return ACTIVATIONS[activation](op, x)


@lowers("softmax")
def softmax(op: Builder, x: Value, *, groups: int, temperature: float) -> Value:
    x = op.Flatten(x if temperature == 1 else op.Mul(x, 1 / temperature), axis=1)
    if groups == 1:
        return op.Softmax(x, axis=1)
    return op.Flatten(op.Softmax(op.Reshape(x, [0, groups, -1]), axis=2), axis=1)


@lowers("route")
def route(op: Builder, *parts: Value, groups: int, group_id: int) -> Value:
    """Joins one group of the channels of each layer."""
    if groups > 1:
        widths = [static_dim(part, 1) // groups for part in parts]
        parts = tuple(
            op.Slice(part, [group_id * width], [(group_id + 1) * width], [1])
            for part, width in zip(parts, widths, strict=True)
        )
    return op.Concat(*parts, axis=1)


@lowers("sam", "scale_channels", ignores={"scale_wh"})
def gate(op: Builder, x: Value, scaled: Value, *, activation: str) -> Value:
    return ACTIVATIONS[activation](op, op.Mul(as_image(op, scaled), as_image(op, x)))


@lowers("shortcut")
def shortcut(op: Builder, *inputs: Value, is_weighted: bool, weights_normalization: str, activation: str) -> Value:
    """Adds to the first input the channels that each other one has in common with it."""
    total, *others = (as_image(op, x) for x in (inputs[:-1] if is_weighted else inputs))
    channels = static_dim(total, 1)
    if is_weighted:
        factors = _normalized(constant(inputs[-1]), weights_normalization)[:, :, None, None]
        total = op.Mul(total, factors[0])
    for index, other in enumerate(others, 1):
        shared = min(channels, static_dim(other, 1))
        term = _sampled(op, _channels(op, other, 0, shared), total)
        term = op.Mul(term, factors[index, :shared]) if is_weighted else term
        rest = [_channels(op, total, shared, channels)] if shared < channels else []
        total = op.Concat(op.Add(_channels(op, total, 0, shared), term), *rest, axis=1)
    return ACTIVATIONS[activation](op, total)


def _channels(op: Builder, x: Value, start: int, stop: int) -> Value:
    return x if stop - start == static_dim(x, 1) else op.Slice(x, [start], [stop], [1])


def _sampled(op: Builder, x: Value, like: Value) -> Value:
    """Takes every n-th pixel of a larger map, as the ResNets of pjreddie's Darknet need."""
    sizes, wanted = dims(x)[2:], dims(like)[2:]
    if not any(isinstance(a, int) and isinstance(b, int) and a != b for a, b in zip(sizes, wanted, strict=True)):
        return x
    height, width = static_dim(like, 2), static_dim(like, 3)
    step = static_dim(x, 3) // width
    if not step or step != static_dim(x, 2) // height:
        raise UnsupportedError(f"it adds a map of {list(sizes)} to one of {list(wanted)}")
    return op.Slice(x, [0, 0], [height * step, width * step], [2, 3], [step, step])


def _normalized(weights: Array, method: str) -> Array:
    """Returns the factors of a weighted shortcut, as Darknet computes them when it loads a net for inference."""
    if method == "none":
        return weights
    with np.errstate(all="ignore"):
        positive = np.exp(weights - weights.max(0)) if method == "softmax" else np.maximum(weights, 0.001)
        return np.asarray(positive / (positive.sum(0) + NORMALIZATION_EPSILON), np.float32)


@lowers("reorg")
def reorg(op: Builder, x: Value, *, stride: int, reverse: int, extra: int) -> Value:
    """With `extra`, which only pjreddie's Darknet has, it is the flat input and that many zeros."""
    if extra:
        return op.Pad(op.Flatten(x, axis=1), [0, 0, 0, extra])
    x = as_image(op, x)
    return op.DepthToSpace(x, blocksize=stride) if reverse else composites.reorg(op, x, stride)


@lowers("reorg3d")
def reorg3d(op: Builder, x: Value, *, stride: int, reverse: int) -> Value:
    """SpaceToDepth. Here it is the reverse that takes its input for another shape."""
    x = as_image(op, x)
    if not reverse:
        return op.SpaceToDepth(x, blocksize=stride)
    y = op.DepthToSpace(_viewed(op, x, stride, 1), blocksize=stride)
    return _viewed(op, y, 1, stride)


def _viewed(op: Builder, x: Value, grow: int, shrink: int) -> Value:
    """Reshapes `x` so that its height and width are times `grow / shrink`."""
    shape = channels, height, width = [static_dim(x, axis) for axis in (1, 2, 3)]
    target = [channels * shrink**2 // grow**2, height * grow // shrink, width * grow // shrink]
    if math.prod(target) != math.prod(shape):
        raise InputError(f"stride={grow * shrink} does not divide an input of {shape}.")
    return op.Reshape(x, [0, *target])
