"""Matrix products."""

from .....core.arrays import LazyArray
from .....core.errors import UnsupportedError
from .....graph import Value, dtype, is_constant, lazy, operands, rank, sole_producer, static_shape
from .....graph.values import known_dims
from ..layout import string
from ..program import Stored
from ..state import is_same
from .code import Code, emits, precision, stored
from .literals import call, number


def linear(code: Code, x: Value, weight: Stored, bias: Stored | None) -> str:
    """Returns `x` through a linear layer, whose weight has a row for each output."""
    tensor, transposed = code.tensor(x), weight._replace(array=weight.array.transpose((1, 0)))
    first = code.matrices.setdefault(weight.source, weight)
    if first is not weight and not is_same(first, weight) and is_same(first, transposed):
        product = f"{tensor} @ {code.store(transposed, 'Parameter', 'weight')}"  # tied to a layer's, as in a decoder
        return f"{product} + {code.store(bias, 'Parameter', 'bias')}" if bias else product
    return code.let(f"{linear_layer(code, 'linear', x, weight, bias)}({tensor})", starts_line=True)


def linear_layer(code: Code, kind: str, x: Value, weight: Stored, bias: Stored | None) -> str:
    """Returns a new nn.Linear for tensors of the type of `x`."""
    outputs, inputs = weight.array.shape
    return code.layer(
        kind,
        "Linear",
        {"weight": weight, "bias": bias},
        in_features=inputs,
        out_features=outputs,
        bias=(bias is not None, True),
        dtype=precision(x),
    )


def is_matrix(w: Value) -> bool:
    """True for a constant matrix of floats."""
    return is_constant(w) and rank(w) == 2 and dtype(w).kind not in "biu"


def _is_bias(b: Value, outputs: int, result: Value) -> bool:
    fits = is_constant(b) and 0 < rank(b) <= len(known_dims(result) or (1,))
    return fits and static_shape(b)[-1] == lazy(b).size == outputs


def _transposed(w: Value) -> Stored:
    array: LazyArray = lazy(w).transpose((1, 0))
    return Stored(array, w.name)


@emits("MatMul")
def matmul(code: Code, a: Value, b: Value) -> str:
    return linear(code, a, _transposed(b), None) if is_matrix(b) else f"{code.weight(a)} @ {code.weight(b)}"


def biased_matmul(code: Code, product: Value, bias: Value) -> str | None:
    """Returns one linear layer for MatMul(x, w) + bias, or None if the operands are others."""
    if (node := sole_producer(product, "MatMul")) is None or node.graph is not code.node.graph:
        return None
    x, w = operands(node)
    if not is_matrix(w) or not _is_bias(bias, outputs := static_shape(w)[1], product):
        return None
    code.path = code.paths[node]
    return linear(code, x, _transposed(w), stored(bias, [outputs]))


@emits("Gemm")
def gemm(
    code: Code,
    a: Value,
    b: Value,
    c: Value | None = None,
    *,
    alpha: float = 1.0,
    beta: float = 1.0,
    transA: int = 0,
    transB: int = 0,
) -> str:
    if is_matrix(b) and not transA:
        weight = stored(b) if transB else _transposed(b)
        outputs = weight.array.shape[0]
        if c is not None and alpha == beta == 1 and _is_bias(c, outputs, a):
            return linear(code, a, weight, stored(c, [outputs]))
        y = code.let(linear(code, a, weight, None))
    else:
        y = code.let(f"{code.weight(a)}{'.T' * transA} @ {code.weight(b)}{'.T' * transB}")
    if dtype(a).kind in "iu" and not alpha == beta == 1:
        raise UnsupportedError("it scales integers by a float")
    y = y if alpha == 1 else f"{number(alpha)} * {y}"
    return y if c is None or not beta else f"{y} + {f'{number(beta)} * ' * (beta != 1)}{code.weight(c, 'bias')}"


@emits("Einsum")
def einsum(code: Code, *values: Value, equation: str) -> str:
    if not all(letter.isascii() and (letter.isalpha() or letter in ",.-> ") for letter in equation):
        raise UnsupportedError("its equation is malformed")
    return call("torch.einsum", string(equation), *map(code.weight, values))
