"""Fused recurrent layers. After its own results, each gives its last states, for `--explicit-state`."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from ....core.errors import InputError, UnsupportedError
from ....graph import Builder, Value, constant, dims, dtype, is_constant, rank, static_dim
from ....graph.composites import standardize
from ....graph.control_flow import while_loop
from ....graph.recurrent import CellWeights, pack_weights
from ....graph.tensor_lists import TensorList
from ...tensorflow.ops.operands import joined, reversed_along, scalar, size_of
from ..schema import Operator
from ..tensors import Quantization
from .quantization import as_constant, rounded
from .registry import lowers

_ACTIVATIONS = {"TANH": "Tanh", "RELU": "Relu"}
_INTEGER_GATE_LIMIT = 8  # an integer kernel adds up a gate in 16 bits, 12 of them after the point


def _required(op: Builder, weights: Sequence[Value | None]) -> list[Value]:
    if not all(weights):
        raise InputError("some of its weights are left out")
    return [as_constant(op, weight) for weight in weights if weight]


def _run(
    op: Builder,
    cell: str,
    x: Value,
    weights: CellWeights,
    states: Sequence[Value | None],
    time_major: bool,
    **settings: Any,
) -> list[Any]:
    """Runs one direction. Zero states are left out, so that the batch may change. The last states are then None."""
    if rank(x) != 3 or rank(weights.recurrent_matrix) != 2:
        raise InputError("its input must be a sequence, and its weights matrices")
    units = static_dim(weights.recurrent_matrix, 1)
    if dims(weights.bias) != dims(weights.recurrent_matrix)[:1]:
        raise InputError("its bias does not fit its weights")
    initial = [None if _is_zero(state) else op.Reshape(state, [1, -1, units]) for state in _required(op, states)]
    order = [0, 1, 2] if time_major else [1, 0, 2]
    packed = pack_weights(op, cell, [weights])
    inputs, count = [op.Transpose(x, perm=order), *packed, None, *initial], 1 + len(states) * any(initial)
    y, *last = op.several(cell.upper(), count, *inputs, hidden_size=units, **settings)
    return [op.Transpose(op.Squeeze(y, [1]), perm=order), *(_shaped_as(op, last, states) or initial)]


def _shaped_as(op: Builder, last: Sequence[Value], states: Sequence[Value | None]) -> list[Value]:
    return [op.Reshape(new, op.Shape(old)) for new, old in zip(last, states, strict=False)]


def _activation(name: str) -> str:
    if name not in _ACTIVATIONS:
        raise UnsupportedError(f"its activation is {name}")
    return _ACTIVATIONS[name]


def _is_zero(state: Value) -> bool:
    return is_constant(state) and not constant(state).any()


class _Lstm(NamedTuple):
    """One direction of an LSTM. Gates are in the order input, forget, candidate, output; None is left out."""

    parameters: Sequence[Value | None]
    """4 input matrices, 4 recurrent ones, 3 peepholes, 4 biases, and a projection with its bias."""
    states: Sequence[Value | None]
    """The output, then the cell."""
    norms: Sequence[Value | None]
    """The scales of each gate's layer normalization."""
    activation: str
    cell_clip: float
    proj_clip: float
    steps: Sequence[Quantization | None] = (None, None)
    """The quantization of the states, which an integer kernel rounds in every step."""


