"""Runs an ONNX file in ONNX Runtime, node for node as it is written."""

import os
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import numpy as np
import onnx
import onnxruntime
from onnxruntime.capi import onnxruntime_pybind11_state as failures

from ...core.arrays import Array, Tensors
from ...core.errors import RejectedInputs, UnverifiedError
from ...core.files import mapping_briefly, note_open
from ...core.signature import Signature, Source
from ...graph.source import SourceNode, upstream
from ..runner import Step
from .external_weights import bodies, refer_to_weights
from .file import OnnxFile, opset_of
from .nodes import spec_of
from .session import EncodedPath
from .upgrade import OLDEST_OPSET, upgrade

_PROVIDERS = ["CPUExecutionProvider"]
_CANNOT_RUN = ("is not a registered function/op", "No Op registered", "Unsupported model IR", "official support")
_RANDOM = {"Bernoulli", "Multinomial", "RandomNormal", "RandomNormalLike", "RandomUniform", "RandomUniformLike"}


class OnnxRunner:
    """An `OptimizingRunner` and a `NestingRunner` for an ONNX file.

    A run that feeds or fetches inner tensors gets a graph of its own, which refers to the weights on disk.
    """

    def __init__(self, source: Source) -> None:
        self.path = source.paths[0]
        self.description = f"ONNX Runtime {onnxruntime.__version__}"
        with mapping_briefly():
            file = OnnxFile(self.path)
            self._proto = file.proto
            self._folder = refer_to_weights(file)
        if (opset := opset_of(self._proto)) < OLDEST_OPSET:
            upgrade(self._proto)
            self.description += f" (on the file upgraded from opset {opset} to {OLDEST_OPSET})"
        graph = self._proto.graph
        self._is_random = _seed_random_nodes(graph)
        self.description += " (with random numbers seeded)" if self._is_random else ""
        self._weights = {tensor.name for tensor in graph.initializer}
        self._weights |= {sparse.values.name for sparse in graph.sparse_initializer}
        self._nodes = [_source_node(node) for node in graph.node]
        self._last: tuple[object, onnxruntime.InferenceSession | str] | None = None
        """The session for the latest feeds and fetches, or why there is none."""
        self._running = onnxruntime.RunOptions()
        self._running.log_severity_level = 4

    def declared(self) -> Signature:
        graph = self._proto.graph
        inputs = [spec_of(value) for value in graph.input if value.name not in self._weights]
        return Signature(inputs, list(map(spec_of, graph.output)))

    def steps(self, feeds: Sequence[str], fetch: Sequence[str]) -> list[Step]:
        varying, steps = set(feeds), []
        for node in upstream(self._nodes, fetch, set(feeds)):
            if inputs := tuple(name for name in node.inputs if name in varying):
                outputs = tuple(filter(None, node.outputs))
                steps.append(Step(node.name, node.op, inputs, outputs))
                varying.update(outputs)
        return steps

    def ops_inside(self) -> dict[str, set[str]]:
        return {name: ops for node in self._proto.graph.node if (ops := _body_ops(node)) for name in node.output}

    def run(self, feeds: Tensors, fetch: Sequence[str]) -> dict[str, Array]:
        results = {name: feeds[name] for name in fetch if name in feeds}
        if missing := [name for name in dict.fromkeys(fetch) if name not in feeds]:
            session = self._session_for(feeds, missing)
            with self._translated_errors():
                results |= self._results(session, feeds, missing)
        return results

    def run_optimized(self, feeds: Tensors, fetch: Sequence[str]) -> dict[str, Array]:
        """Runs the file itself as its users will: under default settings, with the runtime's optimizer on."""
        self._last = None
        with self._translated_errors():
            session = onnxruntime.InferenceSession(EncodedPath(self.path), _quiet_settings(), _PROVIDERS)
            results = self._results(session, feeds, fetch) if fetch else {}
            if results and self._is_random:  # it runs, but only a seeded run can be compared
                results = self._results(self._new_session(feeds, fetch, is_optimized=True), feeds, fetch)
        return results

    def cancel(self) -> None:
        """Stops the present run. It may be called from another thread."""
        self._running.terminate = True

    def _results(self, session: onnxruntime.InferenceSession, feeds: Tensors, fetch: Sequence[str]) -> dict[str, Array]:
        taken = {value.name for value in (*session.get_inputs(), *session.get_overridable_initializers())}
        inputs = {name: np.asarray(value, order="C") for name, value in feeds.items() if name in taken}
        return dict(zip(fetch, session.run(list(fetch), inputs, self._running), strict=True))

    def _session_for(self, feeds: Tensors, fetch: list[str]) -> onnxruntime.InferenceSession:
        request = ({name: (value.dtype, value.ndim) for name, value in feeds.items()}, fetch)
        if self._last is None or self._last[0] != request or self._is_random:  # a session keeps on drawing
            self._last = None  # so that two sessions are never in memory at once
            try:
                with self._translated_errors():
                    self._last = request, self._new_session(feeds, fetch)
            except RejectedInputs as error:  # other sizes will fare no better
                self._last = request, str(error)
        if isinstance(session := self._last[1], str):
            raise RejectedInputs(session)
        return session

    def _new_session(
        self, feeds: Tensors, fetch: Sequence[str], *, is_optimized: bool = False
    ) -> onnxruntime.InferenceSession:
        settings = _quiet_settings()
        if not is_optimized:
            settings.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
        settings.enable_cpu_mem_arena = False
        settings.add_session_config_entry("session.disable_prepacking", "1")
        settings.add_session_config_entry("session.intra_op.allow_spinning", "0")  # the other model needs the cores
        settings.add_session_config_entry(
            "session.model_external_initializers_file_folder_path", os.fsencode(self._folder)
        )
        session = onnxruntime.InferenceSession(self._cut(feeds, fetch).SerializeToString(), settings, _PROVIDERS)
        note_open(session, self.path)  # it maps the weights
        return session

    def _cut(self, feeds: Tensors, fetch: Sequence[str]) -> onnx.ModelProto:
        whole, nodes = self._proto, upstream(self._nodes, fetch, feeds)
        model = onnx.ModelProto(opset_import=whole.opset_import, functions=whole.functions)
        model.ir_version = max(4, onnx.helper.find_min_ir_version_for(whole.opset_import, ignore_unknown=True))
        graph, read = model.graph, {*fetch, *(name for node in nodes for name in node.inputs)}
        graph.name = "cut"
        for node in nodes:
            graph.node.append(node.attributes["proto"])
            graph.node[-1].output[:] = [f"{name} (replaced)" if name in feeds else name for name in node.outputs]
        for name, value in feeds.items():
            if name in read:
                element_type = onnx.helper.np_dtype_to_tensor_dtype(value.dtype)
                shape = [None] * value.ndim  # without a rank, shape inference rejects some valid Resize nodes
                graph.input.append(onnx.helper.make_tensor_value_info(name, element_type, shape))
        kept = read - feeds.keys()
        graph.initializer.extend(tensor for tensor in whole.graph.initializer if tensor.name in kept)
        graph.sparse_initializer.extend(item for item in whole.graph.sparse_initializer if item.values.name in kept)
        graph.output.extend(map(onnx.helper.make_empty_tensor_value_info, fetch))
        return model

    @contextmanager
    def _translated_errors(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # the runtime's errors share no base class
            message = " ".join(str(error).split())
            if isinstance(error, failures.NotImplemented) or any(words in message for words in _CANNOT_RUN):
                raise UnverifiedError(f"{self.path.name}: {self.description} cannot run it: {message}") from error
            raise RejectedInputs(message) from error


def _quiet_settings() -> onnxruntime.SessionOptions:
    settings = onnxruntime.SessionOptions()
    settings.log_severity_level = 4
    return settings


def _seed_random_nodes(graph: onnx.GraphProto) -> bool:
    """Seeds each unseeded random node by its result's name, so that two files draw alike. True if there is one."""
    found = False
    for node in graph.node:
        if node.op_type in _RANDOM and all(attribute.name != "seed" for attribute in node.attribute):
            seed = zlib.crc32(str(node.output[:1]).encode()) >> 8  # float32 holds 24 bits
            node.attribute.append(onnx.helper.make_attribute("seed", float(seed)))
            found = True
        for body in bodies(node):
            found |= _seed_random_nodes(body)
    return found


def _source_node(node: onnx.NodeProto) -> SourceNode:
    name = node.name or "".join(node.output[:1])
    return SourceNode(name, node.op_type, _reads(node), list(node.output), {"proto": node})


def _reads(node: onnx.NodeProto) -> list[str]:
    """Returns a node's inputs, and every name that its bodies use, among which are those that they capture."""
    names = list(node.input)
    for body in bodies(node):
        names += [name for inner in body.node for name in _reads(inner)] + [value.name for value in body.output]
    return names


def _body_ops(node: onnx.NodeProto) -> set[str]:
    inside = [inner for body in bodies(node) for inner in body.node]
    return {op for inner in inside for op in (inner.op_type, *_body_ops(inner))}
