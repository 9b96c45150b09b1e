"""What `load` returns."""

from collections import Counter

import onnx_ir as ir

from ..formats.onnx.writer import to_ir
from ..graph import Model


class LoadedModel(ir.Model):
    """An `onnx_ir.Model` that owns its weights, and tells how its source was read."""

    def __init__(self, model: Model) -> None:
        whole = to_ir(model)
        super().__init__(whole.graph, ir_version=whole.ir_version, producer_name=whole.producer_name)
        self.notes = model.notes
        """What `convert` would print about the conversion."""
        self.facts = model.facts
        """Named values of `convert`'s report, such as the engine."""
        self.signature = model.signature
        """The inputs and outputs as the source has them."""

    @property
    def inputs(self) -> dict[str, ir.Value]:
        return {str(value.name): value for value in self.graph.inputs}

    @property
    def outputs(self) -> dict[str, ir.Value]:
        return {str(value.name): value for value in self.graph.outputs}

    def op_counts(self) -> Counter[str]:
        """Counts the nodes of each type. An Identity only names a value, and is left out."""
        return Counter(node.op_type for node in self.graph if node.op_type != "Identity")
