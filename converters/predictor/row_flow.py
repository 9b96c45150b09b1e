"""What can be known of how a tensor depends on the examples. One that has no state does not depend on them at all."""

from dataclasses import dataclass, field
from typing import TypeAlias

import numpy as np

from ..core.arrays import Array
from ..graph import Model, Value, constant, dims, is_constant, rank

FREE, COUNT, MULTIPLE = 0, 1, 2
_MOST_SIZES = 64  # a longer list is no shape


@dataclass(frozen=True)
class Rows:
    """The examples follow one another along `axis`. No other size depends on how many there are."""

    axis: int
    each: int | None = 1
    """The rows of one example. None if only the other sizes at run time tell."""


@dataclass(frozen=True, eq=False)
class Sizes:
    """Part of a shape."""

    marks: Array
    """For each element: it is FREE of the number of examples, it is that COUNT, or it is a MULTIPLE of it."""


@dataclass(frozen=True)
class Mixed:
    """An element may depend on several examples."""

    reason: str


State: TypeAlias = Rows | Sizes | Mixed


@dataclass
class Flow:
    """The state of each tensor that depends on the examples. `batch` is their number, if that is fixed."""

    model: Model
    batch: int | None
    states: dict[Value, State]
    by_place: set[Value] = field(default_factory=set)
    """The tensors whose values also depend on an example's place in the batch."""

    def rows(self, x: Value | None) -> Rows | None:
        """Returns where the examples lie in `x`, if it keeps them apart."""
        state = None if x is None else self.states.get(x)
        return state if isinstance(state, Rows) else None

    def are_free(self, *values: Value | None) -> bool:
        """True if none of the values depends on the examples."""
        return not any(x in self.states for x in values)

    def marks(self, x: Value) -> Array | None:
        """Returns the `Sizes.marks` of a small tensor of sizes, whether or not it depends on the examples."""
        state = self.states.get(x)
        if state is None and all(isinstance(size, int) and size <= _MOST_SIZES for size in dims(x)) and rank(x) <= 1:
            return np.full(tuple(map(int, dims(x))), FREE)
        return state.marks if isinstance(state, Sizes) else None

    def follows(self, x: Value | None, rows: Rows) -> bool:
        """True if `x` has these rows too, or else offers the same to every example."""
        if x is None:
            return True
        if x in self.states:
            return self.states[x] == rows
        if rows.axis < 0 or dims(x)[rows.axis] == 1:
            return True
        if self.batch is None or rows.each is None or dims(x)[rows.axis] != self.batch * rows.each:
            return False
        if not is_constant(x):
            return False
        blocks = np.split(constant(x), self.batch, rows.axis)  # such as a zero state, made for the fixed batch
        return all(np.array_equal(block, blocks[0]) for block in blocks)
