"""Runs a written module in PyTorch.

Outputs come from calling the model, as its users will. Inner tensors come from a `torch.fx` trace of it: the result of
a layer is `self.<path>`, and what goes into it is `self.<path>:input`.
"""

import builtins
import dis
import math
from collections.abc import Sequence
from functools import cached_property, partial
from types import FunctionType
from typing import Any
from unittest import mock

import numpy as np
import torch
import torch.fx

from ...core.arrays import Array, Tensors
from ...core.errors import RejectedInputs
from ...core.signature import Signature
from ...graph.source import SourceNode, upstream
from ..runner import Step
from .written import Written

_FACTORIES = ("arange", "full", "ones", "tensor", "zeros")
_ON_SIZES = ("float", "int", "len", "max", "min")
_GIVE_SIZES = (*_ON_SIZES, "broadcast_shapes", "finfo", "numel", "tolist")


class WrittenRunner:
    """Runs a whole module, or the part between any of its tensors."""

    description = f"PyTorch {torch.__version__}"

    def __init__(self, written: Written) -> None:
        self._namespace, self._model, self._signature = written
        self._inputs = [spec.name for spec in self._signature.inputs]
        self._outputs = [spec.name for spec in self._signature.outputs]

    def declared(self) -> Signature:
        return self._signature

    def run(self, feeds: Tensors, fetch: Sequence[str]) -> dict[str, Array]:
        try:
            with torch.no_grad():
                results = self._call(feeds) if self._is_whole(feeds) and set(fetch) & set(self._outputs) else {}
                if inner := [name for name in fetch if name not in results]:
                    results |= self._run_part(feeds, inner)
        except Exception as error:
            raise RejectedInputs(f"{type(error).__name__}: {error}") from error
        return {name: np.asarray(results[name]) for name in fetch}

    def steps(self, feeds: Sequence[str], fetch: Sequence[str]) -> list[Step]:
        if self._trace is None:
            return [Step("Model", "Model", tuple(self._inputs), tuple(self._outputs))]
        # Tuples and sizes cannot be fetched, so a step reads the tensors behind them.
        behind: dict[str, list[str]] = {name: [name] for name in feeds}
        steps = []
        for node in upstream(self._trace.nodes, fetch, feeds):
            (name,), inputs = node.outputs, [tensor for each in node.inputs for tensor in behind.get(each, ())]
            if name in self._trace.tensors and inputs:
                steps.append(Step(node.name, node.op, tuple(inputs), (name,)))
                behind[name] = [name]
            elif name in self._trace.tuples:
                behind[name] = inputs
        return steps

    def _is_whole(self, feeds: Tensors) -> bool:
        return feeds.keys() == set(self._inputs)

    def _call(self, feeds: Tensors) -> dict[str, Any]:
        results = self._model(*(_tensor(feeds[name]) for name in self._inputs))
        return dict(zip(self._outputs, results if isinstance(results, tuple) else [results], strict=True))

    def _run_part(self, feeds: Tensors, fetch: Sequence[str]) -> dict[str, Any]:
        if (trace := self._trace) is None:
            raise ValueError("its inner tensors cannot be reached")
        interpreter, results = torch.fx.Interpreter(self._model, graph=trace.graph, garbage_collect_values=False), {}
        values, wanted = {name: _tensor(array) for name, array in feeds.items()}, set(fetch)
        for node in upstream(trace.nodes, fetch, feeds):
            original, (name,) = node.attributes.get("node"), node.outputs
            if original is None:
                values[name] = values[node.inputs[0]]
            else:
                interpreter.env = dict(zip(original.all_input_nodes, map(values.__getitem__, node.inputs), strict=True))
                values[name] = interpreter.run_node(original)
            if name in wanted:  # a later op may work in place
                results[name] = torch.as_tensor(values[name]).detach().clone()
        return values | results

    @cached_property
    def _trace(self) -> "_Trace | None":
        """None if the model cannot be traced, as after an edit that makes it branch on its data."""
        namespace, before = self._namespace, dict(self._namespace)
        namespace |= {name: getattr(builtins, name) for name in _ON_SIZES if name not in namespace}
        functions = [value for name, value in namespace.items() if name in _ON_SIZES or type(value) is FunctionType]
        tracer = torch.fx.Tracer(autowrap_modules=(math,), autowrap_functions=tuple(functions))
        tracer.proxy_buffer_attributes, is_builtin = True, tracer.is_leaf_module
        tracer.is_leaf_module = lambda module, path: is_builtin(module, path) or _has_control_flow(module)
        record = partial(tracer.create_proxy, "call_function", torch.broadcast_shapes, kwargs={})  # it takes no proxy
        try:
            with mock.patch.object(torch, "broadcast_shapes", lambda *shapes: record(shapes)):
                graph = tracer.trace(self._model)
            return _Trace(self._model, graph, self._inputs, self._outputs)
        except Exception:
            return None
        finally:
            namespace.clear()
            namespace |= before


class _Trace:
    """An fx graph as nodes with named tensors."""

    def __init__(self, model: Any, graph: Any, inputs: Sequence[str], outputs: Sequence[str]) -> None:
        self.graph = graph
        self.nodes: list[SourceNode] = []
        self.tensors: set[str] = set(outputs)
        self.tuples: set[str] = set()
        *body, last = graph.nodes
        names = dict(zip(graph.find_nodes(op="placeholder"), inputs, strict=True))
        taken, sizes = {*inputs, *outputs}, set[Any]()
        for node in body[len(inputs) :]:
            is_layer = node.op == "call_module"
            op = type(model.get_submodule(node.target)).__name__ if is_layer else _function_name(node.target)
            reader = next((user for user in node.users if user.op == "call_module" and user.args[0] is node), None)
            name = f"self.{node.target}" if is_layer else f"self.{reader.target}:input" if reader else f"%{node.name}"
            names[node] = name = f"%{node.name}" if name in taken else name
            taken.add(name)
            read = node.all_input_nodes
            is_size = (op == "getattr" and node.args[1] != "T") or op in _GIVE_SIZES
            if is_size or (read and sizes.issuperset(read) and node.op == "call_function" and op not in _FACTORIES):
                sizes.add(node)
            elif _gives_tuple(node, op):
                self.tuples.add(name)
            else:
                self.tensors.add(name)
            if op == "getitem" and (whole := names[node.args[0]]) in self.tuples:
                op = next(each.op for each in reversed(self.nodes) if each.outputs[0] == whole)
            label = str(node.target) if is_layer else node.name
            self.nodes.append(SourceNode(label, op, [names[each] for each in read], [name], {"node": node}))
        results = last.args[0] if isinstance(last.args[0], tuple) else last.args[:1]
        for name, node in zip(outputs, results, strict=True):
            if name not in inputs:
                self.nodes.append(SourceNode(name, "Identity", [names[node]], [name]))


def _function_name(target: Any) -> str:
    return str(getattr(target, "__name__", target))


def _gives_tuple(node: Any, op: str) -> bool:
    if op in ("chunk", "split", "sort", "unbind", "LSTM", "GRU", "RNN"):
        return True
    is_unpacked = all(_function_name(user.target) == "getitem" and isinstance(user.args[1], int) for user in node.users)
    is_state = op == "getitem" and node.args[0].op == "call_module"
    return is_unpacked and (node.op == "call_module" or is_state)


def _has_control_flow(module: Any) -> bool:
    return any("JUMP" in instruction.opname for instruction in dis.get_instructions(module.forward))


def _tensor(array: Array) -> Any:
    return torch.from_numpy(np.array(array, order="C"))
