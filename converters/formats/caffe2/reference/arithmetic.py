"""Elementwise operators and reductions."""

import math
from collections.abc import Callable
from functools import partial, reduce
from typing import Any

import numpy as np

from ....core.arrays import Array
from ...numpy_kernels import sigmoid
from ..schema import element_type
from .registry import OPERATORS, Arguments, computes


def _erf(x: Array) -> Array:
    return np.asarray(np.frompyfunc(math.erf, 1, 1)(x), x.dtype)


def _divide(a: Array, b: Array) -> Any:
    return a / b if a.dtype.kind == "f" else np.sign(a) * np.sign(b) * (abs(a) // abs(b))


_PLAIN: dict[str, Callable[..., Any]] = {
    "Abs": np.abs,
    "Acos": np.arccos,
    "Asin": np.arcsin,
    "Atan": np.arctan,
    "Ceil": np.ceil,
    "Cos": np.cos,
    "Cosh": np.cosh,
    "Erf": _erf,
    "Exp": np.exp,
    "FloatToHalf": lambda x: x.astype(np.float16),
    "Floor": np.floor,
    "HalfToFloat": lambda x: x.astype(np.float32),
    "Log": np.log,
    "Max": lambda *parts: reduce(np.maximum, parts),
    "Mean": lambda *parts: sum(parts) / len(parts),
    "Min": lambda *parts: reduce(np.minimum, parts),
    "Mish": lambda x: x * np.tanh(np.logaddexp(0, x)),
    "Negative": np.negative,
    "Not": np.logical_not,
    "Reciprocal": np.reciprocal,
    "Relu": lambda x: np.maximum(x, 0),
    "Rsqrt": lambda x: 1 / np.sqrt(x),
    "Sigmoid": sigmoid,
    "Sign": np.sign,
    "Sin": np.sin,
    "Sinh": np.sinh,
    "Softplus": lambda x: np.logaddexp(0, x),
    "Softsign": lambda x: x / (1 + abs(x)),
    "Sqr": np.square,
    "Sqrt": np.sqrt,
    "Sum": lambda *parts: reduce(np.add, parts),
    "SumRelu": lambda *parts: np.maximum(reduce(np.add, parts), 0),
    "Swish": lambda x: x * sigmoid(x),
    "Tan": np.tan,
    "Tanh": np.tanh,
    "WeightedSum": lambda *pairs: sum(x * weight.item() for x, weight in zip(pairs[::2], pairs[1::2], strict=True)),
    "Where": np.where,
}

_BINARY: dict[str, Callable[..., Any]] = {
    "Add": np.add,
    "And": np.logical_and,
    "Div": _divide,
    "EQ": np.equal,
    "GE": np.greater_equal,
    "GT": np.greater,
    "LE": np.less_equal,
    "LT": np.less,
    "Mul": np.multiply,
    "NE": np.not_equal,
    "Or": np.logical_or,
    "Sub": np.subtract,
    "Xor": np.logical_xor,
}

_REDUCTIONS: dict[str, Callable[..., Any]] = {
    "L1": lambda x, **how: np.sum(abs(x), **how),
    "L2": lambda x, **how: np.sqrt(np.sum(x * x, **how)),
    "Max": np.max,
    "Mean": np.mean,
    "Min": np.min,
    "Sum": np.sum,
}


def plain(function: Callable[..., Any], arg: Arguments, *inputs: Array) -> Any:
    return function(*inputs)


def binary(function: Callable[..., Any], arg: Arguments, a: Array, b: Array) -> Any:
    if arg.get("broadcast"):
        axis = arg.get("order", "NCHW").index(arg["axis_str"]) if arg.get("axis_str") else arg.get("axis", -1)
        if b.size == 1:
            b = b.reshape(())
        elif axis != -1:
            b = b.reshape(b.shape + (1,) * (a.ndim - axis - b.ndim))
    return function(a, b)


def reduce_axes(function: Callable[..., Any], arg: Arguments, x: Array) -> Array:
    return np.asarray(function(x, axis=arg.get("axes") or None, keepdims=bool(arg.get("keepdims", 1))), x.dtype)


def reduce_end(function: Callable[..., Any], is_front: bool, arg: Arguments, x: Array) -> Array:
    count = arg.get("num_reduce_dim", 1)
    return np.asarray(function(x, axis=tuple(range(count) if is_front else range(-count, 0))), x.dtype)


def position(function: Callable[..., Any], arg: Arguments, x: Array) -> Any:
    return function(x, arg.get("axis", -1), keepdims=bool(arg.get("keepdims", 1)))


OPERATORS |= {name: partial(plain, function) for name, function in _PLAIN.items()}
OPERATORS |= {name: partial(binary, function) for name, function in _BINARY.items()}
OPERATORS |= {f"Reduce{name}": partial(reduce_axes, function) for name, function in _REDUCTIONS.items()}
OPERATORS |= {
    f"Reduce{end}{name}": partial(reduce_end, _REDUCTIONS[name], end == "Front")
    for end in ("Front", "Back")
    for name in ("Sum", "Mean", "Max")
}
OPERATORS |= {"ArgMax": partial(position, np.argmax), "ArgMin": partial(position, np.argmin)}


@computes("Alias", "AliasWithName", "Copy", "CopyCPUToGPU", "CopyFromCPUInput", "CopyGPUToCPU", "EnsureCPUOutput")
@computes("Dropout", "StopGradient")
def same(arg: Arguments, x: Array) -> Array:
    return x


@computes("Cast")
def cast(arg: Arguments, x: Array) -> Array:
    return x.astype(element_type(arg.get("to", "FLOAT")))


@computes("Scale")
def scale(arg: Arguments, x: Array) -> Any:
    return x * arg.get("scale", 1.0)


@computes("Pow")
def power(arg: Arguments, x: Array, y: Array | None = None) -> Any:
    return x ** arg["exponent"] if y is None else binary(np.power, arg, x, y)


@computes("Clip")
def clip(arg: Arguments, x: Array) -> Any:
    return np.clip(x, arg.get("min", -math.inf), arg.get("max", math.inf))


@computes("ReluN")
def relu_n(arg: Arguments, x: Array) -> Any:
    return np.clip(x, 0, arg.get("n", 6))


@computes("LeakyRelu")
def leaky_relu(arg: Arguments, x: Array) -> Array:
    return np.where(x > 0, x, x * arg.get("alpha", 0.01))


@computes("Elu")
def elu(arg: Arguments, x: Array) -> Array:
    return np.where(x > 0, x, np.expm1(x) * arg.get("alpha", 1.0))


@computes("Selu")
def selu(arg: Arguments, x: Array) -> Any:
    return arg.get("scale", 1.0507009873554805) * elu({"alpha": arg.get("alpha", 1.6732632423543772)}, x)


@computes("ThresholdedRelu")
def thresholded_relu(arg: Arguments, x: Array) -> Array:
    return np.where(x > arg.get("alpha", 1.0), x, 0)


@computes("HardSigmoid")
def hard_sigmoid(arg: Arguments, x: Array) -> Any:
    return np.clip(x * arg.get("alpha", 0.2) + arg.get("beta", 0.5), 0, 1)


@computes("Gelu")
def gelu(arg: Arguments, x: Array) -> Any:
    if arg.get("fast_gelu"):
        return x * sigmoid(2 * math.sqrt(2 / math.pi) * (x + 0.044715 * x**3))
    return x * (1 + _erf(x / math.sqrt(2))) / 2


@computes("Logit")
def logit(arg: Arguments, x: Array) -> Any:
    share = np.clip(x, arg.get("eps", 1e-6), 1 - arg.get("eps", 1e-6))
    return np.log(share / (1 - share))


@computes("Glu")
def gated_linear_unit(arg: Arguments, x: Array) -> Any:
    values, gates = np.split(x, 2, arg.get("dim", -1))
    return values * sigmoid(gates)


@computes("TopK")
def top_k(arg: Arguments, x: Array, count: Array | None = None) -> tuple[Array, Array]:
    axis = arg.get("axis", -1)
    indices = np.argsort(-x, axis, kind="stable").take(range(arg["k"] if count is None else count.item()), axis)
    return np.take_along_axis(x, indices, axis), indices


def _per_example(x: Array) -> Any:
    return x.reshape(len(x), -1).sum(1)


@computes("DotProduct")
def dot_product(arg: Arguments, a: Array, b: Array) -> Any:
    return _per_example(a * b)


@computes("SquaredL2Distance")
def half_squared_distance(arg: Arguments, a: Array, b: Array) -> Any:
    return _per_example((a - b) ** 2) / 2


@computes("L1Distance")
def l1_distance(arg: Arguments, a: Array, b: Array) -> Any:
    return _per_example(abs(a - b))


@computes("CosineSimilarity")
def cosine_similarity(arg: Arguments, a: Array, b: Array) -> Any:
    first, second = (np.sqrt(np.maximum(_per_example(x * x), 1e-12)) for x in (a, b))
    return _per_example(a * b) / (first * second)
