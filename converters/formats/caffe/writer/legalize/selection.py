"""Operators that pick, repeat or surround cells, from Slice, Concat and Tile."""

import math
from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from .....core.arrays import Array
from .....graph import (
    Builder,
    Node,
    Value,
    attributes,
    constant,
    dtype,
    ints,
    is_constant,
    operands,
    rank,
    static_shape,
)
from .....graph.folding import EVALUATORS
from .....graph.rewriting import Rules
from ..emit.elementwise import aligned_shape
from .axes import cut, identity_matrix, multiply, number, resized, take

rewrites, last = Rules(), Rules()


@rewrites("Slice", whole_node=True)
def slice_axis_by_axis(op: Builder, node: Node) -> Value | None:
    """x[a:b:s, c:d]  ->  x[a:b][::s][:, c:d]. A stride is a pooling of one cell."""
    x, kept = operands(node)[0], _kept(node)
    if _as_cut(node):
        return None
    for axis, indices in kept.items():
        x = take(op, x, axis, indices)
    return x


@last("Slice", whole_node=True)
def slices_as_split(op: Builder, node: Node) -> Value | None:
    """x[:a], x[b:c]  ->  Split(x, [a, b, c]): one layer for all the slices of x that do not overlap."""
    if (own := _as_cut(node)) is None:
        return None
    x, axis = operands(node)[0], own[0]
    taken, spans = np.zeros(static_shape(x)[axis], bool), dict[Node, tuple[int, int]]()
    for reader in dict.fromkeys([node, *x.consumers()]):
        found = _as_cut(reader) if reader.op_type == "Slice" else None
        if found and found[0] == axis and not taken[found[1] : found[2]].any():
            taken[found[1] : found[2]], spans[reader] = True, found[1:]
    pieces = list(pairwise(sorted({0, len(taken), *(edge for span in spans.values() for edge in span)})))
    split = op.several("Split", len(pieces), x, [stop - start for start, stop in pieces], axis=axis)
    parts = dict(zip(pieces, split, strict=True))
    for reader, span in spans.items():
        if reader is not node:
            op.model.replace(reader.outputs[0], parts[span])
    return parts[spans[node]]


def _kept(node: Node) -> dict[int, Array]:
    """The indices that a Slice keeps, for each axis that it changes."""
    x, starts, ends, axes, steps = (*operands(node), None, None)[:5]
    assert x and starts and ends
    kept = {}
    for position, axis in enumerate(ints(axes) if axes else range(len(ints(starts)))):
        bounds = [[ints(starts)[position]], [ints(ends)[position]], [0], [ints(steps)[position] if steps else 1]]
        everything = np.arange(static_shape(x)[axis])
        if not np.array_equal(indices := EVALUATORS["Slice"](everything, *bounds), everything):
            kept[axis % rank(x)] = indices
    return kept


def _as_cut(node: Node) -> tuple[int, int, int] | None:
    """The axis, start and stop of a Slice that keeps one run of one axis."""
    if not all(bound is None or is_constant(bound) for bound in node.inputs[1:]) or len(kept := _kept(node)) != 1:
        return None
    ((axis, indices),) = kept.items()
    return (axis, int(indices[0]), int(indices[-1]) + 1) if len(indices) and (np.diff(indices) == 1).all() else None


@rewrites("Gather", whole_node=True)
def gather_by_slicing(op: Builder, node: Node) -> Value | None:
    """Gather(x, constant indices)  ->  Concat of Slices of x, or a product with a matrix of zeros and ones."""
    x, indices = operands(node)
    if dtype(x) != np.float32:
        return None
    axis = attributes(node).get("axis", 0) % rank(x)
    picked = take(op, x, axis, constant(indices).ravel().astype(np.int64) % static_shape(x)[axis])
    return op.Reshape(picked, static_shape(node.outputs[0]))


