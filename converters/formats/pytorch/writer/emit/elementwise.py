"""Arithmetic, comparisons and activations."""

from functools import partial, reduce

import numpy as np
import onnx_ir as ir

from .....core.tables import table
from .....graph import Value, dims, dtype, is_constant, lazy, rank, sole_producer
from .....graph.values import known_dims, numpy_type
from .....weights.layouts import is_vector
from .code import Code, emits, precision, stored
from .literals import call, number, torch_type

_CASTS = {"float32": "float", "float64": "double", "float16": "half", "int64": "long", "int32": "int", "bool": "bool"}


def function(name: str, code: Code, x: Value) -> str:
    return f"{name}({code.tensor(x)})"


def operator(symbol: str, code: Code, a: Value, b: Value) -> str:
    return f" {symbol} ".join(broadcast(code, a, b))


for _op_type, _name in table("pytorch")["functions"].items():
    emits.add(partial(function, _name), _op_type)
for _op_type, _symbol in table("pytorch")["operators"].items():
    emits.add(partial(operator, _symbol), _op_type)


def broadcast(code: Code, *values: Value) -> list[str]:
    """Returns operands that broadcast together: at least one tensor, and numbers where that gives the same shape."""
    tensors = [value for value in values if not code.is_scalar(value)] or [max(values, key=rank)]
    most = max(len(known_dims(value) or ()) for value in tensors)
    return [code.scalar(v) if v not in tensors and rank(v) <= most else _operand(code, v) for v in values]


def _operand(code: Code, value: Value) -> str:
    """A stored vector that scales or shifts what a layer computed is a parameter. Anchors or a mean are not."""
    node = code.node
    is_weight = is_constant(value) and value.name and lazy(value).size > 1 and is_vector(lazy(value).shape)
    if is_weight and node.op_type in ("Add", "Mul") and node.outputs[0] in code.learned:
        return code.weight(value, "bias" if node.op_type == "Add" else "weight")
    return code.tensor(value)


@emits("Identity")
def identity(code: Code, x: Value) -> str:
    return code.tensor(x)


@emits("Neg")
def negative(code: Code, x: Value) -> str:
    return f"-{code.tensor(x)}"


@emits("Not", "BitwiseNot")
def invert(code: Code, x: Value) -> str:
    return f"~{code.tensor(x)}"


@emits("Cast")
def cast(code: Code, x: Value, *, to: int) -> str:
    return cast_to(code.tensor(x), numpy_type(ir.DataType(to)))


def cast_to(x: str, target: np.dtype[np.generic]) -> str:
    """Returns `x` in another type."""
    return f"{x}.{_CASTS[target.name]}()" if target.name in _CASTS else f"{x}.to({torch_type(target)})"


@emits("Div")
def divide(code: Code, a: Value, b: Value) -> str:
    if dtype(a).kind in "iu":
        return call("torch.div", *broadcast(code, a, b), rounding_mode='"trunc"')
    return operator("/", code, a, b)


@emits("Mod")
def modulo(code: Code, a: Value, b: Value, *, fmod: int = 0) -> str:
    return call("torch.fmod", code.tensor(a), broadcast(code, a, b)[1]) if fmod else operator("%", code, a, b)


@emits("Pow")
def power(code: Code, x: Value, exponent: Value) -> str:
    if dtype(x) != dtype(exponent) and (dtype(x).kind in "iu" or not code.is_scalar(exponent)):
        return cast_to(f"{code.tensor(x)}.double().pow({code.tensor(exponent)})", dtype(x))
    return call("torch.pow", code.tensor(x), broadcast(code, x, exponent)[1])


@emits("BitShift")
def bit_shift(code: Code, x: Value, amount: Value, *, direction: str) -> str:
    return operator("<<" if direction == "LEFT" else ">>", code, x, amount)


@emits("Sum", "Mean")
def add_all(code: Code, *values: Value) -> str:
    total = reduce(lambda a, b: code.let(f"{a} + {b}"), map(code.tensor, values))
    return total if code.node.op_type == "Sum" else f"{total} / {len(values)}"


@emits("Max", "Min")
def extreme(code: Code, *values: Value) -> str:
    is_max = code.node.op_type == "Max"
    x, *rest = sorted(values, key=code.is_scalar)
    result = code.tensor(x)
    for value in rest:
        if code.is_scalar(value) and rank(value) <= len(known_dims(x) or ()):
            result = code.let(f"{result}.clamp({'min' if is_max else 'max'}={code.scalar(value)})")
        else:
            result = code.let(call("torch.maximum" if is_max else "torch.minimum", result, code.tensor(value)))
    return result


