"""The registry of TensorFlow Lite's operators, and what all of them share: quantization and a fused activation."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from ....core.errors import InputError, Problem, UnsupportedError
from ....core.tables import table
from ....graph import Builder, Value, dtype, is_constant
from ....graph.registry import Lowering, Registry
from ....graph.source import SourceNode
from ...tensorflow import ops as tensorflow
from ..schema import FLEX, Operator, has_dynamic_range
from ..tensors import Quantization
from .quantization import dequantize, quantize, stays_within

BOUNDS = {"RELU": (0, math.inf), "RELU6": (0, 6), "RELU_N1_TO_1": (-1, 1)}
_UNSCALED, _KEEP_SCALE = (frozenset(table("tflite")["kinds"][kind]) for kind in ("unscaled", "keep_scale"))
_BIASED = {
    "CONV_2D": (0, 1, 2),
    "DEPTHWISE_CONV_2D": (0, 1, 2),
    "FULLY_CONNECTED": (0, 1, 2),
    "SVDF": (4, 2, 3),
    "TRANSPOSE_CONV": (2, 1, 3),
}
"""Which inputs are the data, the weights and the bias."""


class _OnRealNumbers(Lowering):
    """Gives a lowering real numbers, and activates and quantizes its results.

    So each source tensor is a value of its own type, and a quantized layer lies between DequantizeLinear and
    QuantizeLinear. A lowering that has the keyword `node` also gets the operator itself.
    """

    def objection(self, node: SourceNode) -> Problem | None:
        return super().objection(self._as_lowered(node))

    def __call__(self, op: Builder, node: SourceNode, inputs: list[Any]) -> Any:
        assert isinstance(node, Operator)
        if node.op in _UNSCALED:
            return super().__call__(op, self._as_lowered(node), inputs)
        real = [_real(op, node, index, x) for index, x in enumerate(inputs)]
        results = super().__call__(op, self._as_lowered(node), real)
        results = results if isinstance(results, list | tuple) else [results]
        fused = node.attributes.get("fused", "NONE")
        return [y and _stored(op, y, fused, steps) for y, steps in zip(results, _result_steps(node), strict=False)]

    def _as_lowered(self, node: SourceNode) -> SourceNode:
        attributes = {name: value for name, value in node.attributes.items() if name != "fused"}
        return replace(node, attributes=attributes | ({"node": node} if "node" in self.keywords else {}))


def operand_quantization(node: Operator, index: int) -> Quantization | None:
    """Returns the quantization with which an operator's kernel reads an input."""
    tensor = node.operands[index]
    if tensor is None or tensor.dtype is None:
        return None
    if node.op in _BIASED and index == _BIASED[node.op][2] and tensor.dtype.kind == "i":
        data, weights = (one and one.quantization for one in (node.operands[at] for at in _BIASED[node.op][:2]))
        if data and weights and weights.scale.shape in ((), tensor.shape):
            # A bias is added to the sum of products as it is, whatever scale the file gives it.
            scale = np.asarray(data.scale.flat[0] * weights.scale)
            return Quantization(scale, np.zeros(scale.shape, tensor.dtype))
    if tensor.quantization and tensor.dtype == np.uint8 and has_dynamic_range(node):
        # Early converters called such weights uint8, though the kernels read them as int8.
        return tensor.quantization._replace(zero_point=np.zeros(tensor.quantization.scale.shape, np.int8))
    return tensor.quantization


def _real(op: Builder, node: Operator, index: int, x: Value | None) -> Value | None:
    steps = operand_quantization(node, index)
    if x is None or steps is None:
        return x
    return dequantize(op, op.cast(x, steps.zero_point.dtype) if is_constant(x) else x, steps)


def _result_steps(node: Operator) -> list[Quantization | None]:
    if node.op in _KEEP_SCALE and (data := node.operands[1 if node.op == "SPLIT" else 0]):
        return [data.quantization] * len(node.results)
    return [result.quantization for result in node.results]


def _stored(op: Builder, y: Value, fused: str, steps: Quantization | None) -> Value:
    if not (steps and fused in BOUNDS and stays_within(steps, *BOUNDS[fused])):
        y = activated(op, y, fused)
    return quantize(op, y, steps) if steps and dtype(y).kind == "f" else y


def activated(op: Builder, x: Value, activation: str) -> Value:
    """Applies an activation that is fused into a layer."""
    if activation == "NONE":
        return x
    if activation not in BOUNDS:
        raise UnsupportedError(f"the interpreter's kernels disagree on the fused activation {activation}")
    if activation == "RELU":
        return op.Relu(x) if dtype(x).kind == "f" else op.Max(x, 0)
    return op.Clip(x, *BOUNDS[activation])


def result_type(node: Operator) -> np.dtype[Any]:
    """Returns the type that the file declares of an operator's result."""
    if not node.results or node.results[0].dtype is None:
        raise InputError("its result is no number")
    return node.results[0].dtype


class _Operators(Registry):
    def add(self, entry: Lowering, *op_types: str) -> None:
        super().add(_OnRealNumbers(entry.function, entry.ignores, structured=entry.structured), *op_types)

    def find(self, node: SourceNode) -> Lowering | None:
        return tensorflow.lowers.get(node.op.removeprefix(FLEX)) if node.op.startswith(FLEX) else self.get(node.op)


lowers = _Operators()
for _name, _tensorflow_name in table("tflite")["as_tensorflow"].items():
    lowers.add(tensorflow.lowers[_tensorflow_name], _name)
