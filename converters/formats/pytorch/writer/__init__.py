"""Writes PyTorch: a module as Python source, and its state dict in a .safetensors file of the same stem."""

import ast
import re
from pathlib import Path

from ....core.errors import InputError
from ....core.signature import File, Source, WrittenModel
from ....graph import Model, dtype
from ....graph.values import known_dims
from ....weights import Weight, Weights
from ...checkpoints import safetensors
from ..authorship import write_module
from . import layout
from .classes import Classes
from .emit import emit
from .emit.literals import torch_type
from .scopes import nest
from .state import state_dict

_IMPORTED = ("math", "pathlib", "safetensors", "torch")

_HEAD = '''\
"""A model converted to PyTorch. `load()` returns it with its trained weights."""

{math}from pathlib import Path

import torch
{functional}from safetensors.torch import load_model
from torch import Tensor, nn

# The source's names for the arguments and the results of `Model.forward`, in order.
{names}
# The type and the shape of each input. A size that is None may vary.
{specs}'''

_LOAD = '''\
def load(weights: str | Path | None = None) -> Model:
    """Returns the model in eval mode, by default with the weights beside this file."""
    model = Model()
    load_model(model, weights or Path(__file__).with_suffix(".safetensors"))
    return model.eval()
'''


def write(model: Model, path: Path) -> WrittenModel:
    """Writes the two files, or refuses the nodes that PyTorch cannot compute."""
    if path.stem in _IMPORTED:
        raise InputError(f"{path.name} would hide the module {path.stem}, which it needs. Choose another output name.")
    program, functions = emit(model), _functions()
    classes = Classes(nest(program), program, functions)
    tensors, ties = state_dict(classes.paths)
    called = {name for each in program.statements for s in each.walk() for name in re.findall(r"(\w+)\(", s.code)}
    definitions = "\n\n\n".join([*(text for name, text in functions.items() if name in called), *classes.source(ties)])
    write_module(path, "\n\n\n".join([_head(model, definitions), definitions, _LOAD]))

    weights = path.with_suffix(".safetensors")
    safetensors.write(Weights(((name, Weight(array)) for name, array in tensors.items()), "pytorch"), weights)
    origins = {
        f"self.{name}{suffix}": origin
        for name, member in classes.paths.items()
        for suffix, origin in member.origins.items()
        if not member.is_reused
    }
    files = Source("pytorch", (File(path, "python"), File(weights, "safetensors")))
    return WrittenModel(files, model.channels_first, origins)


def _head(model: Model, definitions: str) -> str:
    names = [
        line
        for constant, values in (("INPUTS", model.inputs), ("OUTPUTS", model.outputs))
        for line in layout.statement("", f"{constant} = ", repr(tuple(values)))
    ]
    specs = []
    for name, value in model.inputs.items():
        sizes = known_dims(value)
        shape = None if sizes is None else tuple(size if isinstance(size, int) else None for size in sizes)
        specs.append(f"{name!r}: ({torch_type(dtype(value))}, {shape})")
    return _HEAD.format(
        math="import math\n" if re.search(r"(?<![\w.])math\.", definitions) else "",
        functional="import torch.nn.functional as F\n" if re.search(r"(?<![\w.])F\.", definitions) else "",
        names="\n".join(names),
        specs="\n".join(layout.statement("", "INPUT_SPECS = ", f"{{{', '.join(specs)}}}")),
    )


def _functions() -> dict[str, str]:
    """Returns the source of each function in `functions.py`, which is never imported since it needs PyTorch."""
    text = Path(__file__).with_name("functions.py").read_text(encoding="utf-8")
    lines = text.splitlines()
    found = (node for node in ast.parse(text).body if isinstance(node, ast.FunctionDef))
    return {node.name: "\n".join(lines[node.lineno - 1 : node.end_lineno]) for node in found}
