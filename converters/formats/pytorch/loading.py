"""Opens a module, an exported program or TorchScript, with example inputs on which it runs."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import islice, product
from typing import Any

import numpy as np
import torch
from torch.jit._serialization import load as load_script  # PyTorch 2.16 has no `torch.jit.load`
from torch.utils import _pytree as pytree

from ...core.errors import InputError, UnsupportedError, listed, suggestion
from ...core.limits import check_tensor
from ...core.options import ReadOptions, Shapes
from ...core.signature import InMemory, Source, TensorSpec
from ...graph.selection import TensorType
from .arguments import Arguments, bind, parameter_names, to_tensor
from .program import ExportedProgram, Program, quietly, summary

_OPEN_SIZES = (64, 224, 256)
"""What is tried for a dynamic size other than the batch, where no example tells one."""
_MOST_ATTEMPTS = 48


def open_program(source: Source, options: ReadOptions) -> Program:
    """Returns the source, ready to run. It is loaded once, and without `--inputs` it keeps the shapes that it has."""
    opened = (key for key, value in source.cache.items() if isinstance(value, Program) and not options.inputs)
    key = next(opened, (Program, *options.inputs.items()))
    if key not in source.cache:
        model, given = load(source), source.in_memory or InMemory(None)
        if isinstance(model, torch.export.ExportedProgram):
            source.cache[key] = _exported(model, options.inputs)
        elif given.example is not None:
            arguments = bind(model, given.example)
            source.cache[key] = _with_example(model, arguments, options.inputs or _as_open_as(given.like, arguments))
        else:
            types = {spec.name: TensorType.of(spec) for spec in given.like}
            types = {name: TensorType(None, shape) for name, shape in options.inputs.items()} or types
            source.cache[key] = _without_example(model, types)
    program: Program = source.cache[key]
    if program.changed_buffers:
        raise UnsupportedError(
            f"each call writes to its buffers {listed(sorted(program.changed_buffers), 4)}, even in eval mode. "
            "Turn quantization observers off, call eval() before tracing, or pass the state in and out of forward."
        )
    return program


def load(source: Source) -> Any:
    """Returns the module or the exported program."""
    if source.in_memory:
        return source.in_memory.model
    (file,) = source.files
    if load not in source.cache:
        try:
            with quietly(), file.path.open("rb") as stream:  # by name, only the suffix .pt2 would do
                is_exported = file.type == "pt2"
                source.cache[load] = torch.export.load(stream) if is_exported else load_script(stream, "cpu")
        except Exception as error:
            raise InputError(f"PyTorch {torch.__version__} cannot load it: {summary(error)}") from error
    return source.cache[load]


def _as_open_as(specs: Sequence[TensorSpec], arguments: Arguments) -> Shapes:
    """Returns the example's shapes, with -1 where another model's input, of the same name or place, is dynamic."""
    names = [spec.name for spec in specs]
    if not arguments.tensors.keys() >= set(names):
        names = list(arguments.tensors) if len(specs) == len(arguments.tensors) else []
    shapes = {}
    for name, spec in zip(names, specs, strict=False):
        if len(dims := spec.dims or ()) == len(own := arguments.tensors[name].shape):
            shapes[name] = tuple(-1 if isinstance(dim, str) else size for dim, size in zip(dims, own, strict=True))
    return shapes


def _with_example(module: Any, arguments: Arguments, shapes: Shapes) -> Program:
    _check_names(shapes, arguments)
    sizes = {name: tuple(tensor.shape) for name, tensor in arguments.tensors.items()}
    for name, shape in shapes.items():
        if shape is not None:
            arguments.tensors[name], sizes[name] = _resized(name, arguments.tensors[name], shape), shape
    try:
        return Program(module, arguments, sizes)
    except Exception as error:
        raise InputError(f"it does not run on the example inputs: {summary(error)}") from error


def _without_example(module: Any, types: Mapping[str, TensorType]) -> Program:
    """Element types that nothing tells are the first with which the module runs."""
    sizes = {name: shape for name, (_, shape) in types.items() if shape is not None}
    if not sizes or len(sizes) < len(types):
        wanted = ",".join(f"{name}[..]" for name in parameter_names(module)[:4])
        raise InputError(
            f"it does not say what its inputs are. Give their shapes in order, as in --inputs '{wanted}' "
            "or, from Python, example tensors as data=."
        )
    by_name = not isinstance(module, torch.jit.ScriptModule) and sizes.keys() <= set(parameter_names(module))
    errors = []
    for tensors in islice(_examples(module, sizes, [dtype for dtype, _ in types.values()]), _MOST_ATTEMPTS):
        arguments = Arguments((), tensors, [*sizes]) if by_name else Arguments([*tensors.values()], {}, [*sizes])
        try:
            return Program(module, arguments, sizes)
        except Exception as error:
            errors.append(error)
    raise InputError(
        f"it does not run on inputs of the shapes {list(map(list, sizes.values()))}: {summary(errors[0])}"
    ) from errors[0]


def _examples(module: Any, sizes: dict[str, tuple[int, ...]], known: Sequence[Any]) -> Iterator[dict[str, Any]]:
    floats = next((weight.dtype for weight in module.parameters() if weight.is_floating_point()), torch.float32)
    is_open = any(size < 0 for shape in sizes.values() for size in shape[1:])
    choices = [(floats, torch.int64) if dtype is None else (to_tensor(np.zeros((), dtype)).dtype,) for dtype in known]
    for side, *dtypes in product(_OPEN_SIZES[: None if is_open else 1], *choices):
        tensors = {}
        for (name, shape), dtype in zip(sizes.items(), dtypes, strict=True):
            fixed = [size if size >= 0 else side if axis else 2 for axis, size in enumerate(shape)]
            check_tensor(f"the input {name!r}", fixed, dtype.itemsize)
            tensors[name] = torch.ones(fixed, dtype=dtype)
        yield tensors


def _exported(program: Any, shapes: Shapes) -> Program:
    _refuse_training(program)
    placeholders = {node.name: node.meta.get("val") for node in program.graph.find_nodes(op="placeholder")}
    leaves, sizes = [], {}
    for spec in program.graph_signature.input_specs:
        if spec.kind == torch.export.graph_signature.InputKind.USER_INPUT:
            if torch.is_tensor(value := placeholders[spec.arg.name]):
                sizes[spec.arg.name] = tuple(size if isinstance(size, int) else -1 for size in value.shape)
                value = torch.ones([_example_size(size) for size in value.shape], dtype=value.dtype)
            leaves.append(value)
    args, kwargs = pytree.tree_unflatten(leaves, program.call_spec.in_spec)
    arguments = Arguments(args, kwargs, [*sizes])
    _check_names(shapes, arguments)
    for name, shape in shapes.items():
        if shape is not None:
            tensor = _resized(name, arguments.tensors[name], shape)
            if any(stored not in (-1, size) for stored, size in zip(sizes[name], shape, strict=True)):
                raise InputError(
                    f"it was exported with {name!r} as {list(sizes[name])}, which --inputs cannot change. "
                    "Export it with dynamic_shapes, or convert the module itself."
                )
            arguments.tensors[name], sizes[name] = tensor, shape
    try:
        return ExportedProgram(program, arguments, sizes)
    except Exception as error:
        raise InputError(f"it does not run on inputs of these shapes: {summary(error)}") from error


def _example_size(size: Any) -> int:
    return size if isinstance(size, int) else int(size.node.hint or 2)


def _refuse_training(program: Any) -> None:
    """An exported program has its mode baked in. A batch norm without statistics is the same in both."""
    for node in program.graph.nodes:
        if schema := getattr(node.target, "_schema", None):
            values = dict(zip((argument.name for argument in schema.arguments), node.args, strict=False))
            is_on = values.get("train") is True or values.get("training") is True
            if is_on and (values.get("running_mean") is not None or values.get("p") or values.get("dropout")):
                raise UnsupportedError(
                    f"it was exported in training mode, as {node.name!r} shows. Call eval(), and export it again."
                )


def _check_names(shapes: Shapes, arguments: Arguments) -> None:
    for name in shapes:
        if name not in (names := arguments.tensors):
            raise InputError(f"no input is named {name!r}; it has {listed(names)}.{suggestion(name, names)}")


def _resized(name: str, tensor: Any, shape: tuple[int, ...]) -> Any:
    """Repeats or cuts an example. A dynamic size is at least 2, since the exporter takes a 1 for a constant."""
    if len(shape) != tensor.ndim:
        raise InputError(f"--inputs gives {name!r} {len(shape)} axes, but it has {tensor.ndim}.")
    sizes = [size if size >= 0 else max(own, 2) for size, own in zip(shape, tensor.shape, strict=True)]
    check_tensor(f"the input {name!r}", sizes, tensor.element_size())
    for axis, size in enumerate(sizes):
        tensor = tensor.index_select(axis, torch.arange(size, device=tensor.device) % tensor.shape[axis])
    return tensor
