"""TensorFlow 1's fused recurrent cells."""

from collections.abc import Sequence
from functools import partial

from ....core.errors import UnsupportedError
from ....graph import Builder, Value, static_dim
from ....graph.composites import stack
from ....graph.recurrent import LstmStep, lstm_step
from .operands import integer
from .registry import lowers
from .slicing import split, unpack

_MOST_STEPS = 1024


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
) -> Sequence[Value]:
    """Unrolls the steps, since ONNX's LSTM gives neither the cell of every step nor this clipping."""
    if not integer(length) == static_dim(x, 0) <= _MOST_STEPS:
        raise UnsupportedError(f"it must run over its whole input, of at most {_MOST_STEPS} steps")
    run = partial(lstm_cell, gates, op, forget_bias=forget_bias, cell_clip=cell_clip, use_peephole=use_peephole)
    steps = []
    for step in unpack(op, x, num=static_dim(x, 0)):
        steps.append(run(step, cell, hidden, *weights))
        cell, hidden = steps[-1].cell, steps[-1].hidden
    return [stack(op, results) for results in zip(*steps, strict=True)]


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
    return reset, update, candidate, op.Add(op.Mul(update, op.Sub(hidden, candidate)), candidate)
