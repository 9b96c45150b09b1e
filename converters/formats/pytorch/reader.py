"""Reads a PyTorch model through the ONNX graph that PyTorch exports."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import replace

from ...core.arrays import LazyArray
from ...core.errors import InputError, UnsupportedError, listed, suggestion
from ...core.options import ReadOptions
from ...core.signature import Source
from ...graph import Model
from ...graph.values import known_dims
from ..onnx.in_memory import OnnxInMemory
from ..onnx.reader import read_file
from ..runner import Step
from .exporting import export
from .loading import open_program
from .program import Program


def exported(source: Source, options: ReadOptions) -> tuple[Program, OnnxInMemory]:
    """Returns the source and its graph. It is exported once."""
    program = open_program(source, options)
    if program not in source.cache:
        source.cache[program] = export(program)
    return program, source.cache[program]


def read(source: Source, options: ReadOptions, weights: Mapping[str, LazyArray] | None = None) -> Model:
    """Returns the model as a neutral graph. `weights` replace the tensors of its state dict."""
    program = open_program(source, options)
    for kind, names, known in (("output", options.outputs, program.outputs), ("input", options.set, program.sizes)):
        for name in names:
            if name not in known:
                raise InputError(f"no {kind} is named {name!r}; it has {listed(known)}.{suggestion(name, known)}")
    try:
        file = exported(source, options)[1]
    except UnsupportedError as error:
        if error.signature and options.outputs:
            error.signature.outputs = [spec for spec in error.signature.outputs if spec.name in options.outputs]
        raise
    model = read_file(file, replace(options, inputs={}), weights)
    _link_origins(model, file, program)
    return model


def _link_origins(model: Model, file: OnnxInMemory, program: Program) -> None:
    """Finds the eager tensor of each value that leaves a module: both have them in the same order."""
    varying, steps = set(program.sizes), []
    for node in file.proto.graph.node:
        if node.op_type not in ("Shape", "Size") and not varying.isdisjoint(node.input):
            varying.update(node.output)
            steps.append(Step(node.name, node.op_type, tuple(node.input), tuple(node.output)))
    eager, tensors = _leaving(program.recording.steps), dict[str, str]()
    for path, names in _leaving(steps).items():
        if len(names) == len(eager[path]):
            tensors |= zip(names, eager[path], strict=True)
    for value, origin in model.origins.items():
        if (tensor := tensors.get(origin.tensor)) in program.recording.types:
            dims, shape = known_dims(value) or (), program.recording.types[tensor][1]
            if len(dims) == len(shape) and all(isinstance(a, str) or a == b for a, b in zip(dims, shape, strict=True)):
                model.origins[value] = origin._replace(tensor=tensor)


def _leaving(steps: Iterable[Step]) -> dict[str, list[str]]:
    """Returns, for each module, those of its results that another module reads."""
    steps, readers, results = list(steps), defaultdict[str, set[str]](set), defaultdict[str, list[str]](list)
    for step in steps:
        for name in step.inputs:
            readers[name].add(step.name)
    for step in steps:
        results[step.name] += [name for name in step.outputs if readers[name] - {step.name}]
    return results
