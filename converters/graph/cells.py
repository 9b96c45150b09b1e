"""Recognizes the equations of an LSTM, a GRU or a plain RNN in the body of a loop.

What stands before each gate is reduced to one matrix for each operand and a bias. So it does not matter how a framework
joins, splits or orders its kernels.
"""

from collections.abc import Iterable, Iterator
from typing import NamedTuple, TypeAlias

import numpy as np

from ..core.arrays import Array
from .values import Node, Value, attributes, constant, dims, ints, is_constant, known_dims, lazy, operands, producer

Terms: TypeAlias = dict[Value | None, Array]
"""The sum of each operand times its matrix. The bias is the one row under None."""

_ACTIVATIONS = ("Tanh", "Relu", "Sigmoid")
_MOST_TERMS = 256


class Cell(NamedTuple):
    """One recurrent cell, with its gates in ONNX's order."""

    op_type: str
    states: list[Value]
    """The hidden state, and then an LSTM's cell state."""
    results: list[Value]
    """Their new values."""
    gates: list[Terms]
    activations: list[str]
    """A HardSigmoid only clips, since its slope and offset are in the gate's terms."""
    reset_bias: Array | None = None
    """The bias under the reset gate, for a GRU that applies that gate after the product."""


def find_cells(updates: dict[Value, Value], nodes: Iterable[Node]) -> list[Cell]:
    """Returns the cells that `nodes` compute. `updates` has the new value of each state."""
    kernels = [operands(node)[1] for node in nodes if node.op_type == "MatMul"]
    weights = sum(lazy(kernel).size for kernel in kernels if is_constant(kernel))
    # Without this bound, a wide state that meets no matrix would be given one.
    states = [state for state in updates if 0 < (_width(state) or 0) ** 2 <= weights]
    found = (_lstm(h, updates) or _gru(h, updates[h]) or _rnn(h, updates[h]) for h in states)
    return [cell for cell in found if cell]


def _lstm(hidden: Value, updates: dict[Value, Value]) -> Cell | None:
    for output_gate, activated in _pairs(updates[hidden], "Mul"):
        if (last := producer(activated, *_ACTIVATIONS)) is None:
            continue
        new_cell = operands(last)[0]
        for remembered, added in _pairs(new_cell, "Add"):
            for forget_gate, cell in _pairs(remembered, "Mul"):
                for input_gate, candidate in _pairs(added, "Mul") if updates.get(cell) is new_cell else ():
                    found = _gates([input_gate, output_gate, forget_gate], candidate, hidden)
                    if found and any(hidden in gate for gate in found[0]):
                        results = [updates[hidden], new_cell]
                        return Cell("LSTM", [hidden, cell], results, found[0], [*found[1], last.op_type])
    return None


def _gru(hidden: Value, result: Value) -> Cell | None:
    """z * h + (1 - z) * candidate"""
    for kept, added in _pairs(result, "Add"):
        for rest, candidate in _pairs(added, "Mul"):
            one, update = operands(difference) if (difference := producer(rest, "Sub")) else (None, None)
            if update is not None and _is_number(one, 1) and (update, hidden) in _pairs(kept, "Mul"):
                return _with_reset_gate(hidden, result, update, candidate)
    return None


def _with_reset_gate(hidden: Value, result: Value, update: Value, candidate: Value) -> Cell | None:
    _, terms = _activated(candidate) or ("", {})
    for product in filter(None, terms if hidden not in terms else ()):
        for reset, operand in _pairs(product, "Mul"):
            if (found := _gates([update, reset], candidate, hidden)) is None or _width(operand) != _width(hidden):
                continue
            gates, activations = found
            inner: Terms = {hidden: gates[2].pop(product)} if operand is hidden else _terms(operand)
            if operand is hidden:
                return Cell("GRU", [hidden], [result], [*gates[:2], gates[2] | inner], activations)
            if inner.keys() - {None} == {hidden} and np.array_equal(gates[2].pop(product), np.eye(_width(hidden) or 0)):
                bias = inner.pop(None, np.zeros((1, _width(hidden) or 0), np.float32))
                return Cell("GRU", [hidden], [result], [*gates[:2], gates[2] | inner], activations, bias)
    return None


def _rnn(hidden: Value, result: Value) -> Cell | None:
    name, terms = _activated(result) or ("", {})
    return (
        Cell("RNN", [hidden], [result], [terms], [name])
        if hidden in terms and _width(result) == _width(hidden)
        else None
    )


def _gates(gates: list[Value], candidate: Value, hidden: Value) -> tuple[list[Terms], list[str]] | None:
    """Returns the terms of each, and the activations of the gates and of the candidate. The gates must share theirs."""
    values = [*gates, candidate]
    found = [each for value in values if _width(value) == _width(hidden) and (each := _activated(value))]
    if len(found) < len(values) or len({name for name, _ in found[:-1]}) > 1:
        return None
    return [terms for _, terms in found], [found[0][0], found[-1][0]]


