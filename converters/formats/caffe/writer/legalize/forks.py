"""Layers that stock Caffe lacks and the user's has. Each stands in the graph as a node that nothing else touches."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import onnx_ir as ir

from .....core.arrays import Array, LazyArray
from .....graph import Builder, Node, Value, attributes, dims, ints, is_constant, operands, producer, rank, static_shape
from .....graph.rewriting import Rule, Rules
from .....graph.values import new_value
from ..emit import obstacle
from ..emit.elementwise import with_scalar
from ..emit.layers import FORK, Layer
from ..emit.limits import breaches
from ..profile import Profile, profile_of
from .axes import number
from .normalization import SMALLEST
from .resizing import axis_matrices
from .transposition import between_reshapes

patterns, rewrites = Rules(), Rules()


@rewrites("Transpose", whole_node=True)
def use_permute(op: Builder, node: Node) -> Value | None:
    """Transpose(x)  ->  Permute(x)"""
    return _layer(op, node, "Permute", operands(node), permute_param={"order": attributes(node)["perm"]})


@rewrites("Clip", whole_node=True)
def use_relu6(op: Builder, node: Node) -> Value | None:
    """Clip(x, 0, 6)  ->  ReLU6(x)"""
    return _layer(op, node, "ReLU6", operands(node)[:1]) if _bounds(node) == (0, 6) else None


@rewrites("Clip", whole_node=True)
def use_clip(op: Builder, node: Node) -> Value | None:
    """Clip(x, low, high)  ->  Clip(x), as Caffe has it after release 1.0."""
    low, high = _bounds(node)
    if not -np.inf < low <= high < np.inf:
        return None
    return _layer(op, node, "Clip", operands(node)[:1], clip_param={"min": low, "max": high})


@rewrites("HardSigmoid", whole_node=True)
def use_scaled_relu6(op: Builder, node: Node) -> Value | None:
    """HardSigmoid(x)  ->  ReLU6(6 * alpha * x + 6 * beta) / 6, where there is no Clip layer."""
    if "Clip" in profile_of(node).layers:
        return None
    alpha, beta = attributes(node).get("alpha", 0.2), attributes(node).get("beta", 0.5)
    return op.Mul(op.Clip(op.Add(op.Mul(operands(node)[0], 6 * alpha), 6 * beta), 0, 6), 1 / 6)


@rewrites("Resize", whole_node=True)
def use_upsample(op: Builder, node: Node) -> Value | None:
    """Resize(x)  ->  Upsample(x) of the YOLO forks, where it repeats each cell of an image alike along both axes."""
    matrices = _image_matrices(node)
    scale = matrices and len(matrices[0]) // matrices[0].shape[1]
    if (
        not scale
        or scale == 1
        or not all(np.array_equal(m, np.eye(m.shape[1]).repeat(scale, axis=0)) for m in matrices)
    ):
        return None
    return _layer(op, node, "Upsample", operands(node)[:1], upsample_param={"scale": scale})


@rewrites("Resize", whole_node=True)
def use_interp(op: Builder, node: Node) -> Value | None:
    """Resize(x)  ->  PSPNet's Interp(x), where it is bilinear with aligned corners."""
    matrices = _image_matrices(node)
    if not matrices or not all(np.allclose(m, _aligned_corners(*m.shape), rtol=0, atol=1e-4) for m in matrices):
        return None
    height, width = map(len, matrices)
    return _layer(op, node, "Interp", operands(node)[:1], interp_param={"height": height, "width": width})


@patterns("Reshape", whole_node=True)
def use_shuffle_channel(op: Builder, node: Node) -> Value | None:
    """Reshape(Transpose(Reshape(x, [N, g, C / g, ..]), [0, 2, 1, ..]))  ->  ShuffleChannel(x)"""
    if (found := between_reshapes(node)) is None:
        return None
    x, grouped, perm = found
    if rank(x) != 4 or dims(x) != dims(node.outputs[0]) or list(perm) != [0, 2, 1, *range(3, len(perm))]:
        return None
    if dims(x)[:2] != (grouped[0], grouped[1] * grouped[2]):
        return None
    return _layer(op, node, "ShuffleChannel", [x], shuffle_channel_param={"group": grouped[1]})


