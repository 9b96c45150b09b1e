"""Dynamic int8: ONNX Runtime's quantizer rounds the dense layers' weights, and each run measures its own ranges."""

from pathlib import Path

import numpy as np
import onnx
from onnx.numpy_helper import to_array

from ..core.arrays import Array
from ..core.errors import UnsupportedError
from ..graph import Model
from .embeddings import integer_tables
from .layers import is_layer


def prepare_dynamic(model: Model) -> None:
    """Quantizes the embeddings, which the library would give only one scale each."""
    if not any(is_layer(node) and node.op_type != "Conv" for node in model.graph):
        raise UnsupportedError("it has no float32 dense layer for int8-dynamic. Use --precision int8 for convolutions")
    for table in integer_tables(model).values():
        table.insert(model)


def quantize_file(path: Path) -> int:
    """Rewrites an ONNX file with its dense layers in int8, and returns how many those are."""
    from onnxruntime.quantization import quantize_dynamic
    from onnxruntime.quantization.onnx_model import ONNXModel
    from onnxruntime.quantization.quant_utils import add_pre_process_metadata

    proto = onnx.load(path, format="protobuf")
    path.with_name(f"{path.name}.data").unlink(missing_ok=True)  # the float32 weights of a model over 2 GB
    before = _integer_layers(proto)
    add_pre_process_metadata(proto)  # the graph is folded already
    ONNXModel(proto).replace_gemm_with_matmul()
    matrices = {x.name: x for x in proto.graph.initializer if len(x.dims) == 2 and x.data_type == x.FLOAT}
    layers = [node for node in proto.graph.node if node.op_type == "MatMul" and node.input[1] in matrices]
    ranges = {
        name: [{"axis": 1, "rmin": -reach, "rmax": reach} for reach in _reach(to_array(matrices[name]))]
        for name in {node.input[1] for node in layers}
    }
    others = [node.name for node in proto.graph.node if node.op_type == "MatMul" and node.input[1] not in matrices]
    quantize_dynamic(
        proto,
        path,
        op_types_to_quantize=["MatMul"],
        per_channel=True,
        nodes_to_exclude=others,
        extra_options={"TensorQuantOverrides": ranges},
    )
    proto = onnx.load(path, format="protobuf")
    _trim(proto.graph, {f"{name}_zero_point" for name in ranges})
    onnx.save(proto, path, format="protobuf")
    return _integer_layers(proto) - before


def _reach(weight: Array) -> Array:
    """Returns the magnitude that becomes 127 in each column.

    An x86 without VNNI adds the products of rows 2i and 2i + 1 in 16 bits, which saturates if they sum to over 128.
    """
    if not np.isfinite(weight).all():
        raise UnsupportedError("the weights of a dense layer are not all finite, which int8 cannot express")
    pairs = weight[:-1:2] + weight[1::2]
    reach: Array = np.maximum(np.abs(weight).max(axis=0), np.abs(pairs).max(axis=0, initial=0))
    return reach


def _trim(graph: onnx.GraphProto, zero_points: set[str]) -> None:
    """Drops what a runtime can do without: inferred shapes, and the weights' zero points, which are all 0."""
    graph.ClearField("value_info")
    for node in graph.node:
        if node.op_type == "MatMulInteger" and node.input[-1] in zero_points:
            del node.input[-1]
    unread = zero_points.difference(*(node.input for node in graph.node))
    for index in reversed(range(len(graph.initializer))):
        if graph.initializer[index].name in unread:
            del graph.initializer[index]


def _integer_layers(proto: onnx.ModelProto) -> int:
    return sum(node.op_type == "MatMulInteger" for node in proto.graph.node)
