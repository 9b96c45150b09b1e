"""Computes an operator whose inputs are all constant."""

import math
from collections.abc import Callable, Sequence
from functools import partial, reduce
from typing import Any

import numpy as np
import onnx
import onnx_ir as ir

from ..core.arrays import Array, LazyArray, derive
from .inference import OPSET, Inferred
from .values import is_static, numpy_type

RESHAPES = frozenset({"Reshape", "Squeeze", "Unsqueeze", "Flatten"})

# Quantized weights stay quantized; a random result is no constant.
_NEVER = {"DequantizeLinear", "RandomNormalLike", "RandomUniformLike", "Bernoulli", "Multinomial"}
_MOST_GROWTH = 1 << 20


def _divide(a: Array, b: Array) -> Any:
    """Divides as ONNX does, which rounds an integer quotient towards zero."""
    return (a - np.fmod(a, b)) // b if a.dtype.kind in "iu" else a / b


def _slice(x: Array, starts: Array, ends: Array, axes: Array | None = None, steps: Array | None = None) -> Array:
    index = [slice(None)] * x.ndim
    for position, axis in enumerate(range(len(starts)) if axes is None else axes):
        # Going backwards, ONNX clamps a start that lies before the axis to 0; Python would give nothing.
        start = max(int(starts[position]), -x.shape[axis])
        index[axis] = slice(start, int(ends[position]), 1 if steps is None else int(steps[position]))
    return x[tuple(index)]


def _reduce(
    function: Callable[..., Any], x: Array, axes: Array | None = None, keepdims: int = 1, noop_with_empty_axes: int = 0
) -> Any:
    chosen = () if axes is None else tuple(axes.tolist())
    return function(x, chosen if chosen or noop_with_empty_axes else None, keepdims=bool(keepdims))


# The operators that weights and shapes commonly pass through. ONNX's reference evaluator does the rest: it is slow to
# load and to set up for each node, and its backward Slice differs from ONNX Runtime's.
EVALUATORS: dict[str, Callable[..., Any]] = {
    "Add": np.add,
    "Cast": lambda x, to: x,
    "Concat": lambda *parts, axis: np.concatenate(parts, axis),
    "Div": _divide,
    "Equal": np.equal,
    "Expand": lambda x, shape: np.broadcast_to(x, np.broadcast_shapes(x.shape, tuple(shape))),
    "Floor": np.floor,
    "Gather": lambda x, indices, axis=0: np.take(x, indices, axis),
    "Max": lambda *parts: reduce(np.maximum, parts),
    "Min": lambda *parts: reduce(np.minimum, parts),
    "Mod": lambda a, b, fmod=0: np.fmod(a, b) if fmod else np.mod(a, b),
    "Mul": np.multiply,
    "Neg": np.negative,
    "Or": np.logical_or,
    "Range": np.arange,
    "Reciprocal": np.reciprocal,
    "ReduceProd": partial(_reduce, np.prod),
    "ReduceSum": partial(_reduce, np.sum),
    "Slice": _slice,
    "Sqrt": np.sqrt,
    "Sub": np.subtract,
    "Tile": np.tile,
    "Where": np.where,
}


def fold(
    op_type: str, inputs: Sequence[LazyArray | None], attributes: dict[str, Any], inferred: Inferred
) -> list[LazyArray] | None:
    """Returns the results as lazy arrays, or None where the operator is better left in the graph."""
    present = [array for array in inputs if array is not None]
    if op_type in _NEVER or not present or not all(is_static(result.dims) for result in inferred.results):
        return None
    shapes: list[Any] = [result.dims for result in inferred.results]
    if op_type in RESHAPES:
        return [present[0].reshape(shapes[0])]
    if op_type == "Transpose":
        return [present[0].transpose(attributes["perm"])]
    if sum(map(math.prod, shapes)) > sum(array.size for array in present) + _MOST_GROWTH:
        return None

    def evaluate(index: int, *arrays: Array) -> Any:
        remaining = iter(arrays)
        operands = [None if array is None else next(remaining) for array in inputs]
        if op_type in EVALUATORS:
            return EVALUATORS[op_type](*operands, **attributes)
        return _by_reference(op_type, operands, inferred)[index]

    return [
        derive(partial(evaluate, index), *present, shape=shape, dtype=numpy_type(result.dtype))
        for index, (result, shape) in enumerate(zip(inferred.results, shapes, strict=True))
    ]


def _by_reference(op_type: str, operands: list[Array | None], inferred: Inferred) -> Any:
    from onnx.reference import ReferenceEvaluator

    names = ["" if array is None else f"input{index}" for index, array in enumerate(operands)]
    results = [f"output{index}" for index in range(len(inferred.results))]
    node = onnx.NodeProto(op_type=op_type, input=names, output=results)
    for attribute in inferred.attributes:
        ir.serde.serialize_attribute_into(node.attribute.add(), attribute)
    feeds = {name: array for name, array in zip(names, operands, strict=True) if name}
    inputs, outputs = ([onnx.ValueInfoProto(name=name) for name in group] for group in (feeds, results))
    return ReferenceEvaluator(onnx.helper.make_graph([node], op_type, inputs, outputs), {"": OPSET}).run(None, feeds)
