"""How each operator works on a value whose transposition is still pending."""

import math
from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import NamedTuple, Protocol

from ..core.op_table import OpTable
from ..core.signature import Dim, Dims, Perm
from ..graph import Builder, Node, Value, attributes, dims, is_constant, operands, rank
from ..graph.axes import apply_untransposed, data_inputs, permute_entries, result_perm, takes_any_layout
from ..graph.folding import RESHAPES
from ..graph.sizes import reshape_operand
from ..graph.values import known_dims
from ..weights.layouts import inverse


class View(NamedTuple):
    """Stands for `Transpose(inner, perm)`. So its axis `a` is the axis `perm[a]` of `inner`."""

    inner: Value
    perm: Perm


class Walk(Protocol):
    """What a rule may ask of the pass."""

    op: Builder

    def view(self, value: Value) -> View: ...
    def aligned(self, value: Value, perm: Perm) -> Value: ...
    def real(self, view: View) -> Value: ...


carries = OpTable[Callable[[Walk, Node], Sequence[View] | None]]()
"""The operators that need more than their axes renumbered."""


def carry(walk: Walk, node: Node) -> Sequence[View] | None:
    """Applies a node to its untransposed inputs and returns its results, or None if it must read real Transposes."""
    if node.op_type in carries:
        return carries[node.op_type](walk, node)
    if not takes_any_layout(node) or (perm := _leading_perm(walk, data := data_inputs(node))) is None:
        return None
    if (after := result_perm(node, perm)) is None:
        return None
    results = apply_untransposed(walk.op, node, [walk.aligned(value, perm) for value in data], perm)
    return [View(result, after) for result in results]


def moves_data(view: View) -> bool:
    """True unless only axes of size one change places."""
    sizes = dims(view.inner)
    order = [axis for axis in view.perm if sizes[axis] != 1]
    return order != sorted(order)


def _leading_perm(walk: Walk, values: Sequence[Value]) -> Perm | None:
    """Returns the permutation, of those pending on full-rank inputs, that would cost most to carry out."""
    full = max(map(rank, values))
    views = [view for value in values if (view := walk.view(value)).inner is not value and len(view.perm) == full]
    return max(views, key=moves_data).perm if views else None


@carries("Resize")
def resize(walk: Walk, node: Node) -> Sequence[View] | None:
    """Carries only a permutation that leaves the Resize in NCHW, which runtimes resize well."""
    x, roi, *factors = operands(node)
    inner, perm = walk.view(x)
    if perm != (0, 2, 3, 1) or "axes" in node.attributes or (roi is not None and dims(roi) != (0,)):
        return None
    moved = [permute_entries(walk.op, each, perm) if each and dims(each) != (0,) else None for each in factors]
    return [View(walk.op.Resize(inner, None, *moved, **attributes(node)), perm)]


@carries("Shape")
def shape(walk: Walk, node: Node) -> Sequence[View] | None:
    """Shape(Transpose(x, perm))  ->  Gather(Shape(x), perm)"""
    inner, perm = walk.view(operands(node)[0])
    settings = attributes(node)
    return [View(walk.op.Gather(walk.op.Shape(inner), perm[settings.get("start") : settings.get("end")]), (0,))]


@carries(*RESHAPES)
def reshape(walk: Walk, node: Node) -> Sequence[View] | None:
    """Reshapes the untransposed value, after moving only the axes that it joins and that are not side by side."""
    x, *rest = operands(node)
    view, target = walk.view(x), known_dims(node.outputs[0])
    if target is None or 0 in target or not all(map(is_constant, rest)):
        return None
    sizes = dims(view.inner)
    read = [axis for axis in view.perm if sizes[axis] != 1]
    written = [axis for axis, size in enumerate(target) if size != 1]
    runs = [(read[a], written[b]) for a, b in _matching_runs([sizes[a] for a in read], [target[a] for a in written])]
    if not all(source for source, _ in runs):
        return None
    runs.sort(key=lambda run: min(run[0]))
    before = _around_ones(sizes, [axis for source, _ in runs for axis in source])
    after = _around_ones(target, [axis for _, result in runs for axis in result])
    if moves_data(View(view.inner, before)) and after != tuple(sorted(after)) and not _may_carry_on(node):
        return None  # one Transpose would become two, as where attention joins its heads
    operand = reshape_operand(tuple(sizes[axis] for axis in before), [target[axis] for axis in after])
    if operand is None:
        return None
    return [View(walk.op.Reshape(walk.real(View(view.inner, before)), operand), inverse(after))]


def _may_carry_on(node: Node) -> bool:
    """True if some reader of the node's result may do without a real Transpose."""
    readers = [use.node for use in node.outputs[0].uses()]
    return any(one.op_type == "Transpose" or one.op_type in carries or takes_any_layout(one) for one in readers)


def _around_ones(sizes: Dims, order: Sequence[int]) -> Perm:
    """Returns a permutation that leaves axes of size one in place, and puts the others in `order`."""
    moved = iter(order)
    return tuple(axis if size == 1 else next(moved) for axis, size in enumerate(sizes))


def _matching_runs(source: Sequence[Dim], target: Sequence[Dim]) -> list[tuple[slice, slice]]:
    """Cuts both shapes into the shortest runs with equal products: from the front, then from the back."""
    front = _equal_prefixes(source, target)
    i, j = front[-1]
    back = [(len(source) - a, len(target) - b) for a, b in _equal_prefixes(source[i:][::-1], target[j:][::-1])]
    edges = sorted({*front, *back})
    return [(slice(a[0], b[0]), slice(a[1], b[1])) for a, b in pairwise(edges)]


def _equal_prefixes(a: Sequence[Dim], b: Sequence[Dim]) -> list[tuple[int, int]]:
    """Returns each (i, j) for which a[:i] and b[:j] surely hold as many elements. No size may be one."""
    ends = {_product(b[:j]): j for j in range(len(b) + 1)}
    return [(i, ends[product]) for i in range(len(a) + 1) if (product := _product(a[:i])) in ends]


def _product(sizes: Sequence[Dim]) -> tuple[Dim, ...]:
    """Returns the product of the fixed sizes, followed by the names of the open ones."""
    fixed = math.prod(size for size in sizes if isinstance(size, int))
    return fixed, *sorted(size for size in sizes if isinstance(size, str))
