"""An ONNX file as a message whose weights still lie on disk."""

import math
from pathlib import Path

import numpy as np
import onnx

from ...core.arrays import Array, LazyArray, derive
from ...core.errors import InputError, reading
from ...core.files import MappedFile
from ...core.limits import MAX_IMPLIED_BYTES, check_tensor
from ...core.protobuf.parsing import Span, parse_binary

_MAPPED = "modelport.mapped"
_PAYLOADS = ("TensorProto.raw_data", "TensorProto.float_data", "TensorProto.double_data")


class OnnxFile:
    """A parsed model, which maps its tensors from its own file or from external data."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._files = {path: MappedFile(path)}
        self.proto: onnx.ModelProto = parse_binary(self._files[path], onnx.ModelProto, "ONNX file", _PAYLOADS, _note)
        self.opset = opset_of(self.proto)
        """As the file states it, even if `proto` is upgraded later."""

    def tensor(self, tensor: onnx.TensorProto) -> LazyArray:
        """Returns a tensor's values, which are read when they are needed."""
        with reading(self.path, "ONNX file"):
            dtype, shape = onnx.helper.tensor_dtype_to_np_dtype(tensor.data_type), list(tensor.dims)
            check_tensor(f"the tensor {tensor.name!r}", shape, dtype.itemsize)
            where = {entry.key: entry.value for entry in tensor.external_data}
            if _MAPPED in where:
                return Span.parse(where[_MAPPED]).array(self._files[self.path], dtype).reshape(shape)
            if place := self.place_of(tensor):
                return self._files[place[0]].array(place[1], math.prod(shape), dtype).reshape(shape)
            return LazyArray.of(onnx.numpy_helper.to_array(tensor))

    def place_of(self, tensor: onnx.TensorProto) -> tuple[Path, int] | None:
        """Returns the file and the offset at which the tensor's values lie side by side, if they do."""
        where = {entry.key: entry.value for entry in tensor.external_data}
        if _MAPPED in where:
            span = Span.parse(where[_MAPPED])
            return None if span.stride else (self.path, span.offset)
        if tensor.data_location == onnx.TensorProto.EXTERNAL:
            return self._external(where["location"]).path, int(where.get("offset", 0))
        return None

    def sparse_tensor(self, sparse: onnx.SparseTensorProto) -> LazyArray:
        """Returns a sparse tensor as a dense one."""
        values, indices, shape = self.tensor(sparse.values), self.tensor(sparse.indices), tuple(sparse.dims)
        check_tensor(f"the sparse tensor {sparse.values.name!r}", shape, values.dtype.itemsize, MAX_IMPLIED_BYTES)

        def dense(numbers: Array, places: Array) -> Array:
            result = np.zeros(shape, numbers.dtype)
            result.flat[places if places.ndim == 1 else np.ravel_multi_index(tuple(places.T), shape)] = numbers
            return result

        return derive(dense, values, indices, shape=shape)

    def initializers(self, graph: onnx.GraphProto) -> dict[str, LazyArray]:
        """Returns a graph's dense and sparse initializers by name."""
        dense = {tensor.name: self.tensor(tensor) for tensor in graph.initializer}
        return dense | {sparse.values.name: self.sparse_tensor(sparse) for sparse in graph.sparse_initializer}

    def _external(self, location: str) -> MappedFile:
        path = self.path.parent / location
        # A download cache links a model and its data into one store, so either of the model's folders will do.
        folders = (self.path.parent.resolve(), self.path.resolve().parent)
        if not any(path.resolve().is_relative_to(folder) for folder in folders):
            raise InputError(f"{self.path}: its external data {location!r} lies outside the model's folder.")
        if path not in self._files:
            self._files[path] = MappedFile(path)
        return self._files[path]


def _note(span: Span) -> bytes:
    return onnx.TensorProto(external_data=[{"key": _MAPPED, "value": str(span)}]).SerializeToString()


def opset_of(proto: onnx.ModelProto) -> int:
    """Returns the default domain's opset. Files from before opsets were declared are at the first."""
    return next((entry.version for entry in proto.opset_import if entry.domain in ("", "ai.onnx")), 1)
