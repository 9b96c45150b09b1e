"""The lowering of each ONNX operator at a file's opset. Most operators are themselves."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache, partial
from typing import Any

import onnx

from ...core.arrays import LazyArray
from ...core.tables import table
from ...graph import OPSET, Builder, Value
from ...graph.inference import schema
from ...graph.registry import Lowering, Registry
from ...graph.source import SourceNode
from . import control_flow
from .opset_table import OpsetTable

lowers = OpsetTable()
"""The lowerings of the operators that are not themselves."""

_OTHER_OPSETS_ATTRIBUTES = {"AveragePool": {"dilations"}, "BatchNormalization": {"spatial"}}


class _Lowerings(Registry):
    """Filled as operators are met: most files use twenty of the two hundred."""

    def __init__(self, opset: int) -> None:
        super().__init__()
        self._opset = opset

    def find(self, node: SourceNode) -> Lowering | None:
        if node.op not in self and (lowering := self._make(node.op)):
            self[node.op] = lowering
        return self.get(node.op)

    def _make(self, op_type: str) -> Lowering | None:
        function = lowers.find(op_type, self._opset)
        lowering = Lowering(function) if function else None
        if not onnx.defs.has(op_type, OPSET) or _handles_containers(op_type):
            return lowering
        if op_type in control_flow.LOWERINGS:
            lowering = Lowering(partial(control_flow.LOWERINGS[op_type], self))
        lowering, accepted = lowering or Lowering(partial(unchanged, op_type)), set(schema(op_type).attributes)
        if (moved := table("onnx")["moved_attributes"].get(op_type)) and self._opset < moved["at"]:
            lowering = Lowering(partial(_attributes_as_inputs, lowering, moved["names"]))
            accepted.update(moved["names"])
        return replace(lowering, accepts=frozenset(accepted | _OTHER_OPSETS_ATTRIBUTES.get(op_type, set())))


def _handles_containers(op_type: str) -> bool:
    """Sequences and optionals; the neutral graph has only tensors."""
    return "Optional" in op_type or ("Sequence" in op_type and op_type != "ReverseSequence")


lowerings_at = cache(_Lowerings)


def unchanged(op_type: str, op: Builder, *inputs: Any, result_count: int = 1, **attributes: Any) -> Sequence[Value]:
    """Applies an operator as the file states it."""
    settings = {name: value.numpy() if isinstance(value, LazyArray) else value for name, value in attributes.items()}
    return op.several(op_type, result_count, *inputs, **settings)


def _attributes_as_inputs(
    later: Lowering, names: Sequence[str], op: Builder, x: Value, *, result_count: int, **attributes: Any
) -> Any:
    moved = [attributes.pop(name, None) for name in names]
    return later.function(
        op, x, *(None if value == [] else value for value in moved), result_count=result_count, **attributes
    )
