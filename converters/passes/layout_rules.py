"""How each operator works on a value whose transposition is still pending."""

import math
from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import NamedTuple, Protocol, TypeVar

from ..core.signature import Dim, Dims, Perm
from ..core.tables import table
from ..graph import Builder, Node, Value, attributes, dims, ints, is_constant, operands, rank
from ..graph.sizes import reshape_operand
from ..graph.values import known_dims
from ..weights.layouts import inverse


class View(NamedTuple):
    """Stands for `Transpose(inner, perm)`. So its axis `a` is the axis `perm[a]` of `inner`."""

    inner: Value
    perm: Perm


class Walk(Protocol):
    op: Builder

    def view(self, value: Value) -> View: ...
    def aligned(self, value: Value, perm: Perm) -> Value: ...
    def real(self, view: View) -> Value: ...


Rule = Callable[[Walk, Node], Sequence[View] | None]
Function = TypeVar("Function", bound=Rule)
RULES: dict[str, Rule] = {}


def carries(*op_types: str) -> Callable[[Function], Function]:
    def register(rule: Function) -> Function:
        RULES.update(dict.fromkeys(op_types, rule))
        return rule

    return register


def moves_data(view: View) -> bool:
    """False if only axes of size one change places."""
    sizes = dims(view.inner)
    order = [axis for axis in view.perm if sizes[axis] != 1]
    return order != sorted(order)


def _leading_perm(walk: Walk, values: Sequence[Value]) -> Perm | None:
    """Of the permutations pending on full-rank inputs, the one that would cost most to carry out."""
    full = max(map(rank, values))
    views = [view for value in values if (view := walk.view(value)).inner is not value and len(view.perm) == full]
    return max(views, key=moves_data).perm if views else None


def _again(walk: Walk, node: Node, perm: Perm, *inputs: object, **changed: object) -> list[View]:
    results = walk.op.several(node.op_type, len(node.outputs), *inputs, **attributes(node) | changed)
    return [View(result, perm) for result in results]


def _without(perm: Perm, removed: Sequence[int]) -> Perm:
    """What is left of a permutation once some axes of the inner value are gone."""
    kept = [axis for axis in perm if axis not in removed]
    return tuple(map(sorted(kept).index, kept))


@carries(*table("operators")["elementwise"])
def elementwise(walk: Walk, node: Node) -> Sequence[View] | None:
    inputs = operands(node)
    if (perm := _leading_perm(walk, [value for value in inputs if value is not None])) is None:
        return None
    return _again(walk, node, perm, *(value and walk.aligned(value, perm) for value in inputs))


@carries("Concat")
def concat(walk: Walk, node: Node) -> Sequence[View] | None:
    if (perm := _leading_perm(walk, operands(node))) is None:
        return None
    inputs = [walk.aligned(value, perm) for value in operands(node)]
    return _again(walk, node, perm, *inputs, axis=perm[attributes(node)["axis"]])


_DEFAULT_AXES = {"Softmax": -1, "LogSoftmax": -1, "Hardmax": -1, "LpNormalization": -1, "Split": 0, "TopK": -1}


@carries(*_DEFAULT_AXES)
def along_one_axis(walk: Walk, node: Node) -> Sequence[View] | None:
    x, *rest = operands(node)
    inner, perm = walk.view(x)
    return _again(walk, node, perm, inner, *rest, axis=perm[attributes(node).get("axis", _DEFAULT_AXES[node.op_type])])


@carries("Gather")
def gather(walk: Walk, node: Node) -> Sequence[View] | None:
    x, indices = operands(node)
    inner, perm = walk.view(x)
    if rank(indices) > 1:
        return None
    axis = perm[attributes(node).get("axis", 0)]
    return _again(walk, node, perm if rank(indices) else _without(perm, [axis]), inner, indices, axis=axis)


