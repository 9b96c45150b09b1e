"""A PyTorch model as a function of named tensors, which tells in which module each op runs."""

import logging
import warnings
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from functools import cached_property, partial
from itertools import chain
from typing import Any

import torch
import torch.fx
from torch.utils import _pytree as pytree

from ...core.signature import Signature, TensorSpec, open_dims
from .arguments import Arguments, is_plain, named_outputs, to_array
from .recording import Recorder, WatchingPython, WatchingScript


class Program:
    """A module, eager or TorchScript. Making one runs it on the example."""

    def __init__(self, module: Any, arguments: Arguments, sizes: Mapping[str, tuple[int, ...]]) -> None:
        self.module, self.arguments = getattr(module, "_orig_mod", module), arguments  # as before torch.compile
        self.sizes = sizes
        """The shape of each input, with -1 for a dynamic size."""
        self.changed_buffers: set[str] = set()
        """Those that `forward` has written to. Each was put back."""
        self.captured: Any = None
        """What `torch.export` made of it on the way to ONNX, if anything."""
        self.outputs = self.run(arguments.tensors)
        if not self.outputs:
            raise ValueError("forward returns no tensor")

    def signature(self) -> Signature:
        """Returns the inputs and outputs, as far as running the example shows them."""
        inputs = [
            TensorSpec(name, name, to_array(tensor).dtype, open_dims(name, self.sizes[name]))
            for name, tensor in self.arguments.tensors.items()
        ]
        return Signature(inputs, [TensorSpec(name, name, to_array(y).dtype) for name, y in self.outputs.items()])

    @cached_property
    def recording(self) -> Recorder:
        """The ops that the example passes through."""
        self.run(self.arguments.tensors, recorder := Recorder())
        return recorder

    @cached_property
    def device(self) -> Any:
        tensors = chain(self.module.parameters(), self.module.buffers(), self.arguments.tensors.values())
        return next(tensors).device

    def run(self, inputs: Mapping[str, Any], recorder: Recorder | None = None) -> dict[str, Any]:
        """Returns the outputs by name. The inputs stay as they are, even if `forward` works in place."""
        tensors = {name: inputs[name].detach().to(self.device, copy=True) for name in self.arguments.tensors}
        unfused = torch.jit.optimized_execution(False)  # or TorchScript changes its ops from run to run
        unwarned = warnings.catch_warnings(action="ignore")
        with self.evaluating(), torch.no_grad(), self._keeping_buffers(), unfused, unwarned:
            if recorder is None:
                return self.named(self.arguments.call(self.module, tensors))
            recorder.start(tensors)
            return recorder.finish(self.named(self._record(tensors, recorder)))

    @contextmanager
    def evaluating(self) -> Iterator[None]:
        """Puts the module into eval mode, and then each of its parts back into the mode that it had."""
        modes = {part: part.training for part in self.module.modules() if hasattr(part, "training")}
        if not any(modes.values()):
            yield
            return
        self.module.eval()
        try:
            yield
        finally:
            self.module.train(modes[self.module])  # an override of train() may do more than set the flag
            for part, mode in modes.items():
                part.training = mode

    @contextmanager
    def _keeping_buffers(self) -> Iterator[None]:
        """Undoes what `forward` writes into buffers even in eval mode, as a quantization observer does."""
        saved = [(name, buffer, buffer.clone()) for name, buffer in self.module.named_buffers() if is_plain(buffer)]
        try:
            yield
        finally:
            for name, buffer, before in saved:
                if not _is_same(buffer, before):
                    self.changed_buffers.add(name)
                    buffer.resize_as_(before).copy_(before)

    def named(self, result: Any) -> dict[str, Any]:
        """Returns the tensors in a result of `forward`, under names that no input has."""
        taken = self.arguments.tensors
        return {f"{name}_output" if name in taken else name: y for name, y in named_outputs(result).items()}

    def _record(self, tensors: Mapping[str, Any], recorder: Recorder) -> Any:
        is_script = isinstance(self.module, torch.jit.ScriptModule)
        with ExitStack() as hooks, WatchingScript(recorder, self.module) if is_script else WatchingPython(recorder):
            for path, part in self.module.named_modules():
                if not isinstance(part, torch.jit.ScriptModule):
                    hooks.enter_context(part.register_forward_pre_hook(partial(recorder.enter, path)))
                    hooks.enter_context(part.register_forward_hook(recorder.leave))
            return self.arguments.call(self.module, tensors)


class ExportedProgram(Program):
    """What `torch.export` makes. Its ops run eagerly, one by one."""

    def __init__(self, exported: Any, arguments: Arguments, sizes: Mapping[str, tuple[int, ...]]) -> None:
        self.exported = exported
        with quietly():
            super().__init__(exported.module(), arguments, sizes)

    @contextmanager
    def evaluating(self) -> Iterator[None]:
        yield

    def _record(self, tensors: Mapping[str, Any], recorder: Recorder) -> Any:
        interpreter = torch.fx.Interpreter(self.module)
        run_node = interpreter.run_node

        def run_in_scope(node: Any) -> Any:
            paths = [path for path, _ in node.meta.get("nn_module_stack", {}).values()]
            recorder.scopes[:] = paths
            return run_node(node)

        interpreter.run_node = run_in_scope
        with WatchingPython(recorder):
            results = interpreter.run(*self.arguments.leaves(tensors), enable_io_processing=False)
        return pytree.tree_unflatten(results, self.exported.call_spec.out_spec)


def _is_same(one: Any, other: Any) -> bool:
    """Equality in which a NaN equals itself."""
    return bool(torch.equal(one, other) or (one.shape == other.shape and one.allclose(other, 0, 0, equal_nan=True)))


@contextmanager
def quietly() -> Iterator[None]:
    """Silences PyTorch's warnings and log, which speak of its own internals. Errors are raised as well as logged."""
    before = logging.root.manager.disable
    logging.disable(logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logging.disable(before)


def summary(error: BaseException) -> str:
    """Returns the line of PyTorch's long message that says what went wrong."""
    while error.__cause__:
        error = error.__cause__
    lines = [line for line in str(error).splitlines() if line.strip()] or [""]
    first = " ".join(lines[: 2 if lines[0].endswith(":") else 1])
    return lines[-1] if "TorchScript" in lines[0] else f"{type(error).__name__}: {first}"
