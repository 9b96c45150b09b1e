"""The weights of an ONNX file."""

import re
from collections import Counter
from collections.abc import Sequence
from typing import cast

import numpy as np

from ...core.arrays import LazyArray
from ...core.errors import InputError, UnsupportedError, listed
from ...core.options import ReadOptions
from ...core.signature import Source
from ...graph.parameters import Stored, WeightRules, dense_use, find_weights, listed_use
from ...graph.source import SourceNode, upstream
from ...graph.values import Ints, is_static
from ...weights import Weights
from ...weights.gates import gate_order
from ...weights.uses import Use
from ..base import Slots
from .file import OnnxFile
from .nodes import Body
from .reader import read_nodes

_RECURRENT = {1: ("input", "ROI"), 2: ("recurrent", "ROI"), 3: ("bias", "R(BO)")}
# PyTorch names a module's parameters by their paths. The constants that its exporters add get numbers.
_ATTRIBUTE_PATH = re.compile(r"(?!val_\d+$)(\w+\.)*[A-Za-z]\w*")
_USUAL_PARAMETER = re.compile(r"\.(weight|bias)\w*$")


def read_weights(source: Source, options: ReadOptions) -> Weights:
    """Returns the weights of the chosen part of the graph, with their roles."""
    return weights_of(*read_nodes(source), options)


def slots(source: Source, options: ReadOptions) -> Slots:
    """Returns the weights that a transplant may replace."""
    file, graph = read_nodes(source)
    weights = weights_of(file, graph, options)
    written_out = graph.constants.keys() - _initializers(file)  # as Constant nodes
    blanks = {name for name in weights if name in written_out and _is_blank(weights[name].tensor)}
    if not any(weight.role for name, weight in weights.items() if name not in blanks):
        weights = _declared_only(graph)
    lone = {name for name, weight in weights.items() if weight.role is None and weight.tensor.size == 1}
    # Beside real parameters, zeros and ones are the exporter's own: an initial state, or a scale that does nothing.
    optional = (lone - _module_parameters(file, graph)) | (blanks if weights.keys() - written_out else set())

    outer = graph.tensors
    if inner := [name for name, weight in weights.items() if name not in outer and weight.tensor.size > 1]:
        raise UnsupportedError(
            f"{listed(inner)} lie inside a loop or a branch, where they cannot be replaced. "
            "Make them initializers of the main graph."
        )
    replaceable = weights.with_items((name, weight) for name, weight in weights.items() if name in outer)
    return Slots(replaceable, frozenset(optional), file.proto.producer_name)


def weights_of(file: OnnxFile, graph: Body, options: ReadOptions) -> Weights:
    """Like `read_weights`, for a file that is open already."""
    outputs = options.outputs or graph.outputs
    nodes = upstream(graph.nodes, outputs, {*options.inputs, *options.set})
    if unknown := set(outputs) - {name for node in nodes for name in node.outputs} - {*graph.constants, *graph.outputs}:
        raise InputError(f"no tensor is named {listed(sorted(unknown))}.")
    nodes, constants = _with_bodies(nodes, graph.constants)
    stored = _stored(nodes, constants)
    for name in _module_parameters(file, graph) & {name for node in nodes for name in node.inputs}:
        stored[name] = Stored(name, constants[name], is_variable=True)
    return find_weights(nodes, stored, _ONNX)


def _initializers(file: OnnxFile) -> set[str]:
    return {tensor.name for tensor in file.proto.graph.initializer}


def _module_parameters(file: OnnxFile, graph: Body) -> set[str]:
    """These are weights even if they are lone numbers, such as a learned temperature."""
    names = _initializers(file) if file.proto.producer_name == "pytorch" else ()
    return {name for name in names if _ATTRIBUTE_PATH.fullmatch(name) and graph.constants[name].dtype.kind == "f"}


def _is_blank(tensor: LazyArray) -> bool:
    return any((tensor.numpy() == number).all() for number in (0, 1))


def _declared_only(graph: Body) -> Weights:
    """A file that was exported without its parameters lists them as inputs, after the real ones."""
    multiplied = {node.inputs[0] for node in graph.nodes if node.op in ("Gemm", "MatMul")}
    placeholders = {
        spec.name: LazyArray.of(np.broadcast_to(np.zeros((), spec.dtype), cast(Ints, spec.dims)))
        for spec in graph.inputs[1:]
        if is_static(spec.dims) and spec.name not in multiplied
    }
    nodes = upstream(graph.nodes, graph.outputs)
    found = find_weights(nodes, _stored(nodes, placeholders | graph.constants), _ONNX)
    return found.with_items(
        (name, weight)
        for name, weight in found.items()
        if name not in placeholders or weight.role or _USUAL_PARAMETER.search(name)
    )


def _with_bodies(
    nodes: Sequence[SourceNode], constants: dict[str, LazyArray]
) -> tuple[list[SourceNode], dict[str, LazyArray]]:
    flat, constants = [], dict(constants)
    for node in nodes:
        for body in (value for value in node.attributes.values() if isinstance(value, Body)):
            inner, own = _with_bodies(body.nodes, body.constants)
            if clash := [name for name in own.keys() & constants.keys() if own[name].size > 1]:
                raise InputError(f"two different weights are both named {listed(sorted(clash))}.")
            flat += inner
            constants |= own
        flat.append(node)
    return flat, constants


def _stored(nodes: Sequence[SourceNode], constants: dict[str, LazyArray]) -> dict[str, Stored]:
    """PyTorch stores equal parameters once, and gives the others their names back with an Identity."""
    readers = Counter(name for node in nodes for name in node.inputs)
    copies = {
        node.outputs[0]: constants[node.inputs[0]]
        for node in nodes
        if node.op == "Identity" and node.inputs[0] in constants and readers[node.inputs[0]] > 1
    }
    return {name: Stored(name, array) for name, array in (constants | copies).items()}


def _use(node: SourceNode, index: int, rank: int) -> Use | None:
    match node.op:
        case "Gemm" | "MatMul" | "MatMulInteger" if rank == 2 and index < 2:
            return dense_use(index, bool(node.attributes.get(("transA", "transB")[index])))
        case "Gather" if (index, rank) == (0, 2) and not node.attributes.get("axis"):
            return Use("embedding", "IO")
        case "LSTM" | "GRU" if index in _RECURRENT:
            part, layout = _RECURRENT[index]
            return Use(f"{node.op.lower()}_{part}", layout, gate_order(node.op.lower(), "onnx"))
    return listed_use("onnx", node.op, index, rank, node.attributes.get("group", 1))


def _permutation(node: SourceNode, rank: int) -> Sequence[int] | None:
    return node.attributes.get("perm", range(rank)[::-1]) if node.op == "Transpose" else None


_ONNX = WeightRules(
    "onnx",
    _use,
    _permutation,
    passes={"Identity", "Cast", "QuantizeLinear"},
    reshapes={"Reshape", "Squeeze", "Unsqueeze"},
    dequantizes={"DequantizeLinear"},
    adds={"Add"},
    settings={"Clip", "Dropout", "NonMaxSuppression", "OneHot", "Pad", "Range", "Resize", "Shape", "Upsample"},
)
