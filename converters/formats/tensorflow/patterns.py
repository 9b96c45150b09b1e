"""Groups of nodes that only make sense together. Each gives way to nodes that have a lowering.

The nodes that a pattern replaces stay in the list, for whatever else reads them. Our own ops are in lower case.
"""

from collections.abc import Callable, Collection, Sequence
from typing import NamedTuple

import numpy as np

from ...graph.source import SourceNode
from .graph import Graph
from .schema import KINDS

_UNIFORM = ("RandomUniform", "StatelessRandomUniform", "StatelessRandomUniformV2")
_ADDS = ("Add", "AddV2")
_BLOCKS = ("BlockLSTM", "BlockLSTMV2")
_CONVOLUTIONS = ("Conv2D", "DepthwiseConv2dNative", "Conv3D")


def simplified(nodes: Sequence[SourceNode], fed: Collection[str]) -> list[SourceNode]:
    """Returns the nodes, with each known pattern replaced by one node.

    No pattern looks behind a tensor that is `fed`.
    """
    graph = Graph(nodes)
    graph.writers = {tensor: node for tensor, node in graph.writers.items() if tensor not in fed}
    ops = {node.op for node in nodes}
    patterns = {op: pattern for sign, ends, pattern in _PATTERNS if not ops.isdisjoint(sign) for op in ends}
    result = []
    for node in nodes:
        replacement = patterns[node.op](graph, node) if node.op in patterns else None
        result += replacement or [node]
    return result


class Dropout(NamedTuple):
    """The operands of a dropout that is spelled out in plain ops."""

    x: str
    rate: str
    noise_shape: str
    keeps: bool
    """Whether the rate is the share of elements that stay."""


def dropout_of(graph: Graph, node: SourceNode) -> Dropout | None:
    """Returns the dropout that ends at this node, or None.

    The three spellings: x * floor(keep + uniform), x * cast(uniform >= rate), where(uniform >= rate, x, 0).
    """
    if node.op not in ("Mul", "Select", "SelectV2"):
        return None
    first, second = node.inputs[:2]
    for x, mask in [(first, second), (second, first)] if node.op == "Mul" else [(second, first)]:
        mask = graph.origin(mask, ("Cast",))
        if (test := graph.writer(mask, "GreaterEqual")) and (shape := _unit_uniform(graph, test.inputs[0])):
            return Dropout(x, test.inputs[1], shape, keeps=False)
        floor = graph.writer(mask, "Floor") if node.op == "Mul" else None
        if floor and (total := graph.writer(floor.inputs[0], *_ADDS)) and len(total.inputs) == 2:
            for rate, noise in (total.inputs, total.inputs[::-1]):
                if shape := _unit_uniform(graph, noise):
                    return Dropout(x, rate, shape, keeps=True)
    return None


def _unit_uniform(graph: Graph, tensor: str) -> str | None:
    """The shape of `tensor`, if it is uniform on [0, 1). TensorFlow may spell out `* (1 - 0) + 0`."""
    tensor = graph.origin(tensor, ("Enter",))  # variational dropout draws its noise before the loop
    for ops, neutral in ((_ADDS, 0), (("Mul",), 1)):
        if (node := graph.writer(tensor, *ops)) and _number(graph, node.inputs[1]) == neutral:
            tensor = node.inputs[0]
    return node.inputs[0] if (node := graph.writer(tensor, *_UNIFORM)) and node.inputs else None


def _number(graph: Graph, tensor: str) -> float | None:
    operands = difference.inputs if (difference := graph.writer(tensor, "Sub")) else [tensor]
    numbers = [value.numpy().item() for each in operands if (value := graph.stored(each)) and not value.shape]
    return float(np.subtract.reduce(numbers)) if len(numbers) == len(operands) else None


def _dropout(graph: Graph, node: SourceNode) -> list[SourceNode] | None:
    """The rate has a node of its own, so that it is judged even where `x` cannot be computed, as in a loop."""
    if (found := dropout_of(graph, node)) is None:
        return None
    mask, guards = f"{node.name}#mask", [found.x, *node.guards]
    return [
        SourceNode(node.name, "dropout", [found.rate], [mask], {"keeps": found.keeps}, guards),
        SourceNode(node.name, "masked", [found.x, mask, found.noise_shape], node.outputs, {}, node.guards),
    ]


