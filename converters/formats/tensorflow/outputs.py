"""Finds the results of a graph that declares none."""

import re
from collections.abc import Callable, Iterator
from typing import NamedTuple

from ...graph.source import SourceNode
from .declared import declared_shape, declared_type
from .flags import STORED, is_switch, rate_source
from .graph import FunctionNode, Graph, split_name
from .patterns import dropout_of
from .predictions import last_layers, predictions, totals
from .schema import KINDS

_OPTIMIZERS = re.compile(r"(Resource)?(Sparse)?Apply[A-Z]\w*")
_BOOKKEEPING = re.compile(
    r"\w*(Save|Restore|Initialize|Queue|Iterator|Dataset|Reader)\w*|ShardedFile\w+|MergeV2Checkpoints|NoOp|Assert"
    r"|DisableCopyOnRead|LookupTableImportV2"
)
_CHORES = re.compile("|".join([_OPTIMIZERS.pattern, _BOOKKEEPING.pattern, *sorted(KINDS["updates"])]))
_OBSERVERS = re.compile(r"\w*Summary\w*|PrintV2")
# TensorFlow builds these out of plain ops, and marks them by their scopes alone.
_LOSSES = re.compile(r"(^|/)\w*(cross_entropy|CrossEntropy|logistic_loss)\w*/")
_GRADIENTS = re.compile(r"(^|/)(gradients|gradient_tape)(_\d+)?/")
_MOST_HEADS = 16
_MERGES = ("Merge", "RefMerge")
_LOOP_REMAINS = re.compile(r"Exit|TensorArraySizeV\d|TensorListReserve")
_MEASURES = ("Shape", "ShapeN", "Size", "Rank")
_CARRY_WEIGHTS = KINDS["identities"] | KINDS["switches"] | {"Enter", "RefEnter", "Transpose", "Reshape", "Cast"}


class Candidates(NamedTuple):
    """The tensors that may be a graph's outputs."""

    tensors: list[str]
    certain: bool


def find_outputs(graph: Graph, cuts: set[str], has_rank: Callable[[str], bool] = lambda _: True) -> Candidates:
    """Returns the last tensors that follow from the inputs and `cuts`, once training is left out."""
    read, weights = {split_name(tensor)[0] for tensor in graph.readers}, _trained_weights(graph)
    starts = KINDS["placeholders"] | KINDS["feeders"] | {"PlaceholderWithDefault"}
    inputs = cuts | {tensor for node in graph.nodes if node.op in starts for tensor in node.outputs}
    data = inputs - {node.name for node in graph.nodes if node.op in starts and is_switch(graph, node.name)} or inputs

    # What only an observer, a gradient or a loss reads may be a result. What a saver or an assertion reads is none.
    graph = _without(graph, _matching(graph, _OBSERVERS))
    if not weights:
        model = _without_chores(graph)
        return Candidates(_ends(graph, model, inputs, cuts, model.after(data)), True)
    forward = _without(graph, [node for node in graph.nodes if _GRADIENTS.search(node.name)])
    network = set(forward.before(_layers(forward, weights)))
    graph = _without(forward, [node for node in forward.nodes if _LOSSES.search(node.name) and node not in network])
    labels = [tensor for tensor in _labels(graph, inputs, weights) if tensor in forward.readers]
    graph = _without(graph, [reader for tensor in labels for reader in graph.readers.get(tensor, ())])
    fetched = {tensor for tensor in graph.writers if split_name(tensor)[0] not in read}
    summed = totals(graph, data)
    varying = graph.after(data, _MEASURES)
    learned = varying & graph.after(weights, _MEASURES)
    if labels and summed - fetched:
        graph = _without_totals(graph, forward, summed - fetched, learned)

    model = _without_chores(graph)
    ends = _ends(graph, model, inputs, cuts, varying)
    ends = _without_noisy_copies(model, [tensor for tensor in ends if tensor in learned] or ends, weights)
    layers = [tensor for tensor in _layers(model, weights) if tensor in learned]
    ends = predictions(model, ends, fetched, learned, layers, has_rank)
    # Without labels, nothing tells for sure where the loss begins. What weighs its terms is no label.
    if not labels or (len(ends) > 1 and summed.issuperset(ends)):
        ends = [tensor for end in ends for tensor in (end in summed and last_layers(model, layers, end)) or [end]]
        return Candidates(list(dict.fromkeys(ends)), False)
    if len(ends) > _MOST_HEADS:
        return Candidates(ends, False)
    # Results that share no weight are of several networks.
    shared = weights.intersection(*(_names_before(model, [tensor]) for tensor in ends))
    return Candidates(ends, bool(shared) or len(ends) == 1)


