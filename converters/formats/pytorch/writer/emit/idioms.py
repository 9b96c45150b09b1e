"""Expressions that ONNX spells out, and that PyTorch has one function for.

An idiom is found at its last node. The statements of its other nodes go away if nothing else reads them.
"""

import math
from collections.abc import Callable
from typing import Any

from .....graph import Node, Value, attributes, dims, dtype, ints, is_constant, operands, rank
from .....graph.values import known_dims
from .....passes.matching import Pattern, match
from .code import Code
from .dense import biased_matmul
from .elementwise import prelu
from .literals import as_tuple, call, number

Idiom = Callable[..., str | None]

_IDIOMS: list[tuple[Pattern, Idiom]] = []


def as_idiom(code: Code, node: Node) -> str | None:
    """Returns the expression for a node that ends an idiom."""
    y = node.outputs[0]
    if node.op_type not in ("Add", "Div", "Mul") or dtype(y).kind != "f":
        return None
    if node.op_type == "Add" and (
        layer := biased_matmul(code, *operands(node)) or biased_matmul(code, *operands(node)[::-1])
    ):
        return layer
    for pattern, idiom in _IDIOMS:
        found = match(pattern, y)
        if found and known_dims(y) is not None and rank(y) == rank(found["x"]) and (result := idiom(code, **found)):
            return result
    return None


def _idiom(*patterns: Pattern) -> Callable[[Idiom], Idiom]:
    def register(idiom: Idiom) -> Idiom:
        _IDIOMS.extend((pattern, idiom) for pattern in patterns)
        return idiom

    return register


def _is(value: float, expected: float) -> bool:
    return math.isclose(value, expected, rel_tol=2e-7)


def _half_of_x_times(curve: Pattern) -> list[Pattern]:
    share = ("Add", curve, 1)
    return [("Mul", ("Mul", "x", share), 0.5), ("Mul", ("Mul", "x", 0.5), share), ("Mul", "x", ("Mul", share, 0.5))]


@_idiom(("Mul", "x", ("Sigmoid", "x")))
def silu(code: Code, x: Value) -> str:
    return f"F.silu({code.tensor(x)})"


_IS_POSITIVE = ("Greater", "x", 0)


@_idiom(("Add", ("Mul", ("Cast", _IS_POSITIVE), "x"), ("Mul", ("Mul", "x", "slope"), ("Cast", ("Not", _IS_POSITIVE)))))
def masked_prelu(code: Code, x: Value, slope: Value) -> str | None:
    return prelu(code, x, slope) if dims(x) == dims(code.node.outputs[0]) else None


@_idiom(("Mul", "x", ("Tanh", ("Softplus", "x"))))
def mish(code: Code, x: Value) -> str:
    return f"F.mish({code.tensor(x)})"


@_idiom(("Mul", "x", ("HardSigmoid", "x")))
def hard_swish(code: Code, x: Value) -> str | None:
    gate = next(value for value in operands(code.node) if value is not x).producer()
    settings: dict[str, Any] = attributes(gate) if gate else {}
    is_usual = _is(settings.get("alpha", 0.2), 1 / 6) and settings.get("beta", 0.5) == 0.5
    return f"F.hardswish({code.tensor(x)})" if is_usual else None


@_idiom(*_half_of_x_times(("Erf", ("Div", "x", "#divisor"))), *_half_of_x_times(("Erf", ("Mul", "x", "#factor"))))
def gelu(code: Code, x: Value, divisor: float = 1, factor: float = 1) -> str | None:
    return f"F.gelu({code.tensor(x)})" if _is(divisor, factor * math.sqrt(2)) else None


@_idiom(
    *(
        pattern
        for cube in (("Mul", ("Mul", "x", "x"), "x"), ("Pow", "x", 3))
        for pattern in _half_of_x_times(("Tanh", ("Mul", ("Add", "x", ("Mul", cube, "#cubic")), "#factor")))
    )
)
def gelu_by_tanh(code: Code, x: Value, cubic: float, factor: float) -> str | None:
    is_usual = _is(cubic, 0.044715) and _is(factor, math.sqrt(2 / math.pi))
    return f'F.gelu({code.tensor(x)}, approximate="tanh")' if is_usual else None


@_idiom(
    *(
        pattern
        for total in (("ReduceSum", ("Mul", "x", "x"), "axes"), ("ReduceSumSquare", "x", "axes"))
        for length in [("Sqrt", ("Max", total, "#least"))]
        for pattern in (("Div", "x", length), ("Mul", "x", ("Reciprocal", length)), ("Mul", "x", ("Div", 1, length)))
    )
)
def normalize(code: Code, x: Value, axes: Value, least: float) -> str | None:
    if not is_constant(axes) or not (chosen := ints(axes)) or least < 0:
        return None
    dim = chosen[0] if len(chosen) == 1 else as_tuple(chosen)
    return call("F.normalize", code.tensor(x), dim=dim, eps=number(math.sqrt(least)))
