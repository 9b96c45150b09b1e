"""Operators that PyTorch's exporter writes for indexing, folding and ranking."""

import math

import numpy as np

from .....core.arrays import Array
from .....graph import Builder, Ints, Node, Value, attributes, constant, dtype, ints, operands, rank, static_shape
from .....graph.rewriting import Rules
from .axes import identity_matrix, take

rewrites = Rules()


@rewrites("GatherND", whole_node=True)
def gather_nd_as_gather(op: Builder, node: Node) -> Value | None:
    """GatherND(x, constant indices)  ->  Gather from x, with the indexed axes made one."""
    (x, indices), batch = operands(node), attributes(node).get("batch_dims", 0)
    if dtype(x) != np.float32:
        return None
    shape, depth = static_shape(x), static_shape(indices)[-1]
    indexed, examples = shape[batch : batch + depth], math.prod(shape[:batch])
    cells = constant(indices).reshape(examples, -1, depth) % indexed
    places = np.ravel_multi_index(tuple(np.moveaxis(cells, -1, 0)), indexed)
    places = places + np.arange(examples)[:, None] * math.prod(indexed)
    rows = op.Reshape(x, [examples * math.prod(indexed), *shape[batch + depth :]])
    return op.Reshape(take(op, rows, 0, places.ravel()), static_shape(node.outputs[0]))


@rewrites("GatherElements")
def gather_elements_as_gather(op: Builder, x: Value, indices: Value, *, axis: int = 0) -> Value | None:
    """GatherElements(x, constant indices)  ->  Gather along the axis, or else from the flattened x."""
    if dtype(x) != np.float32:
        return None
    if (line := _common_line(x, indices, axis)) is not None:
        return take(op, x, axis % rank(x), line)
    return op.Reshape(take(op, op.Reshape(x, [-1]), 0, _flat_places(x, indices, axis)), static_shape(indices))


@rewrites("ScatterElements")
def scatter_elements_as_gather(
    op: Builder, x: Value, indices: Value, new: Value, *, axis: int = 0, reduction: str = "none"
) -> Value | None:
    """ScatterElements(x, constant indices, new)  ->  Gather from Concat(x, new)"""
    if reduction != "none" or dtype(x) != np.float32:
        return None
    shape, places, along = static_shape(x), _common_line(x, indices, axis), axis % rank(x)
    if places is None:
        x, new, places, along = op.Reshape(x, [-1]), op.Reshape(new, [-1]), _flat_places(x, indices, axis), 0
    order = np.arange(size := static_shape(x)[along])
    order[places] = size + np.arange(len(places))
    return op.Reshape(take(op, op.Concat(x, new, axis=along), along, order), shape)


def _common_line(x: Value, indices: Value, axis: int) -> Array | None:
    """Returns the indices along `axis`, if they are the same for every cell of x's other axes."""
    if not np.array_equal(np.delete(static_shape(x), axis), np.delete(static_shape(indices), axis)):
        return None
    lines = np.moveaxis(constant(indices), axis, -1).reshape(-1, static_shape(indices)[axis]) % static_shape(x)[axis]
    return lines[0] if (lines == lines[0]).all() else None


def _flat_places(x: Value, indices: Value, axis: int) -> Array:
    cells = np.indices(static_shape(indices))
    cells[axis] = constant(indices) % static_shape(x)[axis]
    return np.ravel(np.ravel_multi_index(tuple(cells), static_shape(x)))


@rewrites("Col2Im")
def fold_as_deconvolution(
    op: Builder, x: Value, image: Value, block: Value, *, dilations: Ints = (), pads: Ints = (), strides: Ints = ()
) -> Value:
    """Col2Im(x)  ->  ConvTranspose(x), whose kernels each put one cell of a block in its place."""
    sizes, window, count = np.array(ints(image)), np.array(ints(block)), len(ints(image))
    dilations, strides, pads = dilations or [1] * count, strides or [1] * count, pads or [0] * 2 * count
    steps, rest = np.divmod(sizes + pads[:count] + pads[count:] - (window - 1) * dilations - 1, strides)
    (batch, rows, _), taps = static_shape(x), int(window.prod())
    blocks = op.Reshape(x, [batch * rows // taps, taps, *(steps + 1).tolist()])
    kernel = identity_matrix(taps).reshape(taps, 1, *window)
    y = op.ConvTranspose(blocks, kernel, dilations=dilations, pads=pads, strides=strides, output_padding=rest.tolist())
    return op.Reshape(y, [batch, rows // taps, *sizes.tolist()])


@rewrites("TopK", whole_node=True)
def smallest_as_largest(op: Builder, node: Node) -> list[Value] | None:
    """The k smallest of x  ->  minus the k largest of -x"""
    (x, k), settings = operands(node), attributes(node)
    if settings.get("largest", 1) or node.outputs[1].uses():
        return None
    values, indices = op.several("TopK", 2, op.Neg(x), k, axis=settings.get("axis", -1))
    return [op.Neg(values), indices]
