"""Dense layers, normalization and softmax."""

import itertools
from typing import Any

import numpy as np

from ....core.arrays import Array
from ... import numpy_kernels as kernels
from .arrays import as_matrix
from .registry import Arguments, computes, in_either_order


def _dense(arg: Arguments, x: Array, matrix: Array, bias: Array) -> Any:
    axis = arg.get("axis", 1)
    return (kernels.dense(as_matrix(x, axis), matrix) + bias.ravel()).reshape(*x.shape[:axis], len(matrix))


@computes("FC")
def fully_connected(arg: Arguments, x: Array, w: Array, bias: Array) -> Any:
    return _dense(arg, x, as_matrix(w, arg.get("axis_w", 1)), bias)


@computes("FCTransposed")
def fully_connected_transposed(arg: Arguments, x: Array, w: Array, bias: Array) -> Any:
    return _dense(arg, x, as_matrix(w, arg.get("axis_w", 1)).T, bias)


@computes("FC_Prune")
def pruned(arg: Arguments, x: Array, w: Array, mask: Array, bias: Array) -> Any:
    return fully_connected({}, x, w, bias)


@computes("FC_Sparse")
def sparse(arg: Arguments, x: Array, values: Array, row_starts: Array, columns: Array, bias: Array) -> Any:
    rows = itertools.starmap(slice, itertools.pairwise(row_starts.ravel()))
    return np.stack([values.ravel()[row] @ x[columns.ravel()[row]] for row in rows]) + bias.reshape(-1, 1)


@computes("MatMul")
def matmul(arg: Arguments, a: Array, b: Array) -> Array:
    return batch_matmul(arg, as_matrix(a, arg.get("axis_a", 1)), as_matrix(b, arg.get("axis_b", 1)))


@computes("BatchMatMul")
def batch_matmul(arg: Arguments, a: Array, b: Array) -> Array:
    a, b = (x.mT if arg.get(flag) and x.ndim > 1 else x for x, flag in ((a, "trans_a"), (b, "trans_b")))
    return np.atleast_1d(a @ b)


def _channelwise(values: Array, x: Array) -> Array:
    return values.reshape(-1, *[1] * (x.ndim - 2))


@computes("AffineChannel")
@in_either_order
def affine_channel(arg: Arguments, x: Array, scale: Array, bias: Array) -> Any:
    return x * _channelwise(scale, x) + _channelwise(bias, x)


@computes("ElementwiseLinear")
def elementwise_linear(arg: Arguments, x: Array, scale: Array, bias: Array) -> Any:
    return (as_matrix(x, arg.get("axis", 1)) * scale + bias).reshape(x.shape)


@computes("PRelu")
@in_either_order
def prelu(arg: Arguments, x: Array, slope: Array) -> Array:
    return np.where(x > 0, x, x * _channelwise(slope, x))


@computes("SpatialBN")
def batch_norm(arg: Arguments, x: Array, scale: Array, bias: Array, mean: Array, variance: Array) -> tuple[Array, ...]:
    factor = scale / np.sqrt(variance + arg.get("epsilon", 1e-5))
    return affine_channel(arg, x, factor, bias - mean * factor), mean, variance


def _standardized(arg: Arguments, x: Array, rows: int) -> Any:
    flat = x.reshape(rows, -1).astype(np.float64)
    spread = np.sqrt(flat.var(1, keepdims=True) + arg.get("epsilon", 1e-5))
    return ((flat - flat.mean(1, keepdims=True)) / spread).astype(x.dtype).reshape(x.shape)


@computes("InstanceNorm")
@in_either_order
def instance_norm(arg: Arguments, x: Array, scale: Array, bias: Array) -> Array:
    return affine_channel({}, _standardized(arg, x, len(x) * x.shape[1]), scale, bias)


@computes("GroupNorm")
@in_either_order
def group_norm(arg: Arguments, x: Array, scale: Array, bias: Array) -> Array:
    return affine_channel({}, _standardized(arg, x, len(x) * arg.get("group", 32)), scale, bias)


@computes("LayerNorm")
def layer_norm(arg: Arguments, x: Array, *affine: Array) -> Any:
    y = _standardized(arg, x, len(as_matrix(x, arg.get("axis", 1))))
    return elementwise_linear(arg, y, *(part.ravel() for part in affine)) if affine else y


@computes("LRN")
@in_either_order
def local_response_norm(arg: Arguments, x: Array) -> Array:
    return kernels.lrn(x, arg["size"], arg["alpha"], arg["beta"], arg.get("bias", 1.0))


@computes("Normalize")
def normalize(arg: Arguments, x: Array) -> Any:
    return x / np.maximum(np.linalg.norm(x, axis=arg.get("axis", -1), keepdims=True), 1e-12)


@computes("NormalizeL1")
def normalize_l1(arg: Arguments, x: Array) -> Array:
    norm = abs(x).sum(arg.get("axis", -1), keepdims=True)
    return np.where(norm > 0, x / norm, 0)


@computes("Softmax", "SoftmaxWithLoss")
def softmax(arg: Arguments, x: Array) -> Array:
    return kernels.softmax(as_matrix(x, arg.get("axis", 1)), 1).reshape(x.shape)
