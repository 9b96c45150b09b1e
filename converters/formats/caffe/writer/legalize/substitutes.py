"""Other forms of the stock layers that a runtime lacks. Each is tried only on a node whose layers it cannot take."""

import math
from functools import reduce

import numpy as np

from .....core.arrays import Array
from .....graph import (
    Builder,
    Ints,
    Model,
    Node,
    Value,
    Window,
    attributes,
    dims,
    is_constant,
    lazy,
    operands,
    producer,
    rank,
    static_shape,
)
from .....graph.rewriting import Rules
from ..emit import layers_for
from ..emit.elementwise import aligned_shape
from ..emit.windows import transposed_window
from ..profile import profile_of
from .axes import check_matrix, crop, identity_matrix, multiply
from .convolution import padded_evenly

first, rewrites = Rules(), Rules()

_MOST_COPIES = 16


@first("Transpose")
def shuffle_by_conv(op: Builder, y: Value, *, perm: Ints) -> Value | None:
    """Transpose(Reshape(x, [N, g, C / g, ..]), [0, 2, 1, ..])  ->  a one-hot 1x1 Conv, where x is a grouped Conv's."""
    split = producer(y, "Reshape")
    if profile_of(op.model).shuffles_grouped_channels or not split or list(perm) != [0, 2, 1, *range(3, len(perm))]:
        return None
    x, (batch, groups, width, *rest) = operands(split)[0], static_shape(y)
    if static_shape(x)[:2] != (batch, groups * width) or not _follows_grouped_convolution(x):
        return None
    order = np.arange(groups * width).reshape(groups, width).T.ravel()
    return op.Reshape(
        multiply(op, x, 1, op.constant(identity_matrix(len(order))[order])), [batch, width, groups, *rest]
    )


def _follows_grouped_convolution(x: Value) -> bool:
    while (step := x.producer()) and step.op_type not in ("Conv", "ConvTranspose"):
        computed = [value for value in step.inputs if value is not None and not is_constant(value)]
        if len(computed) != 1 or dims(computed[0]) != dims(x):
            return False
        (x,) = computed
    return step is not None and bool(attributes(step).get("group", 1) > 1)


@rewrites("Abs")
def abs_as_leaky_relu(op: Builder, x: Value) -> Value:
    """Abs(x)  ->  LeakyRelu(x), with a slope of -1."""
    return op.LeakyRelu(x, alpha=-1.0)


@rewrites("Exp")
def exp_as_sigmoids(op: Builder, x: Value) -> Value:
    """Exp(x)  ->  Sigmoid(x) / Sigmoid(-x)"""
    return op.Div(op.Sigmoid(x), op.Sigmoid(op.Neg(x)))


@rewrites("Elu")
def elu_as_exp(op: Builder, x: Value, *, alpha: float = 1.0) -> Value:
    """Elu(x)  ->  Relu(x) + alpha * Exp(-Relu(-x)) - alpha"""
    return op.Add(op.Relu(x), op.Add(op.Mul(op.Exp(op.Neg(op.Relu(op.Neg(x)))), alpha), -alpha))


@rewrites("LRN")
def lrn_without_k(
    op: Builder, x: Value, *, size: int, alpha: float = 1e-4, beta: float = 0.75, bias: float = 1
) -> Value | None:
    """LRN(x, alpha, k)  ->  LRN(x, alpha / k, 1) * k ** -beta"""
    if bias == 1 or bias <= 0:
        return None
    return op.Mul(op.LRN(x, size=size, alpha=alpha / bias, beta=beta), bias**-beta)


@rewrites("Sum", "Max", whole_node=True)
def eltwise_in_pairs(op: Builder, node: Node) -> Value | None:
    """Sum(a, b, c)  ->  Sum(Sum(a, b), c)"""
    return reduce(getattr(op, node.op_type), operands(node)) if len(node.inputs) > 2 else None


@rewrites("Tile", whole_node=True)
def tile_as_concat(op: Builder, node: Node) -> Value:
    """Tile(x)  ->  Concat(x, x, ..). Many copies are made in stages."""
    x, (y,) = operands(node)[0], node.outputs
    axis = next(axis for axis in range(rank(x)) if dims(x)[axis] != dims(y)[axis])
    count, rest = static_shape(y)[axis] // static_shape(x)[axis], list[Value]()
    while count > _MOST_COPIES:
        count, left_over = divmod(count, _MOST_COPIES)
        rest += [x] * left_over
        x = op.Concat(*[x] * _MOST_COPIES, axis=axis)
    return op.Concat(*[x] * count, *rest, axis=axis)


@rewrites("Add", "Mul", whole_node=True)
def broadcast_for_eltwise(op: Builder, node: Node) -> Value | None:
    """x + y  ->  x + (0 * x + 1) * y, so that a Scale broadcasts in place of a Bias. If it cannot: x + Expand(y)."""
    shape = static_shape(node.outputs[0])
    x, y = sorted(operands(node), key=lambda value: dims(value) != shape)
    if is_constant(x) or is_constant(y) or dims(y) == shape:
        return None
    if node.op_type == "Add" and profile_of(node).scale_by_any_bottom:
        return op.Add(x, op.Mul(op.Add(op.Mul(x, 0), 1), y))
    return op.apply(node.op_type, x, op.Expand(y, shape))


