"""Turns each node of the neutral graph into statements, or says which nodes PyTorch cannot compute."""

import inspect
import re
from functools import cache, partial

import onnx_ir as ir

from .....core.errors import Problem, UnsupportedError, describe_problems
from .....graph import Model, Node, attributes, dtype
from ..names import path_of, variable_name
from ..program import MEMBER, VARIABLE, Program, count_reads, without_unread
from . import (  # noqa: F401 - they fill the table
    arrays,
    control,
    dense,
    elementwise,
    indexing,
    normalization,
    quantization,
    recurrent,
    reductions,
    sampling,
    windows,
)
from .code import Code, emits
from .idioms import as_idiom
from .literals import torch_type
from .sizes import as_sizes

_signature = cache(inspect.signature)
_LAYER_CALL = re.compile(rf"({MEMBER.pattern})\(({VARIABLE.pattern})\)")
_ONLY_MOVING = ("Cast", "Concat", "DequantizeLinear", "Identity", "QuantizeLinear", "Reshape", "Shape", "Transpose")


def emit(model: Model) -> Program:
    """Returns the model as one function."""
    problems: list[Problem] = []
    source_ops = {origin.layer: origin.op for origin in model.origins.values()}
    code = Code(partial(_emit_graph, model, source_ops, problems))
    program = code.program
    for name, value in model.inputs.items():
        program.inputs.append(code.variable(name or "x"))
        code.tensors[value] = program.inputs[-1]
    _emit_graph(model, source_ops, problems, code, model.graph)
    if problems:
        message = f"cannot be written as PyTorch:\n{describe_problems(list(dict.fromkeys(problems)))}"
        raise UnsupportedError(message, problems, model.signature)
    for name, value in model.outputs.items():
        program.outputs.append(variable := code.tensor(value))
        if variable not in program.inputs:
            program.hints[variable] = variable_name(name.rpartition("/")[2])
    program.preferred -= set(program.inputs)
    program.statements = without_unread(program.statements, count_reads(program.statements, program.outputs))
    return program


def _emit_graph(model: Model, source_ops: dict[str, str], problems: list[Problem], code: Code, graph: ir.Graph) -> None:
    for node in graph:
        source_op = source_ops.get(node.name or "", node.op_type)
        code.node = node
        code.path = code.paths[node] = path_of(node, source_op)
        if not code.learned.isdisjoint(node.inputs):
            code.learned.update(node.outputs)
        try:
            _emit_node(code, node)
            _note_origins(code, node, model)
        except UnsupportedError as error:
            problems.append(Problem(node.name or node.op_type, source_op, str(error), error.kind))
            code.tensors.update({value: code.variable() for value in node.outputs})


def _emit_node(code: Code, node: Node) -> None:
    for value in filter(None, [*node.inputs, *node.outputs]):
        torch_type(dtype(value), computes=node.op_type not in _ONLY_MOVING)
    if (sizes := as_sizes(code, node)) is not None:
        code.sizes[node.outputs[0]] = sizes
        return
    if (emitter := emits.get(node.op_type)) is None:
        raise UnsupportedError(f"no PyTorch code is known for {node.op_type}")
    settings = attributes(node)
    try:
        _signature(emitter).bind(code, *node.inputs, **settings)
    except TypeError as error:
        raise UnsupportedError(f"this form of {node.op_type} is not supported: {error}") from error
    results = as_idiom(code, node) or emitter(code, *node.inputs, **settings)
    results = [results] if isinstance(results, str) else results
    if any(value.uses() for value in node.outputs[len(results) :]):
        raise UnsupportedError(f"its output {len(results)} is not supported")
    for value, result in zip(node.outputs, results, strict=False):
        code.tensors[value] = code.let(result)


def _note_origins(code: Code, node: Node, model: Model) -> None:
    """Tells parity which source tensors go into and come out of a layer, if the node is just that layer."""
    last = code.statements[-1] if code.statements and node.inputs else None
    if last is None or not (match := _LAYER_CALL.fullmatch(last.code)):
        return
    for suffix, value, variable in (("", node.outputs[0], last.targets[0]), (":input", node.inputs[0], match[2])):
        if value in model.origins and code.tensors.get(value) == variable:
            code.program.members[match[1]].origins.setdefault(suffix, model.origins[value])
