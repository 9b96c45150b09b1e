"""Goes between a quantized tensor's integers and the real numbers that they stand for."""

import numpy as np

from ....core.errors import InputError, UnsupportedError
from ....graph import Builder, Model, Value, attributes, constant, dims, dtype, is_constant, lazy, operands, producer
from ..tensors import Quantization


def dequantize(op: Builder, x: Value, steps: Quantization) -> Value:
    """Returns the real numbers. The neutral opset's DequantizeLinear takes neither 16 nor 64 bits."""
    if dtype(x) != steps.zero_point.dtype:
        raise InputError(f"it reads {dtype(x)}, where the file declares {steps.zero_point.dtype}")
    if steps.block:
        blocks = op.Reshape(x, [steps.scale.size, steps.block])
        return op.Reshape(dequantize(op, blocks, steps._replace(block=0)), op.Shape(x))
    axis = steps.axis if steps.scale.ndim else None
    if dtype(x).itemsize == 1 or (dtype(x) == np.int32 and not steps.zero_point.any()):
        return op.DequantizeLinear(x, steps.scale, steps.zero_point, axis=axis)
    if is_constant(x):
        return op.constant(steps.real(lazy(x)), name=x.name)
    return op.Mul(op.Sub(op.cast(x, np.float32), float(_per_tensor(steps).zero_point)), steps.scale)


def quantize(op: Builder, x: Value, steps: Quantization) -> Value:
    """Returns the integers."""
    if steps.zero_point.itemsize == 1:
        return op.QuantizeLinear(x, steps.scale, steps.zero_point, axis=steps.axis if steps.scale.ndim else None)
    limits = np.iinfo(steps.zero_point.dtype)
    nearest = op.Add(op.Round(op.Div(x, _per_tensor(steps).scale)), float(steps.zero_point))
    highest = np.nextafter(np.float32(limits.max + 1), 0)  # a cast cuts off the fraction
    return op.cast(op.Clip(nearest, limits.min, highest), limits.dtype)


def rounded(op: Builder, x: Value, steps: Quantization | None) -> Value:
    """Returns the nearest real numbers that a quantized tensor can hold."""
    return dequantize(op, quantize(op, x, steps), steps) if steps else x


def _per_tensor(steps: Quantization) -> Quantization:
    if steps.scale.ndim:
        raise UnsupportedError(f"a computed {steps.zero_point.dtype} tensor has a scale for each channel")
    return steps


def stays_within(steps: Quantization, low: float, high: float) -> bool:
    """True if quantizing already clips to these bounds."""
    limits = np.iinfo(steps.zero_point.dtype)
    with np.errstate(all="ignore"):
        first, last = (np.round(bound / steps.scale) + steps.zero_point for bound in (low, high))
    return bool(np.all(first <= limits.min) and np.all(last >= limits.max))


def as_constant(op: Builder, x: Value) -> Value:
    """Returns the real numbers of a quantized weight as a constant, for an operator that takes no other."""
    node = producer(x, "DequantizeLinear")
    if node is None or not is_constant(stored := operands(node)[0]):
        return x
    scale, zero_point = map(constant, operands(node)[1:])
    steps = Quantization(scale, zero_point, attributes(node).get("axis", 0))
    return op.constant(steps.real(lazy(stored)), name=stored.name)


def transpose_stored_weights(model: Model) -> None:
    """Transpose(DequantizeLinear(w))  ->  DequantizeLinear(Transpose(w)), which runtimes fuse with the layer."""
    op = Builder(model)
    for node in [node for node in model.graph if node.op_type == "Transpose"]:
        source = producer(operands(node)[0], "DequantizeLinear")
        if source is not None and is_constant(operands(source)[0]):
            (stored, scale, zero_point), perm = operands(source), list(attributes(node)["perm"])
            axis = perm.index(attributes(source)["axis"]) if dims(scale) else None
            op.continue_before(node)
            moved = op.DequantizeLinear(op.Transpose(stored, perm=perm), scale, zero_point, axis=axis)
            model.replace(node.outputs[0], moved)
