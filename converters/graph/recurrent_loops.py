"""Replaces a loop over recurrent cells with ONNX's LSTM, GRU and RNN, which far more tools accept than a Loop.

The cells may be stacked, and may skip steps by a length for each example or by a mask. Sequences are
[steps, batch, width].
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..core.arrays import Array
from .bodies import LoopBody
from .builder import Builder
from .cells import Cell, find_cells
from .tensor_lists import padded_rows
from .values import Value, attributes, dims, dtype, ints, is_constant, known_dims, operands, producer, static_dim


class _NoMatch(Exception):
    """The loop does something that the recurrent operators do not."""


class _Masked(NamedTuple):
    """Where(mask, new, old), with a mask that picks whole examples."""

    mask: Value
    new: Value
    old: Value


def as_recurrent_layers(op: Builder, body: LoopBody, count: Value, collected: Sequence[Value]) -> list[Value] | None:
    """Returns the last states, then the stacked values of `collected`. Returns None for any other kind of loop."""
    skipped = body.skip_neutral_nodes()
    try:
        layers = _Layers(op, body, count)
        return [*map(layers.last, body.initial), *(layers.sequence(skipped.get(each, each)) for each in collected)]
    except _NoMatch:
        return None


class _Layers:
    def __init__(self, op: Builder, body: LoopBody, count: Value) -> None:
        self.op, self.body, self.count = op, body, count
        states = [state for state in body.next if dtype(state) == np.float32]
        self.masked = {
            state: found for state in states if (found := self._masked(body.next[state])) and found.old is state
        }
        updates = {state: self.masked[state].new if state in self.masked else body.next[state] for state in states}
        cells = find_cells(updates, body.op.model.graph)
        self.cells = {result: cell for cell in cells for result in cell.results}
        masks = {self.masked[s].mask if s in self.masked else None for cell in cells for s in cell.states}
        if len(masks) != 1 or (is_constant(count) and not ints(count)[0]):
            raise _NoMatch
        (self.mask,) = masks
        # Runtimes crash on a sequence of no steps. Where the data can ask for that, one step is run and dropped.
        self.may_be_empty = (op.contents(count) or [None])[0] is None
        self.steps = None if self.mask is None else self._kept_steps(self.mask)
        self._results: dict[Value, Sequence[Value]] = {}

    def last(self, state: Value) -> Value:
        """Returns a state after the last round."""
        op, start, new = self.op, self.body.initial[state], self.body.next[state]
        if self.body.is_counter(state):
            return op.Add(start, op.cast(self.count, dtype(state)))
        is_held = state in self.masked and self.masked[state].mask is self.mask
        new = self.masked[state].new if is_held else new
        if new not in self.cells or (self.steps is not None and not is_held):
            rows = self.sequence(self.body.next[state])
            if not self.may_be_empty:
                return op.Gather(rows, -1)
            final = op.Gather(self._not_empty(rows), -1)
            is_blank = 0 in (known_dims(start) or ())  # an element of a list, which is zero until it is written
            return final if is_blank else op.Where(op.Greater(self.count, 0), final, start)
        cell = self.cells[new]
        final = op.Squeeze(self._run(cell)[1 + cell.results.index(new)], [0])
        if self.steps is not None:
            return op.Where(op.Unsqueeze(op.Greater(self.steps.lengths, 0), [1]), final, start)
        return op.Where(op.Greater(self.count, 0), final, start) if self.may_be_empty else final

    def sequence(self, value: Value) -> Value:
        """Returns what a value of the body is in each round."""
        op, steps, found = self.op, self.steps, self._masked(value)
        if steps is None:
            return self._packed(value)
        if found is None or found.mask is not self.mask or found.new not in self.cells:
            raise _NoMatch
        rows = self._packed(found.new)
        if self.body.is_invariant(found.old):
            rows = steps.latest(op, rows) if steps.order is not None else rows
            return op.Where(steps.kept, rows, self.body.hoisted(op, found.old))
        if self.body.next.get(found.old) is not value:
            raise _NoMatch
        return op.Where(op.Greater(steps.counts(op), 0), steps.latest(op, rows), self.body.initial[found.old])

    def _packed(self, value: Value) -> Value:
        """Returns the sequence of a cell's input or output, with the steps that are kept at the front."""
        if value in self.cells and self.cells[value].results[0] is value:
            rows = self.op.Squeeze(self._run(self.cells[value])[0], [1])
            return self._first_rows(rows) if self.may_be_empty else rows
        rows = self._rows(value)
        return rows if self.steps is None or self.steps.order is None else _take(self.op, rows, self.steps.order)

    def _rows(self, value: Value) -> Value:
        """Returns the tensor of which each round reads the next row as `value`."""
        op, read = self.op, producer(value, "Gather")
        if read is None or attributes(read).get("axis", 0):
            raise _NoMatch
        rows, index = operands(read)
        if not self.body.is_invariant(rows) or not self.body.is_index(index):
            raise _NoMatch
        rows = self.body.hoisted(op, rows)
        return rows if op.contents(self.count) == [dims(rows)[0]] else self._first_rows(rows)

    def _not_empty(self, rows: Value) -> Value:
        return padded_rows(self.op, rows, self.op.Max(self.count, 1))

    def _first_rows(self, rows: Value) -> Value:
        return self.op.Slice(rows, [0], self.op.Unsqueeze(self.count, [0]), [0])

    def _run(self, cell: Cell) -> Sequence[Value]:
        op, hidden = self.op, cell.states[0]
        if hidden in self._results:
            return self._results[hidden]
        inputs = list(dict.fromkeys(x for gate in cell.gates for x in gate if x is not None and x is not hidden))
        is_broadcast = dims(cell.results[0])[0] != 1 and any(dims(x)[0] == 1 for x in (*inputs, self.mask) if x)
        if not inputs or is_broadcast:
            raise _NoMatch
        x = op.Concat(*map(self._packed, inputs), axis=2)
        x = self._not_empty(x) if self.may_be_empty else x
        units = static_dim(hidden, 1)

        def matrix(operand: Value | None) -> Array:
            zeros = np.zeros((1 if operand is None else static_dim(operand, 1), units), np.float32)
            return np.concatenate([gate.get(operand, zeros) for gate in cell.gates], axis=1).T[None]

        bias = np.pad(matrix(None)[..., 0], [(0, 0), (0, len(cell.gates) * units)])
        if cell.reset_bias is not None:
            bias[:, -units:] = cell.reset_bias
        weights = {"W": np.concatenate([*map(matrix, inputs)], axis=2), "R": matrix(hidden), "B": bias}
        state_shape = op.Concat([1], op.Shape(x, start=1, end=2), [units], axis=0)
        clipped = cell.activations.count("HardSigmoid")
        self._results[hidden] = op.several(
            cell.op_type,
            1 + len(cell.states),
            x,
            *(op.constant(array, np.float32, f"{op.layer}/{name}") for name, array in weights.items()),
            # Runtimes differ on what an empty sequence gives, so `last` settles that case.
            None if self.steps is None else op.cast(op.Max(self.steps.lengths, 1), np.int32),
            *(op.Expand(op.Unsqueeze(self.body.initial[state], [0]), state_shape) for state in cell.states),
            hidden_size=units,
            activations=None if cell.activations in _DEFAULT_ACTIVATIONS else cell.activations,
            activation_alpha=[1.0] * clipped or None,
            activation_beta=[0.0] * clipped or None,
            linear_before_reset=None if cell.reset_bias is None else 1,
        )
        return self._results[hidden]

    def _masked(self, value: Value) -> _Masked | None:
        if (choice := producer(value, "Where")) is None or len(known_dims(value) or ()) != 2:
            return None
        mask, yes, no = operands(choice)
        if (tile := producer(mask, "Tile")) and (self.op.contents(operands(tile)[1]) or [None])[0] == 1:
            mask = operands(tile)[0]
        if (known_dims(mask) or ())[1:] != (1,):
            return None
        if column := producer(mask, "Unsqueeze"):
            mask = operands(column)[0] if ints(operands(column)[1]) in ((1,), (-1,)) else mask
        return _Masked(mask, no, yes) if producer(mask, "GreaterOrEqual") else _Masked(mask, yes, no)

    def _kept_steps(self, mask: Value) -> "_Steps":
        op = self.op
        if ended := producer(mask, "GreaterOrEqual"):
            index, lengths = operands(ended)
            if not self.body.is_index(index) or not self.body.is_invariant(lengths):
                raise _NoMatch
            lengths = op.Min(op.Reshape(op.cast(self.body.hoisted(op, lengths), np.int64), [-1]), self.count)
            rounds = op.Unsqueeze(op.Range(0, self.count, 1), [1, 2])
            return _Steps(op.Less(rounds, op.Unsqueeze(lengths, [1])), lengths, None)
        kept = op.Reshape(self._rows(mask), [0, 0, 1])
        # Among equal values, TopK keeps the order.
        _, order = op.several("TopK", 2, op.cast(kept, np.float32), op.Shape(kept, end=1), axis=0)
        return _Steps(kept, op.ReduceSum(op.cast(kept, np.int64), [0, 2], keepdims=0), order)


_DEFAULT_ACTIVATIONS = (["Sigmoid", "Tanh", "Tanh"], ["Sigmoid", "Tanh"], ["Tanh"])


class _Steps(NamedTuple):
    """The steps that each example takes. ONNX knows only a length, so they are moved to the front."""

    kept: Value
    """Of shape [steps, batch, 1]."""
    lengths: Value
    order: Value | None
    """None if they are at the front already."""

    def counts(self, op: Builder) -> Value:
        """Returns how many steps are kept up to each one."""
        return op.CumSum(op.cast(self.kept, np.int64), 0)

    def latest(self, op: Builder, rows: Value) -> Value:
        """Returns, for each step, the row of the last step that was kept."""
        return _take(op, rows, op.Max(op.Sub(self.counts(op), 1), 0))


def _take(op: Builder, rows: Value, index: Value) -> Value:
    return op.GatherElements(rows, op.Expand(index, op.Shape(rows)), axis=0)
