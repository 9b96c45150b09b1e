"""Saves layers in a graph that is legal already."""

from .....graph import Builder, Model, Value, attributes, dims, is_constant, operands, sole_producer
from .....graph.rewriting import Rules
from ..emit import obstacle
from ..emit.elementwise import with_scalar

rewrites = Rules()


@rewrites("Neg")
def negate_kernel(op: Builder, y: Value) -> Value | None:
    """-Conv(x, w, b)  ->  Conv(x, -w, -b)"""
    conv = sole_producer(y, "Conv")
    if conv is None or obstacle(conv) or not all(map(is_constant, conv.inputs[1:])):
        return None
    x, *weights = operands(conv)
    op.layer = conv.name or op.layer
    return op.Conv(x, *map(op.Neg, weights), **attributes(conv))


def share_filled_blobs(model: Model) -> None:
    """0 * y + c  ->  0 * x + c, where that is computed already and has the same shape."""
    first: dict[object, Value] = {}
    for node in list(model.graph):
        shifted = with_scalar(node) if node.op_type == "Add" and not obstacle(node) else None
        scaled = shifted and with_scalar(sole_producer(shifted[0], "Mul"))
        if shifted and scaled and scaled[1] == 0 and node.outputs[0] not in model.origins:
            (filled,) = node.outputs
            if (earlier := first.setdefault((dims(filled), shifted[1]), filled)) is not filled:
                model.replace(filled, earlier)
                model.rewrites[share_filled_blobs.__name__] += 1
