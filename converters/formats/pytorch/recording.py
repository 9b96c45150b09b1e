"""Watches eager PyTorch run: names each op's result, and keeps or replaces those that parity asks for."""

from collections.abc import Callable, Collection, Mapping
from typing import Any

import torch
from torch.overrides import TorchFunctionMode
from torch.utils import _pytree as pytree
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils.weak import WeakIdKeyDictionary

from ...graph.naming import Names
from ..runner import Step


class Finished(BaseException):
    """Stops `forward` once the rest is not needed. It is no Exception, which the module might catch."""


class Recorder:
    """One run. A step is named by the path of its module, and its result is `<path>/<op>`."""

    def __init__(self, feeds: Mapping[str, Any] | None = None, fetch: Collection[str] = ()) -> None:
        self.steps: list[Step] = []
        self.types: dict[str, tuple[Any, tuple[int, ...]]] = {}
        """The element type and the shape of each result."""
        self.fetched: dict[str, Any] = {}
        self.scopes: list[str] = []
        """The paths of the modules that are running, outermost first."""
        self._feeds, self._fetch = feeds or {}, set(fetch)
        self._names, self._taken = WeakIdKeyDictionary(), Names()

    @property
    def has_fetched_all(self) -> bool:
        return bool(self._fetch) and len(self.fetched) == len(self._fetch)

    def start(self, inputs: Mapping[str, Any]) -> None:
        for name, tensor in inputs.items():
            self._names[tensor] = self._taken.unique(name)
        self._inputs = tuple(inputs)

    def finish(self, outputs: dict[str, Any]) -> dict[str, Any]:
        """Adds a step for each output. One whose making was not seen comes straight from the inputs."""
        for name, tensor in outputs.items():
            if tensor in self._names:
                self.steps.append(Step(name, "Identity", (self._names[tensor],), (name,)))
            else:
                self.steps.append(Step(name, "forward", self._inputs, (name,)))
        return outputs

    def enter(self, path: str, *_: Any) -> None:
        self.scopes.append(path)

    def leave(self, *_: Any) -> None:
        self.scopes.pop()

    def apply(self, function: Callable[..., Any], args: Any, kwargs: Any) -> Any:
        """Runs one op, and records it if it depends on the inputs."""
        read = [leaf for leaf in pytree.tree_leaves((args, kwargs)) if torch.is_tensor(leaf)]
        inputs = tuple(self._names[tensor] for tensor in read if tensor in self._names)
        if not inputs:
            return function(*args, **kwargs or {})
        versions = list(map(_version, read))
        result = function(*args, **kwargs or {})
        changed = [tensor for tensor, before in zip(read, versions, strict=True) if _version(tensor) != before][:1]
        if getattr(getattr(function, "_schema", None), "is_mutable", False):
            changed = read[:1]
        leaves, structure = pytree.tree_flatten(result)
        new = [at for at, leaf in enumerate(leaves) if torch.is_tensor(leaf) and all(leaf is not x for x in read)]
        if not new and not changed:
            return result

        op, path = _op_name(function), self.scopes[-1] if self.scopes else ""
        outputs = [self._taken.unique(f"{path}/{op}") for _ in (*new, *changed)]
        self.steps.append(Step(path or outputs[0][1:], op, inputs, tuple(outputs)))
        for at, name in zip(new, outputs, strict=False):
            leaves[at] = self._note(name, leaves[at], in_place=False)
        for tensor in changed:
            self._note(outputs[-1], tensor, in_place=True)
        if self.has_fetched_all:
            raise Finished
        return pytree.tree_unflatten(leaves, structure) if self._feeds.keys() & outputs else result

    def _note(self, name: str, tensor: Any, *, in_place: bool) -> Any:
        if name in self._feeds:
            tensor = (tensor if in_place else torch.empty_like(tensor)).copy_(self._feeds[name])
        if name in self._fetch:
            self.fetched[name] = tensor.clone()  # a later op may work in place
        self._names[tensor], self.types[name] = name, (tensor.dtype, tuple(tensor.shape))
        return tensor


class WatchingPython(TorchFunctionMode):  # type: ignore[misc]
    """Shows a recorder the functions that Python code calls."""

    def __init__(self, recorder: Recorder) -> None:
        super().__init__()
        self._recorder = recorder

    def __torch_function__(self, function: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None) -> Any:
        return self._recorder.apply(function, args, kwargs)


class WatchingScript(TorchDispatchMode):  # type: ignore[misc]
    """Shows a recorder the ops of TorchScript. It has no hooks, so the weights of an op tell its module."""

    def __init__(self, recorder: Recorder, module: Any) -> None:
        super().__init__()
        self._recorder = recorder
        self._owners = {weight.data_ptr(): name.rpartition(".")[0] for name, weight in module.state_dict().items()}

    def __torch_dispatch__(self, function: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None) -> Any:
        owners = (self._owners.get(value.data_ptr()) for value in args if torch.is_tensor(value))
        self._recorder.scopes[:] = list(filter(None, owners))[:1]
        return self._recorder.apply(function, args, kwargs)


def _version(tensor: Any) -> int:
    return 0 if tensor.is_inference() else int(tensor._version)


def _op_name(function: Any) -> str:
    """Returns `add` for `torch.add`, `Tensor.add_`, `Tensor.__add__` and `aten.add.Tensor` alike."""
    function = function.__self__ if function.__name__ == "__get__" else function
    return str(function.__name__).partition(".")[0].strip("_")
