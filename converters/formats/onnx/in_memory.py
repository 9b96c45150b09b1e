"""An ONNX model that another framework's exporter has just made, and that is on no disk."""

from pathlib import Path

import onnx
import onnx_ir as ir

from ...core.arrays import LazyArray
from .file import OnnxFile, opset_of

_LARGEST_INLINE = 64
"""Shape inference needs the values of small tensors."""


class OnnxInMemory(OnnxFile):
    """A model whose weights stay where the exporter has them. It takes them out of `model`."""

    def __init__(self, model: ir.Model) -> None:
        self._arrays: dict[str, LazyArray] = {}
        for name, value in list(model.graph.initializers.items()):
            if value.const_value is not None and value.const_value.size > _LARGEST_INLINE:
                self._arrays[name] = LazyArray.of(value.const_value.numpy())
                del model.graph.initializers[name]
        self.path, self._files = Path("the exported model"), {}
        self.proto = ir.to_proto(model)
        self.opset = opset_of(self.proto)

    def initializers(self, graph: onnx.GraphProto) -> dict[str, LazyArray]:
        return super().initializers(graph) | (self._arrays if graph is self.proto.graph else {})