def _ends(graph: Graph, model: Graph, inputs: set[str], cuts: set[str], varying: set[str]) -> list[str]:
    """Returns the tensors of `model` that nothing in `graph` reads, less what building it left lying around."""
    ends = [tensor for tensor in _unread(graph) if tensor in model.writers and tensor not in inputs]
    guards, behind_cuts = {tensor for node in graph.nodes for tensor in node.guards}, model.after(cuts)
    tests: list[Callable[[str], bool]] = [
        lambda tensor: tensor in varying,
        lambda tensor: tensor in behind_cuts,
        lambda tensor: inputs.isdisjoint(model.copies(tensor)),
        lambda tensor: tensor not in guards,
        lambda tensor: not tensor.endswith("/pred_id"),
        lambda tensor: not _LOOP_REMAINS.fullmatch(model.writers[tensor].op),
        lambda tensor: not _is_spare_result(model, tensor),
    ]
    for test in tests:  # each narrows the choice, unless it would leave nothing
        ends = list(filter(test, ends)) or ends
    return ends


def _without_chores(graph: Graph) -> Graph:
    return _without(graph, [node for node in _matching(graph, _CHORES) if node.op not in KINDS["feeders"]])


def _without_totals(graph: Graph, forward: Graph, summed: set[str], learned: set[str]) -> Graph:
    """Leaves out what leads only to a penalty or a statistic, which would hide the prediction that it reads.

    `forward` still has the nodes that compare predictions with labels. If they read only totals, those are predictions.
    """
    read = {split_name(tensor)[0] for tensor in graph.readers}
    ends = [tensor for node in graph.nodes if node.name not in read for tensor in node.outputs]
    compared = [tensor for node in forward.nodes if node.outputs[0] not in graph.writers for tensor in node.inputs]
    kept = graph.before(tensor for tensor in (*ends, *compared) if tensor not in summed)
    return Graph(kept) if any(tensor in learned and tensor not in summed for tensor in compared) else graph


def _without_noisy_copies(graph: Graph, ends: list[str], weights: set[str]) -> list[str]:
    """Leaves out an end behind a fixed dropout if the same weights also lead to ends without one."""
    noisy = graph.after(_fixed_dropouts(graph), _MERGES)
    missed = weights - _names_before(graph, [tensor for tensor in ends if tensor not in noisy])
    return [tensor for tensor in ends if tensor not in noisy or missed & _names_before(graph, [tensor])] or ends


def _names_before(graph: Graph, tensors: list[str]) -> set[str]:
    return {node.name for node in graph.before(tensors)}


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


def _without(graph: Graph, nodes: list[SourceNode]) -> Graph:
    """Leaves out `nodes` and all that follows from them, short of the next input."""
    gone = graph.after((tensor for node in nodes for tensor in node.outputs), KINDS["feeders"])
    return Graph([node for node in graph.nodes if node.outputs[0] not in gone]) if gone else graph


def _layers(graph: Graph, weights: set[str]) -> list[str]:
    """Returns the first result of each node that reads one of `weights`."""
    return [
        node.outputs[0]
        for node in graph.nodes
        if not _OPTIMIZERS.fullmatch(node.op) and any(graph.origin(t, _CARRY_WEIGHTS) in weights for t in node.inputs)
    ]


def _labels(graph: Graph, inputs: set[str], trained: set[str]) -> list[str]:
    """The inputs that never meet a weight, flags and rates aside. A kernel that is left frozen is a weight too."""
    fed = graph.after(tensor for tensor in inputs if declared_type(graph, tensor))  # not the name of a checkpoint
    counters = {node.inputs[0] for node in graph.nodes if node.op in KINDS["updates"] and node.name in fed}
    kernels = {
        node.name for node in graph.nodes if node.op == "Variable" and len(declared_shape(graph, node.name) or ()) > 1
    }
    features = {tensor for node in graph.before(_layers(graph, trained | kernels - counters)) for tensor in node.inputs}
    return [
        tensor
        for tensor in inputs & graph.writers.keys() - features
        if (declared := graph.writers[tensor].attributes).get("shape") != () and declared.get("dtype") != "bool"
    ]
