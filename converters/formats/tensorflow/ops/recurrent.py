"""TensorFlow 1's fused recurrent cells."""

from collections.abc import Sequence
from functools import partial

from ....graph import Builder, Value, dtype
from ....graph.control_flow import State, while_loop
from ....graph.recurrent import LstmStep, lstm_step
from ....graph.tensor_lists import TensorList, row_count
from .registry import lowers
from .slicing import split


def lstm_cell(
    gates: str,
    op: Builder,
    x: Value,
    cell: Value,
    hidden: Value,
    kernel: Value,
    peep_i: Value,
    peep_f: Value,
    peep_o: Value,
    bias: Value,
    *,
    forget_bias: float = 1.0,
    cell_clip: float = 3.0,
    use_peephole: bool = False,
) -> LstmStep:
    """Lowers one step. `gates` is their order in the kernel, where g is the candidate."""
    sums = op.Add(op.MatMul(op.Concat(x, hidden, axis=1), kernel), bias)
    peepholes = {"i": peep_i, "f": peep_f, "o": peep_o} if use_peephole else None
    return lstm_step(op, sums, gates, cell, forget_bias=forget_bias, peepholes=peepholes, cell_clip=cell_clip)


def lstm_block(
    gates: str,
    op: Builder,
    length: Value,
    x: Value,
    cell: Value,
    hidden: Value,
    *weights: Value,
    forget_bias: float = 1.0,
    cell_clip: float = 3.0,
    use_peephole: bool = False,
    output_apart: bool = False,
) -> Sequence[Value]:
    """A loop over the cell. With `output_apart` the output has a loop of its own, which can become an LSTM."""
    run = partial(lstm_cell, gates, forget_bias=forget_bias, cell_clip=cell_clip, use_peephole=use_peephole)

    def sequences(fields: Sequence[str]) -> list[Value]:
        def step(op: Builder, states: Sequence[State]) -> Sequence[State]:
            index, cell, hidden, *lists = states
            new = run(op, op.Gather(x, index), cell, hidden, *weights)
            lists = [each.written(op, index, getattr(new, field)) for each, field in zip(lists, fields, strict=True)]
            return [op.Add(index, 1), new.cell, new.hidden, *lists]

        initial = [op.constant(0), cell, hidden, *[TensorList(dtype(x), row_count(op, x))] * len(fields)]
        final = while_loop(op, lambda op, states: op.Less(states[0], length), step, initial)
        return [each.stack(op) for each in final[3:]]

    fields = LstmStep._fields
    return sequences(fields[:-1]) + sequences(fields[-1:]) if output_apart else sequences(fields)


lowers("LSTMBlockCell")(partial(lstm_cell, "igfo"))
lowers("BlockLSTM")(partial(lstm_block, "igfo"))
lowers("BlockLSTMV2")(partial(lstm_block, "ifgo", forget_bias=0.0, cell_clip=0.0))


@lowers("GRUBlockCell")
def gru_cell(
    op: Builder, x: Value, hidden: Value, gate_kernel: Value, kernel: Value, gate_bias: Value, bias: Value
) -> Sequence[Value]:
    gates = op.Sigmoid(op.Add(op.MatMul(op.Concat(x, hidden, axis=1), gate_kernel), gate_bias))
    reset, update = split(op, op.constant(1), gates, num_split=2)
    candidate = op.Tanh(op.Add(op.MatMul(op.Concat(x, op.Mul(hidden, reset), axis=1), kernel), bias))
    return reset, update, candidate, op.Add(op.Mul(update, hidden), op.Mul(op.Sub(1, update), candidate))
