"""The weights of a TensorFlow graph, with the role that each has in it."""

import re
from collections.abc import Mapping, Sequence

import numpy as np

from ...core.arrays import LazyArray
from ...core.errors import InputError, listed
from ...core.options import ReadOptions
from ...core.signature import Source
from ...graph.parameters import Stored, WeightRules, dense_use, find_weights, listed_use
from ...graph.source import SourceNode, upstream
from ...weights import Weights
from ...weights.naming import TRAINING
from ...weights.uses import Use
from .advice import advising
from .graph import Graph
from .loading import load
from .schema import KINDS
from .signature import select_in

_PASSES = {*KINDS["identities"], *KINDS["switches"], "Cast", "Enter", "RefEnter"}


def graph_weights(source: Source, options: ReadOptions, stored: Mapping[str, LazyArray] | None = None) -> Weights:
    """Returns the weights of the chosen part of the graph.

    With the tensors that a checkpoint has `stored`, variables go by their keys there.
    """
    with advising(source, options):
        graph = load(source, options)
    nodes = _in_order(graph, options)
    if missing := [node.name for node in nodes if _lacks_value(node) and stored is None]:
        raise InputError(
            f"it holds no value for the variables {listed(missing, 4)}. Name the checkpoint too, or a frozen graph."
        )
    constants = {
        node.outputs[0]: _stored(node, graph, stored)
        for node in nodes
        if node.op in ("Const", "Variable") and node.attributes.get("value") is not None
    }
    weights = find_weights(nodes, constants | _filled_scales(nodes, graph), _TENSORFLOW)
    if stored is None or options.outputs:
        return weights
    # A training graph is full of constants for its losses and initializers.
    return weights.with_items((name, weight) for name, weight in weights.items() if name in stored or weight.layer)


def _lacks_value(node: SourceNode) -> bool:
    return node.op == "Variable" and node.attributes.get("value") is None and node.attributes.get("dtype") is not None


def _in_order(graph: Graph, options: ReadOptions) -> list[SourceNode]:
    selection = select_in(graph, options)
    outputs = [spec.tensor for spec in selection.outputs]
    nodes = graph.before(outputs or graph.signature_def.outputs.values() or graph.writers, selection.cuts)
    back_edges = {tensor for node in nodes if node.op.endswith("NextIteration") for tensor in node.outputs}
    return upstream(nodes, [tensor for node in nodes for tensor in node.outputs], back_edges)


def _stored(node: SourceNode, graph: Graph, stored: Mapping[str, LazyArray] | None) -> Stored:
    """The parts of a partitioned variable share one key."""
    if stored is not None and (key := node.attributes.get("key", "")) in stored:
        return Stored(key, stored[key], True)
    was_variable = f"{node.name}/read" in graph.writers  # before the graph was frozen
    return Stored(node.name, node.attributes["value"], node.op == "Variable" or was_variable)


def _filled_scales(nodes: Sequence[SourceNode], graph: Graph) -> dict[str, Stored]:
    """A batch norm's gamma or beta may be one number, which the graph spreads over the channels."""
    filled = {}
    for node in nodes:
        if re.fullmatch(r"FusedBatchNorm(V\d)?", node.op) and (mean := graph.stored(node.inputs[3])) and mean.size:
            for tensor in (graph.origin(operand, _PASSES) for operand in node.inputs[1:3]):
                if (number := _filling(tensor, graph)) is not None:
                    filled[tensor] = Stored(tensor, LazyArray.of(np.full(mean.shape, number, mean.dtype)))
    return filled


def _filling(tensor: str, graph: Graph) -> float | None:
    if node := graph.writer(tensor, "OnesLike", "ZerosLike"):
        return float(node.op == "OnesLike")
    if (node := graph.writer(tensor, "Fill")) and (value := graph.stored(node.inputs[1])):
        return float(value.numpy().item())
    return None


def _use(node: SourceNode, index: int, rank: int) -> Use | None:
    op = re.sub(r"V\d$", "", node.op)
    if op in ("MatMul", "BatchMatMul") and rank == 2:
        flags = (("transpose_a", "adj_x"), ("transpose_b", "adj_y"))[index]
        return dense_use(index, any(node.attributes.get(flag) for flag in flags))
    if op in ("Gather", "ResourceGather"):
        return Use("embedding", "IO") if (index, rank) == (0, 2) else None
    if (op, index) == ("BatchNormWithGlobalNormalization", 4) and not node.attributes.get("scale_after_normalization"):
        return Use(TRAINING)  # a gamma that is stored, but not applied
    return listed_use("tensorflow", op, index, rank)


_TENSORFLOW = WeightRules(
    "tensorflow",
    _use,
    lambda node, rank: (1, 0) if node.op == "Transpose" and rank == 2 else None,
    passes=_PASSES,
    reshapes={"ExpandDims", "Reshape", "Squeeze"},
    dequantizes={"Dequantize", "FakeQuantWithMinMaxArgs", "FakeQuantWithMinMaxVars"},
    adds={"Add", "AddV2", "BiasAdd"},
    settings={*KINDS["updates"], "ParseExample", "ParseExampleV2", "Shape"},
)
