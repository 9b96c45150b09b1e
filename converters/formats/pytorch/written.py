"""Opens a module that is Python source: a file with `load`, `INPUTS` and `OUTPUTS`, as the writer makes it."""

import sys
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np

from ...core.errors import InputError, UnverifiedError
from ...core.signature import Signature, Source, TensorSpec, open_dims
from .authorship import is_just_written


class Written(NamedTuple):
    """A file that has been run."""

    namespace: dict[str, Any]
    model: Any
    """What its `load` returned."""
    signature: Signature


def weights_file(source: Source) -> Path:
    """Returns the .safetensors file that is named, or else the one beside the module."""
    named = [file.path for file in source.find("safetensors")]
    return named[0] if named else source.find("python")[0].path.with_suffix(".safetensors")


def open_written(source: Source, is_trusted: bool) -> Written:
    """Runs the file, if this process wrote it or the user trusts it, and loads its model."""
    path = source.find("python")[0].path
    content = path.read_bytes()
    if not is_trusted and not is_just_written(content):
        raise InputError(f"{path}: this file is code. If you trust it, pass --trust-source to run it.")
    try:
        import torch
    except ImportError as error:
        raise UnverifiedError(
            "Running a PyTorch model needs PyTorch: pip install 'modelport[pytorch]'. To write one unchecked, pass "
            "--no-verify."
        ) from error

    module = ModuleType("modelport_written_module")
    module.__file__ = str(path.absolute())
    sys.modules[module.__name__] = module  # for dataclasses and the like
    try:
        exec(compile(content, path, "exec"), vars(module))  # an import would leave bytecode beside the file
        with torch.random.fork_rng([]):  # layers draw their first weights
            weights = weights_file(source)
            model = module.load() if weights == path.with_suffix(".safetensors") else module.load(weights)
        specs = getattr(module, "INPUT_SPECS", {})
        inputs = [_spec(name, *specs[name]) if name in specs else TensorSpec(name, name) for name in module.INPUTS]
        signature = Signature(inputs, [TensorSpec(name, name) for name in module.OUTPUTS])
    except Exception as error:
        raise InputError(
            f"{path}: its model could not be loaded: {type(error).__name__}: {error}. "
            "The file must define load(), INPUTS and OUTPUTS."
        ) from error
    finally:
        del sys.modules[module.__name__]
    return Written(vars(module), model, signature)


def _spec(name: str, dtype: Any, shape: tuple[int | None, ...] | None) -> TensorSpec:
    sizes = None if shape is None else open_dims(name, tuple(-1 if size is None else size for size in shape))
    return TensorSpec(name, name, np.dtype(str(dtype).removeprefix("torch.")), sizes)