@patterns("Mul", whole_node=True)
def use_swish(op: Builder, node: Node) -> Value | None:
    """x * Sigmoid(x)  ->  Swish(x), as Caffe has it after release 1.0."""
    for x, gate in (operands(node), operands(node)[::-1]):
        if (sigmoid := producer(gate, "Sigmoid")) and operands(sigmoid)[0] is x and not obstacle(node):
            return _layer(op, node, "Swish", [x])
    return None


@patterns("Add", whole_node=True)
def use_axpy(op: Builder, node: Node) -> Value | None:
    """a * x + y  ->  SENet's Axpy(a, x, y), where a has one number for each channel of each image."""
    if obstacle(node) or len(shape := static_shape(node.outputs[0])) != 4:
        return None
    for scaled, y in (operands(node), operands(node)[::-1]):
        if product := producer(scaled, "Mul"):
            a, x = sorted(operands(product), key=static_shape)
            if (dims(a), dims(x), dims(y)) == ((*shape[:2], 1, 1), shape, shape):
                return _layer(op, node, "Axpy", [a, x, y])
    return None


@patterns("LpNormalization", "Div", whole_node=True)
def use_normalize(op: Builder, node: Node) -> Value | None:
    """x / Sqrt(ReduceSumSquare(x, channels) + eps)  ->  SSD's Normalize(x)"""
    x, attrs = operands(node)[0], attributes(node)
    if obstacle(node) or rank(x) not in (2, 4):
        return None
    if node.op_type == "Div":
        epsilon = _epsilon_under_root(x, operands(node)[1])
    else:
        epsilon = SMALLEST if (attrs.get("axis", -1) % rank(x), attrs.get("p", 2)) == (1, 2) else None
    if epsilon is None:
        return None
    settings = {"across_spatial": False, "channel_shared": False, "eps": epsilon}
    return _layer(op, node, "Normalize", [x], [LazyArray.of(np.ones(static_shape(x)[1]))], norm_param=settings)


FORK_LAYERS = {
    "Axpy": [use_axpy],
    "Clip": [use_clip],
    "Interp": [use_interp],
    "Normalize": [use_normalize],
    "Permute": [use_permute],
    "ReLU6": [use_relu6, use_scaled_relu6],
    "ShuffleChannel": [use_shuffle_channel],
    "Swish": [use_swish],
    "Upsample": [use_upsample],
}


def chosen(rules: Rules, profile: Profile) -> list[Rule]:
    """Returns the rules that write the fork layers which a runtime has."""
    return [rule for rule in rules if any(rule.function in FORK_LAYERS.get(name, ()) for name in profile.layers)]


def _layer(
    op: Builder,
    node: Node,
    layer_type: str,
    bottoms: Sequence[Value],
    blobs: Sequence[LazyArray] = (),
    **parameters: Any,
) -> Value | None:
    """Returns the layer's result, or None if it is beyond the runtime's limits."""
    result = new_value(ir.DataType.FLOAT, dims(node.outputs[0]))
    if any(breaches(Layer(layer_type, bottoms, [result], parameters, blobs), profile_of(node))):
        return None
    op.add(fork := ir.Node("", FORK, bottoms, outputs=[result]))
    fork.meta[FORK] = layer_type, parameters, blobs
    return result


def _bounds(clip: Node) -> tuple[float, float]:
    low, high = (*operands(clip)[1:], None, None)[:2]
    return number(low, -np.inf), number(high, np.inf)


def _image_matrices(resize: Node) -> list[Array]:
    matrices = axis_matrices(resize)
    return list(matrices.values()) if rank(resize.outputs[0]) == 4 and list(matrices) == [2, 3] else []


def _aligned_corners(new: int, size: int) -> Array:
    distances: Array = np.abs(np.subtract.outer(np.linspace(0, size - 1, new), np.arange(size)))
    return (1 - distances).clip(0)


def _epsilon_under_root(x: Value, divisor: Value) -> float | None:
    root = producer(divisor, "Sqrt")
    padded = root and with_scalar(producer(operands(root)[0], "Add"))
    squares = padded and producer(padded[0], "ReduceSumSquare")
    if not padded or not squares or len(squares.inputs) != 2 or not attributes(squares).get("keepdims", 1):
        return None
    summed, axes = operands(squares)
    return padded[1] if summed is x and is_constant(axes) and [a % rank(x) for a in ints(axes)] == [1] else None
