"""Darknet's activations, which are a key of several sections."""

from collections.abc import Callable

from ....graph import Builder, Value
from ....graph.composites import gelu

NORMALIZATION_EPSILON = 1e-4


def _leaky_clip(op: Builder, x: Value, inside: Value, slope: float) -> Value:
    """Returns slope * x + inside, for a function that is a line of that slope plus a clipped one."""
    return op.Add(op.Mul(x, slope), inside)


def _softmax_of_channels(op: Builder, x: Value) -> Value:
    return _shares(op, op.Exp(x))


def _shares(op: Builder, x: Value) -> Value:
    return op.Div(x, op.Add(op.ReduceSum(x, [1]), NORMALIZATION_EPSILON))


ACTIVATIONS: dict[str, Callable[[Builder, Value], Value]] = {
    "linear": lambda op, x: x,
    "logistic": lambda op, x: op.Sigmoid(x),
    "loggy": lambda op, x: op.Tanh(op.Mul(x, 0.5)),
    "tanh": lambda op, x: op.Tanh(x),
    "relu": lambda op, x: op.Relu(x),
    "relu6": lambda op, x: op.Clip(x, 0, 6),
    "leaky": lambda op, x: op.LeakyRelu(x, alpha=0.1),
    "revleaky": lambda op, x: op.LeakyRelu(x, alpha=0.1),
    "relie": lambda op, x: op.LeakyRelu(x, alpha=0.01),
    "elu": lambda op, x: op.Elu(x),
    "selu": lambda op, x: op.Selu(x, alpha=1.6732, gamma=1.0507),
    "gelu": lambda op, x: gelu(op, x, approximate=True),
    "hardtan": lambda op, x: op.Clip(x, -1, 1),
    "ramp": lambda op, x: _leaky_clip(op, x, op.Relu(x), 0.1),
    "lhtan": lambda op, x: _leaky_clip(op, x, op.Mul(op.Clip(x, 0, 1), 0.999), 0.001),
    "plse": lambda op, x: _leaky_clip(op, x, op.Add(op.Mul(op.Clip(x, -4, 4), 0.115), 0.5), 0.01),
    "swish": lambda op, x: op.Mul(x, op.Sigmoid(x)),
    "mish": lambda op, x: op.Mish(x),
    "hard_mish": lambda op, x: op.Mul(x, op.HardSigmoid(x, alpha=0.5, beta=1.0)),
    "normalize_channels": lambda op, x: _shares(op, op.Relu(x)),
    "normalize_channels_softmax": _softmax_of_channels,
    "normalize_channels_softmax_maxval": lambda op, x: _softmax_of_channels(op, op.Sub(x, op.ReduceMax(x, [1]))),
}
