"""cuDNN's recurrent layers, which TensorFlow itself runs only on a GPU."""

from collections.abc import Sequence

import numpy as np

from ....core.errors import InputError, UnsupportedError
from ....graph import Builder, Value, lazy, static_dim
from ....graph.recurrent import CellWeights, pack_weights
from .operands import INT32
from .registry import lowers

# By mode: the cell, the order of its gates, and its activation where that is a choice.
_MODES = {
    "lstm": ("lstm", "ifgo", None),
    "gru": ("gru", "rzg", None),
    "rnn_tanh": ("rnn", None, "Tanh"),
    "rnn_relu": ("rnn", None, "Relu"),
}


@lowers("CudnnRNN", "CudnnRNNV2", "CudnnRNNV3", ignores={"seed", "seed2"})
def cudnn_rnn(
    op: Builder,
    x: Value,
    hidden: Value,
    cell_state: Value,
    parameters: Value,
    lengths: Value | None = None,
    *,
    rnn_mode: str = "lstm",
    input_mode: str = "linear_input",
    direction: str = "unidirectional",
    dropout: float = 0.0,
    is_training: bool = True,
    num_proj: int = 0,
    time_major: bool = True,
) -> Sequence[Value]:
    """Returns the output of the last layer, and the final states of all."""
    if rnn_mode not in _MODES or input_mode != "linear_input" or num_proj:
        raise UnsupportedError("only plain cells, with a matrix for their input, are supported")
    cell, gates, activation = _MODES[rnn_mode]
    swap = (0, 1, 2) if time_major else (1, 0, 2)
    x, *states = (op.Transpose(each, perm=swap) for each in [x, hidden, cell_state][: 3 if cell == "lstm" else 2])
    sides, units = 2 if direction == "bidirectional" else 1, static_dim(hidden, 2)
    widths = [static_dim(x, 2), *[sides * units] * (static_dim(states[0], 0) // sides - 1)]
    if not time_major and sides * len(widths) > 1:  # no CPU can show whether the kernel transposes those states
        raise UnsupportedError("with the batch first, only one layer in one direction is supported")
    if dropout and is_training and len(widths) > 1:
        raise UnsupportedError("dropout is on, so the result is random. Export the model for inference")
    weights = _unpacked(op, parameters, [width for width in widths for _ in range(sides)], units, gates)
    finals = []
    for start in range(0, len(weights), sides):
        y, *final = op.several(
            cell.upper(),
            1 + len(states),
            x,
            *pack_weights(op, cell, weights[start : start + sides]),
            lengths and op.cast(lengths, INT32),
            *(op.Slice(state, [start], [start + sides], [0]) for state in states),
            direction="bidirectional" if sides == 2 else "forward",
            hidden_size=units,
            activations=[activation] * sides if activation else None,
            linear_before_reset=1 if cell == "gru" else None,
        )
        x = op.Reshape(op.Transpose(y, perm=[0, 2, 1, 3]), [0, 0, sides * units])
        finals.append(final)
    return [
        op.Transpose(each, perm=swap)
        for each in (x, *(op.Concat(*parts, axis=0) for parts in zip(*finals, strict=True)))
    ]


def _unpacked(
    op: Builder, parameters: Value, widths: Sequence[int], units: int, gates: str | None
) -> list[CellWeights]:
    """The buffer has both matrices of each layer and direction in turn, and then all their biases."""
    rows = units * len(gates or "g")
    shapes = [*((rows, columns) for width in widths for columns in (width, units)), *[(2, rows)] * len(widths)]
    sizes = [a * b for a, b in shapes]
    if lazy(parameters).size != sum(sizes):
        raise InputError(f"it has {lazy(parameters).size} parameters where its layers need {sum(sizes)}")
    parts = [
        op.Reshape(op.Slice(parameters, [end - size], [end]), shape)
        for shape, size, end in zip(shapes, sizes, np.cumsum(sizes).tolist(), strict=True)
    ]
    matrices, biases = parts[: 2 * len(widths)], parts[2 * len(widths) :]
    return [CellWeights(w, r, b, gates) for w, r, b in zip(matrices[::2], matrices[1::2], biases, strict=True)]
