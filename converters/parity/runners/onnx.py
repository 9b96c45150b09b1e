"""Runs an ONNX file in ONNX Runtime, node for node as it is written."""

import math
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from onnxruntime.capi import onnxruntime_pybind11_state as failures

from ...arrays import Array, Tensors
from ...errors import UnverifiedError
from ...graph.source import SourceNode, upstream
from ...interface import Interface, Source
from ...onnx.file import OnnxFile, opset_of
from ...onnx.nodes import port_of
from ...onnx.upgrade import OLDEST_OPSET, upgrade
from ...options import Options
from . import RejectedInputs, Step

_PROVIDERS = ["CPUExecutionProvider"]
_MOST_INLINE_ELEMENTS = 64  # shape inference has to see operands such as pads and axes
_CANNOT_RUN = ("is not a registered function/op", "No Op registered", "Unsupported model IR", "official support")


class OnnxRunner:
    """A run that feeds or fetches inner tensors gets a graph of its own, which refers to the weights on disk."""

    def __init__(self, source: Source) -> None:
        self.path = source.paths[0]
        self.description = f"ONNX Runtime {onnxruntime.__version__}"
        file = OnnxFile(self.path)
        self._proto = file.proto
        self._folder = _refer_to_weights(file)
        if (opset := opset_of(self._proto)) < OLDEST_OPSET:
            upgrade(self._proto)
            self.description += f" (on the file upgraded from opset {opset} to {OLDEST_OPSET})"
        graph = self._proto.graph
        self._weights = {tensor.name for tensor in graph.initializer} | {
            sparse.values.name for sparse in graph.sparse_initializer
        }
        self._nodes = [
            SourceNode(
                node.name or "".join(node.output[:1]), node.op_type, _reads(node), list(node.output), {"proto": node}
            )
            for node in graph.node
        ]
        self._last: tuple[object, onnxruntime.InferenceSession | str] | None = None
        """The session for the latest feeds and fetches, or why there is none."""
        self._running = onnxruntime.RunOptions()
        self._running.log_severity_level = 4

    def declared(self) -> Interface:
        graph = self._proto.graph
        inputs = [port_of(value) for value in graph.input if value.name not in self._weights]
        return Interface(inputs, list(map(port_of, graph.output)))

    def steps(self, feeds: Sequence[str], fetch: Sequence[str]) -> list[Step]:
        varying, steps = set(feeds), []
        for node in upstream(self._nodes, fetch, set(feeds)):
            if inputs := tuple(name for name in node.inputs if name in varying):
                steps.append(Step(node.name, node.op, inputs, tuple(filter(None, node.outputs))))
                varying.update(steps[-1].outputs)
        return steps

    def run(self, feeds: Tensors, fetch: Sequence[str]) -> dict[str, Array]:
        results = {name: feeds[name] for name in fetch if name in feeds}
        if wanted := [name for name in dict.fromkeys(fetch) if name not in feeds]:
            key = ({name: value.dtype for name, value in feeds.items()}, wanted)
            if self._last is None or self._last[0] != key:
                self._last = None  # so that two sessions are never in memory at once
                try:
                    with self._translated_errors():
                        self._last = key, self._session(feeds, wanted)
                except RejectedInputs as error:  # other sizes will fare no better
                    self._last = key, str(error)
            if isinstance(session := self._last[1], str):
                raise RejectedInputs(session)
            with self._translated_errors():
                results |= self._results(session, feeds, wanted)
        return results

    def run_as_shipped(self, feeds: Tensors, fetch: Sequence[str]) -> dict[str, Array]:
        """As its users will: the file itself, under default settings, with the runtime's optimizer on."""
        self._last = None
        with self._translated_errors():
            session = onnxruntime.InferenceSession(self.path, _quiet_settings(), _PROVIDERS)
            return self._results(session, feeds, fetch) if fetch else {}

    def cancel(self) -> None:
        """May be called from another thread."""
        self._running.terminate = True

    def _results(self, session: onnxruntime.InferenceSession, feeds: Tensors, fetch: Sequence[str]) -> dict[str, Array]:
        taken = {value.name for value in (*session.get_inputs(), *session.get_overridable_initializers())}
        given = {name: np.asarray(value, order="C") for name, value in feeds.items() if name in taken}
        return dict(zip(fetch, session.run(list(fetch), given, self._running), strict=True))

    def _session(self, feeds: Tensors, fetch: Sequence[str]) -> onnxruntime.InferenceSession:
        settings = _quiet_settings()
        settings.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
        settings.enable_cpu_mem_arena = False
        settings.add_session_config_entry("session.disable_prepacking", "1")
        settings.add_session_config_entry("session.intra_op.allow_spinning", "0")  # the other side needs the cores
        settings.add_session_config_entry("session.model_external_initializers_file_folder_path", str(self._folder))
        return onnxruntime.InferenceSession(self._cut(feeds, fetch).SerializeToString(), settings, _PROVIDERS)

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
                kind = onnx.helper.np_dtype_to_tensor_dtype(value.dtype)
                graph.input.append(onnx.helper.make_tensor_value_info(name, kind, None))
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


