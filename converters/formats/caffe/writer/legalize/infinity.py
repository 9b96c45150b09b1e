"""Finds the values that finite inputs can make infinite or NaN.

A kernel of zeros and ones moves cells in few layers, and a product masks them. But 0 * inf is NaN, and so is 0 * NaN.
"""

import math
from collections.abc import Iterator

import numpy as np

from .....graph import Node, Value, constant, dtype, is_constant, operands

_MIXING = {"Conv", "ConvTranspose", "Gemm", "MatMul", "Softmax"}
_BOUNDED = {"HardSigmoid", "Sigmoid", "Tanh"}
_NOT_NEGATIVE = {"Abs", "Exp", "HardSigmoid", "ReduceL1", "ReduceL2", "ReduceSumSquare", "Relu", "Sigmoid", "Softmax"}
# No result of these lies outside the range of the first operand.
_WITHIN_RANGE = {"Expand", "Flatten", "GlobalAveragePool", "GlobalMaxPool", "Identity", "MaxPool", "ReduceMax"}
_WITHIN_RANGE |= {"ReduceMean", "Reshape", "Slice", "Split", "Squeeze", "Tile", "Transpose", "Unsqueeze"}
_DEEPEST = 24  # nodes, between a division and the epsilon that makes it safe


def may_be_infinite(x: Value) -> bool:
    """True if an infinity or a NaN can reach `x` cell by cell. Past a Conv, it has spread in the source too."""
    return any(_causes(x, {"Greater", *_MIXING}))


def may_be_spoiled(x: Value) -> bool:
    """True if an infinity or a NaN can reach `x` in any way."""
    return any(_causes(x, {"Greater"}))


def _causes(x: Value, barriers: set[str]) -> Iterator[Value]:
    """Yields where they arise. A Sigmoid or a Tanh ends an infinity, but passes a NaN on."""
    pending, seen = [(x, False)], set[tuple[Value, bool]]()
    while pending:
        seen.add(state := pending.pop())
        value, is_bounded = state
        if is_constant(value):
            if dtype(value) == np.float32 and not is_bounded and not np.isfinite(constant(value)).all():
                yield value
        elif (node := value.producer()) and node.op_type not in barriers:
            if _leaves_its_domain(node) or (node.op_type == "Exp" and not is_bounded):
                yield value
            is_bounded |= node.op_type in _BOUNDED
            pending += {(each, is_bounded) for each in node.inputs if each is not None} - seen


def _leaves_its_domain(node: Node) -> bool:
    match node.op_type, operands(node):
        case ("Div", [_, divisor]) | ("Reciprocal", [divisor]):
            if is_constant(divisor):
                return not constant(divisor).all()
            low, high = _range(divisor)
            return low <= 0 <= high
        case "Sqrt", [x]:
            return _range(x)[0] < 0
        case "Pow", [x, exponent]:
            if not is_constant(exponent):
                return True
            powers, low = constant(exponent), _range(x)[0]
            return bool((low <= 0 and (powers < 0).any()) or (low < 0 and (powers % 1).any()))
    return node.op_type in ("Log", "ReduceLogSum")


def _range(x: Value, depth: int = _DEEPEST) -> tuple[float, float]:
    """Returns bounds on `x`, as far as they tell its sign: a variance plus an epsilon is above 0."""
    if is_constant(x):
        return float(constant(x).min(initial=math.inf)), float(constant(x).max(initial=-math.inf))
    if (node := x.producer()) is None or depth <= 0:
        return -math.inf, math.inf
    inputs = operands(node)
    is_square = node.op_type == "Mul" and inputs[0] is inputs[1]
    is_even_power = node.op_type == "Pow" and is_constant(inputs[1]) and not (constant(inputs[1]) % 2).any()
    if is_square or is_even_power or node.op_type in _NOT_NEGATIVE:
        return 0, math.inf
    if node.op_type in _WITHIN_RANGE:
        return _range(inputs[0], depth - 1)
    if node.op_type in ("Add", "Sum", "Max", "Mul", "Concat"):
        further = depth // 2 if sum(not is_constant(each) for each in inputs) > 1 else depth - 1  # to bound the work
        lows, highs = zip(*(_range(each, further) for each in inputs), strict=True)
        if node.op_type == "Mul":
            return math.prod(lows) if min(lows) >= 0 else -math.inf, math.inf
        if node.op_type == "Concat":
            return min(lows), max(highs)
        return (max(lows), max(highs)) if node.op_type == "Max" else (sum(lows), sum(highs))
    if node.op_type in ("AveragePool", "Neg", "ReduceSum", "Sqrt"):
        low, high = _range(inputs[0], depth - 1)
        if node.op_type == "Neg":
            return -high, -low
        if node.op_type == "Sqrt":
            return math.sqrt(max(low, 0)), math.inf
        return 0 if low >= 0 else -math.inf, math.inf
    return -math.inf, math.inf