def _lstm(op: Builder, x: Value, layer: _Lstm, time_major: bool, direction: str = "forward") -> list[Any]:
    packed = []
    for first, *rest in (layer.parameters[0:4], layer.parameters[4:8], layer.parameters[11:15]):
        forget, *others = _required(op, rest)
        # Without an input gate of its own, that gate is 1 - sigmoid(f), which is sigmoid(-f).
        packed.append(op.Concat(as_constant(op, first) if first else op.Neg(forget), forget, *others, axis=0))
    if static_dim(packed[1], 0) % 4 or len({static_dim(part, 0) for part in packed}) > 1 or rank(packed[2]) != 1:
        raise InputError("the weights of its gates differ in size")
    weights, name = CellWeights(packed[0], packed[1], packed[2], "ifgo"), _activation(layer.activation)
    if rank(x) != 3:
        raise InputError("its input must be a sequence")
    # From zero, a cell grows by at most 1 in a step. ONNX's own clip is another thing: it bounds the gates' sums.
    steps, is_fresh = dims(x)[0 if time_major else 1], all(map(_is_zero, _required(op, layer.states)))
    is_unclipped = layer.cell_clip <= 0 or (
        name == "Tanh" and is_fresh and isinstance(steps, int) and steps <= layer.cell_clip
    )
    if is_unclipped and not any((*layer.parameters[8:11], *layer.parameters[15:], *layer.norms, *layer.steps)):
        activations = None if name == "Tanh" else ["Sigmoid", name, name]
        return _run(op, "lstm", x, weights, layer.states, time_major, activations=activations, direction=direction)
    order, backwards = [0, 1, 2] if time_major else [1, 0, 2], [0] * (direction == "reverse")
    y, *last = _step_by_step(op, reversed_along(op, op.Transpose(x, perm=order), backwards), layer, weights)
    return [op.Transpose(reversed_along(op, y, backwards), perm=order), *last]


def _step_by_step(op: Builder, x: Value, layer: _Lstm, weights: CellWeights) -> list[Value]:
    """Runs what ONNX's LSTM cannot as a loop. Its sequences are [steps, batch, width]."""
    parameters, norms = ([one and as_constant(op, one) for one in group] for group in (layer.parameters, layer.norms))
    peepholes, biases, (projection, offset) = (
        [*parameters[8:10], None, parameters[10]],
        parameters[11:15],
        parameters[15:],
    )
    recurrent, projection = op.Transpose(weights.recurrent_matrix), projection and op.Transpose(projection)
    inputs = op.MatMul(x, op.Transpose(weights.input_matrix))
    limit = _INTEGER_GATE_LIMIT if all(layer.steps) and not any(norms) else 0
    inputs = inputs if any(norms) else _clipped(op, op.Add(inputs, weights.bias), limit)
    count, activation = scalar(op, joined(op, [size_of(op, x, 0)])), _activation(layer.activation)

    def step(op: Builder, states: Sequence[Any]) -> list[Any]:
        time, hidden, cell, outputs = states
        sums = op.several(
            "Split", 4, op.Add(op.Gather(inputs, time), op.MatMul(hidden, recurrent)), axis=1, num_outputs=4
        )

        def gate(at: int, cell: Value, function: str = "Sigmoid") -> Value:
            total = op.Add(sums[at], op.Mul(cell, peepholes[at])) if peepholes[at] else sums[at]
            if any(norms):
                total = op.Add(op.Mul(standardize(op, total, [1], 1e-8), _required(op, [norms[at]])[0]), biases[at])
            return op.apply(function, _clipped(op, total, limit))

        forget = gate(1, cell)
        admitted = op.Mul(gate(0, cell) if parameters[0] else op.Sub(1, forget), gate(2, cell, activation))
        cell = _clipped(op, op.Add(op.Mul(forget, cell), admitted), layer.cell_clip)
        cell = rounded(op, cell, layer.steps[1])
        hidden = op.Mul(gate(3, cell), op.apply(activation, cell))
        if projection:
            hidden = op.MatMul(hidden, projection)
            hidden = _clipped(op, op.Add(hidden, offset) if offset else hidden, layer.proj_clip)
        hidden = rounded(op, hidden, layer.steps[0])
        return [op.Add(time, 1), hidden, cell, outputs.written(op, time, hidden)]

    widths = static_dim(recurrent, 0), static_dim(recurrent, 1) // 4
    starts = [
        op.Expand(op.constant(0.0), joined(op, [size_of(op, x, 1), width]))
        if _is_zero(one)
        else op.Reshape(one, [-1, width])
        for one, width in zip(_required(op, layer.states), widths, strict=True)
    ]
    initial = [op.constant(0), *starts, TensorList(dtype(x), count)]
    _, *last, outputs = while_loop(op, lambda op, states: op.Less(states[0], count), step, initial)
    is_fresh = all(map(_is_zero, _required(op, layer.states)))
    return [outputs.stack(op), *(last if is_fresh else _shaped_as(op, last, layer.states))]


