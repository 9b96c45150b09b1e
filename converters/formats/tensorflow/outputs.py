"""Finds the results of a graph that declares none."""

import re
from collections.abc import Callable, Collection, Iterator
from typing import NamedTuple

from ...graph.source import SourceNode
from .flags import STORED, is_switch, rate_source
from .graph import FunctionNode, Graph, split_name
from .patterns import dropout_of
from .schema import KINDS

_OPTIMIZERS = re.compile(r"(Resource)?(Sparse)?Apply[A-Z]\w*")
_BOOKKEEPING = re.compile(
    r"\w*(Save|Restore|Initialize|Queue|Iterator|Dataset|Reader)\w*|ShardedFile\w+|MergeV2Checkpoints|NoOp|Assert"
    r"|DisableCopyOnRead|LookupTableImportV2"
)
_CHORES = re.compile("|".join([_OPTIMIZERS.pattern, _BOOKKEEPING.pattern, *sorted(KINDS["updates"])]))
_OBSERVERS = re.compile(r"\w*Summary\w*|PrintV2")
_TRAINING_SCOPES = re.compile(r"(^|/)(gradients(_\d+)?|\w*(cross_entropy|CrossEntropy|logistic_loss)\w*)/")
_GRADIENTS = re.compile(r"(^|/)gradients(_\d+)?/")
_MOST_HEADS = 16
_MERGES = ("Merge", "RefMerge")
_LOOP_REMAINS = re.compile(r"Exit|TensorArraySizeV\d|TensorListReserve")
_MEASURES = ("Shape", "ShapeN", "Size", "Rank")
_BEFORE_A_LOSS = ("Log", "Add", "AddV2", "ClipByValue", "Minimum", "Maximum", "RealDiv", "Reshape", "Squeeze", "ArgMax")
_CARRY_WEIGHTS = KINDS["identities"] | KINDS["switches"] | {"Enter", "RefEnter", "Transpose", "Reshape", "Cast"}


class Candidates(NamedTuple):
    """The tensors that may be a graph's outputs."""

    tensors: list[str]
    certain: bool


def find_outputs(graph: Graph, cuts: set[str], has_rank: Callable[[str], bool] = lambda _: True) -> Candidates:
    """Returns the last tensors that follow from the inputs and `cuts`, once training is left out."""
    whole, weights = graph, _trained_weights(graph)
    starts = KINDS["placeholders"] | KINDS["feeders"] | {"PlaceholderWithDefault"}
    inputs = cuts | {tensor for node in graph.nodes if node.op in starts for tensor in node.outputs}
    data = inputs - {node.name for node in graph.nodes if node.op in starts and is_switch(graph, node.name)}

    # What only an observer, a gradient or a loss reads may be a result. What a saver or an assertion reads is none.
    graph = _without(graph, _matching(graph, _OBSERVERS))
    if weights:
        graph = _without(graph, [node for node in graph.nodes if _TRAINING_SCOPES.search(node.name)])
    labels = _labels(graph, inputs, weights) if weights else []
    graph = _without(graph, [reader for tensor in labels for reader in graph.readers.get(tensor, ())])
    model = _without(graph, [node for node in _matching(graph, _CHORES) if node.op not in KINDS["feeders"]])

    ends = [tensor for tensor in _unread(graph) if tensor in model.writers and tensor not in inputs]
    guards = {tensor for node in graph.nodes for tensor in node.guards}
    varying, behind_cuts = model.after(data or inputs, _MEASURES if weights else ()), model.after(cuts)
    tests: list[Callable[[str], bool]] = [
        lambda tensor: tensor in varying,
        lambda tensor: tensor in behind_cuts,
        lambda tensor: inputs.isdisjoint(model.copies(tensor)),
        lambda tensor: tensor not in guards,
        lambda tensor: not tensor.endswith("/pred_id"),
        lambda tensor: not _LOOP_REMAINS.fullmatch(model.writers[tensor].op),
        lambda tensor: not _is_spare_result(model, tensor),
    ]
    if weights:
        learned, noisy = model.after(weights, _MEASURES), model.after(_fixed_dropouts(model), _MERGES)
        tests += [lambda tensor: tensor in learned, lambda tensor: tensor not in noisy]
    for test in tests:  # each narrows the choice, unless it would leave nothing
        ends = list(filter(test, ends)) or ends
    if not weights:
        return Candidates(ends, True)
    ends = _predictions(model, ends, whole.readers, has_rank)
    if not labels or len(ends) > _MOST_HEADS:  # without labels, nothing tells the loss from the prediction
        return Candidates(ends, False)
    # Results that share no weight are of several networks.
    shared = weights.intersection(*({node.name for node in model.before([tensor])} for tensor in ends))
    return Candidates(ends, bool(shared) or len(ends) == 1)


