"""Activations and arithmetic."""

import numpy as np

from .....core.arrays import LazyArray, derive
from .....core.tables import table
from .....graph import (
    Node,
    Value,
    attributes,
    constant,
    dims,
    dtype,
    is_constant,
    lazy,
    operands,
    producer,
    rank,
    sole_producer,
    static_shape,
)
from .....passes.affine import per_channel_constant
from .arrays import reshape_layer
from .layers import Layer, Layers, emits, first_of, intermediate, unless
from .weighted import inner_product_with_bias

_PLAIN: dict[str, str] = table("caffe_writer")["activations"]


@emits(*_PLAIN)
def activation(node: Node) -> Layers:
    return [Layer(_PLAIN[node.op_type], operands(node), node.outputs)]


@emits("LeakyRelu")
def leaky_relu(node: Node) -> Layers:
    settings = {"negative_slope": attributes(node).get("alpha", 0.01)}
    return [Layer("ReLU", operands(node), node.outputs, {"relu_param": settings})]


@emits("Elu")
def elu(node: Node) -> Layers:
    settings = {"alpha": unless(1, attributes(node).get("alpha", 1))}
    return [Layer("ELU", operands(node), node.outputs, {"elu_param": settings})]


@emits("PRelu")
def prelu(node: Node) -> Layers:
    x, slope = operands(node)
    slopes = per_channel_constant(slope, like=x) if rank(x) <= 4 else None
    return None if slopes is None else [Layer("PReLU", [x], node.outputs, blobs=[LazyArray.of(slopes)])]


@emits("Greater")
def threshold(node: Node) -> Layers:
    x, bound = operands(node)
    if not is_scalar(bound, beside=x) or dtype(x) != np.float32:
        return None
    return [Layer("Threshold", [x], node.outputs, {"threshold_param": {"threshold": constant(bound).item()}})]


@emits("Neg", "Pow", "Sqrt", "Reciprocal")
def power(node: Node) -> Layers:
    """(scale * x + shift) ** power. It takes in the nodes before it, as far as they round in that order."""
    (y,), (x, *rest) = node.outputs, operands(node)
    if node.op_type == "Pow":
        if not is_scalar(rest[0], beside=x):
            return None
        exponent = constant(rest[0]).item()
    elif node.op_type == "Reciprocal" and (root := sole_producer(x, "Sqrt")):
        x, exponent = operands(root)[0], -0.5
    elif node.op_type in ("Sqrt", "Reciprocal"):
        exponent = 0.5 if node.op_type == "Sqrt" else -1
    else:  # the node is itself part of the base
        x, exponent = y, 1

    def peeled(value: Value, op_type: str) -> tuple[Value, float] | None:
        """The tensor and the number that such an operator makes `value` from."""
        return with_scalar(producer(value, op_type) if value is y else sole_producer(value, op_type))

    x, sign = peeled(x, "Neg") or (x, 1)
    x, shift = peeled(x, "Add") or (x, 0)
    x, scale = peeled(x, "Mul") or peeled(x, "Neg") or (x, 1)
    return None if x is y else [_power(x, y, exponent, sign * scale, sign * shift)]


def subtract_from_scalar(node: Node) -> Layers:
    minuend, x = operands(node)
    return [_power(x, node.outputs[0], 1, -1, constant(minuend).item())] if is_scalar(minuend, beside=x) else None


def _power(x: Value, y: Value, exponent: float, scale: float, shift: float) -> Layer:
    settings = {"power": unless(1, exponent), "scale": unless(1, scale), "shift": unless(0, shift)}
    return Layer("Power", [x], [y], {"power_param": settings})


def is_scalar(value: Value, beside: Value) -> bool:
    """True if `value` is one constant number, and broadcasting it adds no axis to `beside`."""
    return is_constant(value) and lazy(value).size == 1 and rank(value) <= rank(beside)


def with_scalar(node: Node | None) -> tuple[Value, float] | None:
    """Returns the tensor and the number that a commutative node combines, or None. A Neg multiplies by -1."""
    if node is None:
        return None
    if node.op_type == "Neg":
        return operands(node)[0], -1
    x, number = sorted(operands(node), key=is_constant)
    return (x, constant(number).item()) if is_scalar(number, beside=x) else None