@emits("Where")
def where(code: Code, condition: Value, a: Value, b: Value) -> str:
    return call("torch.where", code.tensor(condition), *broadcast(code, a, b))


@emits("IsInf")
def is_infinite(code: Code, x: Value, *, detect_negative: int = 1, detect_positive: int = 1) -> str:
    if not (detect_negative or detect_positive):
        return f"torch.zeros_like({code.tensor(x)}, dtype=torch.bool)"
    sign = "" if detect_negative and detect_positive else "neg" if detect_negative else "pos"
    return f"torch.is{sign}inf({code.tensor(x)})"


@emits("Clip")
def clip(code: Code, x: Value, low: Value | None = None, high: Value | None = None) -> str:
    bounds = {key: value for key, value in (("min", low), ("max", high)) if value is not None}
    write = code.scalar if all(map(code.is_scalar, bounds.values())) else code.tensor
    limits = {key: write(value) for key, value in bounds.items()}
    if limits == {"min": "0.0", "max": "6.0"}:
        return f"F.relu6({code.tensor(x)})"
    return call(f"{code.tensor(x)}.clamp", **limits) if limits else code.tensor(x)


@emits("Relu")
def relu(code: Code, x: Value) -> str:
    """It works in place on a new tensor that neither another node nor the backward pass reads."""
    node = sole_producer(x, "Add", "BatchNormalization", "Conv", "Gemm")
    return call("F.relu", code.tensor(x), inplace=True if node and node.graph is code.node.graph else None)


@emits("LeakyRelu")
def leaky_relu(code: Code, x: Value, *, alpha: float = 0.01) -> str:
    return call("F.leaky_relu", code.tensor(x), number(alpha))


@emits("PRelu")
def prelu(code: Code, x: Value, slope: Value) -> str:
    tensor, sizes = code.tensor(x), known_dims(x)
    if is_constant(slope) and sizes is not None:
        shape, count = (1,) * (len(sizes) - rank(slope)) + dims(slope), lazy(slope).size
        if count == 1 or count in shape:
            state = {"weight": stored(slope, [count])}
            layer = code.layer("prelu", "PReLU", state, num_parameters=count, dtype=precision(x))
            if count == 1 or shape.index(count) == 1:
                return f"{layer}({tensor})"
            if axis := shape.index(count):
                return f"{layer}({tensor}.movedim({axis}, 1)).movedim(1, {axis})"
    return f"torch.where({tensor} < 0, {tensor} * {code.weight(slope)}, {tensor})"


@emits("Elu", "Celu")
def elu(code: Code, x: Value, *, alpha: float = 1.0) -> str:
    return call(f"F.{code.node.op_type.lower()}", code.tensor(x), alpha=None if alpha == 1 else number(alpha))


@emits("Selu")
def selu(code: Code, x: Value, *, alpha: float = 1.6732632, gamma: float = 1.050701) -> str:
    if (number(alpha), number(gamma)) == ("1.6732632", "1.050701"):
        return f"F.selu({code.tensor(x)})"
    return f"{number(gamma)} * F.elu({code.tensor(x)}, {number(alpha)})"


@emits("HardSigmoid")
def hard_sigmoid(code: Code, x: Value, *, alpha: float = 0.2, beta: float = 0.5) -> str:
    if (number(alpha), beta) == (number(1 / 6), 0.5):
        return f"F.hardsigmoid({code.tensor(x)})"
    return f"torch.clamp({number(alpha)} * {code.tensor(x)} + {number(beta)}, 0, 1)"


@emits("ThresholdedRelu")
def thresholded_relu(code: Code, x: Value, *, alpha: float = 1.0) -> str:
    return f"F.threshold({code.tensor(x)}, {number(alpha)}, 0.0)"


@emits("Shrink")
def shrink(code: Code, x: Value, *, bias: float = 0.0, lambd: float = 0.5) -> str:
    tensor = code.tensor(x)
    return cast_to(f"(({tensor} - {number(bias)} * {tensor}.sign()) * ({tensor}.abs() > {number(lambd)}))", dtype(x))


@emits("Softmax", "LogSoftmax")
def softmax(code: Code, x: Value, *, axis: int = -1) -> str:
    """It is a layer, so that whoever trains on the logits can replace it with nn.Identity."""
    layer = code.layer("softmax", code.node.op_type, dim=(axis, None))
    return code.let(f"{layer}({code.tensor(x)})", starts_line=True)


@emits("Hardmax")
def hardmax(code: Code, x: Value, *, axis: int = -1) -> str:
    tensor = code.tensor(x)
    return f"torch.zeros_like({tensor}).scatter({axis}, {tensor}.argmax({axis}, keepdim=True), 1)"
