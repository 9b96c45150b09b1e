"""Finds the results of a graph that declares none."""

import re
from typing import NamedTuple

from ...graph.source import SourceNode
from .flags import is_switch
from .graph import FunctionNode, Graph, split_name
from .schema import KINDS

_OPTIMIZERS = re.compile(r"(Resource)?(Sparse)?Apply[A-Z]\w*")
_BOOKKEEPING = re.compile(
    r"\w*(Save|Restore|Initialize|Queue|Iterator|Dataset|Reader)\w*|ShardedFile\w+|MergeV2Checkpoints|NoOp|Assert"
    r"|DisableCopyOnRead|LookupTableImportV2"
)
_CHORES = re.compile("|".join([_OPTIMIZERS.pattern, _BOOKKEEPING.pattern, *sorted(KINDS["updates"])]))
_OBSERVERS = re.compile(r"\w*Summary\w*|PrintV2")
_TRAINING_SCOPES = re.compile(r"(^|/)(gradients(_\d+)?|\w*(cross_entropy|CrossEntropy|logistic_loss)\w*)/")
_OUT_OF_BRANCHES = ("Merge", "RefMerge", "Exit", "RefExit")
_LOOP_REMAINS = re.compile(r"Exit|TensorArraySizeV\d")
_MEASURES = ("Shape", "ShapeN", "Size", "Rank")
_BEFORE_A_LOSS = ("Log", "Add", "AddV2", "ClipByValue", "Minimum", "Maximum")
_CARRY_WEIGHTS = KINDS["identities"] | KINDS["switches"] | {"Enter", "Transpose", "Reshape", "Cast"}


class Candidates(NamedTuple):
    """The tensors that may be a graph's outputs."""

    tensors: list[str]
    certain: bool


def find_outputs(graph: Graph, cuts: set[str]) -> Candidates:
    """Returns the last tensors that follow from the inputs and `cuts`, once training is left out."""
    trains = any(map(_OPTIMIZERS.fullmatch, {node.op for node in graph.nodes}))
    starts = KINDS["placeholders"] | KINDS["feeders"] | {"PlaceholderWithDefault"}
    inputs = cuts | {tensor for node in graph.nodes if node.op in starts for tensor in node.outputs}
    data = inputs - {node.name for node in graph.nodes if node.op in starts and is_switch(graph, node.name)}

    # What only an observer, a gradient or a loss reads may be a result. What a saver or an assertion reads is none.
    graph = _without(graph, _matching(graph, _OBSERVERS))
    if trains:
        graph = _without(graph, [node for node in graph.nodes if _TRAINING_SCOPES.search(node.name)])
    labels = _labels(graph, inputs) if trains else []
    graph = _without(graph, [reader for tensor in labels for reader in graph.readers.get(tensor, ())])
    model = _without(graph, [node for node in _matching(graph, _CHORES) if node.op not in KINDS["feeders"]])

    ends = [tensor for tensor in _unread(graph) if tensor in model.writers and tensor not in inputs]
    if trains:
        ends = list(dict.fromkeys(_prediction(model, tensor) for tensor in ends))
    # Each test narrows the choice, unless it would leave nothing.
    guards = {tensor for node in graph.nodes for tensor in node.guards}
    varying, behind_cuts = model.after(data or inputs, _MEASURES if trains else ()), model.after(cuts)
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


def _matching(graph: Graph, pattern: re.Pattern[str]) -> list[SourceNode]:
    ops = set(filter(pattern.fullmatch, {node.op for node in graph.nodes}))
    return [node for node in graph.nodes if node.op in ops]


def _unread(graph: Graph) -> list[str]:
    """Only those at the top level: functions, branches and loops leave many tensors unread."""
    switched = [tensor for node in graph.nodes if node.op in KINDS["switches"] for tensor in node.outputs]
    inner = graph.after(switched, _OUT_OF_BRANCHES)
    read = {split_name(tensor)[0] for tensor in graph.readers}
    return [
        tensor
        for node in graph.nodes
        if not isinstance(node, FunctionNode) and node.name not in read
        for tensor in (node.outputs[:1] if node.op.startswith(("FusedBatchNorm", "Merge")) else node.outputs)
        if tensor not in inner
    ]


def _prediction(graph: Graph, tensor: str) -> str:
    """A cross entropy that is written by hand leaves the logarithm of the prediction behind."""
    start = graph.origin(tensor, _BEFORE_A_LOSS)
    return start if graph.writer(tensor, "Log") and graph.writer(start, "Softmax", "Sigmoid") else tensor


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
