"""Cuts a part out of a model, in the objects of the interpreter's own schema."""

from __future__ import annotations

from collections.abc import Sequence
from copy import copy
from typing import Any

import flatbuffers
import numpy as np


def indices(vector: Any) -> list[int]:
    """Returns a vector of the schema as a list. One that is left out is empty."""
    return [] if vector is None else [int(index) for index in vector]


def unpack(schema: Any, content: bytes) -> Any:
    """Returns the model's objects, with the weights that lie behind the flatbuffer taken in."""
    model = schema.ModelT.InitFromPackedBuf(content, 0)
    for buffer in model.buffers or ():
        if getattr(buffer, "offset", 0) > 1:
            buffer.data, buffer.offset, buffer.size = np.frombuffer(content, np.uint8, buffer.size, buffer.offset), 0, 0
    for tensor in (tensor for graph in model.subgraphs for tensor in graph.tensors or ()):
        if tensor.quantization is not None and len(indices(tensor.shape)) == 1:
            tensor.quantization.quantizedDimension = (
                0  # early converters gave a bias its kernel's, which is now refused
            )
    return model


def cut_out(
    schema: Any, model: Any, graph: Any, operators: Sequence[Any], inputs: Sequence[int], outputs: Sequence[int]
) -> bytes:
    """Returns a file that runs only these operators of a subgraph. It holds only the weights that they need."""
    part, main = schema.ModelT(), schema.SubGraphT()
    part.version, part.buffers = model.version, [schema.BufferT()]
    tensors = {-1: -1}  # the new place of each
    codes: dict[int, int] = {}

    def kept_tensor(tensor: Any, is_fed: bool = False) -> Any:
        tensor = copy(tensor)
        if is_fed:
            tensor.buffer, tensor.isVariable = 0, False
        elif tensor.buffer:
            part.buffers.append(model.buffers[tensor.buffer])
            tensor.buffer = len(part.buffers) - 1
        return tensor

    def kept_operator(operator: Any) -> Any:
        operator = copy(operator)
        operator.opcodeIndex = codes.setdefault(operator.opcodeIndex, len(codes))
        return operator

    def renumbered(vector: Any) -> list[int]:
        return [tensors.setdefault(index, len(tensors) - 1) for index in indices(vector)]

    main.inputs, main.outputs, main.operators = renumbered(inputs), renumbered(outputs), []
    for operator in map(kept_operator, operators):
        operator.inputs, operator.outputs = renumbered(operator.inputs), renumbered(operator.outputs)
        operator.intermediates = renumbered(getattr(operator, "intermediates", None)) or None
        main.operators.append(operator)
    main.tensors = [kept_tensor(graph.tensors[index], index in inputs) for index in tensors if index >= 0]
    part.subgraphs = [main]
    if any(map(_calls_subgraphs, operators)):  # they keep their places, and the first is never called
        for body in map(copy, model.subgraphs[1:]):
            body.tensors = [kept_tensor(tensor) for tensor in body.tensors or ()]
            body.operators = [kept_operator(operator) for operator in body.operators or ()]
            part.subgraphs.append(body)
    part.operatorCodes = [model.operatorCodes[index] for index in codes]
    builder = flatbuffers.Builder(1024 + sum(len(one.data) for one in part.buffers if one.data is not None))
    builder.Finish(part.Pack(builder), b"TFL3")
    return bytes(builder.Output())


def _calls_subgraphs(operator: Any) -> bool:
    options = (operator.builtinOptions, getattr(operator, "builtinOptions2", None))
    return any("SubgraphInd" in field for one in options if one is not None for field in vars(one))


def dequantize_weights(schema: Any, model: Any, graph: Any, operator: Any) -> list[Any]:
    """Gives a dynamic-range layer float weights. Returns the builtin operators that make them, and then the layer."""
    made, operator, types = [], copy(operator), schema.TensorType

    def applied(code: int, index: int, result: Any) -> int:
        operator_code, step = schema.OperatorCodeT(), schema.OperatorT()
        operator_code.builtinCode = operator_code.deprecatedBuiltinCode = code
        step.opcodeIndex, step.inputs, step.outputs = len(model.operatorCodes), [index], [len(graph.tensors)]
        result.buffer, result.sparsity = 0, None
        model.operatorCodes.append(operator_code)
        graph.tensors.append(result)
        made.append(step)
        return len(graph.tensors) - 1

    operator.inputs = indices(operator.inputs)
    for position, index in enumerate(operator.inputs):
        stored = graph.tensors[index]
        if (
            index < 0
            or stored.type == types.FLOAT32
            or stored.quantization is None
            or stored.quantization.scale is None
        ):
            continue
        if stored.type == types.UINT8:  # as the layer's kernel reads it
            stored.type, stored.quantization.zeroPoint = types.INT8, [0] * len(stored.quantization.scale)
        if stored.sparsity is not None:
            index = applied(schema.BuiltinOperator.DENSIFY, index, copy(stored))
        real = copy(stored)
        real.type, real.quantization = types.FLOAT32, None
        operator.inputs[position] = applied(schema.BuiltinOperator.DEQUANTIZE, index, real)
    return [*made, operator]
