"""Tells the predictions of a training graph from the first steps of its losses and metrics."""

from collections import Counter
from collections.abc import Callable, Collection, Iterator

import numpy as np

from ...graph.source import SourceNode
from .graph import Graph
from .schema import KINDS

_REDUCTIONS = ("Sum", "Mean", "Max", "Min", "Prod")
_ACTIVATIONS = ("Softmax", "Sigmoid", "Tanh", "Relu")
_BEFORE_A_LOG = ("Log", "Add", "AddV2", "ClipByValue", "Minimum", "Maximum", "RealDiv", "Reshape", "Squeeze")
_STEPS = frozenset({
    *_BEFORE_A_LOG, "Abs", "ArgMax", "Cast", "Exp", "Greater", "GreaterEqual", "Log1p", "Mul", "Neg", "Round", "Select",
    "SelectV2", "Square", "Sub", "ZerosLike",
})  # fmt: skip


def totals(graph: Graph, data: Collection[str]) -> set[str]:
    """Returns the tensors that depend on `data` only through a sum or the like over all axes, as penalties do."""
    apart = Graph([node for node in graph.nodes if not _reduces_all(graph, node)])
    return graph.after(data) - apart.after(data)


def _reduces_all(graph: Graph, node: SourceNode) -> bool:
    """Given no axes, TensorFlow lists them all, or counts up to the rank."""
    if node.op not in _REDUCTIONS or node.attributes.get("keep_dims"):
        return node.op == "L2Loss"
    if (axes := graph.stored(node.inputs[1])) is None:
        return graph.writer(node.inputs[1], "Range") is not None
    return np.array_equal(axes.numpy(), np.arange(axes.size))


def last_layers(graph: Graph, layers: list[str], loss: str) -> list[str]:
    """Returns the results of the `layers` before `loss` that no other follows, each behind its activation."""
    cone = Graph(graph.before([loss]))
    layers = [name for name in layers if name in cone.writers]
    earlier = {node.name for node in cone.before(tensor for name in layers for tensor in cone.writers[name].inputs)}
    return [
        next((reader.name for reader in cone.readers.get(name, ()) if reader.op in _ACTIVATIONS), name)
        for name in layers
        if name not in earlier
    ]


def predictions(
    graph: Graph,
    ends: list[str],
    fetched: Collection[str],
    learned: Collection[str],
    layers: Collection[str],
    has_rank: Callable[[str], bool],
) -> list[str]:
    """Takes back the steps of losses and metrics that come before they meet the labels. What is `fetched` stays.

    Ends that follow from one `learned` tensor by plain arithmetic, through none of the `layers`, are such steps.
    """
    order = {tensor: index for index, tensor in enumerate(graph.writers)}
    trails = {end: list(_trail(graph, end, learned, layers, order)) for end in ends if end not in fetched}
    uses = Counter(tensor for trail in trails.values() for tensor in trail)

    def prediction(end: str) -> str:
        if decoder := graph.writer(graph.origin(end, ("Cast",)), *KINDS["ctc_decoders"]):
            return next(iter(decoder.inputs), end)
        squeeze = graph.writer(end, "Squeeze")
        if squeeze and not squeeze.attributes.get("squeeze_dims") and not has_rank(end):
            return squeeze.inputs[0]
        shared = next((tensor for tensor in trails[end] if uses[tensor] > 1), end)
        through = _BEFORE_A_LOG if graph.writer(end, "Log") else ("ArgMax", "Reshape") if len(ends) > 1 else ()
        return start if graph.writer(start := graph.origin(shared, through), "Softmax", "Sigmoid") else shared

    return list(dict.fromkeys(end if end in fetched else prediction(end) for end in ends))


def _trail(
    graph: Graph, end: str, learned: Collection[str], layers: Collection[str], order: dict[str, int]
) -> Iterator[str]:
    """Yields `end`, and each tensor from which it follows by plain arithmetic alone, the nearest first."""
    front, seen = {end}, set()
    while front and (tensor := max(front, key=order.__getitem__)) not in seen:
        if len(front) == 1:
            yield tensor
        node = graph.writers[tensor]
        is_step = node.op in _STEPS or (node.op in _REDUCTIONS and node.attributes.get("keep_dims"))
        if not is_step or tensor in layers:
            return
        seen.add(tensor)
        front = front - {tensor} | {operand for operand in node.inputs if operand in learned}
