"""Cuts a part out of a model, in the objects of the interpreter's own schema."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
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
    for graph in model.subgraphs:
        graph.tensors, graph.operators = graph.tensors or [], graph.operators or []
        for tensor in graph.tensors:
            tensor.name, steps = None, tensor.quantization  # what is dropped here need not be packed for each part
            if hasattr(getattr(steps, "details", None), "blockSize"):
                _dequantize_blocks(schema, model, graph, tensor)
            elif steps is not None and steps.scale is None:
                tensor.quantization = None
            elif steps is not None and len(indices(tensor.shape)) == 1:
                steps.quantizedDimension = 0  # early converters gave a bias its kernel's, which is now refused
    return model


def _dequantize_blocks(schema: Any, model: Any, graph: Any, tensor: Any) -> None:
    """Makes floats of weights that are quantized by blocks, for which the interpreter has no operator."""
    types, scales = schema.TensorType, graph.tensors[tensor.quantization.details.scales]
    stored = model.buffers[tensor.buffer].data.view(np.int8)
    bits = {types.INT8: 8, types.INT4: 4}.get(tensor.type, 2)
    numbers = np.stack([stored << shift >> (8 - bits) for shift in range(8 - bits, -1, -bits)], axis=1)
    scale = model.buffers[scales.buffer].data.view(np.float16 if scales.type == types.FLOAT16 else np.float32)
    real = numbers.reshape(scale.size, -1) * scale.astype(np.float32)[:, None]
    tensor.type, tensor.quantization, tensor.buffer = types.FLOAT32, None, len(model.buffers)
    model.buffers.append(schema.BufferT())
    model.buffers[-1].data = real.ravel().view(np.uint8)


def called_by(model: Any, operator: Any) -> list[Any]:
    """Returns the subgraphs that an operator runs, in the order of its options."""
    tables = filter(None, (operator.builtinOptions, getattr(operator, "builtinOptions2", None)))
    return [model.subgraphs[at] for one in tables for name, at in vars(one).items() if name.endswith("SubgraphIndex")]


def _reached(model: Any, operators: Sequence[Any]) -> set[Any]:
    """Returns the subgraphs that these operators run, at any depth."""
    found: set[Any] = set()
    pending = list(operators)
    while pending:
        for graph in set(called_by(model, pending.pop())) - found:
            found.add(graph)
            pending += graph.operators
    return found


def drop_other_subgraphs(model: Any, kept: Any) -> None:
    """Removes the operators that a subgraph never runs, such as those of a signature that saves a checkpoint."""
    for graph in set(model.subgraphs) - {kept, *_reached(model, kept.operators)}:
        graph.operators = []


def add_result(graph: Any, operator: Any, like: int) -> int:
    """Gives an operator one more result, and returns its index."""
    operator.outputs = [*indices(operator.outputs), len(graph.tensors)]
    graph.tensors.append(graph.tensors[like])
    return len(graph.tensors) - 1


def read_from(model: Any, subgraph: int, position: int, source_graph: int, source: int) -> list[Any]:
    """Returns what replaces a READ_VARIABLE: one that takes the value itself, or nothing if that is a constant."""
    graph = model.subgraphs[subgraph]
    operator = graph.operators[position]
    if source_graph == subgraph:
        operator.inputs = [source]
        return [operator]
    result, stored = graph.tensors[operator.outputs[0]], model.subgraphs[source_graph].tensors[source]
    result.buffer, result.shape, result.shapeSignature = stored.buffer, stored.shape, None
    return []


def cut_out(
    schema: Any,
    model: Any,
    graph: Any,
    operators: Sequence[Any],
    inputs: Sequence[int],
    outputs: Sequence[int],
    updated: Mapping[int, int],
) -> bytes:
    """Returns a file that runs only these operators of a subgraph. It holds only the weights that they need.

    `updated` maps each result that `add_result` made to the variable tensor that holds it.
    """
    part, main = schema.ModelT(), schema.SubGraphT()
    part.version, part.buffers = model.version, [schema.BufferT()]
    tensors = {-1: -1}  # the new place of each
    codes: dict[int, int] = {}

    def kept_tensor(tensor: Any, is_fed: bool = False) -> Any:
        tensor = copy(tensor)
        if is_fed:
            tensor.buffer = 0
        elif tensor.buffer:
            part.buffers.append(model.buffers[tensor.buffer])
            tensor.buffer = len(part.buffers) - 1
        return tensor

    def kept_operator(operator: Any) -> Any:
        operator = copy(operator)
        operator.opcodeIndex = codes.setdefault(operator.opcodeIndex, len(codes))
        return operator

    def renumbered(vector: Any) -> list[int]:
        return [tensors.setdefault(updated.get(index, index), len(tensors) - 1) for index in indices(vector)]

    main.inputs, main.outputs, main.operators = renumbered(inputs), renumbered(outputs), []
    for operator in map(kept_operator, operators):
        operator.inputs = renumbered(operator.inputs)
        operator.outputs = renumbered(index for index in operator.outputs if index not in updated)
        operator.intermediates = renumbered(getattr(operator, "intermediates", None)) or None
        main.operators.append(operator)
    main.tensors = [kept_tensor(graph.tensors[index], index in inputs) for index in tensors if index >= 0]
    part.subgraphs = [main]
    called = _reached(model, operators)
    if called:  # they keep their places, and the first is never called
        for body in (copy(one) if one in called else schema.SubGraphT() for one in model.subgraphs[1:]):
            body.tensors = [kept_tensor(tensor) for tensor in body.tensors or ()]
            body.operators = [kept_operator(operator) for operator in body.operators or ()]
            part.subgraphs.append(body)
    part.operatorCodes = [model.operatorCodes[index] for index in codes]
    builder = flatbuffers.Builder(1024 + sum(len(one.data) for one in part.buffers if one.data is not None))
    builder.Finish(part.Pack(builder), b"TFL3")
    return bytes(builder.Output())


def dequantize_weights(schema: Any, model: Any, graph: Any, at: int) -> list[Any]:
    """Gives a dynamic-range layer float weights. Returns the builtin operators that make them, and then the layer."""
    made, operator, types = [], copy(graph.operators[at]), schema.TensorType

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
