"""Finds the results of a graph that declares none."""

import re
from typing import NamedTuple

from ..graph.source import SourceNode
from .graph import FunctionNode, Graph, split_name
from .schema import KINDS

_OPTIMIZERS = re.compile(r"(Resource)?(Sparse)?Apply[A-Z]\w*")
_BOOKKEEPING = re.compile(
    r"\w*(Save|Restore|Initialize|Queue|Iterator|Dataset|Reader)\w*|ShardedFile\w+|MergeV2Checkpoints|NoOp|Assert"
    r"|DisableCopyOnRead"
)
_OBSERVERS = re.compile(r"\w*Summary\w*|PrintV2")
_TRAINING_SCOPES = re.compile(r"(^|/)(gradients(_\d+)?|\w*(cross_entropy|CrossEntropy|logistic_loss)\w*)/")
_OUT_OF_BRANCHES = ("Merge", "RefMerge", "Exit", "RefExit")
_LOOP_REMAINS = re.compile(r"Exit|TensorArraySizeV\d")
_MEASURES = ("Shape", "ShapeN", "Size", "Rank")
_CARRY_WEIGHTS = KINDS["identities"] | KINDS["switches"] | {"Enter", "Transpose", "Reshape", "Cast"}


class Candidates(NamedTuple):
    tensors: list[str]
    certain: bool


def find_outputs(graph: Graph, cuts: set[str]) -> Candidates:
    """The last tensors that follow from the inputs, once training is left out. `cuts` are inputs too."""
    ops = {node.op for node in graph.nodes}
    trains = any(map(_OPTIMIZERS.fullmatch, ops))
    starts = KINDS["placeholders"] | KINDS["feeders"] | {"PlaceholderWithDefault"}
    inputs = cuts | {tensor for node in graph.nodes if node.op in starts for tensor in node.outputs}

    # What only an observer, a gradient or a loss reads may be a result. What a saver or an assertion reads is none.
    observers = set(filter(_OBSERVERS.fullmatch, ops))
    graph = _without(
        graph, [n for n in graph.nodes if n.op in observers or (trains and _TRAINING_SCOPES.search(n.name))]
    )
    labels = _labels(graph, inputs) if trains else []
    graph = _without(graph, [reader for tensor in labels for reader in graph.readers.get(tensor, ())])
    chores = {op for op in ops if _BOOKKEEPING.fullmatch(op) or _OPTIMIZERS.fullmatch(op)} | KINDS["updates"]
    model = _without(graph, [node for node in graph.nodes if node.op in chores - KINDS["feeders"]])

    # Functions, branches and loops leave many tensors unread.
    switched = [tensor for node in graph.nodes if node.op in KINDS["switches"] for tensor in node.outputs]
    inner = graph.after(switched, _OUT_OF_BRANCHES)
    read = {split_name(tensor)[0] for tensor in graph.readers}
    guards = {tensor for node in graph.nodes for tensor in node.guards}
    ends = [
        tensor
        for node in model.nodes
        if not isinstance(node, FunctionNode) and node.name not in read
        for tensor in (node.outputs[:1] if node.op.startswith(("FusedBatchNorm", "Merge")) else node.outputs)
        if tensor not in inputs and tensor not in inner
    ]
    # Each test narrows the choice, unless it would leave nothing.
    varying, behind_cuts = model.after(inputs, _MEASURES if trains else ()), model.after(cuts)
    for test in (
        lambda tensor: tensor in varying,
        lambda tensor: tensor in behind_cuts,
        lambda tensor: inputs.isdisjoint(model.copies(tensor)),
        lambda tensor: tensor not in guards,
        lambda tensor: not tensor.endswith("/pred_id"),
        lambda tensor: not _LOOP_REMAINS.fullmatch(model.writers[tensor].op),
    ):
        ends = list(filter(test, ends)) or ends
    # Without labels, nothing tells the loss from the prediction.
    return Candidates(ends, not trains or (len(ends) == 1 and bool(labels)))


def _without(graph: Graph, nodes: list[SourceNode]) -> Graph:
    """Leaves out `nodes` and all that follows from them, short of the next input."""
    gone = graph.after((tensor for node in nodes for tensor in node.outputs), KINDS["feeders"])
    return Graph([node for node in graph.nodes if node.outputs[0] not in gone]) if gone else graph


def _labels(graph: Graph, inputs: set[str]) -> list[str]:
    """The inputs that never meet a weight, flags and rates aside."""
    weights = {node.name for node in graph.nodes if node.op == "Variable"}
    layers = [
        node
        for node in graph.nodes
        if not _OPTIMIZERS.fullmatch(node.op) and any(graph.origin(t, _CARRY_WEIGHTS) in weights for t in node.inputs)
    ]
    features = {tensor for node in graph.before(node.outputs[0] for node in layers) for tensor in node.inputs}
    return [
        tensor
        for tensor in inputs & graph.writers.keys() - features
        if (declared := graph.writers[tensor].attributes).get("shape") != () and declared.get("dtype") != "bool"
    ]
