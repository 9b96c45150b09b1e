"""Writes ONNX: the graph is checked first, then its weights are streamed in after it."""

import io
from collections.abc import Iterable
from itertools import chain
from pathlib import Path

import numpy as np
import onnx
import onnx_ir as ir

from ...core.arrays import LazyArray
from ...core.errors import UnsupportedError
from ...core.options import WriteOptions
from ...core.protobuf.streaming import MAX_MESSAGE_BYTES, Part, delimited, size_of, stream_parts, write_parts
from ...core.signature import File, Source, WrittenModel
from ...graph import OPSET, Model
from ...graph.values import GIVE_SHAPES, element_type
from .skeleton import Skeleton
from .sparse import sparse_nodes

_GRAPH = onnx.ModelProto.GRAPH_FIELD_NUMBER
_INITIALIZER = onnx.GraphProto.INITIALIZER_FIELD_NUMBER
_RAW_DATA = onnx.TensorProto.RAW_DATA_FIELD_NUMBER
_ALIGNMENT = 1 << 16  # lets a runtime map external data on any platform


def write(model: Model, path: Path, options: WriteOptions) -> WrittenModel:
    """Writes one file, or two if the weights are too large for one message."""
    skeleton = Skeleton(model)
    proto = _checked(skeleton, options.opset)
    sparse = sparse_nodes(skeleton.weights) if options.sparse else {}
    dense = {name: array for name, array in skeleton.weights.items() if name not in sparse}
    parts = _parts(proto, {name: _inline(name, array) for name, array in dense.items()}, sparse.values())
    if size_of(parts) > MAX_MESSAGE_BYTES:
        parts = _parts(proto, _write_external_data(dense, path.with_name(f"{path.name}.data")), sparse.values())
    write_parts(path, parts)
    facts: dict[str, object] = {"sparse_constants": len(sparse)} if options.sparse else {}
    return WrittenModel(Source("onnx", (File(path, "onnx"),)), model.channels_first, skeleton.origins, facts)


def to_bytes(model: Model, opset: int = OPSET) -> bytes:
    """Returns the file that `write` would make, for a runtime in this process."""
    skeleton = Skeleton(model)
    parts = _parts(_checked(skeleton, opset), {name: _inline(name, array) for name, array in skeleton.weights.items()})
    if size_of(parts) > MAX_MESSAGE_BYTES:
        raise UnsupportedError("a model of over 2 GB cannot be held as one ONNX message; write it to a file")
    buffer = io.BytesIO()
    stream_parts(buffer, parts)
    return buffer.getvalue()


def to_ir(model: Model) -> ir.Model:
    """Returns a model that shares nothing with `model` or its files: each weight is a writable copy."""
    skeleton = Skeleton(model)
    proto = _with_weights_as_inputs(skeleton)
    # Without an IR version, shape inference takes small initializers, such as axes, to be absent.
    proto.ir_version = onnx.helper.find_min_ir_version_for(proto.opset_import)
    result = ir.from_proto(onnx.shape_inference.infer_shapes(proto))
    for value in result.graph.initializers.values():
        if value.const_value is not None and value.dtype != ir.DataType.STRING:
            value.const_value = ir.Tensor(np.array(value.const_value.numpy()), name=value.name)
    for _ in skeleton.weights:
        value = result.graph.inputs.pop()
        value.const_value = ir.Tensor(np.array(skeleton.weights[str(value.name)].numpy(), order="C"), name=value.name)
        result.graph.register_initializer(value)
    return result


def _with_weights_as_inputs(skeleton: Skeleton) -> onnx.ModelProto:
    """Their types and shapes are all that the checker and shape inference need."""
    skeleton.proto.graph.input.extend(
        onnx.helper.make_tensor_value_info(name, element_type(array.dtype), array.shape)
        for name, array in skeleton.weights.items()
    )
    return skeleton.proto


def _checked(skeleton: Skeleton, opset: int) -> onnx.ModelProto:
    for spec in (*skeleton.proto.graph.input, *skeleton.proto.graph.output):
        if not spec.type.tensor_type.HasField("shape"):
            raise UnsupportedError(f"ONNX must state the rank of {spec.name!r}, which is unknown; {GIVE_SHAPES}")
    proto = _with_weights_as_inputs(skeleton)
    if opset != OPSET:
        from .opsets import change_opset

        proto = change_opset(proto, opset)
    # The newest IR version, which is onnx's default, would shut out older runtimes.
    proto.ir_version = onnx.helper.find_min_ir_version_for(proto.opset_import)
    try:
        onnx.checker.check_model(proto, full_check=True)
    except (onnx.checker.ValidationError, onnx.shape_inference.InferenceError) as error:
        raise UnsupportedError(f"the result would not be valid ONNX at opset {opset}: {error}") from error
    real_inputs = [value for value in proto.graph.input if value.name not in skeleton.weights]
    proto.graph.ClearField("input")
    proto.graph.input.extend(real_inputs)
    return proto


def _parts(
    proto: onnx.ModelProto, initializers: dict[str, list[Part]], first_nodes: Iterable[list[Part]] = ()
) -> list[Part]:
    graph: list[Part] = [*chain(*first_nodes), proto.graph.SerializeToString()]
    for tensor in initializers.values():
        graph += delimited(_INITIALIZER, *tensor)
    rest = onnx.ModelProto(**{field.name: value for field, value in proto.ListFields() if field.number != _GRAPH})
    return [rest.SerializeToString(), *delimited(_GRAPH, *graph)]


def _header(name: str, array: LazyArray) -> onnx.TensorProto:
    return onnx.TensorProto(name=name, data_type=element_type(array.dtype), dims=array.shape)


def _inline(name: str, array: LazyArray) -> list[Part]:
    return [_header(name, array).SerializeToString(), *delimited(_RAW_DATA, array)]


def _write_external_data(weights: dict[str, LazyArray], path: Path) -> dict[str, list[Part]]:
    data: list[Part] = []
    references: dict[str, list[Part]] = {}
    offset = 0
    for name, array in weights.items():
        tensor = _header(name, array)
        tensor.data_location = onnx.TensorProto.EXTERNAL
        for key, value in {"location": path.name, "offset": offset, "length": array.nbytes}.items():
            tensor.external_data.add(key=key, value=str(value))
        references[name] = [tensor.SerializeToString()]
        padding = -(offset + array.nbytes) % (_ALIGNMENT if array.nbytes > _ALIGNMENT else 64)
        data += [array, bytes(padding)]
        offset += array.nbytes + padding
    write_parts(path, data)
    return references
