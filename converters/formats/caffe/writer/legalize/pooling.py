"""Caffe pools over two axes, pads both ends alike, rounds the size up, and counts padding in an average."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from .....core.arrays import Array
from .....core.errors import UnsupportedError
from .....graph import Builder, Node, Value, operands, producer, rank, static_shape
from .....graph.rewriting import Rules
from .....passes.padding import spatial_zero_padding
from ..emit import obstacle
from ..emit.windows import PooledAxis
from ..profile import profile_of
from .axes import blank_matrix, crop, multiply, take

patterns, rewrites = Rules(), Rules()


@patterns("AveragePool", whole_node=True)
def fold_padding_into_average(op: Builder, node: Node) -> Value | None:
    """AveragePool(Pad(x))  ->  AveragePool(x), with wider pads that count."""
    pad = producer(operands(node)[0], "Pad")
    sides = None if pad is None else spatial_zero_padding(pad)
    if pad is None or sides is None or obstacle(node) or obstacle(pad) or rank(node.outputs[0]) != 4:
        return None
    x, padded = operands(pad)[0], PooledAxis.of(node)
    axes = [
        replace(axis, size=size, before=axis.before + first)
        for axis, size, first in zip(padded, static_shape(x)[2:], sides[0], strict=True)
    ]
    return _in_caffe(op, node.op_type, x, axes, [axis.divisors for axis in padded])


@rewrites("MaxPool", "AveragePool", whole_node=True)
def pool_as_caffe_rounds(op: Builder, node: Node) -> Value | None:
    """Pool(x, pads=(b, a))  ->  Pool(x, pads=(p, p), rounding up)[m : m + size] * k, where p = b + m * stride.

    For an average, k is Caffe's divisor over the source's: it differs from 1 only along the borders.
    """
    x, axes = operands(node)[0], PooledAxis.of(node)
    return _in_caffe(op, node.op_type, x, axes, [axis.divisors for axis in axes]) if rank(x) == 4 else None


@rewrites("MaxPool", "AveragePool", whole_node=True)
def pool_as_images(op: Builder, node: Node) -> Value | None:
    """Pool(x)  ->  a Pool of images along each axis in turn, where x has one spatial axis or more than two."""
    x = operands(node)[0]
    if rank(x) == 4:
        return None
    for position, axis in enumerate(PooledAxis.of(node), 2):
        shape = static_shape(x)
        if (axis.kernel, axis.count) != (1, axis.size):
            image = op.Reshape(x, [shape[0], -1, axis.size, math.prod(shape[position + 1 :])])
            pooled = op.apply(
                node.op_type,
                image,
                kernel_shape=(axis.kernel, 1),
                strides=(axis.stride, 1),
                dilations=(axis.dilation, 1) if axis.dilation > 1 else None,
                pads=(axis.before, 0, axis.after, 0),
                ceil_mode=int(axis.overhang > axis.after),
                count_include_pad=axis.counts_padding or None,
            )
            x = op.Reshape(pooled, [*shape[:position], axis.count, *shape[position + 1 :]])
    return x


@rewrites("MaxPool", whole_node=True)
def max_pool_by_taps(op: Builder, node: Node) -> Value:
    """MaxPool(x, dilation=d)  ->  Max(x[0:], x[d:], x[2d:], ..), along each axis in turn."""
    x = operands(node)[0]
    for position, axis in enumerate(PooledAxis.of(node), 2):
        if not axis.reads.any(axis=1).all():
            raise UnsupportedError("one of its windows holds nothing but padding")
        cells = np.ma.masked_array(axis.cells, ~axis.reads)
        taps = np.clip(axis.cells.T, cells.min(axis=1).data, cells.max(axis=1).data)  # a repeated cell changes nothing
        x = op.Max(*(take(op, x, position, tap) for tap in taps))
    return x


@rewrites("AveragePool", whole_node=True)
def average_pool_as_matrices(op: Builder, node: Node) -> Value:
    """AveragePool(x)  ->  A x B, where a row of A or a column of B is one window's weights."""
    x = operands(node)[0]
    for position, axis in enumerate(PooledAxis.of(node), 2):
        matrix, windows = blank_matrix(axis.count, axis.size), np.nonzero(axis.reads)[0]
        matrix[windows, axis.cells[axis.reads]] = 1 / axis.divisors[windows]
        x = multiply(op, x, position, op.constant(matrix))
    return x


def _in_caffe(
    op: Builder, op_type: str, x: Value, source: Sequence[PooledAxis], divisors: Sequence[Array]
) -> Value | None:
    # Between windows that do not touch, rounding up could add one that is empty: so unread cells go first.
    source = [replace(a, size=a.size + min(a.overhang, 0)) if a.kernel < a.stride else a for a in source]
    profile = profile_of(op.model)
    may_overhang = op_type == "MaxPool" or profile.average_overhang
    choices = [
        axes
        for rounding in [PooledAxis.rounded_down] * bool(profile.floor_field) + [PooledAxis.in_caffe]
        if len(axes := [found for axis in source if (found := _covering(axis, rounding))]) == len(source)
        and (may_overhang or rounding is PooledAxis.rounded_down or all(map(_fits_evenly, axes)))
    ]
    if not choices:
        return None
    axes = min(choices, key=lambda axes: sum(axis.count for axis in axes))
    y = op.apply(
        op_type,
        crop(op, x, (0, 0), [axis.size for axis in axes]),
        kernel_shape=[axis.kernel for axis in axes],
        strides=[axis.stride for axis in axes],
        pads=[axis.before for axis in axes] + [max(min(axis.after, axis.overhang), 0) for axis in axes],
        ceil_mode=int(any(axis.overhang > axis.after for axis in axes)),
        count_include_pad=1 if op_type == "AveragePool" else None,
    )
    skipped = [(axis.before - own.before) // axis.stride for axis, own in zip(axes, source, strict=True)]
    y = crop(op, y, skipped, [axis.count for axis in source])
    rows, columns = (
        axis.divisors[skip : skip + len(own)] / own for axis, skip, own in zip(axes, skipped, divisors, strict=True)
    )
    factors = np.outer(rows, columns).astype(np.float32)
    return y if op_type == "MaxPool" or (factors == 1).all() else op.Mul(y, factors)


def _fits_evenly(axis: PooledAxis) -> bool:
    return (axis.size + 2 * axis.before - axis.kernel) % axis.stride == 0


def _covering(source: PooledAxis, rounding: Callable[[PooledAxis, int], PooledAxis]) -> PooledAxis | None:
    """Returns the least padded Caffe pooling whose windows include the source's. A pad must be below the kernel."""
    if source.dilation > 1 or source.size < 1:
        return None
    for skipped, pad in enumerate(range(source.before, source.kernel, source.stride)):
        axis = rounding(source, pad)
        if axis.count >= skipped + source.count and source.size + 2 * pad >= source.kernel - source.stride + 1:
            return axis
    return None