def open_runner(source: Source, options: Options) -> OnnxRunner:
    return OnnxRunner(source)


def _quiet_settings() -> onnxruntime.SessionOptions:
    settings = onnxruntime.SessionOptions()
    settings.log_severity_level = 4
    return settings


def _bodies(node: onnx.NodeProto) -> list[onnx.GraphProto]:
    return [attribute.g for attribute in node.attribute if attribute.HasField("g")]


def _reads(node: onnx.NodeProto) -> list[str]:
    """Its inputs, and every name that its bodies use, among which are those that they capture."""
    names = list(node.input)
    for body in _bodies(node):
        names += [name for inner in body.node for name in _reads(inner)] + [value.name for value in body.output]
    return names


def _stored_tensors(graph: onnx.GraphProto | onnx.FunctionProto) -> Iterator[onnx.TensorProto]:
    attributes = [attribute for node in graph.node for attribute in node.attribute]
    sparse = [attribute.sparse_tensor for attribute in attributes if attribute.HasField("sparse_tensor")]
    if isinstance(graph, onnx.GraphProto):
        yield from graph.initializer
        sparse += graph.sparse_initializer
    yield from (attribute.t for attribute in attributes if attribute.HasField("t"))
    yield from (part for tensor in sparse for part in (tensor.values, tensor.indices))
    yield from (tensor for node in graph.node for body in _bodies(node) for tensor in _stored_tensors(body))


def _refer_to_weights(file: OnnxFile) -> Path:
    """Makes the file's own payloads external data, which the runtime maps. Returns the folder that they are under."""
    plain, places = {id(tensor): tensor for tensor in file.proto.graph.initializer}, []
    graphs: list[onnx.GraphProto | onnx.FunctionProto] = [file.proto.graph, *file.proto.functions]
    for tensor in [tensor for graph in graphs for tensor in _stored_tensors(graph) if tensor.external_data]:
        place = file.place_of(tensor)
        if place is None or id(tensor) not in plain or math.prod(tensor.dims) <= _MOST_INLINE_ELEMENTS:
            tensor.CopyFrom(onnx.numpy_helper.from_array(file.tensor(tensor).numpy(), tensor.name))
        else:
            places.append((tensor, *place))
    folder = Path(os.path.commonpath([file.path.resolve().parent, *(path.resolve().parent for _, path, _ in places)]))
    for tensor, path, offset in places:
        tensor.ClearField("external_data")
        tensor.data_location = onnx.TensorProto.EXTERNAL
        tensor.external_data.add(key="location", value=path.resolve().relative_to(folder).as_posix())
        tensor.external_data.add(key="offset", value=str(offset))
    return folder
