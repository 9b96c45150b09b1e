"""Reads a TensorFlow Lite file without TensorFlow, and hands to tf2onnx what cannot be read so."""

from collections import Counter
from collections.abc import Collection, Iterator
from functools import partial
from pathlib import Path

import numpy as np

from ...core.errors import InputError, ProblemKind, UnsupportedError, listed, suggestion
from ...core.options import ReadOptions
from ...core.signature import Signature, TensorSpec, open_dims
from ...graph import Model
from ...graph.lowering import lower
from ...graph.selection import TensorType, select
from ...graph.source import nodes_within
from ..tensorflow.fallback import convert_with
from .ops import lowers
from .ops.control import nodes_of
from .ops.quantization import transpose_stored_weights
from .schema import FLEX, EntryPoint, Operator, has_dynamic_range
from .state import Program, State, load
from .tensors import Tensor


def read(path: Path, options: ReadOptions) -> Model:
    """Returns the model of one of the file's signatures."""
    program = load(path, options)
    entry = program.entry
    signature = choose_signature(entry, options)
    if options.engine == "tf2onnx":
        return _by_tf2onnx(path, entry, signature)
    try:
        return _lowered(program, signature)
    except UnsupportedError as error:
        if options.engine == "native" or not _is_worth_trying_tf2onnx(error):
            raise
        try:
            model = _by_tf2onnx(path, entry, signature)
        except UnsupportedError as failure:
            raise UnsupportedError(f"{error}\n{failure}", error.problems, error.signature) from failure
        model.facts["forced_by"] = sorted({problem.op for problem in error.problems})
        return model


def choose_signature(entry: EntryPoint, options: ReadOptions) -> Signature:
    """Returns the part that the options choose. A name is a key of the signature, or any tensor's."""
    tensors = entry.graph.tensors

    def find(ends: dict[str, Tensor], name: str) -> TensorSpec:
        bare = name if name in ends else name.removesuffix(":0")
        tensor = ends.get(bare) or tensors.get(bare)
        if tensor is None:
            raise InputError(f"no tensor is named {name!r}.{suggestion(name, [*ends, *tensors])}")
        keys = [key for key, end in ends.items() if end is tensor]
        return TensorSpec(keys[0] if keys and bare not in keys else bare, tensor.name)

    selection = select(options, partial(find, entry.inputs), partial(find, entry.outputs))
    inputs, outputs = ([TensorSpec(key, one.name) for key, one in ends.items()] for ends in entry[1:])
    return selection.signature(
        [*inputs, *selection.inputs],
        selection.outputs or outputs,
        lambda name: TensorType(tensors[name].dtype, tensors[name].signature),
    )


def _lowered(program: Program, signature: Signature) -> Model:
    graph = program.entry.graph
    fed = {spec.tensor for spec in signature.inputs}
    constants = {name: data for name, data in graph.constants().items() if name not in fed}
    model = lower(nodes_of(graph), signature, lowers, constants)
    transpose_stored_weights(model)
    model.origins = {value: origin for value, origin in model.origins.items() if origin.tensor in graph.tensors}
    model.usual_layout, model.facts["engine"] = "NHWC", "native"
    for spec in model.signature.inputs:
        tensor = graph.tensors[spec.tensor]
        if tensor.signature[:1] == (-1,):
            model.declared_sizes[str(open_dims(spec.name, tensor.signature)[0])] = tensor.shape[0]
    model.notes += _notes(program, model, constants)
    return model


def _notes(program: Program, model: Model, constants: Collection[str]) -> Iterator[str]:
    """Yields where the model differs from the file, and how to use its state."""
    nodes = [
        node for node in nodes_within(program.entry.graph.operators, model.signature) if isinstance(node, Operator)
    ]
    if program.other_signatures:
        yield f"The file has more signatures, which --signature takes: {listed(program.other_signatures)}."
    if any(map(has_dynamic_range, nodes)):
        yield (
            "TensorFlow Lite rounds the inputs of this model's int8 layers as it runs. The written model does not, "
            "so it is nearer to the float model, and parity runs the same weights without that rounding."
        )
    if any(one and one.is_variable and one.name in constants for node in nodes for one in node.operands):
        yield (
            "TensorFlow Lite carries a recurrent layer's state over to the next run, unless it is reset. "
            "The written model starts every run from zero. To carry the state over yourself, pass --explicit-state."
        )
    if any(node.op == "READ_VARIABLE" and node.inputs[0] in constants for node in nodes):
        yield "The variables have the values that the file starts with, before any other signature runs."
    if states := [state for state in program.states if state.name in model.inputs]:
        firsts = {state.name: _first_value(state) for state in states}
        usual = Counter(firsts.values()).most_common(1)[0][0]
        others = "".join(f", but {name!r} with {value}" for name, value in firsts.items() if value != usual)
        yield (
            f"Feed each output NAME_next to the next run as NAME. For the first, fill each state with {usual}{others}."
        )


def _first_value(state: State) -> str:
    assert state.initial.data is not None
    values = np.unique(state.initial.data.numpy())
    if values.size > 1:
        raise UnsupportedError(f"the state {state.name!r} does not start as one number throughout.")
    return str(values[0] if values.size else 0)


def _is_worth_trying_tf2onnx(error: UnsupportedError) -> bool:
    """It knows builtin operators and TensorFlow's, but no other custom ones."""
    return bool(error.problems) and all(
        problem.kind is ProblemKind.UNSUPPORTED and (problem.op.isupper() or problem.op.startswith(FLEX))
        for problem in error.problems
    )


def _by_tf2onnx(path: Path, entry: EntryPoint, signature: Signature) -> Model:
    ends = {tensor.name for tensor in (*entry.graph.inputs, *entry.graph.outputs)}
    named = {*signature.fixed_inputs, *(spec.tensor for spec in (*signature.inputs, *signature.outputs))}
    if entry.graph.index or not named <= ends:
        raise UnsupportedError("tf2onnx reads only the first signature of a file, between its own inputs and outputs.")
    indices = {name: entry.graph.tensors[name].index for name in named}
    return convert_with(f"{__package__}.translation:translate", path, signature, indices)
