"""LSTM and GRU layers, from one framework's cell weights to ONNX's operators."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from ..core.errors import InputError
from ..core.tables import table
from ..graph import Builder, Value, dims, dtype
from ..graph.recurrent import CellWeights, pack_weights
from ..weights import Weight
from ..weights.cells import Cell as Settings
from ..weights.gates import gate_order
from .parameters import Parameter, arranged, as_weight

Cell: TypeAlias = Sequence[Parameter]
"""One direction's input matrix, recurrent matrix and biases, of which there may be none, one or two."""


@dataclass(frozen=True)
class CellFormat:
    """How the weights of a cell are stored, as far as the user has said."""

    cell_type: str
    """`lstm` or `gru`."""
    layout: str | None
    gates: str | None
    framework: str | None

    def weights(self, op: Builder, cell: Cell, like: Value) -> CellWeights:
        """Checks the weights of one direction, and returns them as constants of the type of `like`."""
        if len(cell) not in (2, 3, 4):
            raise InputError("A cell is an input matrix, a recurrent matrix and up to two biases.")
        w, r = (
            arranged(matrix, f"{self.cell_type}_{part}", self.layout, self.framework)
            for matrix, part in zip(cell, ("input", "recurrent"), strict=False)
        )
        gates, rows = self._gate_order(cell), len(gate_order(self.cell_type, "onnx")) * r.shape[1]
        stated = [as_weight(bias).numpy().ravel() for bias in cell[2:]]
        if w.shape[0] != rows or r.shape[0] != rows or [*map(len, stated)] not in ([], [rows], [rows] * 2, [2 * rows]):
            shapes = [list(as_weight(part).shape) for part in cell]
            raise InputError(f"Weights of the shapes {shapes} do not make one {self.cell_type.upper()} cell.")
        bias = np.concatenate([*stated, np.zeros(0, w.dtype)])
        return CellWeights(
            op.constant(w, dtype(like)), op.constant(r, dtype(like)), op.constant(bias, dtype(like)), gates
        )

    def _gate_order(self, cell: Cell) -> str:
        usual = table("gates")[self.cell_type].get(table("layouts").get(self.framework or "", {}).get("gates"))
        if (order := self.gates or as_weight(cell[0]).gates or usual) is None:
            example = gate_order(self.cell_type, "pytorch")
            raise InputError(
                f"The gate order of this {self.cell_type.upper()} is unknown: state it, as in gates={example!r}."
            )
        return str(order)


def recurrent(
    op: Builder,
    x: Value,
    cells: Sequence[Cell],
    form: CellFormat,
    lengths: Value | None,
    states: Sequence[Value | None],
    **attributes: Any,
) -> tuple[Value, ...]:
    """Adds an LSTM or a GRU, and returns its sequence and its last states.

    Batch first, with the directions' results side by side. ONNX Runtime computes only with time first.
    """
    _check_settings(cells, Settings.of_onnx(form.cell_type, attributes))
    directions = [form.weights(op, cell, x) for cell in cells]
    try:
        w, r, b = pack_weights(op, form.cell_type, directions)
    except ValueError as error:
        raise InputError(f"gates={directions[0].gates!r}: {error}.") from error
    batch, units = dims(x)[0], int(dims(r)[2])
    _check("input", x, (batch, "steps", dims(w)[2]))
    _check("lengths", lengths, (batch,))
    for state in states:
        _check("state", state, (len(cells), batch, units))
    y, *last = op.several(
        form.cell_type.upper(),
        1 + len(states),
        *(op.Transpose(x, perm=(1, 0, 2)), w, r, b, lengths and op.cast(lengths, np.int32), *states),
        hidden_size=units,
        direction="bidirectional" if len(cells) == 2 else "forward",
        **attributes,
    )
    return op.Reshape(op.Transpose(y, perm=(2, 0, 1, 3)), [0, 0, len(cells) * units]), *last


def _check_settings(cells: Sequence[Cell], stated: Settings) -> None:
    """Refuses weights whose file says that they were trained in another kind of cell."""
    for part in (part for cell in cells for part in cell):
        if isinstance(part, Weight) and part.cell and (differences := part.cell.differences(stated)):
            raise InputError(
                f"This cell is not the one that its weights were trained in: {'; '.join(differences)}. "
                "State the source's reset_after=, activations=, activation_alpha= and activation_beta=."
            )


def _check(what: str, value: Value | None, expected: tuple[int | str, ...]) -> None:
    """ONNX's own inference checks none of this."""
    if value is not None:
        actual = dims(value)
        differs = (a != b for a, b in zip(actual, expected, strict=True) if isinstance(a, int) and isinstance(b, int))
        if len(actual) != len(expected) or any(differs):
            raise InputError(f"The {what} of this layer must have the shape {list(expected)}, not {list(actual)}.")
