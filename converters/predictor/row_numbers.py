"""Follows the examples' own numbers, `arange(batch)`, to where they only pick each example's own row.

That is how `mask[arange(batch)[:, None], columns]` is exported. Any other use makes a result depend on its place.
"""

import numpy as np

from ..core.signature import Dim
from ..graph import Node, Value, attributes, constant, dims, is_constant, operands, producer, rank, sizes
from ..graph.folding import RESHAPES
from .row_flow import COUNT, Flow, Rows

_KEEPING_VALUES = (*RESHAPES, "Expand", "Identity")


def numbered(flow: Flow, node: Node) -> Rows | None:
    """Returns the state of a Range that counts the examples."""
    marks = flow.marks(operands(node)[1])
    return Rows(0) if _counts_from_zero(node) and marks is not None and marks.tolist() == COUNT else None


def own_rows(flow: Flow, node: Node) -> Rows | None:
    """Returns where the examples lie after a Gather or GatherND in which each reads only its own row."""
    data, indices = operands(node)
    if data in flow.by_place or any(attributes(node).values()):
        return None
    if is_constant(indices):
        return _own_rows_of_fixed_batch(flow, node)
    picks = _starts_with_numbers if node.op_type == "GatherND" else _are_flat_offsets
    return flow.rows(indices) if picks(flow, data, indices) else None


def _own_rows_of_fixed_batch(flow: Flow, node: Node) -> Rows | None:
    """The numbers are folded into the indices. Less those, each example must have the same ones, within its row."""
    rows, indices = flow.rows(node.inputs[0]), constant(operands(node)[1])
    if node.op_type == "Gather":
        indices = indices[..., None]
    if not rows or rows.axis or not rows.each or indices.ndim < 2 or len(indices) != flow.batch:
        return None
    own = indices.reshape(len(indices), -1, indices.shape[-1]).copy()
    own[..., 0] -= np.arange(len(own))[:, None] * rows.each
    return Rows(0) if (own == own[0]).all() and np.isin(own[..., 0], range(rows.each)).all() else None


def _starts_with_numbers(flow: Flow, data: Value, indices: Value) -> bool:
    """indices = Concat(numbers, others, axis=-1)"""
    concat = producer(indices, "Concat")
    if concat is None or flow.rows(data) != Rows(0) or attributes(concat)["axis"] not in (-1, rank(indices) - 1):
        return False
    first, *others = operands(concat)
    return dims(first)[-1] == 1 and _are_numbers(flow, first) and flow.by_place.isdisjoint(others)


def _are_flat_offsets(flow: Flow, data: Value, indices: Value) -> bool:
    """data = Flatten(table), and indices = numbers * width + arange(width)"""
    flatten, add = producer(data, *RESHAPES), producer(indices, "Add")
    if flatten is None or add is None or any(size != 1 for size in dims(data)[1:]):
        return False
    table = operands(flatten)[0]
    if flow.rows(table) != Rows(0) or rank(table) != 2:
        return False
    width = dims(table)[1]
    for offsets, columns in (operands(add), operands(add)[::-1]):
        product, steps = producer(offsets, "Mul"), _range_behind(columns)
        if product and steps and _holds(flow, operands(steps)[1], width):
            factors = operands(product)
            return any(_are_numbers(flow, a) and _holds(flow, b, width) for a, b in (factors, factors[::-1]))
    return False


def _are_numbers(flow: Flow, x: Value) -> bool:
    """True if each element is the number of its example."""
    node, rows = _range_behind(x), flow.rows(x)
    return node is not None and node.outputs[0] in flow.by_place and rows is not None and rows.each == 1


def _range_behind(x: Value) -> Node | None:
    """Returns the Range from zero whose values `x` holds."""
    while node := producer(x, *_KEEPING_VALUES):
        x = operands(node)[0]
    node = producer(x, "Range")
    return node if node and _counts_from_zero(node) else None


def _counts_from_zero(node: Node) -> bool:
    start, _, step = operands(node)
    return is_constant(start) and is_constant(step) and (constant(start).item(), constant(step).item()) == (0, 1)


def _holds(flow: Flow, x: Value, size: Dim) -> bool:
    contents = sizes.contents(x, flow.model.sizes)
    return contents is not None and np.ravel(contents).tolist() == [size]
