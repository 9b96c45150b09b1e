"""Lets ONNX Runtime map a file's weights from the disk, so that cutting its graph copies none of them."""

import math
import os
from collections.abc import Iterator
from pathlib import Path

import onnx

from .file import OnnxFile

_MOST_INLINE_ELEMENTS = 64  # shape inference has to see operands such as pads and axes


def refer_to_weights(file: OnnxFile) -> Path:
    """Makes the large initializers external data, and loads the rest. Returns the folder that the data is under."""
    initializers = {id(tensor): tensor for tensor in file.proto.graph.initializer}
    unloaded = [tensor for tensor in stored_tensors(file.proto) if tensor.external_data]
    mapped = []
    for tensor in unloaded:
        location = file.place_of(tensor)
        if location is not None and id(tensor) in initializers and math.prod(tensor.dims) > _MOST_INLINE_ELEMENTS:
            mapped.append((tensor, *location))
        else:
            tensor.CopyFrom(onnx.numpy_helper.from_array(file.tensor(tensor).numpy(), tensor.name))

    paths = [file.path, *(path for _, path, _ in mapped)]
    folder = Path(os.path.commonpath([path.resolve().parent for path in paths]))
    for tensor, path, offset in mapped:
        tensor.ClearField("external_data")
        tensor.data_location = onnx.TensorProto.EXTERNAL
        tensor.external_data.add(key="location", value=path.resolve().relative_to(folder).as_posix())
        tensor.external_data.add(key="offset", value=str(offset))
    return folder


def stored_tensors(model: onnx.ModelProto) -> list[onnx.TensorProto]:
    """Returns every tensor in the model: initializers and attributes, in bodies and functions too."""
    graphs: list[onnx.GraphProto | onnx.FunctionProto] = [model.graph, *model.functions]
    return [tensor for graph in graphs for tensor in _stored_tensors(graph)]


def bodies(node: onnx.NodeProto) -> list[onnx.GraphProto]:
    """Returns the graphs that a node holds, such as the branches of an If."""
    return [attribute.g for attribute in node.attribute if attribute.HasField("g")]


def _stored_tensors(graph: onnx.GraphProto | onnx.FunctionProto) -> Iterator[onnx.TensorProto]:
    attributes = [attribute for node in graph.node for attribute in node.attribute]
    sparse = [attribute.sparse_tensor for attribute in attributes if attribute.HasField("sparse_tensor")]
    if isinstance(graph, onnx.GraphProto):
        yield from graph.initializer
        sparse += graph.sparse_initializer
    yield from (attribute.t for attribute in attributes if attribute.HasField("t"))
    yield from (part for tensor in sparse for part in (tensor.values, tensor.indices))
    yield from (tensor for node in graph.node for body in bodies(node) for tensor in _stored_tensors(body))


def external_files(path: Path) -> list[Path]:
    """Returns the files that hold a model's external data."""
    entries = (entry for tensor in stored_tensors(OnnxFile(path).proto) for entry in tensor.external_data)
    locations = {str(entry.value) for entry in entries if entry.key == "location"}
    return [path.parent / location for location in locations if "\0" not in location]
