"""Reads ONNX of any opset into the neutral one."""

from collections.abc import Mapping
from dataclasses import replace

import onnx

from ...core.arrays import LazyArray
from ...core.errors import InputError, UnsupportedError, suggestion
from ...core.options import ReadOptions
from ...core.signature import Signature, Source, TensorSpec, open_dims
from ...graph import Builder, Model
from ...graph.lowering import lower
from ...graph.source import fixed_input
from . import ops, pooling  # noqa: F401  (they register their lowerings)
from .file import OnnxFile, opset_of
from .nodes import Body, body_of, spec_of
from .registry import lowerings_at
from .upgrade import OLDEST_OPSET, upgrade


def read(source: Source, options: ReadOptions, weights: Mapping[str, LazyArray] | None = None) -> Model:
    """`weights` replace the file's constants of the same names."""
    file, graph = read_nodes(source)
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
    file = OnnxFile(source.paths[0])
    if file.opset < OLDEST_OPSET:
        upgrade(file.proto)
    elif file.opset > onnx.defs.onnx_opset_version():
        raise UnsupportedError(f"opset {file.opset} is newer than this onnx package knows. Run: pip install -U onnx")
    if file.proto.functions:
        from onnx.inliner import inline_local_functions

        file.proto = inline_local_functions(file.proto)
    return file, body_of(file.proto.graph, file)


def _restore_unread_inputs(model: Model, specs: list[TensorSpec], graph: Body) -> None:
    """We keep an input that nothing reads only where the source needs it, such as for its shape."""
    read = {name for node in graph.nodes for name in node.inputs}
    for spec in specs:
        if spec.dtype is not None and spec.name not in read and spec.name not in model.inputs:
            Builder(model).input(spec.name, spec.dtype, spec.dims)
            model.signature.inputs.append(spec)


def _signature(graph: Body, proto: onnx.ModelProto, options: ReadOptions) -> Signature:
    # Old files list their weights among the inputs.
    specs = {spec.name: spec for spec in graph.inputs if spec.name not in graph.constants}
    tensors = {*specs, *graph.constants, *(name for node in graph.nodes for name in node.outputs)}

    def find(name: str) -> str:
        for spelling in (name, name.removesuffix(":0")):
            if spelling in tensors:
                return spelling
        raise InputError(f"no tensor is named {name!r}.{suggestion(name, sorted(tensors))}")

    shapes = {find(name): shape for name, shape in options.inputs.items()}
    values = {find(name): value for name, value in options.set.items()}
    known = specs if {*shapes, *values} <= specs.keys() else _inner_specs(graph, proto) | specs
    for name, shape in shapes.items():
        spec = known.get(name, TensorSpec(name, name))
        if shape is not None and spec.dims is not None and len(shape) != len(spec.dims):
            raise InputError(f"--inputs gives {name!r} {len(shape)} axes, but it has {len(spec.dims)}.")
        specs[name] = spec if shape is None else replace(spec, dims=open_dims(name, shape))
    fixed_inputs = {
        name: fixed_input(name, value, known.get(name, TensorSpec(name, name)).dtype) for name, value in values.items()
    }
    outputs = [TensorSpec(name, name) for name in dict.fromkeys(map(find, options.outputs or graph.outputs))]
    if not outputs:
        raise InputError("the file declares no output. Name some with --outputs.")
    return Signature([spec for name, spec in specs.items() if name not in fixed_inputs], outputs, fixed_inputs)


def _inner_specs(graph: Body, proto: onnx.ModelProto) -> dict[str, TensorSpec]:
    """The types and shapes of the tensors at which the graph may be cut."""
    inferred = onnx.shape_inference.infer_shapes(proto, data_prop=True).graph
    weights = {name: TensorSpec(name, name, value.dtype, value.shape) for name, value in graph.constants.items()}
    return weights | {declared.name: spec_of(declared) for declared in (*inferred.value_info, *inferred.output)}