@rewrites("Add", "Mul", whole_node=True)
def scale_along_channels(op: Builder, node: Node) -> Value | None:
    """x * k  ->  Reshape(Reshape(x, [A, B, C, 1]) * k), where B is all the axes along which the constant varies."""
    x, factors = sorted(operands(node), key=is_constant)
    if not is_constant(factors) or lazy(factors).size == 1:
        return None
    shape, own = static_shape(x), aligned_shape(factors, x)
    varying = [axis for axis, size in enumerate(own) if size != 1]
    if varying == [1] or (profile_of(node).is_default and not _follows_convolution(x)):
        return None
    start, stop = varying[0], varying[-1] + 1
    factors = op.Expand(op.Reshape(factors, own[start:stop]), shape[start:stop])
    image = op.Reshape(x, [math.prod(shape[:start]), -1, math.prod(shape[stop:]), 1])
    return op.Reshape(op.apply(node.op_type, image, op.Reshape(factors, [-1, 1, 1])), shape)


def _follows_convolution(x: Value) -> bool:
    """True if OpenCV would fold a Scale of `x` into an earlier layer, as if it went by channel."""
    while (step := producer(x, "Add", "Mul", "Sub", "Neg")) and sum(not is_constant(v) for v in operands(step)) == 1:
        x = min(operands(step), key=is_constant)
    return producer(x, "Conv", "ConvTranspose", "BatchNormalization") is not None


@rewrites("Conv", "ConvTranspose", whole_node=True)
def convolve_as_image(op: Builder, node: Node) -> Value | None:
    """Conv(x[N, C, L])  ->  Conv(x[N, C, 1, L])"""
    x, weight, *bias = operands(node)
    if rank(x) != 3:
        return None
    window = Window.of(node) if node.op_type == "Conv" else transposed_window(node)
    y = op.apply(
        node.op_type,
        *(op.Reshape(value, [*static_shape(value)[:2], 1, -1]) for value in (x, weight)),
        *bias,
        strides=(1, *window.strides),
        dilations=(1, *window.dilations),
        pads=(0, *window.before, 0, *window.after),
        group=attributes(node).get("group"),
    )
    return op.Reshape(y, static_shape(node.outputs[0]))


@rewrites("ConvTranspose", whole_node=True)
def deconv_as_conv(op: Builder, node: Node) -> Value | None:
    """ConvTranspose(x, w, pads=p)  ->  Conv(x, w flipped, pads=extent - 1 - p), where the stride is 1."""
    (x, weight, *bias), window = operands(node), transposed_window(node)
    if max(window.strides) > 1 or profile_of(node).min_deconvolution_stride < 2:
        return None
    groups, (channels, width, *kernel) = attributes(node).get("group", 1), static_shape(weight)
    shape = [groups * width, channels // groups, *kernel]

    def flipped(array: Array) -> Array:
        by_group = array.reshape(groups, channels // groups, width, -1)
        return by_group.swapaxes(1, 2)[..., ::-1].reshape(shape)

    pads = [extent - 1 - pad for extent, pad in zip(window.extents, window.before, strict=True)]
    settings = {"pads": [max(pad, 0) for pad in pads] * 2, "dilations": window.dilations, "group": groups}
    y = op.Conv(x, op.derive(weight, flipped, shape), *bias, **settings)
    return crop(op, y, [max(-pad, 0) for pad in pads], static_shape(node.outputs[0])[2:])


@rewrites("Conv", "ConvTranspose", whole_node=True)
def fill_dilated_kernel(op: Builder, node: Node) -> Value | None:
    """ConvTranspose(x, w, dilation=d)  ->  ConvTranspose(x, w with d - 1 zeros between its cells)"""
    is_conv = node.op_type == "Conv"
    window = Window.of(node) if is_conv else transposed_window(node)
    parameter = "Convolution.dilation" if is_conv else "Deconvolution.dilation"
    if max(window.dilations) == 1 or parameter not in profile_of(node).missing_parameters:
        return None
    if profile_of(node).is_default and math.prod(window.extents) > _MOST_COPIES * math.prod(window.kernel):
        return None
    check_matrix(math.prod(static_shape(operands(node)[1])[:2]), math.prod(window.extents))
    return padded_evenly(op, node, window, window.before, [(0, 0)] * len(window.kernel), fills_holes=True)


def compute_constants(model: Model) -> None:
    """c  ->  Reshape(1 @ c), for each constant that has to be a bottom. The 1 is computed from an input."""
    if {"DummyData", "Parameter"} <= set(profile_of(model).layers) or not model.graph.inputs:
        return
    op, one, computed = Builder(model), None, dict[Value, Value]()
    for node in list(model.graph):
        bottoms = [bottom for layer in layers_for(node) or () for bottom in layer.bottoms]
        for index, value in enumerate(node.inputs):
            if value is None or not is_constant(value) or value not in bottoms or lazy(value).dtype != np.float32:
                continue
            if value not in computed:
                op.continue_before(node)
                one = one or _one(op, model)
                computed[value] = op.Reshape(op.MatMul(one, op.Reshape(value, [1, -1])), static_shape(value))
                model.rewrites[compute_constants.__name__] += 1
            node.replace_input_with(index, computed[value])


def _one(op: Builder, model: Model) -> Value:
    x = op.cast(min(model.graph.inputs, key=lambda value: math.prod(static_shape(value))), np.float32)
    cell = op.GlobalMaxPool(
        x if static_shape(x)[:-2] == (1, 1) else op.Reshape(x, [1, 1, -1, (1, *static_shape(x))[-1]])
    )
    return op.Add(op.Mul(op.Flatten(cell), 0), 1)
