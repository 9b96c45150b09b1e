"""Runs any part of a .tflite file in LiteRT's interpreter, or else in TensorFlow's. Tensors go by their index."""

from __future__ import annotations

import warnings
from collections.abc import Mapping, Sequence
from functools import lru_cache, partial
from importlib import import_module
from importlib.util import find_spec
from itertools import groupby
from pathlib import Path
from typing import Any

import numpy as np
from flatbuffers import flexbuffers

from .execution.editing import cut_out, dequantize_weights, indices, unpack
from .execution.mediapipe import KERNELS

_LACKS_KERNEL = ("unresolved custom op", "Select TensorFlow op", "Didn't find op", "not supported", "Unsupported")


class Worker:
    """Runs one subgraph. Raises ValueError for inputs that it does not take, and NotImplementedError if it cannot run.

    `dynamic_range` lists, for each subgraph, the layers that are to run on float weights.
    """

    def __init__(
        self,
        _: dict[str, Any],
        path: str,
        subgraph: int,
        dynamic_range: Sequence[Sequence[int]],
        has_flex: bool,
        rules: Mapping[str, Sequence[str]],
    ) -> None:
        if find_spec("ai_edge_litert") and not has_flex:
            self._lite = import_module("ai_edge_litert.interpreter")
            self._schema = import_module("ai_edge_litert.schema_py_generated")
            self.description = f"LiteRT {import_module('ai_edge_litert').__version__}"
        else:
            self.description = f"TensorFlow Lite {import_module('tensorflow').__version__}"
            self._lite = import_module("tensorflow.lite.python.interpreter")
            self._schema = import_module("tensorflow.lite.python.schema_py_generated")
        self._model = unpack(self._schema, Path(path).read_bytes())
        if has_flex:
            self._flex = import_module(".execution.flex", __package__)
            try:
                self._flex.refuse_unsafe_nodes(self._model, rules)
            except self._flex.CannotRun as error:
                raise NotImplementedError(str(error)) from error
        if any(dynamic_range):
            self.description += ", with dynamic-range layers in float32"
        codes = self._model.operatorCodes or ()
        if any((code.customCode, code.version) in KERNELS for code in codes):
            self.description += ", with MediaPipe's operators in NumPy"
        for graph, layers in zip(self._model.subgraphs, dynamic_range):
            on_floats = partial(dequantize_weights, self._schema, self._model, graph)
            graph.operators = [
                one
                for index, operator in enumerate(graph.operators or ())
                for one in (on_floats(operator) if index in layers else [operator])
            ]
        self._graph = self._model.subgraphs[subgraph]
        self._interpreter = lru_cache(maxsize=4)(self._new_interpreter)

    def run(self, feeds: Mapping[str, Any], fetch: Sequence[str]) -> dict[str, Any]:
        values = {int(index): value for index, value in feeds.items()}
        wanted, needed = set(map(int, fetch)) - set(values), []
        for operator in reversed(self._graph.operators):
            if not wanted.isdisjoint(indices(operator.outputs)):
                needed.append(operator)
                wanted |= set(indices(operator.inputs)) - set(values)
        groups = [list(group) for _, group in groupby(reversed(needed), lambda one: self._kernel(one) and id(one))]
        for position, operators in enumerate(groups):
            if self._kernel(operators[0]):
                results = self._run_custom(operators[0], values)
            else:
                later = {index for group in groups[position + 1 :] for one in group for index in indices(one.inputs)}
                made = {index for one in operators for index in indices(one.outputs)}
                results = self._invoke(operators, values, sorted(made & {*later, *map(int, fetch)}))
            values = {**results, **values}
        values.update(self._invoke([], {}, [index for index in map(int, fetch) if index not in values]))
        return {index: values[int(index)] for index in fetch}

    def _kernel(self, operator: Any) -> Any:
        """Returns the function that runs an operator by itself, if the interpreter alone will not do."""
        code = self._model.operatorCodes[operator.opcodeIndex]
        if code.customCode == b"TFLite_Detection_PostProcess":
            return partial(self._detect, operator)
        if not (code.customCode or b"").startswith(b"Flex"):
            return KERNELS.get((code.customCode, code.version))
        types = self._schema.TensorType
        used = {self._graph.tensors[index].type for index in indices(operator.inputs) + indices(operator.outputs)}
        return None if used & {types.RESOURCE, types.VARIANT} else self._flex.run_node

    def _detect(self, operator: Any, options: bytes, *inputs: Any) -> list[Any]:
        """The kernel may leave the rows beyond its count as it found them in memory. Here they are zero."""
        values = dict(zip(indices(operator.inputs), inputs))
        *rows, count = self._invoke([operator], values, indices(operator.outputs)).values()
        settings = flexbuffers.Loads(options)
        rows_per_box = 1 if settings.get("use_regular_nms") else settings["max_classes_per_detection"]
        for result in rows:
            result[:, int(count[0]) * rows_per_box :] = 0
        return [*rows, count]

    def _run_custom(self, operator: Any, values: Mapping[int, Any]) -> dict[int, Any]:
        inputs = indices(operator.inputs)
        known = {**self._invoke([], {}, [index for index in inputs if index not in values]), **values}
        options = b"" if operator.customOptions is None else bytes(operator.customOptions)
        return dict(zip(indices(operator.outputs), self._kernel(operator)(options, *(known[at] for at in inputs))))

    def _invoke(self, operators: Sequence[Any], values: Mapping[int, Any], outputs: Sequence[int]) -> dict[int, Any]:
        if not outputs:
            return {}
        made = {index for operator in operators for index in indices(operator.outputs)}
        read = {index for operator in operators for index in indices(operator.inputs)}
        # A result that is also fed, as one of several may be, is written by its operator all the same.
        inputs = sorted(read.intersection(values) - made)
        try:
            interpreter = self._interpreter(tuple(operators), tuple(inputs), tuple(outputs))
            slots = interpreter.get_input_details()
            for slot, index in zip(slots, inputs):
                interpreter.resize_tensor_input(slot["index"], np.shape(values[index]))
            interpreter.allocate_tensors()
            interpreter.reset_all_variables()
            for slot, index in zip(slots, inputs):
                interpreter.set_tensor(slot["index"], np.array(values[index], slot["dtype"], order="C"))
            interpreter.invoke()
            results = [interpreter.get_tensor(slot["index"]) for slot in interpreter.get_output_details()]
        except (RuntimeError, ValueError) as error:
            self._interpreter.cache_clear()
            cause = " ".join(str(error).split())
            raise (NotImplementedError if any(map(cause.__contains__, _LACKS_KERNEL)) else ValueError)(cause) from error
        return dict(zip(outputs, results))

    def _new_interpreter(self, operators: Sequence[Any], inputs: Sequence[int], outputs: Sequence[int]) -> Any:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # that TensorFlow's interpreter is moving to another package
            return self._lite.Interpreter(
                model_content=cut_out(self._schema, self._model, self._graph, operators, inputs, outputs),
                experimental_op_resolver_type=self._lite.OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES,
            )
