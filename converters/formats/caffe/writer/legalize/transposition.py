"""Stock Caffe has no Permute. Any transposition is a few swaps of neighbouring runs of axes, and those it can do."""

import math

import numpy as np

from .....core.arrays import Array
from .....graph import Builder, Ints, Node, Value, attributes, operands, sole_producer, static_shape
from .....graph.rewriting import Rules
from ..emit import obstacle
from ..profile import profile_of
from .axes import cut, identity_matrix
from .infinity import may_be_infinite

patterns, rewrites = Rules(), Rules()

_MOST_PIECES = 8
_MOST_DENSE_CHANNELS = 64


def between_reshapes(node: Node) -> tuple[Value, tuple[int, ...], Ints] | None:
    """Matches Reshape(Transpose(Reshape(x))) of fixed shapes. Returns x, the transposed shape and the permutation."""
    transpose = sole_producer(operands(node)[0], "Transpose")
    first = transpose and sole_producer(operands(transpose)[0], "Reshape")
    if transpose is None or first is None or obstacle(first) or obstacle(transpose) or obstacle(node):
        return None
    return operands(first)[0], static_shape(first.outputs[0]), attributes(transpose)["perm"]


@patterns("Reshape", whole_node=True)
def pixel_shuffle_as_depth_to_space(op: Builder, node: Node) -> Value | None:
    """Reshape(Transpose(Reshape(x, [N, C, r, r, H, W]), [0, 1, 4, 2, 5, 3]))  ->  DepthToSpace(x)"""
    found = between_reshapes(node)
    if found is None or tuple(found[2]) != (0, 1, 4, 2, 5, 3) or found[1][2] != found[1][3]:
        return None
    x, (batch, _, block, _, height, width), _ = found
    y = op.DepthToSpace(op.Reshape(x, [batch, -1, height, width]), blocksize=block, mode="CRD")
    return op.Reshape(y, static_shape(node.outputs[0]))


@rewrites("Transpose")
def transpose_by_swaps(op: Builder, x: Value, *, perm: Ints) -> Value:
    """Transpose(x)  ->  swaps of [A, B, C, D] to [A, C, B, D], each of which puts one more run of axes in its place."""
    shape = static_shape(x)
    target = [axis for axis in perm if shape[axis] > 1]
    order = sorted(target)
    for place, axis in enumerate(target):
        start = stop = order.index(axis)
        if start > place:
            while stop < len(order) and order[stop] == target[place + stop - start]:
                stop += 1
            a, b, c, d = order[:place], order[place:start], order[start:stop], order[stop:]
            x = _swapped(op, x, *(math.prod(shape[axis] for axis in run) for run in (a, b, c, d)))
            order = a + c + b + d
    return op.Reshape(x, [shape[axis] for axis in perm])


def _swapped(op: Builder, x: Value, a: int, b: int, c: int, d: int) -> Value:
    """The cells of [a, b, c, d] in the order of [a, c, b, d], by whichever of b and c is shorter.

    A short axis is sliced, and joined again on the other side. Otherwise a kernel of one-hot rows moves it between the
    channels and the width, unless that would spread an infinity.
    """
    profile = profile_of(op.model)
    if "Permute" in profile.layers and [0, 2, 1, 3] in (profile.permute_orders or [[0, 2, 1, 3]]):
        return op.Transpose(op.Reshape(x, [a, b, c, d]), perm=(0, 2, 1, 3))
    if min(b, c) <= _MOST_PIECES:
        return _swapped_by_slices(op, x, a, b, c, d, 1 if b <= c else 2)
    if may_be_infinite(x):
        return _swapped_factor_by_factor(op, x, a, b, c, d)
    one_hot = identity_matrix(min(b, c))[:, None, None, :]
    if b <= c:
        return op.ConvTranspose(op.Reshape(x, [a, b, c, d]), one_hot, dilations=(1, d))
    return op.Conv(op.Reshape(x, [a, 1, b, c * d]), one_hot, dilations=(1, d))


