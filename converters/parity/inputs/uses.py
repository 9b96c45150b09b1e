"""Follows an input through the ops that only move, convert or rescale it, to those that use it."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ...core.arrays import Array
from ...core.outline import MOST_NUMBERS, Operand, Operation, Outline

COMPARISONS = frozenset({"Equal", "Greater", "GreaterOrEqual", "Less", "LessOrEqual"})
LIMITS = frozenset({"Clip", "Max", "Min"})
LOOKUPS = frozenset({"Gather", "GatherElements", "GatherND"})

_PARTS = frozenset({"Gather", "Slice", "Split"})
_KEEP_LAST_AXIS = frozenset({"Cast", "Floor", "Identity", "Round"})
_MOVES = _PARTS | LOOKUPS | _KEEP_LAST_AXIS | {"Compress", "Expand", "Flatten", "Pad", "Reshape", "ReverseSequence"}
_MOVES |= {"Squeeze", "Tile", "Transpose", "Unsqueeze"}


class Path(NamedTuple):
    """What became of an input on its way: a tensor holds `input[..., columns] * scale + offset`."""

    scale: float = 1.0
    offset: float = 0.0
    columns: tuple[int, ...] | None = None
    """None for all of them."""
    has_last_axis: bool = True
    """True while the tensor's last axis is the whole of the input's."""

    def input_for(self, value: float) -> float:
        """Returns the input that arrives as `value`."""
        return (value - self.offset) / self.scale


class Use(NamedTuple):
    """An operation that computes with an input."""

    operation: Operation
    position: int
    path: Path

    @property
    def others(self) -> list[Operand]:
        """The operation's other operands."""
        return [x for position, x in enumerate(self.operation.inputs) if x is not None and position != self.position]


def numbers(operand: Operand | None) -> Array | None:
    """Returns the elements of a small constant, flat, or None for any other operand."""
    return operand.values if operand else None


def scalar(operand: Operand | None) -> float | None:
    """Returns the value of a constant whose elements are all the same."""
    values = numbers(operand)
    return float(values[0]) if values is not None and values.size and (values == values[0]).all() else None


def uses_of(outline: Outline, start: Operand) -> list[Use]:
    """Returns every use of a tensor, inside loops and branches too."""
    uses, pending, seen = [], [(start, Path())], set()
    while pending:
        operand, path = pending.pop()
        if (operand, path.columns) in seen:
            continue
        seen.add((operand, path.columns))
        for operation, position in outline.readers.get(operand, ()):
            use = Use(operation, position, path)
            onward = list(_onward(outline, use, operand))
            pending += onward
            if operation.op not in ("Shape", "Size") and (not onward or operation.op in LIMITS):
                uses.append(use)
    return uses


def _onward(outline: Outline, use: Use, operand: Operand) -> Iterator[tuple[Operand, Path]]:
    """Yields the results that still hold the input's values."""
    operation, position, path = use
    op, result, moved = operation.op, operation.outputs[0], path._replace(has_last_axis=False)
    if op == "Cast" and result.dtype.kind == "b":
        return
    if op in _PARTS and position == 0 and path.has_last_axis and (parts := _columns(operation, operand)):
        yield from ((y, moved._replace(columns=part)) for y, part in zip(operation.outputs, parts, strict=True))
    elif (op in _MOVES and position == 0) or op == "Concat":
        yield from ((y, path if op in _KEEP_LAST_AXIS else moved) for y in operation.outputs)
    elif op in ("Loop", "Scan") and (op == "Scan" or position > 1):
        yield operation.bodies["body"].inputs[position], moved
    elif op == "Where" and position and (path.scale, path.offset) == (1, 0):  # the other side wraps negative indices
        yield result, moved
    elif op == "Add" and _is_conditional(outline, use.others[0]):  # likewise
        yield result, path
    elif op == "Neg":
        yield result, path._replace(scale=-path.scale, offset=-path.offset)
    elif (op in LIMITS or (op == "Mod" and not position)) and all(x.is_constant for x in use.others):
        yield result, path
    elif op in ("Add", "Sub", "Mul", "Div") and (k := scalar(use.others[0])) is not None and math.isfinite(k):
        if op == "Add" or (op == "Sub" and not position):
            yield result, path._replace(offset=path.offset + (k if op == "Add" else -k))
        elif op == "Sub":
            yield result, path._replace(scale=-path.scale, offset=k - path.offset)
        elif k and (op == "Mul" or not position):
            factor = k if op == "Mul" else 1 / k
            if path.scale * factor and math.isfinite(path.scale * factor):
                yield result, path._replace(scale=path.scale * factor, offset=path.offset * factor)


def _is_conditional(outline: Outline, operand: Operand) -> bool:
    """True if the tensor is a constant where a comparison holds, and 0 elsewhere."""
    while (writer := outline.writers.get(operand)) and writer.op in ("Cast", "Mul"):
        computed = [x for x in writer.inputs if x and not x.is_constant]
        if len(computed) != 1:
            return False
        operand = computed[0]
    return writer is not None and writer.op in COMPARISONS


def _columns(operation: Operation, operand: Operand) -> list[tuple[int, ...]] | None:
    """Returns the places along the last axis that each result takes, if the operation picks along that axis."""
    dims, settings = operand.dims, [numbers(x) for x in operation.inputs[1:]]
    if not dims or not isinstance(width := dims[-1], int) or width > MOST_NUMBERS:
        return None
    last, places = (-1, len(dims) - 1), np.arange(width)
    if operation.op == "Slice":
        starts, ends, axes, steps = (*settings, None, None)[:4]
        if starts is None or ends is None:
            return None
        for index, axis in enumerate(range(len(starts)) if axes is None else axes):
            if axis in last:
                return [tuple(places[starts[index] : ends[index] : 1 if steps is None else steps[index]].tolist())]
    elif operation.attributes.get("axis", 0) not in last:
        return None
    elif operation.op == "Gather":
        return None if settings[0] is None else [tuple((settings[0] % width).tolist())]
    elif all(y.dims and isinstance(y.dims[-1], int) for y in operation.outputs):
        cuts = np.cumsum([int(y.dims[-1]) for y in operation.outputs if y.dims])
        return [tuple(part.tolist()) for part in np.split(places, cuts[:-1])]
    return None
