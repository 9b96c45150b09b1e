"""Has PyTorch's own exporter make an ONNX graph, and names its parts after the modules."""

import ast
import io
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr, redirect_stdout, suppress
from typing import Any
from unittest import mock

import onnx
import onnx_ir as ir
import torch
from torch.onnx._internal.exporter._errors import ConversionError

from ...core.errors import UnsupportedError
from ...graph import OPSET
from ...graph.naming import Names
from ..onnx.in_memory import OnnxInMemory
from .program import ExportedProgram, Program, quietly, summary

_WRAPPED = "wrapped"


class Flat(torch.nn.Module):  # type: ignore[misc]
    """Takes and gives plain tensors, whatever the module's own arguments and results are."""

    def __init__(self, program: Program) -> None:
        super().__init__()
        self.add_module(_WRAPPED, program.module)
        self.program, self.training = program, False

    def forward(self, *tensors: Any) -> tuple[Any, ...]:
        arguments = self.program.arguments
        inputs = dict(zip(arguments.tensors, tensors, strict=True))
        return tuple(self.program.named(arguments.call(getattr(self, _WRAPPED), inputs)).values())


def export(program: Program) -> OnnxInMemory:
    """Returns the graph. A node has the path of its module as its name, and a weight its key in the state dict."""
    with exporting(program):
        model = _from_script(program) if isinstance(program.module, torch.jit.ScriptModule) else _from_eager(program)
    graph = model.graph
    if len(graph.outputs) != len(program.outputs) or len(graph.inputs) != len(program.sizes):
        message = "PyTorch's exporter gives it other inputs or outputs. Let forward take and return only tensors."
        raise UnsupportedError(message, signature=program.signature())
    _name_ends(graph, program)
    return OnnxInMemory(model)


@contextmanager
def exporting(program: Program) -> Iterator[None]:
    """Keeps the exporter quiet, and turns its errors into a refusal."""
    try:
        with program.evaluating(), quietly(), redirect_stdout(io.StringIO()), redirect_stderr(io.StringIO()):
            yield
    except Exception as error:
        message = f"PyTorch's exporter cannot make a graph of it: {summary(error)}"
        raise UnsupportedError(message, signature=program.signature()) from error


def _from_eager(program: Program) -> ir.Model:
    if isinstance(program, ExportedProgram):
        return _from_program(program, program.exported)
    open_axes = [dict.fromkeys(axes, torch.export.Dim.DYNAMIC) for axes in _open_axes(program).values()]
    examples = tuple(x.detach().to(program.device, copy=True) for x in program.arguments.tensors.values())
    shapes = (tuple(open_axes),) if any(open_axes) else None
    try:
        return _from_program(program, Flat(program), _WRAPPED, args=examples, dynamic_shapes=shapes)
    except ConversionError:
        # It was captured, so tracing freezes no branch on values; but only the older exporter may have its ops.
        with suppress(Exception):
            if shapes:
                automatic = tuple(dict.fromkeys(axes, torch.export.Dim.AUTO) for axes in open_axes)
                program.captured = torch.export.export(Flat(program), examples, dynamic_shapes=(automatic,))
            return _by_older_exporter(program, Flat(program), examples, _WRAPPED)
        raise


def _open_axes(program: Program) -> dict[str, list[int]]:
    return {name: [axis for axis, size in enumerate(shape) if size < 0] for name, shape in program.sizes.items()}


def _from_program(program: Program, exported: Any, prefix: str = "", **settings: Any) -> ir.Model:
    """The exporter's optimizer stays off: it drops small constants, and the names of the weights that it folds."""
    from onnxscript.optimizer import fold_constants, inline, remove_unused_nodes

    result = torch.onnx.export(exported, dynamo=True, opset_version=OPSET, optimize=False, verbose=False, **settings)
    model: ir.Model = result.model
    program.captured = result.exported_program
    inline(model)
    _name_nodes(model.graph, prefix)
    weights = set(model.graph.initializers.values())
    # This resolves the sequences and the branches that the exporter's own functions hold.
    fold_constants(
        model, onnx_shape_inference=True, should_fold=lambda node: None if weights.isdisjoint(node.inputs) else False
    )
    remove_unused_nodes(model)
    _name_nodes(model.graph, prefix)
    for value in weights & set(model.graph.initializers.values()):
        value.name = str(value.name).removeprefix(f"{prefix}.")
    return model


