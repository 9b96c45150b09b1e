"""Finds the inference net inside a net that may also load data, train and log."""

import re
from dataclasses import dataclass, replace
from itertools import chain

from ...core.tables import table
from ...graph.source import SourceNode, unread, upstream
from .normalize_args import normalized
from .operands import has_weights
from .schema import Program

_TRAINING, _ONE_RESULT = table("caffe2")["training"], frozenset(table("caffe2")["one_result"])
_LATER_REPLICA = re.compile(r"[cg]pu_[1-9]\d*/")


@dataclass
class ForwardPass:
    """The operators that compute a net's predictions."""

    nodes: list[SourceNode]
    loaded: list[str]
    """The tensors that data operators gave."""
    results: list[str]
    """What the net is for, unless the user says otherwise."""
    notes: list[str]


def forward_pass(program: Program) -> ForwardPass:
    """Returns the net without its data operators, gradients, updates and logging."""
    assert program.net is not None
    operators = [_at_inference(normalized(node)) for node in program.blobs.nodes]
    backward = program.net.gradients | {index for index, node in enumerate(operators) if _is_gradient(node)}
    dropped_types = {*_TRAINING["dropped"], *(_TRAINING["distances"] if backward else ())}

    nodes, loaders, gone = [], [], set[str]()
    for index, node in enumerate(operators):
        if node.op in _TRAINING["data"]:
            loaders.append(node)
        elif index in backward or node.op in dropped_types or not gone.isdisjoint(node.inputs):
            gone.update(node.outputs)
        else:
            nodes.append(node)
            gone.update(node.outputs[1:] if node.op == "SoftmaxWithLoss" else ())

    loaded = [name for node in loaders for name in node.outputs]
    bookkeeping = {name for node in nodes if node.op in _ONE_RESULT for name in node.outputs[1:]}
    declared = [program.blobs.last(blob) for blob in program.net.outputs if blob in program.blobs.versions]
    no_results = {*gone, *bookkeeping, *loaded}
    results = [name for name in declared if name not in no_results]
    if backward or not results:
        predicting = _without_labels(nodes, program) if backward else nodes
        results = [name for name in unread([node for node in predicting if node.inputs]) if name not in no_results]
        if len(nodes) < len(operators) or any(node.op == "SoftmaxWithLoss" for node in nodes):
            results = _predictions(results, _probabilities(operators), predicting) or results
    return ForwardPass(nodes, loaded, results, _notes(len(operators) - len(nodes), nodes, loaders))


def _at_inference(node: SourceNode) -> SourceNode:
    return replace(node, inputs=node.inputs[: _TRAINING["inputs"].get(node.op)])


def _is_gradient(node: SourceNode) -> bool:
    """The fill that starts a backward pass is known only by the name that Caffe2 gives it."""
    if node.op == "ConstantFill":
        return node.name.endswith("_autogen_grad")
    return node.op.endswith(("Gradient", "Grad")) and node.op != "StopGradient"


def _without_labels(nodes: list[SourceNode], program: Program) -> list[SourceNode]:
    """A loss or a metric may be spelled in plain arithmetic. It reads a label: an input that reaches no weight."""
    saved = {*program.stored, *(name for node in program.setup for name in node.outputs)}
    weighted = [node for node in nodes if has_weights(node) or not saved.isdisjoint(node.inputs)]
    body = upstream(nodes, [name for node in weighted for name in node.outputs])
    available, kept = {name for node in body for name in node.inputs}, []
    for node in nodes:
        if available.issuperset(node.inputs):
            available.update(node.outputs)
            kept.append(node)
    return kept if weighted else nodes


def _probabilities(operators: list[SourceNode]) -> list[str]:
    """What a cross-entropy scores is a result. Whatever is computed from it is a metric."""
    scored = [node.inputs[:1] for node in operators if node.op in ("CrossEntropy", "LabelCrossEntropy")]
    fused = [node.outputs[:1] for node in operators if node.op == "SoftmaxWithLoss"]
    return list(chain(*scored, *fused))


def _predictions(ends: list[str], probabilities: list[str], nodes: list[SourceNode]) -> list[str]:
    """Training also leaves labels and statistics unread, and a copy of the net for each device."""
    learned = set[str]()
    for node in nodes:
        if has_weights(node) or any(name in learned and name not in probabilities for name in node.inputs):
            learned.update(node.outputs[:1] if node.op in _ONE_RESULT else node.outputs)
    ends = [name for name in dict.fromkeys([*ends, *probabilities]) if name in learned]
    return [name for name in ends if not _LATER_REPLICA.match(name)] or ends


def _notes(dropped: int, nodes: list[SourceNode], loaders: list[SourceNode]) -> list[str]:
    notes = [f"Left out {dropped} operators that load data, train or log."] if dropped else []
    if any(node.op in ("SpatialBN", "Dropout") and not node.attributes.get("is_test") for node in nodes):
        notes.append("SpatialBN and Dropout take their test form.")
    if any(node.op in ("ImageInput", "VideoInput") for node in loaders):
        notes.append("The data operator's cropping, mean and std are not applied; --mean and --scale can add them.")
    return notes
