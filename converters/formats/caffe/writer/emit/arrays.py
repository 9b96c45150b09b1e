"""Layers that move or make data without computing."""

import math
from collections.abc import Sequence
from itertools import accumulate

import numpy as np

from .....graph import Node, Value, attributes, constant, dims, dtype, lazy, operands, rank, static_shape
from .....graph.folding import RESHAPES
from .layers import Layer, Layers, emits, unless


def input_layer(value: Value) -> Layer:
    """Returns the Input layer of a graph input."""
    return Layer("Input", [], [value], {"input_param": {"shape": [{"dim": static_shape(value)}]}})


def constant_layer(value: Value) -> Layer:
    """Returns a layer whose top is a constant that another layer must read as a bottom."""
    shape, numbers = {"dim": static_shape(value)}, constant(value).ravel()
    if (numbers == numbers[0]).all():
        filler = {"type": "constant", "value": float(numbers[0])}
        return Layer("DummyData", [], [value], {"dummy_data_param": {"shape": [shape], "data_filler": [filler]}})
    return Layer("Parameter", [], [value], {"parameter_param": {"shape": shape}}, [lazy(value)])


def reshape_layer(x: Value, y: Value, shape: Sequence[int]) -> Layer:
    """Returns a Flatten or a Reshape. It never states the first size, so that the net can take another batch."""
    source = static_shape(x)
    if source and tuple(shape) == (source[0], math.prod(source[1:])) and len(source) > 1:
        return Layer("Flatten", [x], [y])
    first = [0 if source[:1] == (size,) else -1 for size in shape[:1]]
    return Layer("Reshape", [x], [y], {"reshape_param": {"shape": {"dim": [*first, *shape[1:]]}}})


@emits(*RESHAPES)
def reshape(node: Node) -> Layers:
    return [reshape_layer(operands(node)[0], node.outputs[0], static_shape(node.outputs[0]))]


@emits("Identity", "Cast")
def alias(node: Node) -> Layers:
    """A Split with one top is a second name for a blob. A Cast is one too, unless it rounds or wraps."""
    (x,), (y,) = operands(node), node.outputs
    is_index = dtype(x).kind == "i" and dtype(y) == np.int32
    exact = dtype(y) == np.float32 or is_index or np.can_cast(dtype(x), dtype(y))
    return [Layer("Split", [x], [y])] if exact else None


@emits("Concat")
def concat(node: Node) -> Layers:
    parts = [part for part in operands(node) if 0 not in dims(part)]
    axis = attributes(node)["axis"] % rank(parts[0])
    if len(parts) == 1:
        return [Layer("Split", parts, node.outputs)]
    return [Layer("Concat", parts, node.outputs, {"concat_param": {"axis": unless(1, axis)}})]


@emits("Split")
def slice_(node: Node) -> Layers:
    x = operands(node)[0]
    if len(node.outputs) == 1:
        return [Layer("Split", [x], node.outputs)]
    axis = attributes(node).get("axis", 0) % rank(x)
    points = list(accumulate(static_shape(part)[axis] for part in node.outputs[:-1]))
    return [Layer("Slice", [x], node.outputs, {"slice_param": {"axis": axis, "slice_point": points}})]


@emits("Tile")
def tile(node: Node) -> Layers:
    x, y = operands(node)[0], node.outputs[0]
    tiled = [axis for axis in range(rank(x)) if dims(x)[axis] != dims(y)[axis]]
    if len(tiled) != 1:
        return None
    settings = {"axis": tiled[0], "tiles": static_shape(y)[tiled[0]] // static_shape(x)[tiled[0]]}
    return [Layer("Tile", [x], [y], {"tile_param": settings})]
