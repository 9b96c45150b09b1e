"""Convolutions, dense layers, pooling and activations."""

import math
from collections.abc import Callable
from functools import partial

import numpy as np

from ....core.errors import InputError, UnsupportedError
from ....graph import Builder, Value, Window, dims, dtype, ints, is_constant, rank, static_dim, static_shape
from ....graph.composites import gelu
from ...tensorflow.ops import convolution as tensorflow
from ...tensorflow.ops import reductions
from ...tensorflow.ops.pooling import average_pool, max_pool
from ...tensorflow.ops.windows import same_padding, tf_window
from ..schema import Operator
from .quantization import as_constant
from .registry import lowers, result_type

_LONGEST_SUM = 1 << 16


def _convolution(
    layout: str,
    op: Builder,
    x: Value,
    kernel: Value,
    bias: Value | None = None,
    *,
    padding: str,
    stride_w: int,
    stride_h: int,
    dilation_w: int,
    dilation_h: int,
) -> Value:
    """A depthwise kernel is one with a single input channel, so the channel ratio gives the groups of both kinds."""
    x, kernel = op.relayout(x, "NHWC", "NCHW"), op.Transpose(kernel, perm=[layout.index(axis) for axis in "OIHW"])
    strides, dilations = (1, stride_h, stride_w, 1), (1, dilation_h, dilation_w, 1)
    window: Window = tf_window(static_shape(kernel)[2:], "NHWC", strides, padding, dilations, ())
    channels = static_dim(x, 1) if layout == "IHWO" else dims(x)[1]
    groups = channels // max(static_dim(kernel, 1), 1) if isinstance(channels, int) else 1
    if padding == "SAME":
        x, window = same_padding(op, x, window)
    return op.relayout(op.Conv(x, kernel, bias, group=max(groups, 1), **window.attributes()), "NCHW", "NHWC")


lowers("CONV_2D")(partial(_convolution, "OHWI"))
lowers("DEPTHWISE_CONV_2D")(partial(_convolution, "IHWO"))


def _plus(op: Builder, y: Value, bias: Value | None) -> Value:
    return y if bias is None else op.Add(y, bias)


@lowers("TRANSPOSE_CONV")
def transposed_convolution(
    op: Builder,
    shape: Value,
    kernel: Value,
    x: Value,
    bias: Value | None = None,
    *,
    padding: str,
    stride_w: int,
    stride_h: int,
) -> Value:
    kernel, strides = op.relayout(kernel, "OHWI", "HWOI"), (1, stride_h, stride_w, 1)
    y = tensorflow.transposed_convolution(False, op, shape, kernel, x, strides=strides, padding=padding)
    return _plus(op, y, bias)


def _in_3d(
    layer: Callable[..., Value],
    count: int,
    op: Builder,
    *inputs: Value,
    padding: str,
    stride_d: int,
    stride_w: int,
    stride_h: int,
    dilation_d: int,
    dilation_w: int,
    dilation_h: int,
) -> Value:
    """These have the `count` inputs of TensorFlow's op, and then a bias."""
    if not count <= len(inputs) <= count + 1:
        raise InputError(f"it cannot take {len(inputs)} inputs")
    strides, dilations = (1, stride_d, stride_h, stride_w, 1), (1, dilation_d, dilation_h, dilation_w, 1)
    y = layer(False, op, *inputs[:count], strides=strides, padding=padding, data_format="NDHWC", dilations=dilations)
    return _plus(op, y, inputs[count] if len(inputs) > count else None)


lowers("CONV_3D")(partial(_in_3d, tensorflow.convolution, 2))
lowers("CONV_3D_TRANSPOSE")(partial(_in_3d, tensorflow.transposed_convolution, 3))


@lowers("FULLY_CONNECTED")
def fully_connected(
    op: Builder, x: Value, weights: Value, bias: Value | None = None, *, is_shuffled: bool, keep_num_dims: bool
) -> Value:
    """Unless it keeps its axes, the input is cut into rows as long as those of the weights."""
    if is_shuffled:
        raise UnsupportedError("its weights are shuffled for one kernel")
    if not keep_num_dims and dims(x)[1:] != dims(weights)[1:]:
        width, rest = static_dim(weights, 1), dims(x)[1:]
        is_one_row = all(isinstance(size, int) for size in rest) and math.prod(map(int, rest)) == width
        x = op.Reshape(x, [0 if rest and is_one_row else -1, width])
    if rank(x) == 2 and not is_constant(weights):  # runtimes fuse a quantized Gemm with its bias
        return op.Gemm(x, weights, bias, transB=1)
    return _plus(op, op.MatMul(x, op.Transpose(weights, perm=[1, 0])), bias)


