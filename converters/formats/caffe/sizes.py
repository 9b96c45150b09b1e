"""Caffe's rules for shapes, applied to sizes that may be known only at run time."""

import math
from collections.abc import Sequence
from typing import Any

from ...core.errors import InputError, ProblemKind, UnsupportedError
from ...core.signature import Dim
from ...graph import Builder, Value, dims, rank

BATCH = "batch"
"""The size of an input's first axis, where the reader has opened it without being asked to."""


class BatchIsFixed(UnsupportedError):
    """The net is right only for the batch size that it declares."""

    def __init__(self) -> None:
        super().__init__("it needs a fixed batch size", kind=ProblemKind.NEEDS_SHAPE)


def batch_is_open(op: Builder) -> bool:
    """True if the reader has opened the batch axis of some input."""
    return any(BATCH in dims(value) for value in op.model.graph.inputs)


def canonical(axis: int, x: Value) -> int:
    """Returns an axis of `x` counted from the front, and refuses one that `x` lacks."""
    if not -rank(x) <= axis < rank(x):
        raise InputError(f"its bottom {shown(dims(x))} has no axis {axis}")
    return axis % rank(x)


def image_dims(x: Value) -> tuple[Dim, ...]:
    """Returns the sizes of `x`, which must have four axes."""
    if rank(x) != 4:
        raise InputError(f"its bottom {shown(dims(x))} must have four axes")
    return dims(x)


def require_same(op: Builder, actual: Sequence[Dim], expected: Sequence[Dim]) -> None:
    """Refuses shapes that differ: Caffe never broadcasts, as ONNX would."""
    pairs = [(a, b) for a, b in zip(actual, expected, strict=False) if a != b]
    if len(actual) != len(expected) or any(isinstance(a, int) and isinstance(b, int) for a, b in pairs):
        raise InputError(
            f"the shapes {shown(actual)} and {shown(expected)} must agree. Check the size of the input; "
            "if that is right, the net is for a fork that changes this layer or one before it, which a --plugin can do"
        )
    if any(isinstance(a, int) or isinstance(b, int) for a, b in pairs) and batch_is_open(op):
        raise BatchIsFixed


def require_one_image(*blobs: Value) -> None:
    """Refuses a batch, for a layer that has no way to tell its images apart."""
    for blob in blobs:
        if dims(blob)[:1] == (BATCH,):
            raise BatchIsFixed
        if dims(blob)[:1] != (1,):
            raise UnsupportedError("it takes one image at a time: give a batch size of 1 in --inputs")


def is_gate(gate: Value, x: Value) -> bool:
    """True if `gate` has one number for each of the planes of `x`. OpenCV broadcasts it, though Caffe does not."""
    return rank(gate) == rank(x) == 4 and dims(gate)[2:] == (1, 1) != dims(x)[2:]


def product(sizes: Sequence[Dim]) -> Dim:
    """Returns the product of the sizes or, if that is not known, the name of one of them."""
    names = [size for size in sizes if isinstance(size, str)]
    return (BATCH if BATCH in names else names[0]) if names else math.prod(map(int, sizes))


def measured(op: Builder, x: Value, start: int, end: int | None = None) -> Value:
    """Returns some of the sizes of `x` as a tensor, which is a constant if they are fixed."""
    return op.Shape(x, start=start, end=end)


def reshape_to(op: Builder, x: Value, *parts: Any) -> Value:
    """Reshapes `x` to the joined parts. Each is a list of numbers, or sizes that were `measured`."""
    return op.Reshape(x, op.Concat(*(part for part in parts if not isinstance(part, list) or part), axis=0))


def aligned(op: Builder, operand: Value, x: Value, axis: int) -> Value:
    """Returns `operand`, whose axes are those of `x` from `axis` on, with trailing ones so that it broadcasts."""
    count, missing = rank(operand), rank(x) - axis - rank(operand)
    return op.Unsqueeze(operand, range(count, count + missing)) if count and missing else operand


def shown(sizes: Sequence[Dim]) -> list[int]:
    """Returns a shape for a message, with -1 for each open size."""
    return [size if isinstance(size, int) else -1 for size in sizes]