@carries("ArgMax", "ArgMin")
def arg_extreme(walk: Walk, node: Node) -> Sequence[View] | None:
    inner, perm = walk.view(operands(node)[0])
    axis = perm[attributes(node).get("axis", 0)]
    return _again(walk, node, perm if attributes(node).get("keepdims", 1) else _without(perm, [axis]), inner, axis=axis)


@carries(*table("operators")["reductions"])
def reduction(walk: Walk, node: Node) -> Sequence[View] | None:
    x, *given = operands(node)
    if not given or not is_constant(given[0]) or not ints(given[0]):
        return None
    inner, perm = walk.view(x)
    axes = sorted(perm[axis] for axis in ints(given[0]))
    return _again(walk, node, perm if attributes(node).get("keepdims", 1) else _without(perm, axes), inner, axes)


@carries("Slice")
def slice_(walk: Walk, node: Node) -> Sequence[View] | None:
    x, starts, ends, axes, steps = (*operands(node), None, None)[:5]
    assert x and starts
    count = dims(starts)[0]
    if not (is_constant(axes) if axes else isinstance(count, int)):
        return None
    inner, perm = walk.view(x)
    moved = [perm[axis] for axis in (ints(axes) if axes else range(int(count)))]
    return _again(walk, node, perm, inner, starts, ends, moved, steps)


@carries("Pad")
def pad(walk: Walk, node: Node) -> Sequence[View] | None:
    x, pads, *rest = operands(node)
    if len(rest) > 1:
        return None
    inner, perm = walk.view(x)
    order = [side + axis for side in (0, len(perm)) for axis in inverse(perm)]
    return _again(walk, node, perm, inner, walk.op.Gather(pads, order), *rest)


@carries("Tile")
def tile(walk: Walk, node: Node) -> Sequence[View] | None:
    x, repeats = operands(node)
    inner, perm = walk.view(x)
    return _again(walk, node, perm, inner, walk.op.Gather(repeats, inverse(perm)))


@carries("Resize")
def resize(walk: Walk, node: Node) -> Sequence[View] | None:
    """Only towards NCHW, which is what runtimes resize well."""
    x, roi, *factors = operands(node)
    inner, perm = walk.view(x)
    if perm != (0, 2, 3, 1) or "axes" in node.attributes or (roi is not None and dims(roi) != (0,)):
        return None
    moved = [walk.op.Gather(each, inverse(perm)) if each and dims(each) != (0,) else None for each in factors]
    return _again(walk, node, perm, inner, None, *moved)


@carries("Shape")
def shape(walk: Walk, node: Node) -> Sequence[View] | None:
    inner, perm = walk.view(operands(node)[0])
    given = attributes(node)
    return [View(walk.op.Gather(walk.op.Shape(inner), perm[given.get("start") : given.get("end")]), (0,))]


@carries("Reshape", "Flatten", "Squeeze", "Unsqueeze")
def reshape(walk: Walk, node: Node) -> Sequence[View] | None:
    """Axes that a reshape splits or joins must lie side by side in memory. Only those that do not are really moved."""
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
    operand = reshape_operand(tuple(sizes[axis] for axis in before), [target[axis] for axis in after])
    if operand is None:
        return None
    return [View(walk.op.Reshape(walk.real(View(view.inner, before)), operand), inverse(after))]


def _around_ones(sizes: Dims, order: Sequence[int]) -> Perm:
    """Axes of size one stay where they are; the others take the given order."""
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
    """Each (i, j) for which a[:i] and b[:j] surely hold as many elements. Neither shape has a size of one."""
    ends = {_product(b[:j]): j for j in range(len(b) + 1)}
    return [(i, ends[product]) for i in range(len(a) + 1) if (product := _product(a[:i])) in ends]


def _product(sizes: Sequence[Dim]) -> tuple[Dim, ...]:
    """The product of the fixed sizes, followed by the names of the open ones."""
    fixed = math.prod(size for size in sizes if isinstance(size, int))
    return fixed, *sorted(size for size in sizes if isinstance(size, str))