@lowers("EMBEDDING_LOOKUP")
def embedding_lookup(op: Builder, ids: Value, rows: Value, *, node: Operator) -> Value:
    """A quantized table may give floats. Only the rows that are picked are dequantized."""
    picked, steps = op.Gather(rows, ids), node.operands[1] and node.operands[1].quantization
    if not steps or result_type(node).kind != "f":
        return picked
    signed = op.cast(picked, np.int8)  # the kernel reads uint8 as int8, and has no zero point
    if steps.axis:
        raise UnsupportedError("its table has a scale for each column")
    if steps.block:
        scales = op.Gather(steps.scale.reshape(static_dim(rows, 0), -1, 1), ids)
        blocks = op.Reshape(op.cast(signed, np.float32), [0, -1, steps.block])
        return op.Reshape(op.Mul(blocks, scales), [0, -1])
    scale = op.Unsqueeze(op.Gather(steps.scale, ids), range(1, rank(rows))) if steps.scale.ndim else steps.scale
    return op.Mul(op.cast(signed, np.float32), scale)


def pool(
    layer: Callable[..., Value],
    op: Builder,
    x: Value,
    *,
    padding: str,
    stride_w: int,
    stride_h: int,
    width: int,
    height: int,
) -> Value:
    return layer(op, x, ksize=(1, height, width, 1), strides=(1, stride_h, stride_w, 1), padding=padding)


def _l2_pool(op: Builder, x: Value, **window: object) -> Value:
    return op.Sqrt(average_pool(op, op.Mul(x, x), **window))  # type: ignore[arg-type]


for _name, _layer in {"MAX_POOL_2D": max_pool, "AVERAGE_POOL_2D": average_pool, "L2_POOL_2D": _l2_pool}.items():
    lowers(_name)(partial(pool, _layer))


@lowers("MEAN")
def mean(op: Builder, x: Value, axes: Value, *, keep_dims: bool, node: Operator) -> Value:
    """An integer kernel's sum is exact, where a long one of floats drifts. So that is taken one axis at a time."""
    if node.results[0].quantization and is_constant(axes) and all(-rank(x) <= axis < rank(x) for axis in ints(axes)):
        sizes = {axis % rank(x): dims(x)[axis] for axis in ints(axes)}
        if math.prod(size for size in sizes.values() if isinstance(size, int)) > _LONGEST_SUM:
            for axis in sorted(sizes)[1:]:
                x = op.ReduceMean(x, [axis])
    return reductions.mean(op, x, axes, keep_dims=keep_dims)


@lowers("SOFTMAX")
def softmax(op: Builder, x: Value, *, beta: float) -> Value:
    return op.Softmax(x if beta == 1 else op.Mul(x, beta), axis=-1)


@lowers("L2_NORMALIZATION")
def l2_normalization(op: Builder, x: Value) -> Value:
    return op.Div(x, op.Max(op.ReduceL2(x, [-1]), 1e-6))


@lowers("PRELU")
def prelu(op: Builder, x: Value, slope: Value) -> Value:
    return op.PRelu(x, as_constant(op, slope))


@lowers("HARD_SWISH")
def hard_swish(op: Builder, x: Value) -> Value:
    return op.HardSwish(x)


@lowers("RELU_N1_TO_1")
def relu_n1_to_1(op: Builder, x: Value) -> Value:
    return op.Clip(x, -1, 1)


@lowers("RELU_0_TO_1")
def relu_0_to_1(op: Builder, x: Value) -> Value:
    return op.Clip(x, 0, 1)


lowers("GELU")(gelu)


@lowers("QUANTIZE", "DENSIFY")
def unchanged(op: Builder, x: Value) -> Value:
    """The registry quantizes every result, and a sparse tensor is dense once it is read."""
    return x


@lowers("DEQUANTIZE")
def to_float(op: Builder, x: Value) -> Value:
    """The registry has dequantized integers. What is left is float16."""
    if dtype(x).kind != "f":
        raise InputError("its input has no scale")
    return op.cast(x, np.float32)
