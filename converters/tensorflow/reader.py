"""Reads a frozen graph."""

from dataclasses import replace

from ..errors import InputError, suggestion
from ..files import MappedFile
from ..graph import Model
from ..graph.lowering import lower
from ..graph.source import SourceNode, pinned, upstream
from ..interface import Interface, Port, Source, open_dims
from ..options import Options
from ..protobuf.parsing import parse_binary, parse_text
from ..protobuf.schemas import Message
from .ops import lowers
from .schema import MESSAGES, PAYLOADS, attribute_of


def read(source: Source, options: Options) -> Model:
    ((path, kind),) = source.files
    file = MappedFile(path) if kind == "graphdef" else None
    if file:
        graph = parse_binary(file, MESSAGES["GraphDef"], "TensorFlow graph", PAYLOADS)
    else:
        graph = parse_text(path, MESSAGES["GraphDef"], "TensorFlow graph", skip_unknown=True)
    nodes = _nodes(graph, file)
    model = lower(nodes, _interface(nodes, options), lowers)
    model.usual_layout = "NHWC"
    return model


def _nodes(graph: Message, file: MappedFile | None) -> list[SourceNode]:
    nodes = {}
    for node in graph.node:
        inputs = [name.removesuffix(":0") for name in node.input if not name.startswith("^")]
        attributes = {key: attribute_of(value, file) for key, value in node.attr.items() if not key.startswith("_")}
        nodes[node.name] = SourceNode(node.name, node.op, inputs, [node.name], attributes)
    return list(nodes.values())


def _interface(nodes: list[SourceNode], options: Options) -> Interface:
    by_name = {node.name: node for node in nodes}

    def find(name: str) -> SourceNode:
        if (node := by_name.get(name.removesuffix(":0"))) is None:
            raise InputError(f"no tensor is named {name!r}.{suggestion(name, by_name)}")
        return node

    read = {name for node in nodes for name in node.inputs}
    ends = [node.name for node in nodes if node.name not in read and node.op not in ("NoOp", "Const", "Placeholder")]
    outputs = [find(name).name for name in options.outputs] or ends
    pins = {
        find(name).name: pinned(name, value, find(name).attributes.get("dtype")) for name, value in options.set.items()
    }
    shapes = {find(name).name: shape for name, shape in options.inputs.items()}
    placeholders = [node.name for node in upstream(nodes, outputs, {*shapes, *pins}) if node.op == "Placeholder"]
    inputs = []
    for name in [*shapes, *placeholders]:
        attributes = by_name[name].attributes
        port = Port(name, name, attributes.get("dtype") or attributes.get("T"))
        shape = attributes.get("shape") if shapes.get(name) is None else shapes[name]
        inputs.append(port if shape is None else replace(port, dims=open_dims(name, shape)))
    return Interface(inputs, [Port(name, name) for name in outputs], pins)
