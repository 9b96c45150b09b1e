"""Follows the number of examples through shape arithmetic, into the operators that are told a shape."""

import math
from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np

from ..core.arrays import Array
from ..core.signature import Dim
from ..graph import Node, attributes, constant, dims, dtype, is_constant, operands, producer, rank, sizes, static_shape
from ..graph.folding import EVALUATORS, RESHAPES
from .row_flow import COUNT, FREE, MULTIPLE, Flow, Rows, Sizes


def measured(flow: Flow, node: Node) -> Sizes | None:
    """Returns the state of a Shape's result."""
    x, settings = operands(node)[0], attributes(node)
    marks = np.full(rank(x), FREE)
    if (rows := flow.rows(x)) and flow.batch is None:
        marks[rows.axis] = COUNT if rows.each == 1 else MULTIPLE
    return Sizes(marks[settings.get("start") : settings.get("end")])


def computed(flow: Flow, node: Node) -> Sizes | None:
    """Returns the state of the result of arithmetic on sizes."""
    if node.op_type in ("Equal", "Where"):
        return _defaults_replaced(flow, node)
    count = len(node.inputs) if node.op_type in ("Concat", "Mul") else 1
    parts: list[Any] = [flow.marks(x) for x in operands(node)[:count]]
    selectors, y = node.inputs[count:], node.outputs[0]
    if any(part is None for part in parts) or not all(x is None or is_constant(x) for x in selectors):
        return None
    if node.op_type in ("Concat", "Gather", "Slice"):
        chosen = EVALUATORS[node.op_type](*parts, *(x and constant(x) for x in selectors), **attributes(node))
        return Sizes(np.asarray(chosen))
    if node.op_type in RESHAPES or (node.op_type == "Cast" and dtype(y) in (np.int32, np.int64)):
        return Sizes(parts[0].reshape(static_shape(y)))
    if node.op_type == "Mul" or (node.op_type == "ReduceProd" and parts[0].ndim == 1 and rank(y) <= 1):
        factors = np.stack(np.broadcast_arrays(*parts)) if node.op_type == "Mul" else parts[0]
        marked = np.count_nonzero(factors, axis=0)
        if np.max(marked) <= 1 and np.size(marked) == math.prod(static_shape(y)):
            return Sizes(np.reshape(marked * MULTIPLE, static_shape(y)))
    return None


def _defaults_replaced(flow: Flow, node: Node) -> Sizes | None:
    """Where(Equal(shape, -1), 1, shape) is how `expand` is exported. The number of examples is never negative."""
    test = node if node.op_type == "Equal" else producer(operands(node)[0], "Equal")
    if test is None:
        return None
    shape, default = operands(test)
    marks = flow.marks(shape)
    if marks is None or not is_constant(default) or (constant(default) >= 0).any():
        return None
    if dims(node.outputs[0]) != marks.shape or MULTIPLE in marks:
        return None
    if node is test:
        return Sizes(np.full_like(marks, FREE))
    return Sizes(marks) if node.inputs[2] is shape and flow.are_free(*node.inputs[:2]) else None


def reshaped(flow: Flow, node: Node) -> Rows | None:
    """Returns where the examples lie after a reshape, or None if it may mix them.

    The examples stay apart if as much lies before their axis as did, and each one fills whole rows.
    """
    x, y = operands(node)[0], node.outputs[0]
    if (rows := flow.rows(x)) is None:
        return None
    places = [axis for axis in _batch_places(flow, node, rows) if _quotient(dims(x)[: rows.axis], dims(y)[:axis]) == 1]
    if flow.batch == 1 and 1 in dims(y):  # a lone example is whole on any axis of that size
        return Rows(next((axis for axis in places if dims(y)[axis] == 1), dims(y).index(1)))
    if not places:
        return None
    axis = next((axis for axis in places if dims(y)[axis] != 1), places[0])
    if flow.batch is not None and isinstance(size := dims(y)[axis], int):
        return None if size % flow.batch else Rows(axis, size // flow.batch)
    if dims(y)[axis] == dims(x)[rows.axis]:
        return Rows(axis, rows.each)
    if (marks := _target_marks(flow, node)) is not None and marks[axis] != FREE:
        return Rows(axis, 1 if marks[axis] == COUNT else None)
    each = _quotient([rows.each or "each", *dims(x)[rows.axis + 1 :]], dims(y)[axis + 1 :])
    return None if each == 0 else Rows(axis, each)


def _target_marks(flow: Flow, node: Node) -> Array | None:
    return flow.marks(operands(node)[1]) if node.op_type == "Reshape" else None


def _batch_places(flow: Flow, node: Node, rows: Rows) -> Sequence[int]:
    """The axes of a reshape's result that may take the examples: if their number is open, the one that grows."""
    if flow.batch is not None:
        return range(rank(node.outputs[0])) if flow.are_free(*node.inputs[1:]) else ()
    if node.op_type == "Flatten":
        axis = attributes(node).get("axis", 1)
        return [int(rows.axis >= (axis + rank(operands(node)[0]) if axis < 0 else axis))]
    marks, target = _target_marks(flow, node), sizes.contents(operands(node)[1], flow.model.sizes)
    if marks is None or target is None:
        return ()
    copied = [rows.axis] if target[rows.axis : rows.axis + 1].tolist() == [0] else []
    stated = [*np.flatnonzero(marks).tolist(), *copied]
    growing = stated or np.flatnonzero(target == -1).tolist()
    return growing if len(growing) == 1 else ()


def _quotient(whole: Sequence[Dim], part: Sequence[Dim]) -> int | None:
    """Divides two products of sizes: None for a whole number that only run time tells, 0 if it may be a fraction."""
    numbers = [math.prod(size for size in side if isinstance(size, int)) for side in (whole, part)]
    names = [Counter(size for size in side if isinstance(size, str)) for side in (whole, part)]
    if not numbers[1] or numbers[0] % numbers[1] or names[1] - names[0]:
        return 0
    return None if names[0] - names[1] else numbers[0] // numbers[1]


def filled(flow: Flow, node: Node) -> Rows | None:
    """Returns where the examples lie after a ConstantOfShape, Expand, Tile or Resize.

    It must be told the number of examples for one axis and nothing else of them.
    """
    x, target = operands(node)[0], operands(node)[-1]
    marks, y = flow.marks(target), node.outputs[0]
    if marks is None or not flow.are_free(*node.inputs[1:-1]):
        return None
    if not marks.any():
        return _expanded(flow, node) if node.op_type == "Expand" else None
    if marks[marks != FREE].tolist() != [COUNT]:
        return None
    rows = Rows(int(marks.argmax()) + rank(y) - len(marks))
    own = Rows(rows.axis + rank(x) - rank(y))
    if node.op_type == "Resize":
        is_plain = not attributes(node).keys() & {"axes", "keep_aspect_ratio_policy"} and node.inputs[1] is None
        return rows if is_plain and flow.rows(x) == rows else None
    if node.op_type == "Tile" and not flow.are_free(x):
        return None
    return rows if node.op_type == "ConstantOfShape" or flow.follows(x, own) else None


def _expanded(flow: Flow, node: Node) -> Rows | None:
    x, y = operands(node)[0], node.outputs[0]
    if (rows := flow.rows(x)) is None:
        return None
    axis = rows.axis + rank(y) - rank(x)
    return Rows(axis, rows.each) if dims(y)[axis] == dims(x)[rows.axis] else None
