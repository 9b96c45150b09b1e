"""Takes the outline of a neutral graph."""

import math
from functools import cache

import numpy as np
import onnx_ir as ir

from ..core.outline import MOST_NUMBERS, Body, Operand, Operation, Outline
from .model import Model
from .values import Value, attributes, constant, dtype, is_constant, known_dims, lazy


def outline_of(model: Model) -> Outline:
    """Returns the model's operations as they are now."""
    operations: list[Operation] = []

    @cache
    def operand(value: Value) -> Operand:
        origin = model.origins.get(value)
        is_tensor = isinstance(value.type, ir.TensorType)
        is_small = is_constant(value) and math.prod(lazy(value).shape) <= MOST_NUMBERS and dtype(value).kind in "biuf"
        return Operand(
            origin.tensor if origin else None,
            dtype(value) if is_tensor else np.dtype(object),
            known_dims(value),
            is_constant(value),
            constant(value).flatten() if is_small else None,
        )

    def visit(graph: ir.Graph) -> Body:
        for node in graph:
            settings = attributes(node)
            bodies = {name: visit(item) for name, item in settings.items() if isinstance(item, ir.Graph)}
            integers = {name: item for name, item in settings.items() if isinstance(item, int)}
            inputs = [None if value is None else operand(value) for value in node.inputs]
            results = list(map(operand, node.outputs))
            operations.append(Operation(node.name or node.op_type, node.op_type, inputs, results, integers, bodies))
        return Body(list(map(operand, graph.inputs)), list(map(operand, graph.outputs)))

    outputs = visit(model.graph).outputs
    inputs = {name: operand(value) for name, value in model.inputs.items()}
    for spec in model.signature.inputs:
        if spec.name in inputs:
            inputs[spec.name].tensor = spec.tensor
            inputs.setdefault(spec.tensor, inputs[spec.name])
    return Outline(inputs, outputs, operations, model.boundaries)
