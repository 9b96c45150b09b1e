"""Reads ONNX of any opset into the neutral one."""

from collections.abc import Mapping
from dataclasses import replace

import onnx

from ..arrays import LazyArray
from ..errors import InputError, UnsupportedError, suggestion
from ..graph import Builder, Model
from ..graph.lowering import lower
from ..graph.source import pinned
from ..interface import Interface, Port, Source, open_dims
from ..options import Options
from . import ops, pooling  # noqa: F401  (they register their lowerings)
from .file import OnnxFile, opset_of
from .nodes import Body, body_of, port_of
from .registry import lowerings_at
from .upgrade import OLDEST_OPSET, upgrade


def read(source: Source, options: Options, weights: Mapping[str, LazyArray] | None = None) -> Model:
    """`weights` replace the file's constants of the same names."""
    file, graph = read_nodes(source)
    interface = _interface(graph, file.proto, options)
    interface.inputs = [port for port in interface.inputs if port.name not in (weights or ())]
    constants = {name: value for name, value in graph.constants.items() if name not in options.inputs}
    model = lower(graph.nodes, interface, lowerings_at(opset_of(file.proto)), {**constants, **(weights or {})})
    if file.proto.producer_name == "modelport" and not options.outputs:
        _restore_unread_inputs(model, interface.inputs, graph)
    if file.opset < OLDEST_OPSET:
        model.notes.append(f"Opset {file.opset} is too old for ONNX Runtime: it was upgraded first, for parity too.")
    return model


def read_nodes(source: Source) -> tuple[OnnxFile, Body]:
    file = OnnxFile(source.paths[0])
    if file.opset < OLDEST_OPSET:
        upgrade(file.proto)
    elif file.opset > onnx.defs.onnx_opset_version():
        raise UnsupportedError(f"opset {file.opset} is newer than this onnx package knows. Run: pip install -U onnx")
    if file.proto.functions:
        from onnx.inliner import inline_local_functions

        file.proto = inline_local_functions(file.proto)
    return file, body_of(file.proto.graph, file)


def _restore_unread_inputs(model: Model, ports: list[Port], graph: Body) -> None:
    """We keep an input that nothing reads only where the source needs it, such as for its shape."""
    read = {name for node in graph.nodes for name in node.inputs}
    for port in ports:
        if port.dtype is not None and port.name not in read and port.name not in model.inputs:
            Builder(model).input(port.name, port.dtype, port.dims)
            model.interface.inputs.append(port)


def _interface(graph: Body, proto: onnx.ModelProto, options: Options) -> Interface:
    # Old files list their weights among the inputs.
    ports = {port.name: port for port in graph.inputs if port.name not in graph.constants}
    tensors = {*ports, *graph.constants, *(name for node in graph.nodes for name in node.outputs)}

    def find(name: str) -> str:
        for spelling in (name, name.removesuffix(":0")):
            if spelling in tensors:
                return spelling
        raise InputError(f"no tensor is named {name!r}.{suggestion(name, sorted(tensors))}")

    shapes = {find(name): shape for name, shape in options.inputs.items()}
    values = {find(name): value for name, value in options.set.items()}
    known = ports if {*shapes, *values} <= ports.keys() else _inner_ports(graph, proto) | ports
    for name, shape in shapes.items():
        port = known.get(name, Port(name, name))
        if shape is not None and port.dims is not None and len(shape) != len(port.dims):
            raise InputError(f"--inputs gives {name!r} {len(shape)} axes, but it has {len(port.dims)}.")
        ports[name] = port if shape is None else replace(port, dims=open_dims(name, shape))
    pins = {name: pinned(name, value, known.get(name, Port(name, name)).dtype) for name, value in values.items()}
    outputs = [Port(name, name) for name in dict.fromkeys(map(find, options.outputs or graph.outputs))]
    if not outputs:
        raise InputError("the file declares no output. Name some with --outputs.")
    return Interface([port for name, port in ports.items() if name not in pins], outputs, pins)


def _inner_ports(graph: Body, proto: onnx.ModelProto) -> dict[str, Port]:
    """The types and shapes of the tensors at which the graph may be cut."""
    inferred = onnx.shape_inference.infer_shapes(proto, data_prop=True).graph
    weights = {name: Port(name, name, value.dtype, value.shape) for name, value in graph.constants.items()}
    return weights | {declared.name: port_of(declared) for declared in (*inferred.value_info, *inferred.output)}
