"""The state dict of a module or an exported program, and a module as the architecture of a transplant."""

import copy
import re
from dataclasses import replace
from typing import Any

import torch

from ...core.arrays import LazyArray
from ...core.errors import InputError, UnsupportedError
from ...core.options import ReadOptions
from ...core.signature import InMemory, Source
from ...weights import Weight, Weights
from ...weights.naming import TRAINING, classified, split_name
from ..base import Slots
from ..onnx.reader import main_graph
from ..onnx.weights import weights_of
from .arguments import is_plain, to_array, to_tensor
from .loading import load, open_program
from .reader import exported


def read_weights(source: Source, options: ReadOptions) -> Weights:
    """Returns the state dict. Where a graph can be had, it tells the roles that names do not."""
    model = load(source)
    weights = classified({name: LazyArray.of(to_array(tensor)) for name, tensor in _state(model).items()}, "pytorch")
    has_example = source.in_memory is not None and (source.in_memory.example is not None or source.in_memory.like)
    if not (options.inputs or has_example or isinstance(model, torch.export.ExportedProgram)):
        return weights
    try:
        used = _used(source, options)
    except UnsupportedError:
        return weights
    return weights.with_items((name, _with_use(name, weight, used.get(name))) for name, weight in weights.items())


def slots(source: Source, options: ReadOptions) -> Slots:
    """Returns the tensors of the state dict. Of tied ones, only the one that the graph reads must be filled."""
    if not isinstance(module := load(source), torch.nn.Module):
        raise InputError("an exported program cannot take other weights. Pass the module itself as `into`.")
    used, weights = _used(source, options), read_weights(source, options)
    state = _state(module)
    read = {id(state[name]) for name in state if name in used}
    needed = weights.with_items((name, weight) for name, weight in weights.items() if weight.role != TRAINING)
    aliases = {name for name in needed if name not in used and id(state[name]) in read}
    return Slots(needed, frozenset(aliases | {name for name in needed if needed[name].dtype.kind in "biu"}), "pytorch")


def with_weights(source: Source, weights: Weights, options: ReadOptions) -> Source:
    """Returns a copy of the module, with `weights` in its slots."""
    program = open_program(source, options)
    module = copy.deepcopy(program.module)
    state, before, filled = _state(module), _state(program.module), dict[int, str]()
    for name, weight in weights.items():
        tensor, values = state[name].detach(), to_tensor(weight.tensor.numpy()).to(state[name].device)
        if not torch.equal(values, before[name]):
            if (other := filled.setdefault(id(state[name]), name)) != name and not torch.equal(values, tensor):
                raise InputError(f"{name!r} is tied to {other!r}, but the source has different values for them.")
            tensor.copy_(values)
    example = program.arguments.call(lambda *args, **kwargs: kwargs or args, program.arguments.tensors)
    return Source(source.format, (), InMemory(module, example, tuple(program.signature().inputs)))


def _state(model: Any) -> dict[str, Any]:
    is_exported = isinstance(model, torch.export.ExportedProgram)
    state = model.state_dict if is_exported else model.state_dict(keep_vars=True)
    if other := next((name for name, value in state.items() if not is_plain(value)), None):
        raise UnsupportedError(f"{other!r} in its state dict is no plain, dense tensor.")
    return dict(state)


def _used(source: Source, options: ReadOptions) -> Weights:
    file = exported(source, options)[1]
    return weights_of(file, main_graph(file), ReadOptions())


def _with_use(name: str, weight: Weight, use: Weight | None) -> Weight:
    """The exporter takes a recurrent layer's weights apart, so there the names tell more than the graph."""
    if weight.gates is not None:
        depth = int(re.sub(r"\D", "", split_name(name)[1]) or 0)  # each layer of a stack is a cell of its own
        path = split_name(name)[0] or str(weight.role).partition("_")[0]
        return replace(weight, layer=f"{path}.l{depth}" if depth else path)
    if use is None or use.role is None:
        return replace(weight, layer=split_name(name)[0] or (use and use.layer) or name)
    return use
