"""The largest values along an axis."""

import numpy as np

from .....graph import Node, attributes, dtype, operands, rank, static_shape
from .layers import Layer, Layers, emits, unless


@emits("TopK")
def top_values(node: Node) -> Layers:
    """The indices cannot be had: Caffe breaks ties the other way."""
    x, (values, indices), settings = operands(node)[0], node.outputs, attributes(node)
    if indices.uses() or not settings.get("largest", 1) or dtype(x) != np.float32:
        return None
    axis = settings.get("axis", -1) % rank(x)
    parameters = {"axis": axis, "top_k": unless(1, static_shape(values)[axis]), "out_max_val": True}
    return [Layer("ArgMax", [x], [values], {"argmax_param": parameters})]
