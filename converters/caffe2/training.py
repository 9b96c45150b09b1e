"""Finds the inference net inside a net that may also load data, train and log."""

import re
from dataclasses import dataclass, replace

from ..graph.source import SourceNode
from ..tables import table
from .operands import has_weights
from .schema import Program
from .spelling import respelled

_TRAINING, _ONE_RESULT = table("caffe2")["training"], frozenset(table("caffe2")["one_result"])
_LATER_REPLICA = re.compile(r"[cg]pu_[1-9]\d*/")


@dataclass
class ForwardPass:
    nodes: list[SourceNode]
    loaded: list[str]
    """The tensors that data operators gave."""
    results: list[str]
    """What the net is for, unless the user says otherwise."""
    notes: list[str]


def forward_pass(program: Program) -> ForwardPass:
    assert program.net is not None
    operators = list(map(respelled, program.blobs.nodes))
    backward = program.net.gradients | {index for index, node in enumerate(operators) if _is_gradient(node.op)}
    dropped_types = {*_TRAINING["dropped"], *(_TRAINING["distances"] if backward else ())}

    nodes, loaders, gone = [], [], set[str]()
    for index, node in enumerate(operators):
        if node.op in _TRAINING["data"]:
            loaders.append(node)
        elif index in backward or node.op in dropped_types or not gone.isdisjoint(node.inputs):
            gone.update(node.outputs)
        else:
            nodes.append(replace(node, inputs=node.inputs[: _TRAINING["inputs"].get(node.op)]))
            gone.update(node.outputs[1:] if node.op == "SoftmaxWithLoss" else ())

    loaded = [name for node in loaders for name in node.outputs]
    bookkeeping = {name for node in nodes if node.op in _ONE_RESULT for name in node.outputs[1:]}
    declared = [program.blobs.last(blob) for blob in program.net.outputs if blob in program.blobs.versions]
    results = [name for name in declared if name not in gone and name not in bookkeeping and name not in loaded]
    is_training = len(nodes) < len(operators) or any(node.op == "SoftmaxWithLoss" for node in nodes)
    if backward or not results:
        results = [name for name in _ends(nodes, is_training) if name not in bookkeeping]
    return ForwardPass(nodes, loaded, results, _notes(len(operators) - len(nodes), nodes, loaders))


def _is_gradient(op: str) -> bool:
    return op.endswith(("Gradient", "Grad")) and op != "StopGradient"


def _ends(nodes: list[SourceNode], is_training: bool) -> list[str]:
    """The results that nothing reads. Training also leaves labels unread, and a copy of the net for each device."""
    read = {name for node in nodes for name in node.inputs}
    ends = [name for node in nodes if node.inputs for name in node.outputs if name not in read]
    if not is_training:
        return ends
    learned = set[str]()
    for node in nodes:
        if has_weights(node) or not learned.isdisjoint(node.inputs):
            learned.update(node.outputs)
    ends = [name for name in ends if name in learned] or ends
    return [name for name in ends if not _LATER_REPLICA.match(name)] or ends


def _notes(dropped: int, nodes: list[SourceNode], loaders: list[SourceNode]) -> list[str]:
    notes = [f"Left out {dropped} operators that load data, train or log."] if dropped else []
    if any(node.op in ("SpatialBN", "Dropout") and not node.attributes.get("is_test") for node in nodes):
        notes.append("SpatialBN and Dropout take their test form.")
    if any(node.op in ("ImageInput", "VideoInput") for node in loaders):
        notes.append("The data operator's cropping, mean and std are not applied; --mean and --scale can add them.")
    return notes
