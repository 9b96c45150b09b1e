"""Layers that read sequences.

The second bottom of LSTM and RNN, `cont`, multiplies the state before each step, which ONNX's cells cannot do.
So the sequence is cut wherever `cont` may be other than 1, and each piece is one ONNX cell.
"""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from ....core.errors import InputError, UnsupportedError
from ....graph import Builder, Value, constant, dims, is_constant, rank, static_dim
from ....graph.recurrent import CellWeights, pack_weights
from ....weights.gates import gate_order
from ..sizes import measured, product, require_same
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


@lowers("Lstm")
def ocr_lstm(op: Builder, x: Value, *, layer: LayerContext, num_output: int, batch_size: int = 1) -> Value:
    """The layer of CTPN and caffe_ocr. It has no `cont`: each column of its bottom is one whole sequence."""
    if rank(x) < 3 or batch_size not in (1, dims(x)[1]):
        raise UnsupportedError("its bottom must be (steps, batch, ...), as in CTPN; for another fork, write a --plugin")
    rows = 4 * num_output
    blobs = layer.blob(rows, product(dims(x)[2:])), layer.blob(rows, num_output), layer.blob(rows)
    weights = pack_weights(op, "lstm", [CellWeights(*blobs, gate_order("lstm", "caffe"))])
    return op.Squeeze(op.LSTM(_features(op, x, 2), *weights, hidden_size=num_output), [1])


@lowers("CTCGreedyDecoder")
def ctc_greedy_decoder(
    op: Builder, x: Value, cont: Value | None = None, *, blank_index: int | None = None, ctc_merge_repeated: bool = True
) -> Value:
    """(batch, steps, 1, 1): each sequence's labels, then -1. It ends before the second 0 in `cont`, if there is one.

    The blank is the last class in Intel's fork, which takes `cont`, and the first in caffe_ocr, which does not.
    """
    if rank(x) != 3:
        raise InputError("its bottom must be (steps, batch, classes)")
    blank = (0 if cont is None else -1) if blank_index is None else blank_index
    labels = op.cast(op.ArgMax(x, axis=2, keepdims=0), np.float32)
    kept = op.Not(op.Equal(labels, blank if blank >= 0 else static_dim(x, 2) - 1))
    if ctc_merge_repeated:
        kept = op.And(kept, op.Not(op.Equal(labels, op.Pad(op.Slice(labels, [0], [-1], [0]), [1, 0, 0, 0], -1))))
    if cont is not None:
        require_same(op, dims(cont), dims(x)[:2])
        ends = op.cast(op.Equal(op.Slice(cont, [1], measured(op, x, 0, 1), [0]), 0), np.float32)
        kept = op.And(kept, op.Equal(op.CumSum(op.Pad(ends, [1, 0, 0, 0]), op.constant(0)), 0))
    # Each label that is kept moves up to its place. All the others land in a row 0, which is then cut off.
    counts = op.cast(kept, np.float32)
    places = op.cast(op.Mul(op.CumSum(counts, op.constant(0)), counts), np.int64)
    empty = op.Expand(op.constant(-1.0), op.Add(op.Shape(labels), [1, 0]))
    decoded = op.Slice(op.ScatterElements(empty, places, labels), [1], [np.iinfo(np.int64).max], [0])
    return op.Unsqueeze(op.Transpose(decoded), [2, 3])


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