def _clipped(op: Builder, x: Value, limit: float) -> Value:
    return op.Clip(x, -limit, limit) if limit > 0 else x


@lowers("UNIDIRECTIONAL_SEQUENCE_LSTM")
def lstm(
    op: Builder,
    x: Value,
    *inputs: Value | None,
    activation: str,
    cell_clip: float,
    proj_clip: float,
    time_major: bool,
    is_diagonal: bool,
    node: Operator,
) -> list[Any]:
    if is_diagonal:
        raise UnsupportedError("it has diagonal recurrent weights")
    if len(inputs) not in (19, 23):
        raise InputError(f"it cannot take {len(inputs) + 1} inputs")
    steps = [state.quantization if state else None for state in node.operands[18:20]]
    layer = _Lstm(inputs[:17], inputs[17:19], inputs[19:], activation, cell_clip, proj_clip, steps)
    return _lstm(op, x, layer, time_major)


@lowers("BIDIRECTIONAL_SEQUENCE_LSTM")
def bidirectional_lstm(
    op: Builder,
    x: Value,
    *inputs: Value | None,
    activation: str,
    cell_clip: float,
    proj_clip: float,
    merge_outputs: bool,
    time_major: bool,
) -> Sequence[Value]:
    if len(inputs) != 47:
        raise InputError(f"it cannot take {len(inputs) + 1} inputs")
    if any(inputs[39:]):
        raise UnsupportedError("it has weights for a second input")
    settings = (), activation, cell_clip, proj_clip
    forward = _lstm(op, x, _Lstm(inputs[:17], inputs[34:36], *settings), time_major)
    backward = _lstm(op, inputs[38] or x, _Lstm(inputs[17:34], inputs[36:38], *settings), time_major, "reverse")
    return _both_ways(op, forward, backward, merge_outputs)


def _both_ways(op: Builder, forward: Sequence[Any], backward: Sequence[Any], merge_outputs: bool) -> list[Any]:
    results = [forward[0], backward[0]]
    return [*([op.Concat(*results, axis=2)] if merge_outputs else results), *forward[1:], *backward[1:]]


def _rnn(
    op: Builder, x: Value, inputs: Sequence[Value | None], activation: str, time_major: bool, direction: str = "forward"
) -> list[Any]:
    if len(inputs) != 4:
        raise InputError("it needs two matrices, a bias and a state for each direction")
    matrix, recurrent, bias = _required(op, inputs[:3])
    weights, activations = CellWeights(matrix, recurrent, bias, None), [_activation(activation)]
    return _run(op, "rnn", x, weights, inputs[3:], time_major, activations=activations, direction=direction)


@lowers("UNIDIRECTIONAL_SEQUENCE_RNN")
def rnn(op: Builder, x: Value, *inputs: Value | None, activation: str, time_major: bool) -> list[Any]:
    return _rnn(op, x, inputs, activation, time_major)


@lowers("BIDIRECTIONAL_SEQUENCE_RNN")
def bidirectional_rnn(
    op: Builder, x: Value, *inputs: Value | None, activation: str, time_major: bool, merge_outputs: bool
) -> Sequence[Value]:
    if any(inputs[8:]):
        raise UnsupportedError("it has a second input")
    forward = _rnn(op, x, inputs[:4], activation, time_major)
    backward = _rnn(op, x, inputs[4:8], activation, time_major, "reverse")
    return _both_ways(op, forward, backward, merge_outputs)