def _activated(value: Value) -> tuple[str, Terms] | None:
    if _width(value) is None:
        return None
    if node := producer(value, *_ACTIVATIONS):
        return node.op_type, _terms(operands(node)[0])
    if (split := producer(value, "Split")) and attributes(split).get("axis") in (1, -1):
        start, (name, terms) = _offset(value), _activated(operands(split)[0]) or ("", {})
        part = {operand: matrix[:, start:][:, : _width(value)] for operand, matrix in terms.items()}
        return (name, part) if name else None
    for capped, low in _pairs(value, "Max"):
        for x, high in _pairs(capped, "Min"):
            if _is_number(low, 0) and _is_number(high, 1) and _width(x) == _width(value):
                return "HardSigmoid", _terms(x)
    return None


def _terms(value: Value) -> Terms:
    terms: Terms = {}
    pending: list[tuple[Value, Array]] = [(value, np.eye(_width(value) or 0, dtype=np.float32))]
    for count, (operand, matrix) in enumerate(pending):
        if _is_row(operand):
            row = np.broadcast_to(constant(operand), (1, len(matrix)))
            terms[None] = terms.get(None, 0) + row @ matrix
        elif count < _MOST_TERMS and (parts := _expanded(operand, matrix)):
            pending += parts
        else:
            terms[operand] = terms.get(operand, 0) + matrix
    return terms


def _expanded(value: Value, matrix: Array) -> list[tuple[Value, Array]] | None:
    """Writes value @ matrix as a sum of such products of the operands of `value`, if it is linear in them."""
    if (node := value.producer()) is None:
        return None
    inputs, settings, width = operands(node), attributes(node), len(matrix)
    widths = [_width(each) for each in inputs if each is not None]
    match node.op_type:
        case "Add" if all(map(_is_gated, inputs)):  # the output of a GRU, which the next cell reads whole
            return None
        case "Add" if all(_is_row(each) or _width(each) == width for each in inputs):
            return [(each, matrix) for each in inputs]
        case "Mul":
            for x, factor in _pairs(value, "Mul"):
                if _is_row(factor) and _width(x) == width:
                    return [(x, matrix * constant(factor).reshape(-1, 1))]
        case "MatMul" if is_constant(inputs[1]) and all(widths):
            return [(inputs[0], _product(constant(inputs[1]), matrix))]
        case "Concat" if settings["axis"] in (1, -1) and all(widths):
            return list(zip(inputs, np.split(matrix, np.cumsum([each or 0 for each in widths])[:-1]), strict=True))
        case "Split" if settings.get("axis") in (1, -1) and widths[0]:
            return [(inputs[0], _placed(matrix, _offset(value), widths[0]))]
        case "Slice" if len(inputs) == 4 and all(map(is_constant, inputs[1:])) and widths[0]:
            if ints(inputs[3]) in ((1,), (-1,)):
                start = range(widths[0])[ints(inputs[1])[0] :].start
                return [(inputs[0], _placed(matrix, start, widths[0]))]
    return None


def _product(kernel: Array, matrix: Array) -> Array:
    """kernel @ matrix, in quadratic time where `matrix` only picks and scales columns, as it nearly always does."""
    if (np.count_nonzero(matrix, axis=0) > 1).any():
        return kernel @ matrix
    product: Array = kernel[:, (matrix != 0).argmax(axis=0)] * matrix.sum(axis=0)
    return product


def _offset(part: Value) -> int:
    """Returns the column at which a result of a Split starts."""
    split = part.producer()
    assert split is not None
    return sum(_width(each) or 0 for each in split.outputs[: part.index()])


def _placed(matrix: Array, start: int, rows: int) -> Array:
    return np.pad(matrix, [(start, rows - start - len(matrix)), (0, 0)])


def _pairs(value: Value, op_type: str) -> Iterator[tuple[Value, Value]]:
    """Yields the two operands of a commutative operator, in both orders."""
    if (node := producer(value, op_type)) and len(node.inputs) == 2:
        a, b = operands(node)
        yield from ((a, b), (b, a))


def _width(value: Value) -> int | None:
    sizes = known_dims(value) or ()
    return sizes[1] if len(sizes) == 2 and isinstance(sizes[1], int) else None


def _is_gated(value: Value) -> bool:
    return (product := producer(value, "Mul")) is not None and not any(map(is_constant, product.inputs))


def _is_row(value: Value) -> bool:
    """True for a constant that is the same for every example."""
    return is_constant(value) and dims(value)[:-1] in ((), (1,))


def _is_number(value: Value | None, number: float) -> bool:
    return value is not None and _is_row(value) and lazy(value).size == 1 and constant(value).item() == number
