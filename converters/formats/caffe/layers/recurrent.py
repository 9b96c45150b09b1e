"""LSTM and RNN. Their second bottom, `cont`, multiplies the state before each step, which ONNX's cells cannot do.

So the sequence is cut wherever `cont` may be other than 1, and each piece is one ONNX cell.
"""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from ....core.errors import InputError, UnsupportedError
from ....graph import Builder, Value, constant, dims, is_constant, rank, static_dim
from ....graph.recurrent import CellWeights, pack_weights
from ....weights.gates import gate_order
from ..sizes import product, require_same
from ..store import LayerContext
from .registry import lowers
from .shaping import flatten

_MOST_PIECES = 10_000


@lowers("LSTM")
def lstm(
    op: Builder, x: Value, cont: Value, *more: Value, layer: LayerContext, num_output: int, expose_hidden: bool = False
) -> list[Value]:
    return _recurrent(op, "LSTM", x, cont, more, layer, num_output, expose_hidden)


@lowers("RNN")
def rnn(
    op: Builder, x: Value, cont: Value, *more: Value, layer: LayerContext, num_output: int, expose_hidden: bool = False
) -> list[Value]:
    """Its top is a second tanh layer on the hidden state."""
    hidden, *state = _recurrent(op, "RNN", x, cont, more, layer, num_output, expose_hidden)
    weight, bias = layer.blob(num_output, num_output), layer.blob(num_output)
    return [op.Tanh(op.Add(op.MatMul(hidden, op.Transpose(weight)), bias)), *state]


def _recurrent(
    op: Builder, cell: str, x: Value, cont: Value, more: Sequence[Value], layer: LayerContext, units: int, exposed: bool
) -> list[Value]:
    """The hidden state at every step, then the last state. `more` is a static input, if any, then the first state."""
    gates, states = (4, 2) if cell == "LSTM" else (1, 1)
    static = more[: len(more) - states * exposed]
    if rank(x) < 2 or len(more) - states * exposed not in (0, 1):
        raise InputError("it takes a sequence, cont, perhaps a static input, and with expose_hidden the first state")
    require_same(op, dims(cont), dims(x)[:2])
    steps, state = static_dim(x, 0), list(more[len(static) :])
    for part in state:
        require_same(op, dims(part), (1, dims(x)[1], units))
    if not exposed and not (is_constant(cont) and not constant(cont)[0].any()):
        layer.note("Caffe keeps its state from one call to the next. This model starts each call from zero.")

    matrix, bias = layer.blob(gates * units, product(dims(x)[2:])), layer.blob(gates * units)
    x = _features(op, x, 2)
    for blob in static:  # the same at every step, so it joins the step's own input
        require_same(op, dims(blob)[:1], dims(x)[1:2])
        matrix = op.Concat(matrix, layer.blob(gates * units, product(dims(blob)[1:])), axis=1)
        x = op.Concat(x, op.Expand(_features(op, blob, 1), [steps, 1, 1]), axis=2)
    order = gate_order("lstm", "caffe") if cell == "LSTM" else None
    weights = pack_weights(op, cell.lower(), [CellWeights(matrix, layer.blob(gates * units, units), bias, order)])

    pieces, keep = [], op.Unsqueeze(cont, [2])
    for start, end in pairwise([*_restarts(cont, steps), steps]):
        factor = op.Slice(keep, [start], [start + 1], [0]) if state else None
        piece = x if end - start == steps else op.Slice(x, [start], [end], [0])
        first = [op.Mul(part, factor) for part in state]
        hidden, *state = op.several(cell, 1 + states, piece, *weights, None, *first, hidden_size=units)
        pieces.append(hidden)
    return [op.Squeeze(op.Concat(*pieces, axis=0), [1]), *(state if exposed else ())]


def _features(op: Builder, x: Value, axis: int) -> Value:
    return flatten(op, x, axis=axis) if rank(x) > axis else op.Unsqueeze(x, [axis])


def _restarts(cont: Value, steps: int) -> Sequence[int]:
    starts: Sequence[int] = range(steps)
    if is_constant(cont):
        starts = [0, *(np.flatnonzero((constant(cont)[1:] != 1).any(axis=1)) + 1).tolist()]
    if len(starts) > _MOST_PIECES:
        raise UnsupportedError(f"cont may restart it at {len(starts):,} steps; the limit is {_MOST_PIECES:,}")
    return starts
