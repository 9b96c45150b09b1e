"""Weights that are mostly zero, stored as their other elements and the places of those.

Each becomes a Constant node with a `sparse_value`: sparse initializers fail ONNX's own checker.
"""

from collections.abc import Mapping

import numpy as np
import onnx

from ...core.arrays import LazyArray
from ...core.protobuf.streaming import Part, delimited
from ...graph.values import element_type

_INDEX = np.dtype(np.int64)  # the only type that ONNX allows


def sparse_nodes(weights: Mapping[str, LazyArray]) -> dict[str, list[Part]]:
    """Returns a serialized Constant node for each weight that is smaller in sparse form."""
    nodes = {}
    for name, array in weights.items():
        if array.dtype.kind in "fi":
            count = sum(int(np.count_nonzero(block)) for block in array.blocks())
            if count * (array.dtype.itemsize + _INDEX.itemsize) < array.nbytes:
                nodes[name] = _node(name, array, count)
    return nodes


def _node(name: str, array: LazyArray, count: int) -> list[Part]:
    count = max(count, 1)  # runtimes stumble over an empty tensor, so one of the zeros is listed

    def places() -> np.ndarray:
        found = np.flatnonzero(array.elements())
        return found.astype(_INDEX, copy=False) if found.size else np.zeros(1, _INDEX)

    def values() -> np.ndarray:
        elements = array.elements()
        found = elements[elements != 0]
        return found if found.size else np.zeros(1, array.dtype)

    tensor = [
        onnx.SparseTensorProto(dims=array.shape).SerializeToString(),
        *delimited(
            onnx.SparseTensorProto.VALUES_FIELD_NUMBER, *_tensor(name, LazyArray((count,), array.dtype, values))
        ),
        *delimited(onnx.SparseTensorProto.INDICES_FIELD_NUMBER, *_tensor("", LazyArray((count,), _INDEX, places))),
    ]
    attribute = [
        onnx.AttributeProto(name="sparse_value", type=onnx.AttributeProto.SPARSE_TENSOR).SerializeToString(),
        *delimited(onnx.AttributeProto.SPARSE_TENSOR_FIELD_NUMBER, *tensor),
    ]
    return delimited(
        onnx.GraphProto.NODE_FIELD_NUMBER,
        onnx.NodeProto(op_type="Constant", output=[name]).SerializeToString(),
        *delimited(onnx.NodeProto.ATTRIBUTE_FIELD_NUMBER, *attribute),
    )


def _tensor(name: str, array: LazyArray) -> list[Part]:
    header = onnx.TensorProto(name=name, data_type=element_type(array.dtype), dims=array.shape)
    return [header.SerializeToString(), *delimited(onnx.TensorProto.RAW_DATA_FIELD_NUMBER, array)]
