"""Rewrites that give a graph the layers that its source had."""

from ....graph import Builder, Model, Value, dims, is_constant, rank
from ....graph.rewriting import Rules, rewrite
from ....graph.values import known_dims
from ....passes import simplify

rewrites = Rules()


def legalize(model: Model) -> None:
    """Applies the rewrites, and removes the reshapes that they leave."""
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
