"""Darknet's activations."""

from collections.abc import Callable

import numpy as np

from ....core.arrays import Array
from ...numpy_kernels import sigmoid


def _elu(x: Array) -> Array:
    return np.where(x >= 0, x, np.expm1(x))


def _over_channels(x: Array) -> Array:
    return np.asarray(x / (0.0001 + x.sum(1, keepdims=True)))


ACTIVATIONS: dict[str, Callable[[Array], Array]] = {
    "elu": _elu,
    "gelu": lambda x: 0.5 * x * (1 + np.tanh(0.797885 * x + 0.035677 * x**3)),
    "hard_mish": lambda x: np.where(x > 0, x, np.where(x > -2, x * x / 2 + x, 0)),
    "hardtan": lambda x: np.clip(x, -1, 1),
    "leaky": lambda x: np.maximum(x, 0.1 * x),
    "lhtan": lambda x: np.where(x < 0, 0.001 * x, np.where(x > 1, 0.001 * (x - 1) + 1, x)),
    "linear": lambda x: x,
    "loggy": lambda x: 2 * sigmoid(x) - 1,
    "logistic": sigmoid,
    "mish": lambda x: x * np.tanh(np.log1p(np.exp(np.minimum(x, 20)))),
    "normalize_channels": lambda x: _over_channels(np.maximum(x, 0)),
    "normalize_channels_softmax": lambda x: _over_channels(np.exp(x)),
    "normalize_channels_softmax_maxval": lambda x: _over_channels(np.exp(x - x.max(1, keepdims=True))),
    "plse": lambda x: np.where(x < -4, 0.01 * (x + 4), np.where(x > 4, 0.01 * (x - 4) + 1, 0.125 * x + 0.5)),
    "ramp": lambda x: np.maximum(x, 0) + 0.1 * x,
    "relie": lambda x: np.maximum(x, 0.01 * x),
    "relu": lambda x: np.maximum(x, 0),
    "relu6": lambda x: np.clip(x, 0, 6),
    "revleaky": lambda x: np.maximum(x, 0.1 * x),
    "selu": lambda x: 1.0507 * np.where(x >= 0, x, 1.6732 * _elu(x)),
    "swish": lambda x: x * sigmoid(x),
    "tanh": np.tanh,
}
