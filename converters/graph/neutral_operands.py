"""Finds the nodes that change nothing, such as a product with the mask of a dropout that is off."""

from .folding import RESHAPES
from .values import Node, Value, constant, dims, is_constant, known_dims, lazy, operands, producer, rank

_NEUTRAL_NUMBERS = {"Mul": 1, "Div": 1, "Add": 0, "Sub": 0}
_MOST_INSPECTED = 1 << 16


def unchanged_operand(node: Node) -> Value | None:
    """Returns x for x * 1, x / 1, x + 0, x - 0, and an Expand of x to the shape that it has."""
    if node.op_type not in (*_NEUTRAL_NUMBERS, "Expand"):
        return None
    a, b = operands(node)
    if node.op_type == "Expand":
        return a if known_dims(a) is not None and known_dims(a) == known_dims(node.outputs[0]) else None
    for x, other in [(a, b), (b, a)] if node.op_type in ("Mul", "Add") else [(a, b)]:
        sizes = known_dims(x) if _is_all(other, _NEUTRAL_NUMBERS[node.op_type]) else None
        if sizes is not None and (broadcasts_to(other, sizes) or sizes == known_dims(node.outputs[0])):
            return x
    return None


def broadcasts_to(value: Value, shape: tuple[object, ...]) -> bool:
    """True if `value` is a constant that broadcasts to `shape`."""
    if not is_constant(value) or rank(value) > len(shape):
        return False
    return all(own in (1, other) for own, other in zip(dims(value)[::-1], shape[::-1], strict=False))


def _is_all(value: Value, number: int) -> bool:
    while not is_constant(value) and (node := producer(value, "Expand", *RESHAPES)):
        value = operands(node)[0]
    return is_constant(value) and lazy(value).size <= _MOST_INSPECTED and bool((constant(value) == number).all())
