"""Fills, and operators that move elements."""

import math
from functools import partial
from typing import Any

import numpy as np

from ....core.arrays import Array
from ..schema import element_type
from .registry import OPERATORS, Arguments, computes, is_nhwc

_FILL_TYPES = {
    "": "FLOAT",
    "Bool": "BOOL",
    "ByteStringToUInt8": "UINT8",
    "Double": "DOUBLE",
    "Int": "INT32",
    "Int16": "INT16",
    "Int64": "INT64",
}


def given_fill(dtype: str, arg: Arguments) -> Any:
    values = arg["values"].numpy().astype(element_type(arg.get("dtype", dtype)), copy=False)
    return values.reshape(arg.get("shape", ()))


OPERATORS |= {f"GivenTensor{name}Fill": partial(given_fill, dtype) for name, dtype in _FILL_TYPES.items()}


@computes("ConstantFill")
def constant_fill(arg: Arguments, like: Array | None = None) -> Array:
    shape = arg.get("shape", ())
    if like is not None:
        shape = like.tolist() if arg.get("input_as_shape") else like.shape
    value = arg.get("value", 0.0)
    dtype = element_type(arg.get("dtype", "FLOAT" if isinstance(value, float) else "INT64"))
    return np.full((*shape, *arg.get("extra_shape", ())), value, dtype)


def _join_axis(arg: Arguments) -> tuple[int, bool]:
    """Returns the axis of a Concat or a Split, and whether the parts lack it."""
    return (arg["axis"], bool(arg.get("add_axis"))) if "axis" in arg else (3 if is_nhwc(arg) else 1, False)


@computes("Concat", "DepthConcat")
def concat(arg: Arguments, *parts: Array) -> tuple[Array, Array]:
    axis, is_new = _join_axis(arg)
    sizes = np.array([1 if is_new else part.shape[axis] for part in parts], np.int32)
    return np.stack(parts, axis) if is_new else np.concatenate(parts, axis), sizes


@computes("Split", "DepthSplit")
def split(arg: Arguments, x: Array, sizes: Array | None = None) -> tuple[Array, ...]:
    axis, is_new = _join_axis(arg)
    lengths = arg.get("split", ()) if sizes is None else sizes.tolist()
    if lengths and sum(lengths) != x.shape[axis]:
        raise ValueError(f"parts of {list(lengths)} do not add up to {x.shape[axis]}")
    parts = np.split(x, np.cumsum(lengths)[:-1] if lengths else arg["result_count"], axis)
    return tuple(part.squeeze(axis) if is_new else part for part in parts)


@computes("Reshape")
def reshape(arg: Arguments, x: Array, target: Array | None = None) -> tuple[Array, Array]:
    sizes = arg["shape"] if target is None else target.tolist()
    return x.reshape([size or x.shape[axis] for axis, size in enumerate(sizes)]), np.array(x.shape, np.int64)


@computes("ResizeLike")
def reshape_like(arg: Arguments, x: Array, like: Array) -> Array:
    return x.reshape(like.shape)


def as_matrix(x: Array, axis: int) -> Array:
    """Returns `x` flattened to two axes, the second of which starts at `axis`."""
    return x.reshape(math.prod(x.shape[:axis]), math.prod(x.shape[axis:]))


@computes("Flatten")
def flatten(arg: Arguments, x: Array) -> Array:
    return as_matrix(x, arg.get("axis", 1))


@computes("FlattenToVec")
def flatten_to_vector(arg: Arguments, x: Array) -> Array:
    return x.ravel()


@computes("PrependDim")
def prepend_dim(arg: Arguments, x: Array) -> Array:
    return x.reshape(arg["dim_size"], -1, *x.shape[1:])


@computes("MergeDim")
def merge_dim(arg: Arguments, x: Array) -> Array:
    return x.reshape(-1, *x.shape[2:])


@computes("ExpandDims")
def expand_dims(arg: Arguments, x: Array) -> Array:
    return np.expand_dims(x, tuple(set(arg["dims"])))


@computes("Squeeze")
def squeeze(arg: Arguments, x: Array) -> Array:
    return x.squeeze(tuple(set(arg["dims"])))


@computes("Transpose")
def transpose(arg: Arguments, x: Array) -> Array:
    return x.transpose(arg.get("axes") or None)


@computes("NHWC2NCHW")
def channels_first(arg: Arguments, x: Array) -> Array:
    return np.moveaxis(x, -1, 1)


@computes("NCHW2NHWC")
def channels_last(arg: Arguments, x: Array) -> Array:
    return np.moveaxis(x, 1, -1)


@computes("Shape")
def shape_of(arg: Arguments, x: Array) -> Array:
    return np.array([x.shape[axis] for axis in arg.get("axes") or range(x.ndim)], np.int64)


@computes("Slice")
def slice_of(arg: Arguments, x: Array, *bounds: Array) -> Array:
    starts, ends = (bound.tolist() for bound in bounds) if bounds else (arg["starts"], arg["ends"])
    index = [
        slice(*(bound if bound >= 0 else size + 1 + bound for bound in pair))
        for size, *pair in zip(x.shape, starts, ends, strict=False)
    ]
    return x[tuple(index)]


@computes("ScatterAssign")
def scatter_assign(arg: Arguments, x: Array, indices: Array, rows: Array) -> Array:
    result = x.copy()
    result[indices] = rows
    return result


@computes("Tile")
def tile(arg: Arguments, x: Array, count: Array | None = None, axis: Array | None = None) -> Array:
    copies = arg.get("tiles", 1) if count is None else count.item()
    return np.concatenate([x] * copies, arg.get("axis", 0) if axis is None else axis.item())


@computes("Expand")
def expand(arg: Arguments, x: Array, shape: Array) -> Array:
    return np.broadcast_to(x, np.broadcast_shapes(x.shape, tuple(1 if size == -1 else size for size in shape)))


def _take(data: Array, indices: Array, axis: int) -> Array:
    if (indices < 0).any():
        raise ValueError("an index is negative")
    return np.asarray(data.take(indices, axis))


@computes("Gather")
def gather(arg: Arguments, data: Array, indices: Array) -> Array:
    return _take(data, indices, arg.get("axis", 0))


@computes("BatchGather")
def batch_gather(arg: Arguments, data: Array, indices: Array) -> Array:
    return _take(data, indices, arg.get("axis", 1))


def sparse_lengths(is_mean: bool, arg: Arguments, table: Array, indices: Array, lengths: Array) -> Array:
    if lengths.sum() != len(indices) or (lengths < 0).any():
        raise ValueError(f"the lengths do not add up to the {len(indices)} indices")
    groups = np.split(_take(table, indices, 0), np.cumsum(lengths)[:-1])
    return np.stack([rows.sum(0) / (max(len(rows), 1) if is_mean else 1) for rows in groups])


OPERATORS |= {"SparseLengthsSum": partial(sparse_lengths, False), "SparseLengthsMean": partial(sparse_lengths, True)}
