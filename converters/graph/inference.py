"""Types and shapes of one operator's results, from ONNX's own definition of it."""

from functools import cache, lru_cache
from typing import Any, NamedTuple, cast

import numpy as np
import onnx
import onnx_ir as ir

from ..core.errors import InputError, UnsupportedError, suggestion
from ..core.signature import Dim, Dims
from .checks import check_attributes, check_resize, check_shapes
from .values import Value, known_dims, lazy, numpy_type

OPSET = 18

_READS_FLOAT_OPERANDS = {"Resize", "Range", "OneHot"}
_MOST_SHAPE_ELEMENTS = 1024


class Operand(NamedTuple):
    """All that inference can depend on, so that the many alike nodes of a network are inferred once."""

    dtype: ir.DataType
    dims: Dims | None
    data: bytes | None


class Result(NamedTuple):
    """The type and shape of one result. A size that is not known is None."""

    dtype: ir.DataType
    dims: tuple[Dim | None, ...] | None


class Inferred(NamedTuple):
    """A node's results, and its attributes with their ONNX types."""

    results: tuple[Result, ...]
    attributes: tuple[ir.Attr, ...]


@cache
def schema(op_type: str) -> onnx.defs.OpSchema:
    """Returns ONNX's definition of an operator, at our opset."""
    if not onnx.defs.has(op_type, OPSET):
        known = {schema.name for schema in onnx.defs.get_all_schemas_with_history() if schema.since_version <= OPSET}
        raise InputError(f"ONNX opset {OPSET} has no operator {op_type!r}.{suggestion(op_type, known)}")
    return onnx.defs.get_schema(op_type, OPSET)


@cache
def type_variables(op_type: str) -> tuple[str, ...]:
    """Returns the type variable of each input. The last one repeats for a variadic operator."""
    return tuple(parameter.type_str for parameter in schema(op_type).inputs)


def infer(op_type: str, inputs: list[Value | None], attributes: dict[str, Any], count: int) -> Inferred:
    """Checks one operator against its inputs, and returns the types and shapes of its `count` results."""
    signature = tuple([None if value is None else _operand(op_type, value) for value in inputs])
    return _infer(op_type, signature, tuple(attributes.items()), count)


def _operand(op_type: str, value: Value) -> Operand:
    dtype, data = value.dtype, None
    assert dtype is not None
    if value.const_value is not None:
        array = lazy(value)
        if (array.dtype.kind == "i" or op_type in _READS_FLOAT_OPERANDS) and array.size <= _MOST_SHAPE_ELEMENTS:
            data = array.numpy().tobytes()
    return Operand(dtype, known_dims(value), data)


@lru_cache(maxsize=8192)
def _infer(
    op_type: str, operands: tuple[Operand | None, ...], settings: tuple[tuple[str, Any], ...], count: int
) -> Inferred:
    definition, attributes = schema(op_type), dict(settings)
    typed = tuple(_attribute(op_type, name, value) for name, value in settings)
    names = [f"input{index}" if operand else "" for index, operand in enumerate(operands)]
    node = onnx.NodeProto(op_type=op_type, input=names, output=[f"output{index}" for index in range(count)])
    for attribute in typed:
        ir.serde.serialize_attribute_into(node.attribute.add(), attribute)
    present = {name: operand for name, operand in zip(names, operands, strict=True) if operand}
    types = {name: _type_proto(operand.dtype, operand.dims) for name, operand in present.items()}
    data = {name: _tensor_proto(operand) for name, operand in present.items() if operand.data is not None}
    shapes = [operand and operand.dims for operand in operands]
    try:
        check_attributes(op_type, attributes)
        found = onnx.shape_inference.infer_node_outputs(definition, node, types, data, opset_imports=_OPSET_IMPORTS)
        if op_type == "Resize":
            check_resize(*(data[name].raw_data if name in data else b"" for name in ("input2", "input3")))
        results = tuple(_result(found.get(name, onnx.TypeProto())) for name in node.output)
        check_shapes(op_type, shapes, attributes, results[0].dims)
    except (onnx.shape_inference.InferenceError, onnx.checker.ValidationError, ValueError, RuntimeError) as error:
        described = ", ".join(f"{numpy_type(o.dtype)}{list(o.dims or ())}" for o in present.values())
        if "has unsupported type" in str(error):
            raise UnsupportedError(f"ONNX has no {op_type} of {described}") from error
        raise InputError(f"{op_type} of {described}: {str(error).splitlines()[0]}") from error
    return Inferred(results, typed)


_OPSET_IMPORTS = [onnx.OperatorSetIdProto(domain="", version=OPSET)]


@cache
def _attribute_types(op_type: str) -> dict[str, ir.AttributeType]:
    return {name: ir.AttributeType(cast(int, about.type)) for name, about in schema(op_type).attributes.items()}


def _attribute(op_type: str, name: str, value: Any) -> ir.Attr:
    types = _attribute_types(op_type)
    if name not in types:
        raise InputError(f"{op_type} has no attribute {name!r}.{suggestion(name, types)}")
    return ir.Attr(name, types[name], value)


@lru_cache(maxsize=4096)
def _type_proto(dtype: ir.DataType, dims: Dims | None) -> onnx.TypeProto:
    return onnx.helper.make_tensor_type_proto(dtype, dims)


def _tensor_proto(operand: Operand) -> onnx.TensorProto:
    return onnx.TensorProto(data_type=operand.dtype, dims=np.array(operand.dims, int).tolist(), raw_data=operand.data)


def _result(found: onnx.TypeProto) -> Result:
    tensor = found.tensor_type
    if not tensor.elem_type:
        raise ValueError("its result is not a tensor of known type")
    if not tensor.HasField("shape"):
        return Result(ir.DataType(tensor.elem_type), None)
    dims = tuple(dim.dim_value if dim.HasField("dim_value") else dim.dim_param or None for dim in tensor.shape.dim)
    return Result(ir.DataType(tensor.elem_type), dims)
