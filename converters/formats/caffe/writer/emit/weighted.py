"""Dense, lookup and normalisation layers."""

import numpy as np

from .....core.arrays import LazyArray
from .....graph import (
    Node,
    attributes,
    constant,
    dtype,
    is_constant,
    lazy,
    operands,
    producer,
    rank,
    sole_producer,
    static_shape,
)
from .layers import Layer, Layers, emits, intermediate, unless


@emits("Gemm", "MatMul")
def inner_product(node: Node) -> Layers:
    x, matrix, *bias = operands(node)
    attrs, y = attributes(node), node.outputs[0]
    if not all(map(is_constant, (matrix, *bias))) or rank(matrix) != 2 or attrs.get("transA") or rank(x) == 1:
        return None
    count = static_shape(y)[-1]
    if attrs.get("alpha", 1) != 1 or attrs.get("beta", 1) != 1:
        return None
    if any(static_shape(term) not in ((count,), (1, count)) for term in bias):
        return None
    weight = lazy(matrix) if attrs.get("transB") else lazy(matrix).transpose((1, 0))
    settings = {"num_output": count, "bias_term": unless(True, bool(bias)), "axis": unless(1, rank(x) - 1)}
    blobs = [weight, *(lazy(term).reshape([count]) for term in bias)]
    return [Layer("InnerProduct", [x], [y], {"inner_product_param": settings}, blobs)]


def inner_product_with_bias(node: Node) -> Layers:
    """Unlike a Gemm, a MatMul takes more than two axes, but has no room for a bias."""
    y, bias = sorted(operands(node), key=is_constant)
    product = sole_producer(y, "MatMul")
    if product is None or not is_constant(bias) or static_shape(bias) != static_shape(y)[-1:]:
        return None
    layers = inner_product(product)
    for layer in layers or ():
        layer.name, layer.tops, layer.blobs = product.name or "", node.outputs, [*layer.blobs, lazy(bias)]
        del layer.parameters["inner_product_param"]["bias_term"]
    return layers


@emits("Gather")
def embed(node: Node) -> Layers:
    """Embed would read out of bounds for an index that counts from the end, so the row count is added to those."""
    table, indices = operands(node)
    if not is_constant(table) or rank(table) != 2 or dtype(table) != np.float32 or attributes(node).get("axis", 0) % 2:
        return None
    if cast := producer(indices, "Cast"):  # Embed does that itself
        indices = operands(cast)[0]
    rows, width = static_shape(table)
    settings = {"num_output": width, "input_dim": rows, "bias_term": False}
    negated, is_negative, wrapped = intermediate(), intermediate(), intermediate()
    return [
        Layer("Power", [indices], [negated], {"power_param": {"scale": -1}}),
        Layer("Threshold", [negated], [is_negative]),
        Layer("Eltwise", [indices, is_negative], [wrapped], {"eltwise_param": {"coeff": [1, rows]}}),
        Layer("Embed", [wrapped], node.outputs, {"embed_param": settings}, [lazy(table)]),
    ]


@emits("BatchNormalization")
def batch_norm(node: Node) -> Layers:
    """BatchNorm (mean, variance, factor), then Scale (gamma, beta). Statistics that change nothing are left out."""
    x, *parameters = operands(node)
    if not all(map(is_constant, parameters)) or attributes(node).get("training_mode") or len(node.outputs) > 1:
        return None
    gamma, beta, mean, variance = parameters
    epsilon = np.float32(attributes(node).get("epsilon", 1e-5))
    scale = Layer("Scale", [x], node.outputs, {"scale_param": {"bias_term": True}}, [lazy(gamma), lazy(beta)])
    if not constant(mean).any() and (constant(variance) + epsilon == 1).all():
        return [scale]
    scale.bottoms = [intermediate()]
    settings = {"use_global_stats": True, "eps": unless(np.float32(1e-5), epsilon)}
    blobs = [lazy(mean), lazy(variance), LazyArray.of([1], np.float32)]
    return [Layer("BatchNorm", [x], scale.bottoms, {"batch_norm_param": settings}, blobs), scale]


@emits("LRN")
def lrn(node: Node) -> Layers:
    attrs = attributes(node)
    if rank(node.outputs[0]) != 4 or attrs["size"] % 2 == 0:
        return None
    settings = {
        "local_size": attrs["size"],
        "alpha": attrs.get("alpha", 1e-4),
        "beta": attrs.get("beta", 0.75),
        "k": unless(1, attrs.get("bias", 1)),
    }
    return [Layer("LRN", operands(node), node.outputs, {"lrn_param": settings})]


@emits("Softmax")
def softmax(node: Node) -> Layers:
    axis = attributes(node).get("axis", -1) % rank(node.outputs[0])
    return [Layer("Softmax", operands(node), node.outputs, {"softmax_param": {"axis": unless(1, axis)}})]


@emits("ArgMax")
def arg_max(node: Node) -> Layers:
    """Caffe gives a tie to the highest index."""
    x, attrs = operands(node)[0], attributes(node)
    if not attrs.get("select_last_index") or not attrs.get("keepdims", 1) or dtype(x) != np.float32:
        return None
    return [Layer("ArgMax", [x], node.outputs, {"argmax_param": {"axis": attrs.get("axis", 0) % rank(x)}})]