def _dilated_convolution(graph: Graph, end: SourceNode) -> list[SourceNode] | None:
    """BatchToSpaceND(Conv(SpaceToBatchND(x)))  ->  Conv(x padded by paddings - crops), dilated by the block.

    In one dimension, an ExpandDims and a Squeeze stand around the convolution.
    """
    squeeze = graph.writer(end.inputs[0], "Squeeze")
    if (conv := graph.writer((squeeze or end).inputs[0], *_CONVOLUTIONS)) is None:
        return None
    expand = graph.writer(conv.inputs[0], "ExpandDims") if squeeze else None
    start = graph.writer((expand or conv).inputs[0], "SpaceToBatchND")
    block, again = (graph.stored(node.inputs[1]) if node else None for node in (start, end))
    if start is None or block is None or again is None or not np.array_equal(block.numpy(), again.numpy()):
        return None
    settings, rank = conv.attributes, 5 if conv.op == "Conv3D" else 4
    if settings.get("padding") != "VALID" or {*settings.get("strides", ()), *settings.get("dilations", ())} != {1}:
        return None
    dilations = [1, *block.numpy().tolist(), *[1] * (rank - 1 - bool(squeeze) - block.size)]
    if squeeze:
        axis = graph.stored(expand.inputs[1]) if expand else None
        squeezed = [each % rank for each in squeeze.attributes.get("squeeze_dims", ())]
        if axis is None or squeezed != [axis.numpy().item() % rank] or squeezed == [0]:
            return None
        dilations.insert(squeezed[0], 1)
    if dilations[1 if str(settings.get("data_format")).startswith("NC") else -1] != 1:
        return None

    x, _, paddings = start.inputs
    steps = [SourceNode(start.name, "atrous padding", [x, paddings, end.inputs[2]], [f"{end.name}#padded"])]
    for node in filter(None, (expand, conv, squeeze)):
        attributes = {**settings, "dilations": tuple(dilations)} if node is conv else node.attributes
        inputs = [*steps[-1].outputs, *node.inputs[1:]]
        steps.append(SourceNode(node.name, node.op, inputs, [f"{end.name}#{node.op}"], attributes, end.guards))
    steps[-1].outputs = end.outputs
    return steps


def _block_lstm(graph: Graph, node: SourceNode) -> list[SourceNode]:
    """ONNX's LSTM gives only the output of each step, which is often all that is read."""
    attributes = {**node.attributes, "output_apart": graph.readers.keys().isdisjoint(node.outputs[:-1])}
    return [SourceNode(node.name, node.op, node.inputs, node.outputs, attributes, node.guards)]


def _update(graph: Graph, node: SourceNode) -> list[SourceNode]:
    """Whether an update runs must show even if its value cannot be computed, so it reads nothing."""
    variable = graph.origin(node.inputs[0], KINDS["identities"] | KINDS["switches"] | {"Enter", "RefEnter"})
    return [SourceNode(node.name, "assignment", (), node.outputs, {"variable": variable}, [*node.inputs, *node.guards])]


def _random(graph: Graph, node: SourceNode) -> list[SourceNode]:
    """Likewise for randomness, whose seed may come from ops that have no lowering."""
    return [SourceNode(node.name, node.op, (), node.outputs, {}, [*node.inputs, *node.guards])]


def _assertion(graph: Graph, node: SourceNode) -> list[SourceNode]:
    """A converted model asserts nothing, so it does not need what an assertion reads."""
    return [SourceNode(node.name, "NoOp", (), node.outputs, {}, node.guards)]


Pattern = Callable[[Graph, SourceNode], list[SourceNode] | None]
# The ops without which it is not worth looking, the ops that it ends in, and the pattern.
_PATTERNS: list[tuple[Collection[str], Collection[str], Pattern]] = [
    (_UNIFORM, ("Mul", "Select", "SelectV2"), _dropout),
    (("SpaceToBatchND",), ("BatchToSpaceND",), _dilated_convolution),
    (_BLOCKS, _BLOCKS, _block_lstm),
    (("Assert",), ("Assert",), _assertion),
    (KINDS["updates"], KINDS["updates"], _update),
    (KINDS["random"], KINDS["random"], _random),
]
