"""Lists of tensors, as loops read and fill them. None reaches the graph: each becomes the tensor that stacks it."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from ..core.errors import UnsupportedError
from .builder import Builder
from .composites import stack
from .values import Value, dims, dtype, ints, is_constant, operands, producer, rank


@dataclass(frozen=True, eq=False)
class TensorList:
    """An immutable list of tensors of one type. An element that was never written is zero."""

    dtype: np.dtype[Any]
    size: Value
    """An int64 scalar."""
    stacked: Value | None = None
    """The first elements, as they were before `writes`."""
    writes: tuple[tuple[Value, Value], ...] = ()
    """Each is an index and an element."""
    element_shape: Value | None = None
    grows: bool = False
    """Whether a write past the end makes it longer."""
    may_be_ragged: bool = False
    """Whether the loop that filled it may give elements of different shapes, which cannot be stacked."""
    joined: Value | None = None
    """Such elements, joined along their first axis."""
    reads: list[Value | None] = field(default_factory=list)
    """The indices that were read, or None for all. It tells a loop that its body needs the list."""

    @staticmethod
    def of(op: Builder, stacked: Value, *, grows: bool = False) -> TensorList:
        """Returns the list of the rows of a tensor."""
        return TensorList(dtype(stacked), row_count(op, stacked), stacked, grows=grows)

    @property
    def is_blank(self) -> bool:
        """True if nothing was written to it."""
        return self.stacked is None and not self.writes

    def written(self, op: Builder, index: Value, element: Value) -> TensorList:
        """Returns the list with one element replaced."""
        size = op.Max(self.size, op.Add(op.cast(index, np.int64), 1)) if self.grows else self.size
        return replace(self, size=size, writes=(*self.writes, (index, element)))

    def read(self, op: Builder, index: Value) -> Value:
        """Returns one element."""
        self.reads.append(index)
        for place, element in reversed(self.writes):
            if same_number(op, place, index):
                return element
            if not (is_constant(place) and is_constant(index)):
                return op.Gather(self.stack(op), index)
        return op.Gather(self.stack(op) if self.stacked is None else self.stacked, index)

    def elements(self) -> list[Value] | None:
        """Returns the elements, if each was written at a constant index."""
        if not self.writes or not all(map(is_constant, [self.size, *(index for index, _ in self.writes)])):
            return None
        known = {ints(index)[0]: element for index, element in self.writes}
        is_whole = len(known) == ints(self.size)[0] and sorted(known) == list(range(len(known)))
        return [known[index] for index in range(len(known))] if is_whole else None

    def stack(self, op: Builder) -> Value:
        """Returns the elements, joined along a new first axis."""
        self.reads.append(None)
        if elements := self.elements():
            return stack(op, elements)
        rows = self._zeros(op) if self.stacked is None else padded_rows(op, self.stacked, self.size)
        for index, element in self.writes:
            rows = op.ScatterND(rows, op.Reshape(op.cast(index, np.int64), [1, 1]), op.Unsqueeze(element, [0]))
        return rows

    def _zeros(self, op: Builder) -> Value:
        shape = op.Shape(self.writes[0][1]) if self.writes else self.element_shape
        if shape is None:
            raise UnsupportedError("it reads a list of tensors before the shape of their elements is known")
        return op.Expand(op.constant(0, self.dtype), op.Concat(op.Unsqueeze(self.size, [0]), shape, axis=0))


def row_count(op: Builder, x: Value) -> Value:
    """Returns the size of the first axis, as an int64 scalar."""
    return op.Gather(op.Shape(x), 0)


def same_number(op: Builder, a: Value, b: Value) -> bool:
    """True if two integer scalars are known to be equal."""
    return _uncast(a) is _uncast(b) or [None] != op.contents(a) == op.contents(b) is not None


def _uncast(x: Value) -> Value:
    while (cast := producer(x, "Cast")) and dtype(operands(cast)[0]) in (np.int32, np.int64):
        x = operands(cast)[0]
    return x


def padded_rows(op: Builder, x: Value, count: Value) -> Value:
    """Appends rows of zeros to `x` until it has `count`."""
    if op.contents(count) == [dims(x)[0]]:
        return x
    count = op.Unsqueeze(count, [0])
    pads = op.Concat([0] * rank(x), op.Sub(count, op.Shape(x, end=1)), np.zeros(rank(x) - 1, np.int64), axis=0)
    rows = op.cast(op.Pad(op.cast(x, np.uint8) if dtype(x) == "bool" else x, pads), dtype(x))
    if dims(rows)[:1] == tuple(op.contents(count) or ()) or op.contents(count) == [None]:
        return rows
    return op.Reshape(rows, op.Concat(count, op.Shape(x, start=1), axis=0), allowzero=1)  # states the size
