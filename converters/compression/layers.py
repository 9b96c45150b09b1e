"""The layers that hold a network's weights, and the part of the graph that lies before and between them."""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from ..graph import Model, Node, Value, attributes, dtype, is_constant, operands, rank

if TYPE_CHECKING:
    from onnxruntime import InferenceSession


class PrecisionChange(NamedTuple):
    """What became of a model's layers in a lower precision."""

    layers: int
    of: int
    """With those inside loops, which stay as they are."""
    kept: dict[Value, str]
    """The tensors that stay in float32, and why."""
    strict: "InferenceSession | None" = None
    """Rounds as the hardware would that the file is meant for, where a CPU does not."""


def output_axis(node: Node) -> int | None:
    """Returns the axis of a convolution's or dense layer's weight that counts its outputs. None for other nodes."""
    if node.op_type not in ("Conv", "Gemm", "MatMul"):
        return None
    x, weight = operands(node)[:2]
    if is_constant(x) or not is_constant(weight) or dtype(weight) != np.float32:
        return None
    if node.op_type == "MatMul":
        return 1 if rank(weight) == 2 else None
    return 0 if node.op_type == "Conv" or attributes(node).get("transB") else 1


def is_layer(node: Node) -> bool:
    """True for a convolution or a dense layer with a constant float32 weight."""
    return output_axis(node) is not None


def bias_of(layer: Node) -> Value | None:
    """Returns a layer's bias, if it has one."""
    return layer.inputs[2] if len(layer.inputs) > 2 else None


def activations(node: Node) -> list[Value]:
    """Returns a node's float32 inputs that are computed at run time."""
    return [value for value in node.inputs if value and not is_constant(value) and dtype(value) == np.float32]


def upstream_tensors(model: Model, layers: set[Node]) -> set[Value]:
    """Returns the tensors whose numbers reach one of `layers`. The rest, such as box decoding, is best left exact."""
    upstream: set[Value] = set()
    for node in reversed(model.graph):
        if node in layers or not upstream.isdisjoint(node.outputs):
            upstream.update(activations(node))
    return upstream


def name_of(model: Model, value: Value) -> str:
    """Returns the name by which the user knows a value."""
    if value in model.origins:
        return model.origins[value].tensor
    if (node := value.producer()) is not None:
        return f"{node.name}"
    return value.name or f"a constant of {next(iter(value.uses())).node.name}"
