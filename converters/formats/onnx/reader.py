"""Reads ONNX of any opset into the neutral one."""

from collections.abc import Mapping

import onnx

from ...core.arrays import LazyArray
from ...core.errors import InputError, UnsupportedError
from ...core.options import ReadOptions
from ...core.signature import Signature, Source, TensorSpec
from ...graph import Builder, Model
from ...graph.lowering import lower
from ...graph.selection import TensorType, find_in, select
from . import attention, ops, pooling, sampling  # noqa: F401  (they register their lowerings)
from .file import OnnxFile, opset_of
from .nodes import Body, body_of, spec_of
from .registry import lowerings_at
from .upgrade import OLDEST_OPSET, upgrade


def read(source: Source, options: ReadOptions, weights: Mapping[str, LazyArray] | None = None) -> Model:
    """Returns the model as a neutral graph. `weights` replace the file's constants of the same names."""
    return read_file(OnnxFile(source.paths[0]), options, weights)


def read_file(file: OnnxFile, options: ReadOptions, weights: Mapping[str, LazyArray] | None = None) -> Model:
    """Like `read`, for a file that is open already."""
    graph = main_graph(file)
    signature = _signature(graph, file.proto, options)
    signature.inputs = [spec for spec in signature.inputs if spec.name not in (weights or ())]
    constants = {name: value for name, value in graph.constants.items() if name not in options.inputs}
    model = lower(graph.nodes, signature, lowerings_at(opset_of(file.proto)), {**constants, **(weights or {})})
    if file.proto.producer_name == "modelport" and not options.outputs:
        _restore_unread_inputs(model, signature.inputs, graph)
    if file.opset < OLDEST_OPSET:
        model.notes.append(f"Opset {file.opset} is too old for ONNX Runtime: it was upgraded first, for parity too.")
    return model


def read_nodes(source: Source) -> tuple[OnnxFile, Body]:
    """Returns the file and its main graph."""
    file = OnnxFile(source.paths[0])
    return file, main_graph(file)


def main_graph(file: OnnxFile) -> Body:
    """Returns the file's graph, with old opsets upgraded and functions inlined."""
    if file.opset < OLDEST_OPSET:
        upgrade(file.proto)
    elif file.opset > onnx.defs.onnx_opset_version():
        raise UnsupportedError(f"opset {file.opset} is newer than this onnx package knows. Run: pip install -U onnx")
    if file.proto.functions:
        from onnx.inliner import inline_local_functions

        file.proto = inline_local_functions(file.proto)
    return body_of(file.proto.graph, file)


def _restore_unread_inputs(model: Model, specs: list[TensorSpec], graph: Body) -> None:
    """We keep an input that nothing reads only where the source needs it, such as for its shape."""
    read = {name for node in graph.nodes for name in node.inputs}
    for spec in specs:
        if spec.dtype is not None and spec.name not in read and spec.name not in model.inputs:
            Builder(model).input(spec.name, spec.dtype, spec.dims)
            model.signature.inputs.append(spec)


def _signature(graph: Body, proto: onnx.ModelProto, options: ReadOptions) -> Signature:
    find = find_in(graph.tensors)
    selection = select(options, find)
    # Old files list their weights among the inputs.
    own = {spec.name: spec for spec in graph.inputs if spec.name not in graph.constants}
    known = own if selection.cuts <= own.keys() else _inner_specs(graph, proto) | own
    for name, shape in selection.shapes.items():
        if name in known and (dims := known[name].dims) is not None and len(shape) != len(dims):
            raise InputError(f"--inputs gives {name!r} {len(shape)} axes, but it has {len(dims)}.")
    return selection.signature(
        [*own.values(), *selection.inputs],
        selection.outputs or dict.fromkeys(map(find, graph.outputs)),
        lambda tensor: TensorType.of(known[tensor]) if tensor in known else TensorType(),
    )


def _inner_specs(graph: Body, proto: onnx.ModelProto) -> dict[str, TensorSpec]:
    """The types and shapes of the tensors at which the graph may be cut."""
    inferred = onnx.shape_inference.infer_shapes(proto, data_prop=True).graph
    weights = {name: TensorSpec(name, name, value.dtype, value.shape) for name, value in graph.constants.items()}
    return weights | {declared.name: spec_of(declared) for declared in (*inferred.value_info, *inferred.output)}
