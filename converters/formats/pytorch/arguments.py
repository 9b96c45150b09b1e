"""Names the tensors that go into a module and come out of it."""

import inspect
import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import fields, is_dataclass
from itertools import chain
from typing import Any

import numpy as np
import torch
from torch.utils import _pytree as pytree

from ...core.arrays import Array
from ...core.errors import InputError, listed
from ...graph.naming import Names


class Arguments:
    """One call of `forward`. Its tensors are the model's inputs, and its other values are constants."""

    def __init__(self, args: Sequence[Any], kwargs: Mapping[str, Any], names: Sequence[str]) -> None:
        self._leaves, self._structure = pytree.tree_flatten((tuple(args), dict(kwargs)))
        self.tensors: dict[str, Any] = dict(zip(names, filter(torch.is_tensor, self._leaves), strict=True))

    def leaves(self, tensors: Mapping[str, Any]) -> list[Any]:
        """Returns all the values in a row, with other tensors in place of the example's."""
        ordered = (tensors[name] for name in self.tensors)
        return [next(ordered) if torch.is_tensor(leaf) else leaf for leaf in self._leaves]

    def call(self, module: Any, tensors: Mapping[str, Any]) -> Any:
        """Calls the module with other tensors in place of the example's."""
        args, kwargs = pytree.tree_unflatten(self.leaves(tensors), self._structure)
        return module(*args, **kwargs)


def parameter_names(module: Any) -> list[str]:
    """Returns the names of the arguments that `forward` takes by position."""
    if isinstance(module, torch.jit.ScriptModule):
        return [argument.name for argument in module.forward.schema.arguments[1:]]
    parameters = inspect.signature(getattr(module, "_orig_mod", module).forward).parameters.values()
    return [one.name for one in parameters if one.kind in (one.POSITIONAL_ONLY, one.POSITIONAL_OR_KEYWORD)]


def bind(module: Any, example: Any) -> Arguments:
    """Returns the call that an example stands for: one tensor, a tuple of arguments, or a dict of keywords."""
    parameters = parameter_names(module)
    if isinstance(example, Mapping):
        order = [*(name for name in parameters if name in example), *example]
        args, kwargs = (), {name: example[name] for name in order}
    else:
        args, kwargs = example if isinstance(example, tuple) else (example,), {}
    args, kwargs = pytree.tree_map_only(np.ndarray, torch.tensor, (args, kwargs))
    positional = [*parameters, *_numbered("input", len(args))][: len(args)]
    names, taken = [], Names()
    for name, value in (*zip(positional, args, strict=True), *kwargs.items()):
        for path, leaf in pytree.tree_flatten_with_path(value)[0]:
            if torch.is_tensor(leaf):
                names.append(taken.unique("_".join([name, *(str(key).strip("[]'.") for key in path)])))
    if not names:
        raise InputError(f"data= holds no tensor. Give one for each argument of forward: {listed(parameters)}.")
    return Arguments(args, kwargs, names)


def split_data(module: Any, data: Any) -> tuple[Any, Any]:
    """Returns the first example in the user's data, and all of them as arrays by input name.

    A file is no example. Anything but a tensor, a tuple or a dict is a series of examples.
    """
    if data is None or isinstance(data, str | os.PathLike):
        return None, data
    rest = iter([data] if isinstance(data, Mapping | tuple) or hasattr(data, "shape") else data)
    if (first := next(rest, None)) is None:
        raise InputError("data= holds no example.")
    arrays = (
        {name: to_array(tensor) for name, tensor in bind(module, example).tensors.items()}
        for example in chain([first], rest)
    )
    return first, list(arrays)


def named_outputs(result: Any) -> dict[str, Any]:
    """Returns the tensors in a result: by the keys of a dict, or else as `output`, `output_1` and so on."""
    taken = Names()
    return {taken.unique(name): tensor for name, tensor in _tensors_in(result, "output")}


def is_plain(value: Any) -> bool:
    """True for a dense tensor that has values."""
    if not torch.is_tensor(value) or torch.nn.parameter.is_lazy(value):
        return False
    return value.layout == torch.strided and not (value.is_quantized or value.is_meta)


def to_array(tensor: Any) -> Array:
    """Returns a tensor's values, without a copy where it is on the CPU."""
    if tensor.dtype == torch.bfloat16:
        import ml_dtypes

        return np.asarray(to_array(tensor.detach().view(torch.int16)).view(ml_dtypes.bfloat16))
    return np.asarray(tensor.numpy(force=True))


def to_tensor(array: Array) -> Any:
    """Returns a copy of an array as a tensor."""
    if array.dtype.name == "bfloat16":
        return to_tensor(array.view(np.int16)).view(torch.bfloat16)
    return torch.from_numpy(np.array(array, order="C"))


def _tensors_in(value: Any, name: str) -> Iterator[tuple[str, Any]]:
    if torch.is_tensor(value):
        yield name, value
    elif isinstance(value, Mapping):
        for key, item in value.items():
            yield from _tensors_in(item, str(key))
    elif is_dataclass(value):
        yield from _tensors_in({field.name: getattr(value, field.name) for field in fields(value)}, name)
    elif isinstance(value, list | tuple):
        for item in value:
            yield from _tensors_in(item, name)


def _numbered(name: str, count: int) -> list[str]:
    return [f"{name}_{index}" if index else name for index in range(count)]