@emits("Sum", "Max")
def eltwise(node: Node) -> Layers:
    bottoms = operands(node)
    if any(is_constant(bottom) or dims(bottom) != dims(node.outputs[0]) for bottom in bottoms):
        return None
    operation = {"Mul": "PROD", "Max": "MAX"}.get(node.op_type, "SUM")
    settings = {"operation": operation, "coeff": [1, -1] if node.op_type == "Sub" else None}
    return [Layer("Eltwise", bottoms, node.outputs, {"eltwise_param": settings})]


def scale_by_constant(node: Node) -> Layers:
    """A shift is a Scale too, since more compilers take that than Bias."""
    if (found := _with_constant(node)) is None:
        return None
    x, axes, blob = found
    placement = {"axis": unless(1, axes.start), "num_axes": unless(1, len(axes))}
    if node.op_type == "Mul" and axes == range(1, 2):
        return [Layer("Scale", [x], node.outputs, blobs=[blob])]
    if node.op_type == "Mul":  # Rockchip's compiler reads `axis` and `num_axes` only beside a bias
        factors, blob = blob, LazyArray.of(np.zeros(blob.shape, np.float32))
    elif (product := _with_constant(sole_producer(x, "Mul"))) and product[1] == axes:
        x, _, factors = product
    else:
        factors = LazyArray.of(np.ones(blob.shape, np.float32))
    return [Layer("Scale", [x], node.outputs, {"scale_param": placement | {"bias_term": True}}, [factors, blob])]


def _with_constant(node: Node | None) -> tuple[Value, range, LazyArray] | None:
    """The computed operand, the run of its axes along which the constant one varies, and the constant over those."""
    if node is None:
        return None
    x, operand = sorted(operands(node), key=is_constant)
    if not is_constant(operand) or dims(x) != dims(node.outputs[0]) or lazy(operand).size == 1:
        return None
    own = aligned_shape(operand, x)
    varying = [axis for axis, size in enumerate(own) if size != 1]
    first, stop = varying[0], varying[-1] + 1
    shape = static_shape(x)[first:stop]
    blob = derive(lambda array: np.broadcast_to(array, shape), lazy(operand).reshape(own[first:stop]), shape=shape)
    return x, range(first, stop), blob


def scale_by_bottom(node: Node) -> Layers:
    """A second bottom must match a run of the first one's axes exactly: Caffe stretches no axis of size one."""
    (y,) = node.outputs
    x, operand = sorted(operands(node), key=lambda value: dims(value) != dims(y))
    if dims(x) != dims(y) or is_constant(x) or is_constant(operand):
        return None
    own, full = aligned_shape(operand, x), static_shape(x)
    stop = max((axis + 1 for axis, size in enumerate(own) if size != 1), default=0)
    start = max((axis + 1 for axis in range(stop) if own[axis] != full[axis]), default=0)
    # An axis that the operand lacks stays out of the run, so that a net of batch 1 still takes a larger one.
    start = max(start, min(stop, rank(x) - rank(operand)))
    if any(size != 1 for size in own[:start]):
        return None
    layers, shape = [], own[start:stop]
    if (earlier := producer(operand, "Reshape", "Unsqueeze")) and dims(operands(earlier)[0]) == shape:
        operand = operands(earlier)[0]
    elif dims(operand) != shape:
        reshaped = intermediate(shape)
        layers, operand = [reshape_layer(operand, reshaped, shape)], reshaped
    layer_type = "Scale" if node.op_type == "Mul" else "Bias"
    return [*layers, Layer(layer_type, [x, operand], [y], {f"{layer_type.lower()}_param": {"axis": unless(1, start)}})]


emits.add(first_of(inner_product_with_bias, power, eltwise, scale_by_constant, scale_by_bottom), "Add")
emits.add(first_of(power, eltwise, scale_by_constant, scale_by_bottom), "Mul")
emits.add(first_of(subtract_from_scalar, eltwise), "Sub")


def aligned_shape(value: Value, like: Value) -> tuple[int, ...]:
    """Returns the shape of `value`, with leading ones up to the rank of `like`."""
    return (1,) * (rank(like) - rank(value)) + static_shape(value)
