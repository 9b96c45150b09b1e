"""Activations that ONNX Runtime computes faster from other operators than from their own."""

import numpy as np

from ...graph import Builder, Value, dtype
from ...graph.rewriting import Rules

rewrites = Rules()


@rewrites("Mish")
def mish_by_sigmoid(op: Builder, x: Value) -> Value | None:
    """Mish(x)  ->  x * q / (2 - q), where q = 1 - (1 - Sigmoid(x)) ** 2

    With Mish itself, ONNX Runtime spends half of YOLOv4's time in Softplus.
    """
    if dtype(x) != np.float32:
        return None
    sigmoid = op.Sigmoid(x)
    q = op.Mul(sigmoid, op.Sub(2, sigmoid))
    return op.Mul(x, op.Div(q, op.Sub(2, q)))