def _trained_weights(graph: Graph) -> set[str]:
    """Returns the variables that an optimizer changes. That of Keras does so with plain assignments."""
    steps = _matching(graph, _OPTIMIZERS)
    if not steps and (updates := [node for node in graph.nodes if node.op in KINDS["updates"]]):
        gradients = graph.after(node.name for node in graph.nodes if _GRADIENTS.search(node.name))
        steps = [node for node in updates if node.name in gradients]
    return {graph.origin(tensor, _CARRY_WEIGHTS) for node in steps for tensor in node.inputs[:1]}


def _fixed_dropouts(graph: Graph) -> Iterator[str]:
    """Yields the results of the dropouts whose rate is a constant that drops something."""
    for node in graph.nodes:
        if (dropout := dropout_of(graph, node)) is None:
            continue
        for rate, off in rate_source(graph, dropout, STORED).items():
            if (value := graph.stored(rate)) and (value.numpy() != off).any():
                yield node.name


def _is_spare_result(graph: Graph, tensor: str) -> bool:
    """TensorFlow 2 copies every result of a While, its counter and what it captures too, inside the loop's scope."""
    scope = split_name(copy.inputs[0])[0] + "/" if (copy := graph.writer(tensor, "Identity")) else None
    return scope is not None and f"{scope}#test" in graph.writers and tensor.startswith(scope)


def _matching(graph: Graph, pattern: re.Pattern[str]) -> list[SourceNode]:
    ops = set(filter(pattern.fullmatch, {node.op for node in graph.nodes}))
    return [node for node in graph.nodes if node.op in ops]


def _unread(graph: Graph) -> list[str]:
    """Only those at the top level: functions, branches and loops leave many tensors unread."""
    inner = graph.inside_branches()
    read = {split_name(tensor)[0] for tensor in graph.readers}
    return [
        tensor
        for node in graph.nodes
        if not isinstance(node, FunctionNode) and node.name not in read
        for tensor in (node.outputs[:1] if node.op.startswith(("FusedBatchNorm", "Merge")) else node.outputs)
        if tensor not in inner
    ]


def _predictions(graph: Graph, ends: list[str], read: Collection[str], has_rank: Callable[[str], bool]) -> list[str]:
    """Takes back the first steps of a loss or a metric, which come before it meets the labels.

    An end that training did not `read` was made to be fetched, and stays.
    """

    def prediction(tensor: str) -> str:
        if decoder := graph.writer(graph.origin(tensor, ("Cast",)), *KINDS["ctc_decoders"]):
            return next(iter(decoder.inputs), tensor)
        squeeze = graph.writer(tensor, "Squeeze")
        if squeeze and not squeeze.attributes.get("squeeze_dims") and not has_rank(tensor):
            return squeeze.inputs[0]
        if len(ends) > 1 or graph.writer(tensor, "Log"):
            for start in graph.copies(tensor, _BEFORE_A_LOSS):
                if graph.writer(start, "Softmax", "Sigmoid") or (start != tensor and start in ends):
                    return start
        return tensor

    read = {split_name(tensor)[0] for tensor in read}
    return list(dict.fromkeys(prediction(end) if split_name(end)[0] in read else end for end in ends))


def _without(graph: Graph, nodes: list[SourceNode]) -> Graph:
    """Leaves out `nodes` and all that follows from them, short of the next input."""
    gone = graph.after((tensor for node in nodes for tensor in node.outputs), KINDS["feeders"])
    return Graph([node for node in graph.nodes if node.outputs[0] not in gone]) if gone else graph


def _labels(graph: Graph, inputs: set[str], weights: set[str]) -> list[str]:
    """The inputs that never meet a weight, flags and rates aside."""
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
