"""Rewrites that give a graph the layers that its source had."""

import numpy as np

from ....graph import Builder, Model, Value, constant, dims, dtype, is_constant, lazy, operands, rank, sole_producer
from ....graph.builder import FOLDED_FROM
from ....graph.folding import RESHAPES
from ....graph.rewriting import Rules, rewrite
from ....graph.values import known_dims
from ....passes import simplify
from ....weights.layouts import inverse

rewrites = Rules()


def legalize(model: Model) -> None:
    """Applies the rewrites, and removes the reshapes that they leave."""
    for body in model.bodies():
        legalize(body)
    before = model.rewrites.total()
    rewrite(model, rewrites)
    if model.rewrites.total() > before:
        simplify(model, for_training=True)


@rewrites("MatMul")
def flatten_before_dense(op: Builder, x: Value, w: Value) -> Value | None:
    """MatMul(x, w)  ->  Unsqueeze(MatMul(Flatten(x), w)), where x is a pooled image of shape [N, 1, 1, C]."""
    if known_dims(x) is None or dims(x)[1:-1] != (1, 1) or not is_constant(w) or rank(w) != 2:
        return None
    return op.Unsqueeze(op.MatMul(op.Flatten(x), w), [1, 2])


@rewrites("Add", commutative=True)
def restore_batch_norm(op: Builder, y: Value, shift: Value) -> Value | None:
    """x * k + (beta - mean * k)  ->  BatchNorm(x), where k = gamma / Sqrt(variance + eps), as Keras spells it out."""
    if (product := sole_producer(y, "Mul")) is None or not is_constant(shift):
        return None
    x, scale = sorted(operands(product), key=is_constant)
    if not is_constant(scale) or known_dims(x) is None or dims(x) != dims(y) or dtype(x).kind != "f":
        return None
    shape, count = (1,) * (rank(x) - rank(scale)) + dims(scale), lazy(scale).size
    axes = [axis for axis in range(1, rank(x)) if shape[axis] == dims(x)[axis] == count]
    if not axes or dims(shift) != dims(scale) or not (factors := _factors(scale)):
        return None
    (gamma, variance, epsilon), terms = factors, _terms(shift, _unshaped(scale))
    if terms is None:
        return None
    beta, mean = terms
    vectors = [gamma or op.constant(np.ones(count), dtype(x)), beta or op.constant(np.zeros(count), dtype(x))]
    vectors += [mean, variance]
    if any(
        lazy(vector).size != count or dims(vector) != dims(mean) for vector in filter(None, (gamma, beta, *vectors[2:]))
    ):
        return None
    perm = (0, axes[0], *(axis for axis in range(1, rank(x)) if axis != axes[0]))
    flat = [op.Reshape(vector, [count]) for vector in vectors]
    return op.Transpose(op.BatchNormalization(op.Transpose(x, perm=perm), *flat, epsilon=epsilon), perm=inverse(perm))


def _factors(scale: Value) -> tuple[Value | None, Value, float] | None:
    """Returns the gamma, the variance and the epsilon that a scale was folded from."""
    pair = _folded(scale, "Mul")
    for root, gamma in (pair, pair[::-1]) if pair else [(scale, None)]:
        quotient = _folded(root, "Div")
        is_inverse = quotient and (constant(quotient[0]) == 1).all()
        deviation = quotient[1:] if is_inverse else _folded(root, "Reciprocal")
        total = deviation and _folded(deviation[0], "Sqrt")
        if total and (terms := _folded(total[0], "Add")) and lazy(terms[1]).size == 1:
            return gamma, terms[0], float(constant(terms[1]).item())
    return None


def _terms(shift: Value, scale: Value) -> tuple[Value | None, Value] | None:
    """Returns the beta and the mean that a shift was folded from."""
    difference = _folded(shift, "Sub")
    product = _folded(difference[1] if difference else shift, "Mul")
    if not product or _unshaped(product[1]) is not scale:
        return None
    if difference:
        return difference[0], product[0]
    negated = _folded(product[0], "Neg")
    return (None, negated[0]) if negated else None


def _folded(value: Value, op_type: str) -> list[Value]:
    """Returns the operands from which an op of this type computed a constant, or none."""
    found, inputs = _unshaped(value).meta.get(FOLDED_FROM, ("", []))
    return inputs if found == op_type else []


def _unshaped(vector: Value) -> Value:
    """Returns a constant as it was before it was shaped to broadcast."""
    while (folded := vector.meta.get(FOLDED_FROM)) and folded[0] in (*RESHAPES, "Transpose"):
        if folded[0] == "Transpose" and max(dims(vector)) != lazy(vector).size:
            break
        vector = folded[1][0]
    return vector