def _name_nodes(graph: ir.Graph, prefix: str) -> None:
    for node in graph.all_nodes():
        scopes = ast.literal_eval(node.metadata_props.get("pkg.torch.onnx.name_scopes", "[]"))
        path = scopes[-2].removeprefix(prefix).removeprefix(".") if len(scopes) > 1 else ""
        node.name = path or (scopes[-1] if scopes else node.outputs[0].name)


def _from_script(program: Program) -> ir.Model:
    """The older exporter keeps module paths and dynamic sizes. The newer one has more ops."""
    examples = program.arguments.call(lambda *args, **kwargs: (*args, *kwargs.values()), program.arguments.tensors)
    try:
        return _named_by_weights(_by_older_exporter(program, program.module, examples), program)
    except Exception:
        if any(_open_axes(program).values()):
            raise
    from torch._export.converter import TS2EPConverter

    model = _from_program(program, TS2EPConverter(program.module, examples).convert())
    return _named_by_weights(model, program)


def _named_by_weights(model: ir.Model, program: Program) -> ir.Model:
    """Names each node after the module whose weights it reads.

    Scripted modules of one class share their code, and so their scopes. Where that shows, no scope is kept.
    """
    owners = {name: name.rpartition(".")[0] for name in program.module.state_dict()}
    paths = {
        node: next(filter(None, (owners.get(value.name) for value in node.inputs if value is not None)), None)
        for node in model.graph.all_nodes()
    }
    has_true_scopes = all(
        path.startswith(str(node.name)) for node, path in paths.items() if path and node.op_type != "Identity"
    )
    for node, path in paths.items():
        node.name = path or (node.name if has_true_scopes else node.op_type)
    return model


def _by_older_exporter(program: Program, module: Any, examples: tuple[Any, ...], prefix: str = "") -> ir.Model:
    """It names a node `/layer2/layer2.0/conv1/Conv`."""
    with mock.patch.object(torch._C, "_jit_onnx_log"):  # on an error, this prints the whole graph from C++
        torch.onnx.export(
            module,
            examples,
            stream := io.BytesIO(),
            dynamo=False,
            opset_version=OPSET,
            do_constant_folding=False,
            input_names=list(program.sizes),
            dynamic_axes=_open_axes(program),
        )
    model = ir.from_proto(onnx.load_from_string(stream.getvalue()))
    for node in model.graph.all_nodes():
        *scopes, own = str(node.name).removeprefix("/").split("/")
        node.name = ".".join(scope.rpartition(".")[2] for scope in scopes[bool(prefix) :]) or own
    copies = (node.outputs[0] for node in model.graph if node.op_type == "Identity")  # of weights with equal values
    for value in (*model.graph.initializers.values(), *copies):
        value.name = str(value.name).removeprefix(f"{prefix}.")
    return model


def _name_ends(graph: ir.Graph, program: Program) -> None:
    """Gives the inputs and outputs their names, which no other value may keep."""
    ends = [*program.sizes, *program.outputs]
    values = [*graph.initializers.values(), *(value for node in graph.all_nodes() for value in node.outputs)]
    names = Names([*ends, *(str(value.name) for value in values)])
    for value in values:
        if value.name in ends:
            value.name = names.unique(str(value.name))
    for value, (name, shape) in zip(graph.inputs, program.sizes.items(), strict=True):
        value.name, value.shape = name, ir.Shape([None if size < 0 else size for size in shape])
    for index, name in enumerate(program.outputs):
        graph.append(node := ir.node("Identity", [graph.outputs[index]], name=name))
        node.outputs[0].name = name
        graph.outputs[index] = node.outputs[0]