@rewrites("ScatterND")
def scatter_by_slicing(op: Builder, x: Value, indices: Value, new: Value, *, reduction: str = "none") -> Value | None:
    """x[.., a:b] = new  ->  Concat(x[.., :a], new, x[.., b:]), where the indices are a grid, as a slice's are."""
    depth = static_shape(indices)[-1]
    cells = constant(indices).reshape(-1, depth) % static_shape(x)[:depth]
    grid = [np.array(list(dict.fromkeys(column))) for column in cells.T.tolist()]
    if reduction != "none" or not len(cells) or math.prod(map(len, grid)) != len(cells):
        return None
    if not np.array_equal(np.stack(np.meshgrid(*grid, indexing="ij"), axis=-1).reshape(cells.shape), cells):
        return None
    return _assigned(op, x, grid, op.Reshape(new, [*map(len, grid), *static_shape(x)[depth:]]))


def _assigned(op: Builder, x: Value, grid: Sequence[Array], new: Value, axis: int = 0) -> Value:
    """`x`, with `new` in the cells that the grid picks along `axis` and the axes after it."""
    if axis == len(grid):
        return new
    picked, size = grid[axis], static_shape(x)[axis]
    changed = _assigned(op, take(op, x, axis, picked), grid, new, axis + 1)
    if np.array_equal(picked, order := np.arange(size)):
        return changed
    order[picked] = size + np.arange(len(picked))
    return take(op, op.Concat(x, changed, axis=axis), axis, order)


@rewrites("Pad")
def pad_by_copying(
    op: Builder, x: Value, pads: Value, fill: Value | None = None, axes: Value | None = None, *, mode: str = "constant"
) -> Value:
    """Pad(x)  ->  Concat(border, x, border), where a border is a constant or Slices of x.

    Zeros around an image come from a depthwise 1x1 Conv instead, which more compilers take than a constant blob.
    """
    sides = np.zeros((rank(x), 2), int)
    sides[list(ints(axes)) if axes else slice(None)] = np.reshape(ints(pads), (2, -1)).T
    for axis, (before, after) in enumerate(np.minimum(sides, 0).tolist()):
        x = cut(op, x, axis, -before, static_shape(x)[axis] + after)
    sides, value = np.maximum(sides, 0), number(fill, 0)
    if mode == "constant" and value == 0 and rank(x) == 4 and sides[2:].any():
        channels = static_shape(x)[1]
        x = op.Conv(x, np.ones((channels, 1, 1, 1), np.float32), group=channels, pads=sides[2:].T.ravel().tolist())
        sides[2:] = 0
    for axis, (before, after) in enumerate(sides.tolist()):
        if mode == "constant":
            x = op.Concat(*_border(op, x, axis, before, value), x, *_border(op, x, axis, after, value), axis=axis)
        else:
            cells = np.arange(static_shape(x)[axis])
            x = take(op, x, axis, np.pad(cells, (before, after), mode))  # type: ignore[call-overload]
    return x


def _border(op: Builder, x: Value, axis: int, width: int, value: float) -> list[Value]:
    return [op.constant(np.full(resized(x, axis, width), value, np.float32))] if width else []


@rewrites("Expand", "Tile", whole_node=True)
def tile_axis_by_axis(op: Builder, node: Node) -> Value:
    """Expand(x), Tile(x)  ->  a Tile for each axis that grows."""
    x, (y,) = operands(node)[0], node.outputs
    shape = aligned_shape(x, y)
    x = op.Reshape(x, shape)
    for axis in reversed(range(len(shape))):
        x = op.Tile(x, [static_shape(y)[axis] // size if index == axis else 1 for index, size in enumerate(shape)])
    return x


@rewrites("CumSum")
def cumulative_sum_as_matrix(op: Builder, x: Value, axis: Value, *, exclusive: int = 0, reverse: int = 0) -> Value:
    """CumSum(x)  ->  a product with a triangle of ones."""
    position = ints(axis)[0] % rank(x)
    identity = identity_matrix(static_shape(x)[position])
    triangle = identity.cumsum(axis=reverse) - exclusive * identity
    return multiply(op, x, position, op.constant(triangle))
