"""What recurrent layers share: the weights of ONNX's LSTM, GRU and RNN, and the equations of an LSTM's step."""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple, TypeAlias

import numpy as np

from ..core.errors import ShapeError
from ..weights.gates import gate_order, permute_gates
from .builder import Builder
from .composites import stack
from .values import Value, dims, lazy, static_dim

Activation: TypeAlias = Callable[[Value], Value]


class CellWeights(NamedTuple):
    """The constants of one direction. A matrix has a row for each unit of each gate."""

    input_matrix: Value
    recurrent_matrix: Value
    bias: Value
    """The input's bias, then the state's, in any shape. What is missing at the end is zero."""
    gates: str | None
    """The order of the gates, as `mappings/gates.toml` writes it. None for a plain RNN."""


def pack_weights(op: Builder, cell: str, directions: Sequence[CellWeights]) -> list[Value]:
    """Returns the inputs W, R and B of ONNX's operator for `cell`, which is `lstm`, `gru` or `rnn`.

    Raises ValueError if an order does not name the cell's gates. No weight is read until it is written.
    """
    return [stack(op, parts) for parts in zip(*(_in_onnx_order(op, cell, each) for each in directions), strict=True)]


def _in_onnx_order(op: Builder, cell: str, weights: CellWeights) -> list[Value]:
    def reordered(weight: Value, axis: int) -> Value:
        if weights.gates is None:
            return weight
        return op.constant(permute_gates(lazy(weight), weights.gates, gate_order(cell, "onnx"), axis), name=weight.name)

    w, r, bias, _ = weights
    rows = static_dim(r, 0)
    halves = op.derive(bias, lambda b: np.pad(b.ravel(), (0, 2 * rows - b.size)).reshape(2, rows), (2, rows))
    return [reordered(w, 0), reordered(r, 0), op.Reshape(reordered(halves, 1), [2 * rows])]


class LstmStep(NamedTuple):
    """Everything that one step of an LSTM computes."""

    input_gate: Value
    cell: Value
    forget_gate: Value
    output_gate: Value
    candidate: Value
    activated_cell: Value
    hidden: Value


def lstm_step(
    op: Builder,
    sums: Value,
    gates: str,
    cell: Value,
    *,
    activations: Sequence[Activation] = (),
    forget_bias: float = 0,
    peepholes: Mapping[str, Value] | None = None,
    cell_clip: float = 0,
) -> LstmStep:
    """Computes one step from the previous cell state and `sums`, which is x W + h R + b of shape [batch, 4 * units].

    `gates` is the order of i, f, o and the candidate g in `sums`, and `peepholes` has the first three as keys.
    `activations` are those of the gates, the candidate and the cell. The cell is clipped if `cell_clip` is positive.
    """
    if isinstance(width := dims(sums)[1], int) and width % 4:
        raise ShapeError(f"an axis of {width} does not hold 4 gates")
    activate_gate, activate_candidate, activate_cell = activations or (op.Sigmoid, op.Tanh, op.Tanh)
    parts = dict(zip(gates, op.several("Split", 4, sums, axis=1, num_outputs=4), strict=True))
    if forget_bias:
        parts["f"] = op.Add(parts["f"], forget_bias)

    def gate(name: str, state: Value) -> Value:
        return activate_gate(op.Add(parts[name], op.Mul(state, peepholes[name])) if peepholes else parts[name])

    remembered = op.Mul(f := gate("f", cell), cell)
    i, candidate = gate("i", cell), activate_candidate(parts["g"])
    cell = op.Add(remembered, op.Mul(i, candidate))
    if cell_clip > 0:
        cell = op.Clip(cell, -cell_clip, cell_clip)
    o, activated = gate("o", cell), activate_cell(cell)
    return LstmStep(i, cell, f, o, candidate, activated, op.Mul(o, activated))
