"""Keeps a float64 model loadable: ONNX Runtime has some common operators in float32 only."""

import numpy as np

from ...graph import Builder, Model, Node, Value, attributes, dtype, operands
from ...graph.rewriting import Rules, rewrite

_LACKING = ("Atan", "AveragePool", "Conv", "ConvTranspose", "Erf")
_rewrites = Rules()


def narrow_doubles(model: Model) -> None:
    """Computes in float32 the float64 nodes that ONNX Runtime cannot run."""
    if any(node.op_type in _LACKING and dtype(node.outputs[0]) == np.float64 for node in model.graph.all_nodes()):
        graphs = [model]
        for each in graphs:
            graphs += each.bodies()
            rewrite(each, _rewrites)
        model.notes.append("Some float64 layers are computed in float32, which is all that ONNX Runtime has for them.")


@_rewrites(*_LACKING, whole_node=True)
def compute_in_float32(op: Builder, node: Node) -> Value | None:
    """Conv(x, w)  ->  float64(Conv(float32(x), float32(w)))"""
    if dtype(node.outputs[0]) != np.float64:
        return None
    inputs = [op.cast(x, np.float32) for x in operands(node)]
    return op.cast(op.apply(node.op_type, *inputs, **attributes(node)), np.float64)