def _swapped_by_slices(op: Builder, x: Value, a: int, b: int, c: int, d: int, axis: int) -> Value:
    x, (count, shape) = op.Reshape(x, [a, b, c, d]), (b, [a, c, 1, d]) if axis == 1 else (c, [a, 1, b, d])
    pieces = [op.Reshape(cut(op, x, axis, index, index + 1), shape) for index in range(count)]
    return op.Concat(*pieces, axis=3 - axis)


def _swapped_factor_by_factor(op: Builder, x: Value, a: int, b: int, c: int, d: int) -> Value:
    """An axis of 85 is one of 5 and one of 17, so it takes 22 slices."""
    if sum(_prime_factors(b)) <= sum(_prime_factors(c)):
        for factor in _prime_factors(b):
            b //= factor
            x, d = _swapped_by_slices(op, x, a * b, factor, c, d, 1), d * factor
    else:
        for factor in _prime_factors(c):
            c //= factor
            x, a = _swapped_by_slices(op, x, a, b, factor, c * d, 2), a * factor
    return x


def _prime_factors(size: int) -> list[int]:
    least = next((factor for factor in range(2, math.isqrt(size) + 1) if size % factor == 0), size)
    return [size] if least == size else [least, *_prime_factors(size // least)]


@rewrites("DepthToSpace")
def depth_to_space_as_deconv(op: Builder, x: Value, *, blocksize: int, mode: str = "DCR") -> Value:
    """DepthToSpace(x)  ->  ConvTranspose(x, one-hot kernels, stride=block), by groups unless the channels are few."""
    batch, channels, height, width = shape = static_shape(x)
    cells, block = blocksize**2, (blocksize, blocksize)
    if may_be_infinite(x):
        depth, perm = ([*block, -1], (0, 3, 4, 1, 5, 2)) if mode == "DCR" else ([-1, *block], (0, 1, 4, 2, 5, 3))
        y = transpose_by_swaps(op, op.Reshape(x, [batch, *depth, height, width]), perm=perm)
        return op.Reshape(y, [batch, -1, height * blocksize, width * blocksize])
    if mode == "DCR" and channels <= _MOST_DENSE_CHANNELS:
        return op.ConvTranspose(x, _dense_one_hot(channels, blocksize), strides=block)
    if mode == "DCR":
        x = op.Reshape(_swapped(op, x, batch, cells, channels // cells, height * width), shape)
    return op.ConvTranspose(x, _grouped_one_hot(channels, blocksize), strides=block, group=channels // cells)


@rewrites("SpaceToDepth")
def space_to_depth_as_conv(op: Builder, x: Value, *, blocksize: int) -> Value:
    """SpaceToDepth(x)  ->  Conv(x, one-hot kernels, stride=block), by groups unless the channels are few."""
    batch, channels, height, width = static_shape(x)
    cells, block = blocksize**2, (blocksize, blocksize)
    if may_be_infinite(x):
        rows, columns = height // blocksize, width // blocksize
        blocks = op.Reshape(x, [batch, channels, rows, blocksize, columns, blocksize])
        return op.Reshape(transpose_by_swaps(op, blocks, perm=(0, 3, 5, 1, 2, 4)), [batch, -1, rows, columns])
    if channels * cells <= _MOST_DENSE_CHANNELS:
        return op.Conv(x, _dense_one_hot(channels * cells, blocksize), strides=block)
    y = op.Conv(x, _grouped_one_hot(channels * cells, blocksize), strides=block, group=channels)
    return op.Reshape(_swapped(op, y, batch, channels, cells, math.prod(static_shape(y)[2:])), static_shape(y))


def _dense_one_hot(depth: int, block: int) -> Array:
    """Ties each channel of the deep side to one cell of one channel. The cell is the slow part of its index."""
    return identity_matrix(depth).reshape(depth, block, block, -1).transpose(0, 3, 1, 2)


def _grouped_one_hot(depth: int, block: int) -> Array:
    """Here the cell is the fast part."""
    return np.tile(identity_matrix(block**2), (depth // block**2, 1)).reshape(depth, 1, block, block)
