"""Lowers Keras's LSTM, GRU and SimpleRNN to ONNX's own recurrent operators."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ...core.tables import table
from ...graph import Builder, Value, static_dim
from ...graph.composites import stack
from ...graph.recurrent import CellWeights, pack_weights
from ...weights.gates import gate_order

OP = "KerasRecurrent"


class _Mask(NamedTuple):
    """ONNX knows only a length for each example, while Keras skips steps anywhere. So kept steps move to the front."""

    kept: Value
    """Like `counts`, of shape [batch, steps, 1]."""
    counts: Value
    """How many steps are kept up to each one."""
    lengths: Value
    """Of shape [batch, 1, 1]."""


def recurrent(
    op: Builder,
    x: Value,
    *operands: Value,
    cell: str,
    direction: str,
    activation: str,
    gate_activation: str,
    reset_after: bool,
    masked: bool,
    zero_masked: bool,
) -> list[Value]:
    """Lowers one recurrent layer, of one or two directions.

    The operands are the mask, if any; each direction's kernel, recurrent kernel and bias; then any initial states.

    Each direction gives its outputs in the order of the input's steps, its last output, and its final states.
    """
    backwards = {"forward": [False], "reverse": [True], "bidirectional": [False, True]}[direction]
    rest = operands[1:] if masked else operands
    weights, initial_states = rest[: 3 * len(backwards)], rest[3 * len(backwards) :]
    state_count = 2 if cell == "lstm" else 1
    initial = [stack(op, initial_states[index::state_count]) for index in range(state_count) if initial_states]
    mask, lengths = None, None
    if masked:
        x, mask = _kept_steps_first(op, x, operands[0])
        # Runtimes differ on what an empty sequence gives, so that case is settled below.
        lengths = op.cast(op.Max(op.Reshape(mask.lengths, [-1]), 1), np.int32)
    functions = {"lstm": [gate_activation, activation, activation], "gru": [gate_activation, activation]}
    outputs, *final = op.several(
        cell.upper(),
        1 + state_count,
        op.Transpose(x, perm=(1, 0, 2)),
        *_weights(op, cell, weights),
        lengths,
        *initial,
        direction=direction,
        hidden_size=static_dim(weights[1], 0),
        linear_before_reset=1 if reset_after else None,
        **_activations(functions.get(cell, [activation]) * len(backwards)),
    )

    results = []
    for index, is_backwards in enumerate(backwards):
        sequence = op.Transpose(_direction(op, outputs, index, axis=1), perm=(1, 0, 2))
        states = [_direction(op, state, index, axis=0) for state in final]
        last = states[0]
        if mask is not None:
            sequence = _steps_back_in_place(op, sequence, mask, is_backwards, zero_masked)
            last = op.Gather(sequence, 0 if is_backwards else -1, axis=1)
            has_run = op.Greater(op.Squeeze(mask.lengths, [2]), 0)
            starts: Sequence[Any] = initial_states[index * state_count :][:state_count] or [0] * state_count
            states = [op.Where(has_run, state, start) for state, start in zip(states, starts, strict=True)]
        results += [sequence, last, *states]
    return results


def _weights(op: Builder, cell: str, weights: Sequence[Value]) -> list[Value]:
    """Returns ONNX's W, R and B. Keras has a bias for the state only under `reset_after`."""
    gates = None if cell == "rnn" else gate_order(cell, "keras")
    directions = zip(weights[::3], weights[1::3], weights[2::3], strict=True)
    return pack_weights(op, cell, [CellWeights(op.Transpose(w), op.Transpose(r), b, gates) for w, r, b in directions])


def _activations(names: list[str]) -> dict[str, Any]:
    """The lists of parameters have an entry only for a function that takes one."""
    rows = [table("keras")["activations"][name] for name in names]
    return {
        "activations": [row[0] for row in rows],
        "activation_alpha": [row[1] for row in rows if len(row) > 1] or None,
        "activation_beta": [row[2] for row in rows if len(row) > 2] or None,
    }


def _direction(op: Builder, x: Value, index: int, axis: int) -> Value:
    return op.Squeeze(x, [axis]) if static_dim(x, axis) == 1 else op.Gather(x, index, axis=axis)


def _kept_steps_first(op: Builder, x: Value, kept: Value) -> tuple[Value, _Mask]:
    kept = op.Unsqueeze(kept, [2])
    ones = op.cast(kept, np.int64)
    # Among equal values, TopK keeps the order.
    _, order = op.several("TopK", 2, op.cast(kept, np.float32), op.Shape(kept, start=1, end=2), axis=1)
    return _take_steps(op, x, order), _Mask(kept, op.CumSum(ones, 1), op.ReduceSum(ones, [1]))


def _steps_back_in_place(op: Builder, sequence: Value, mask: _Mask, is_backwards: bool, zero_masked: bool) -> Value:
    """A skipped step repeats the output before it, in the direction of travel. If there is none, it is zero."""
    if is_backwards:
        index = op.Sub(mask.counts, op.cast(mask.kept, np.int64))
        has_output = op.Less(index, mask.lengths)
    else:
        index, has_output = op.Max(op.Sub(mask.counts, 1), 0), op.Greater(mask.counts, 0)
    return op.Where(mask.kept if zero_masked else has_output, _take_steps(op, sequence, index), 0)


def _take_steps(op: Builder, x: Value, index: Value) -> Value:
    return op.GatherElements(x, op.Expand(index, op.Shape(x)), axis=1)
