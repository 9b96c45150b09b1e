"""Operators that keep state between runs: variables, and layers that take one step in each run."""

from collections.abc import Sequence

from ....core.errors import InputError, ProblemKind, UnsupportedError
from ....graph import Builder, Value, dims, rank, static_dim
from ..schema import Operator, has_narrow_state
from .quantization import as_constant, rounded
from .recurrent import lstm, rnn
from .registry import activated, lowers

_KEEPS_STATE = (
    "it keeps state from one run to the next, which an ONNX file cannot. "
    "Pass --explicit-state to make that state inputs and outputs"
)


@lowers("VAR_HANDLE", ignores={"container", "shared_name"})
def variable(op: Builder, *, obstacle: str = _KEEPS_STATE) -> Value:
    """A handle is still read only if its variable is neither a weight nor an input."""
    raise UnsupportedError(obstacle, kind=ProblemKind.INEXACT)


@lowers("READ_VARIABLE")
def read_variable(op: Builder, value: Value) -> Value:
    """Loading has put the variable's value in place of its handle."""
    return value


def _check_step(node: Operator, x: Value) -> None:
    if not node.states:
        raise UnsupportedError(_KEEPS_STATE, kind=ProblemKind.INEXACT)
    if rank(x) != 2:
        raise UnsupportedError("its input is no batch of vectors")


@lowers("LSTM")
def lstm_step(
    op: Builder,
    x: Value,
    *inputs: Value | None,
    activation: str,
    cell_clip: float,
    proj_clip: float,
    is_basic: bool,
    node: Operator,
) -> Sequence[Value]:
    if is_basic:
        raise UnsupportedError("it is of the basic kind, which only early converters wrote")
    _check_step(node, x)
    y, *states = lstm(
        op,
        op.Unsqueeze(x, [0]),
        *inputs,
        activation=activation,
        cell_clip=cell_clip,
        proj_clip=proj_clip,
        time_major=True,
        is_diagonal=False,
        node=node,
    )
    return [op.Squeeze(y, [0]), *states]


@lowers("RNN")
def rnn_step(op: Builder, x: Value, *inputs: Value | None, activation: str, node: Operator) -> Sequence[Value]:
    _check_step(node, x)
    y, *states = rnn(op, op.Unsqueeze(x, [0]), *inputs, activation=activation, time_major=True)
    return [op.Squeeze(y, [0]), *states]


@lowers("SVDF")
def svdf(
    op: Builder,
    x: Value,
    feature_weights: Value,
    time_weights: Value,
    bias: Value | None,
    state: Value,
    *,
    filters_per_unit: int,
    activation: str,
    node: Operator,
) -> Sequence[Value]:
    """Each filter remembers its last features, and weighs them by their age. A unit adds up its filters."""
    _check_step(node, x)
    filters, memory = static_dim(time_weights, 0), static_dim(time_weights, 1)
    if filters_per_unit < 1 or filters % filters_per_unit or dims(state)[1:] != (filters * memory,):
        raise InputError("its weights do not fit its rank or its state")
    if has_narrow_state(node):
        raise UnsupportedError("its state has 8 bits, which only TensorFlow Lite for Microcontrollers runs")
    steps = node.states[0].quantization
    features = rounded(op, op.Gemm(x, feature_weights, transB=1), steps)
    kept = op.Slice(op.Reshape(state, [0, filters, memory]), [1], [memory], [2])
    remembered = op.Concat(kept, op.Unsqueeze(features, [2]), axis=2)
    weighted = op.Reshape(op.Mul(remembered, as_constant(op, time_weights)), [0, -1, filters_per_unit * memory])
    y = op.ReduceSum(weighted, [2], keepdims=0)
    y = y if bias is None else op.Add(y, bias)
    # The integer kernel applies no activation, beyond the range of its result.
    return [y if steps else activated(op, y, activation), op.Reshape(remembered, [0, -1])]
