"""Reads a PyTorch model through the ONNX graph that PyTorch exports."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace

from ...core.arrays import LazyArray
from ...core.errors import InputError, UnsupportedError, listed, suggestion
from ...core.options import ReadOptions
from ...core.outline import Boundary
from ...core.signature import Source
from ...graph import Model
from ...graph.outlining import outline_of
from ...graph.values import known_dims
from ..onnx.in_memory import OnnxInMemory
from ..onnx.reader import read_file
from ..runner import Step
from .branches import Branch, other_branches
from .exporting import export
from .guards import breaches, guards_of
from .loading import open_program
from .program import ExportedProgram, Program
from .sizes import DynamicSizes, Point

_MOST_BRANCHES = 48


def exported(source: Source, options: ReadOptions) -> tuple[Program, OnnxInMemory]:
    """Returns the source and its graph. It is exported once."""
    program = open_program(source, options)
    if program not in source.cache:
        source.cache[program] = export(program)
    return program, source.cache[program]


def read(source: Source, options: ReadOptions, weights: Mapping[str, LazyArray] | None = None) -> Model:
    """Returns the model as a neutral graph. `weights` replace the tensors of its state dict."""
    program = open_program(source, options)
    for name in options.set:
        if name not in (inputs := program.sizes):
            raise InputError(f"no input is named {name!r}; it has {listed(inputs)}.{suggestion(name, inputs)}")
    try:
        file = exported(source, options)[1]
    except UnsupportedError as error:
        if options.outputs:
            error.signature = None
        raise
    eager = _eager_tensors(file, program)
    outputs = {_find_output(name, eager, program): name for name in options.outputs}
    if len(outputs) < len(options.outputs):
        raise InputError(f"--outputs {listed(options.outputs)} names one tensor twice.")
    model = read_file(file, replace(options, inputs={}, outputs=tuple(outputs)), weights)
    for index, (tensor, name) in enumerate(outputs.items()):
        model.graph.outputs[index].name = name
        model.signature.outputs[index] = replace(
            model.signature.outputs[index], name=name, tensor=eager.get(tensor, name)
        )
    _link_origins(model, eager, program)
    _add_guards(model, program)
    return model


def _add_guards(model: Model, program: Program) -> None:
    """Has parity try the sizes for which the export does not vouch, and refuses a branch that parity cannot reach."""
    sizes = DynamicSizes(program)
    guards = guards_of(program, sizes) if program.captured and sizes.axes else []
    sizes.tie(guards)
    if not (found := breaches(guards, sizes)):
        return
    points = [breach.point for breach in found]
    is_exported = isinstance(program, ExportedProgram)  # which has one branch, and rejects those sizes itself
    points += () if is_exported else _branch_points(model, other_branches(program, sizes, guards), sizes)
    model.boundaries = [Boundary(sizes.shapes(point), sizes.is_mismatched(point)) for point in dict.fromkeys(points)]
    broken = dict.fromkeys(sizes.as_python(guard) for breach in found for guard in breach.guards)
    (model.notes if is_exported else model.unverified_notes).append(
        f"PyTorch vouches for the graph only under these conditions: {'; '.join(broken)}. "
        "At other sizes, the written model may not compute what the module does."
    )


def _branch_points(model: Model, branches: Iterable[Branch], sizes: DynamicSizes) -> Iterator[Point]:
    """Yields the sizes that reach each branch. Refuses the model if parity cannot try one."""
    for count, (condition, points) in enumerate(branches):
        shapes = sizes.shapes(points[0])
        if count == _MOST_BRANCHES or not outline_of(model).can_afford(shapes, max(points[0])):
            obstacle = "there are too many" if count == _MOST_BRANCHES else f"{_as_option(shapes)} is too large"
            raise UnsupportedError(
                f"forward takes another branch where {sizes.as_python(condition)}. The export keeps only one, and "
                f"{obstacle} to compare them. Fix the size, as with --inputs "
                f"'{_as_option(sizes.shapes(sizes.example))}', or write the branch with torch.cond."
            )
        yield from points


def _as_option(shapes: Mapping[str, tuple[int, ...]]) -> str:
    return ",".join(f"{name}[{','.join(map(str, shape))}]" for name, shape in shapes.items())


def _eager_tensors(file: OnnxInMemory, program: Program) -> dict[str, str]:
    """Returns the eager tensor of each ONNX value that leaves a module: both have them in the same order."""
    varying, steps = set(program.sizes), []
    for node in file.proto.graph.node:
        if node.op_type not in ("Shape", "Size") and not varying.isdisjoint(node.input):
            varying.update(node.output)
            steps.append(Step(node.name, node.op_type, tuple(node.input), tuple(node.output)))
    eager, tensors = _leaving(program.recording.steps), dict[str, str]()
    for path, names in _leaving(steps).items():
        if len(names) == len(eager[path]):
            tensors |= zip(names, eager[path], strict=True)
    return tensors


def _find_output(name: str, eager: Mapping[str, str], program: Program) -> str:
    """Returns the ONNX value for an output's name, a module's path, or a tensor that parity names."""
    if name in program.outputs:
        return name
    steps = program.recording.steps
    inside = [step.outputs[0] for step in steps if f"{step.name}.".startswith(f"{name}.")]
    values = {tensor: value for value, tensor in eager.items()}
    if (tensor := inside[-1] if inside else name) in values:
        return values[tensor]
    known = [*program.outputs, *(step.name for step in steps if step.outputs[0] in values)]
    raise InputError(f"{name!r} is no output, nor a module at whose result it can be cut.{suggestion(name, known)}")


def _link_origins(model: Model, eager: Mapping[str, str], program: Program) -> None:
    for value, origin in model.origins.items():
        if (tensor := eager.get(origin.tensor)) in program.recording.types:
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
