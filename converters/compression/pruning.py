"""Zeroes small dense weights, and removes the units that no longer matter."""

from functools import partial
from typing import Any, NamedTuple, cast

import numpy as np

from ..core.arrays import Array
from ..core.errors import UnsupportedError
from ..graph import Builder, Model, Node, Value, attributes, constant, dims, dtype, is_constant, lazy, operands, rank
from ..graph.axes.op_types import ELEMENTWISE
from ..graph.values import element_type, known_dims, new_value
from .layers import bias_of, output_axis


class Hidden(NamedTuple):
    """A dense layer whose units reach only other dense layers, each by way of its own activation."""

    layer: Node
    between: list[Node]
    readers: list[Node]


def prune(model: Model, threshold: float) -> tuple[int, int]:
    """Zeroes the dense weights below `threshold`. Returns how many are zero now, and how many there are."""
    layers = list(filter(_is_dense, model.graph))
    if not layers:
        raise UnsupportedError("it has no float32 dense layer, so there is nothing to prune")
    op, pruned = Builder(model), {}
    for layer in layers:
        if (weight := operands(layer)[1]) not in pruned:
            pruned[weight] = op.derive(
                weight, lambda w: np.where((w > -threshold) & (w < threshold), w.dtype.type(0), w)
            )
        layer.replace_input_with(1, pruned[weight])
    total = sum(lazy(weight).size for weight in pruned.values())
    return total - sum(int(np.count_nonzero(constant(weight))) for weight in pruned.values()), total


def remove_dead_units(model: Model) -> None:
    """Removes the dead units of dense layers.

    A unit is dead if nothing reads it, or if it reads nothing: then its constant goes into the next bias.

    One removal can leave other units dead.
    """
    removed, before = 0, -1
    while removed != before:
        before, order = removed, {node: index for index, node in enumerate(model.graph)}
        for layer in filter(_is_dense, order):
            if hidden := _hidden(layer, order):
                removed += _narrow(Builder(model), hidden)
    if removed:
        model.facts["dead_units_removed"] = cast(int, model.facts.get("dead_units_removed", 0)) + removed


def _is_dense(node: Node) -> bool:
    return node.op_type != "Conv" and output_axis(node) is not None


def _hidden(layer: Node, order: dict[Node, int]) -> Hidden | None:
    """A weight that two layers share is left whole."""
    units, pending = {layer.outputs[0]}, [layer.outputs[0]]
    between, readers = set(), set()
    while pending:
        for node, index in pending.pop().uses():
            if node not in order:
                return None
            if _is_dense(node) and index == 0 and not attributes(node).get("transA"):
                readers.add(node)
            elif not _acts_on_each_unit(node):
                return None
            elif node not in between:
                between.add(node)
                units.add(node.outputs[0])
                pending.append(node.outputs[0])
    others = {x for node in between for x in node.inputs if x is not None} - units
    if (bias := bias_of(layer)) is not None:
        others.add(bias)
    is_shared = any(len(operands(node)[1].uses()) > 1 for node in (layer, *readers))
    if is_shared or not all(is_constant(x) and set(dims(x)[:-1]) <= {1} for x in others):
        return None
    if any(known_dims(y) is None or dims(y)[-1] != dims(layer.outputs[0])[-1] for y in units):
        return None
    return Hidden(layer, sorted(between, key=order.__getitem__), sorted(readers, key=order.__getitem__))


def _acts_on_each_unit(node: Node) -> bool:
    if node.op_type == "BatchNormalization":
        return known_dims(operands(node)[0]) is not None and rank(operands(node)[0]) == 2 and len(node.outputs) == 1
    return node.op_type in ELEMENTWISE


def _matrix(layer: Node) -> Array:
    """Outputs by inputs."""
    weight = constant(operands(layer)[1])
    return weight.T if output_axis(layer) else weight


def _narrow(op: Builder, hidden: Hidden) -> int:
    layer, between, readers = hidden
    is_fed = _matrix(layer).any(axis=1)
    is_read = np.any([_matrix(reader).any(axis=0) for reader in readers], axis=0)
    is_alive = is_fed & is_read
    is_alive[0] |= not is_alive.any()  # a layer of no units is not one that every runtime takes
    if is_alive.all():
        return 0
    alive, resting = np.flatnonzero(is_alive), np.flatnonzero(is_read & ~is_alive)
    at_rest = _at_rest(op, hidden, len(is_alive))

    _keep(op, layer, 1, output_axis(layer) or 0, alive)
    for node in (layer, *between):
        for index, x in enumerate(operands(node)):
            is_parameter = is_constant(x) and (node is not layer or index == 2)
            if is_parameter and dims(x)[-1:] == is_alive.shape:
                _keep(op, node, index, -1, alive)
        _resize(op.model, node.outputs[0], len(alive))
    for reader in readers:
        shift = _matrix(reader)[:, resting] @ at_rest[operands(reader)[0]][resting].astype(float)
        _keep(op, reader, 1, 1 - (output_axis(reader) or 0), alive)
        if shift.any():
            _add_to_result(op, reader, shift * attributes(reader).get("alpha", 1))
    return len(is_alive) - len(alive)


def _at_rest(op: Builder, hidden: Hidden, count: int) -> dict[Value, Array]:
    """What each unit holds, in each tensor on its way, if its weights are all zero. The builder folds it."""
    bias = bias_of(hidden.layer)
    start = np.zeros((1, count), np.float32)
    if bias is not None:
        start += constant(bias).ravel() * np.float32(attributes(hidden.layer).get("beta", 1))
    values = {hidden.layer.outputs[0]: op.constant(start)}
    for node in hidden.between:
        values[node.outputs[0]] = op.apply(
            node.op_type, *(values.get(x, x) for x in operands(node)), **attributes(node)
        )
    return {tensor: constant(value).ravel() for tensor, value in values.items()}


def _keep(op: Builder, node: Node, index: int, axis: int, alive: Array) -> None:
    x = operands(node)[index]
    shape: list[Any] = list(dims(x))
    shape[axis] = len(alive)
    node.replace_input_with(index, op.derive(x, partial(np.take, indices=alive, axis=axis), shape))


def _resize(model: Model, y: Value, count: int) -> None:
    """It no longer equals a tensor of the source."""
    y.shape = new_value(element_type(dtype(y)), (*dims(y)[:-1], count)).shape
    model.origins.pop(y, None)


def _add_to_result(op: Builder, layer: Node, shift: Array) -> None:
    y, bias, term = layer.outputs[0], bias_of(layer), shift.astype(np.float32)
    if layer.op_type == "Gemm" and attributes(layer).get("beta", 1) == 1 and (bias is None or is_constant(bias)):
        layer.resize_inputs(3)
        layer.replace_input_with(2, op.constant(term) if bias is None else op.Add(bias, term))
        return
    readers = list(y.uses())
    op.continue_after(layer)
    shifted = op.Add(y, term)
    for reader, index in readers:
        reader.replace_input_with(index, shifted)
    if y in op.model.origins:
        op.model.origins[shifted] = op.model.origins.pop(y)
