"""An ONNX graph as source nodes with plain attributes."""

from dataclasses import dataclass
from functools import cache
from typing import Any, cast

import numpy as np
import onnx

from ...core.arrays import LazyArray
from ...core.errors import InputError, UnsupportedError
from ...core.signature import TensorSpec
from ...graph.source import SourceNode
from .file import OnnxFile, opset_of

_WIDENINGS = {
    (onnx.AttributeProto.INT, onnx.AttributeProto.FLOAT),
    (onnx.AttributeProto.INTS, onnx.AttributeProto.FLOATS),
}


@dataclass(eq=False)
class Body:
    """A graph: the file's own, the body of a loop, or the branch of an If."""

    nodes: list[SourceNode]
    constants: dict[str, LazyArray]
    inputs: list[TensorSpec]
    outputs: list[str]
    captured: list[str]
    """The tensors that it reads from the graphs around it."""

    @property
    def tensors(self) -> set[str]:
        """The names of its own inputs, constants and results."""
        results = (name for node in self.nodes for name in node.outputs)
        return {*(spec.name for spec in self.inputs), *self.constants, *results}


def body_of(graph: onnx.GraphProto, file: OnnxFile) -> Body:
    """Returns a graph as source nodes, with its Constant tensors among the constants."""
    nodes = [_source_node(node, file) for node in graph.node]
    constants, inputs = file.initializers(graph), list(map(spec_of, graph.input))
    outputs = [output.name for output in graph.output]
    defined = {"", *constants, *(spec.name for spec in inputs)}
    for node in nodes:
        if again := defined.intersection(node.outputs) - {""}:
            raise InputError(f"{node.op} {node.name!r} writes {again.pop()!r}, which has a value already")
        defined.update(node.outputs)
    for node in nodes:
        if _is_stored_tensor(node):
            constants[node.outputs[0]] = next(iter(node.attributes.values()))
    nodes = [node for node in nodes if not _is_stored_tensor(node)]
    read = dict.fromkeys([*(name for node in nodes for name in node.inputs), *outputs])
    return Body(nodes, constants, inputs, outputs, [name for name in read if name not in defined])


def _is_stored_tensor(node: SourceNode) -> bool:
    return node.op == "Constant" and [type(value) for value in node.attributes.values()] == [LazyArray]


def spec_of(declared: onnx.ValueInfoProto) -> TensorSpec:
    """Returns the type and shape that a graph declares for a tensor.

    Each open size gets a name of its own: exporters give one name to sizes that need not be equal.
    """
    name, tensor = declared.name, declared.type.tensor_type
    if tensor.elem_type not in onnx.TensorProto.DataType.values():
        raise UnsupportedError(f"{name!r} has the unknown element type {tensor.elem_type}")
    dtype = np.dtype(onnx.helper.tensor_dtype_to_np_dtype(tensor.elem_type)) if tensor.elem_type else None
    sizes = [dim.dim_value if dim.dim_value > 0 else f"{name}_dim{axis}" for axis, dim in enumerate(tensor.shape.dim)]
    return TensorSpec(name, name, dtype, tuple(sizes) if tensor.HasField("shape") else None)


def _source_node(node: onnx.NodeProto, file: OnnxFile) -> SourceNode:
    """A node with bodies also reads what they capture: those tensors follow its own inputs."""
    is_standard = node.domain in ("", "ai.onnx")
    defaults = _defaults(node.op_type, opset_of(file.proto)) if is_standard else {}
    if is_standard:
        _check_attributes(node, opset_of(file.proto))
    attributes = {attribute.name: _attribute(attribute, file) for attribute in node.attribute}
    attributes = {name: value for name, value in attributes.items() if name not in defaults or value != defaults[name]}
    captured = [name for value in attributes.values() if isinstance(value, Body) for name in value.captured]
    if any(isinstance(value, Body) for value in attributes.values()):
        attributes["captured"] = captured
    outputs = list(node.output)
    while outputs and not outputs[-1]:
        outputs.pop()
    op_type = node.op_type if is_standard else f"{node.domain}.{node.op_type}"
    return SourceNode(
        node.name or next(filter(None, outputs), op_type), op_type, [*node.input, *captured], outputs, attributes
    )


def _check_attributes(node: onnx.NodeProto, opset: int) -> None:
    """Refuses an attribute that the operator's schema requires but the node lacks, or that is of another type."""
    if not (declared := _declared_attributes(node.op_type, opset)):
        return
    actual = {attribute.name: attribute.type for attribute in node.attribute}
    for name, (expected, is_required) in declared.items():
        if name not in actual and is_required:
            raise InputError(f"{node.op_type} {node.name!r}: attribute {name} is missing")
        if name in actual and actual[name] != expected and (actual[name], expected) not in _WIDENINGS:
            type_name = onnx.AttributeProto.AttributeType.Name(expected)
            raise InputError(f"{node.op_type} {node.name!r}: attribute {name} must be of the type {type_name}")


@cache
def _declared_attributes(op_type: str, opset: int) -> dict[str, tuple[Any, bool]]:
    declared = onnx.defs.get_schema(op_type, opset).attributes if onnx.defs.has(op_type, opset) else {}
    return {name: (int(cast(int, about.type)), about.required) for name, about in declared.items()}


def _attribute(attribute: onnx.AttributeProto, file: OnnxFile | None) -> Any:
    value = onnx.helper.get_attribute_value(attribute)
    if file is not None:
        if attribute.type == attribute.TENSOR:
            return file.tensor(value)
        if attribute.type == attribute.SPARSE_TENSOR:
            return file.sparse_tensor(value)
        if attribute.type == attribute.GRAPH:
            return body_of(value, file)
    if attribute.type == attribute.STRINGS:
        return [item.decode(errors="replace") for item in value]
    return value.decode(errors="replace") if attribute.type == attribute.STRING else value


@cache
def _defaults(op_type: str, opset: int) -> dict[str, Any]:
    """An attribute at its default is dropped, so that it does not matter whether the neutral opset has it."""
    if not onnx.defs.has(op_type, opset):
        return {}
    declared = onnx.defs.get_schema(op_type, opset).attributes.items()
    return {name: _attribute(about.default_value, None) for name, about in declared if about.default_value.name}
