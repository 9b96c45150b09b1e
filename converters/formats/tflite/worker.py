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

from .execution.editing import (
    add_result,
    called_by,
    cut_out,
    dequantize_weights,
    drop_other_subgraphs,
    indices,
    read_from,
    unpack,
)
from .execution.mediapipe import KERNELS

_LACKS_KERNEL = ("unresolved custom op", "Select TensorFlow op", "Didn't find op", "not supported", "Unsupported")
_MOST_PACKED_BYTES = 256 << 20  # were each part as large as the file. Packing one takes longer than running it
_MOST_INTERPRETERS = 8  # enough for the parts of a loop's body


class Worker:
    """Runs one subgraph. Raises ValueError for inputs that it does not take, and NotImplementedError if it cannot run.

    `dynamic_range` has the subgraph and the place of each layer that is to run on float weights. `reads` says the same
    of each READ_VARIABLE, and then of the tensor that it gives. `states` has a layer and a variable tensor of it, for
    each further result that is to hold such a tensor's new value.
    """

    def __init__(
        self,
        _: dict[str, Any],
        path: str,
        subgraph: int,
        dynamic_range: Sequence[Sequence[int]],
        reads: Sequence[Sequence[int]],
        states: Sequence[Sequence[int]],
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
        content = Path(path).read_bytes()
        self._model = model = unpack(self._schema, content)
        self._graph = model.subgraphs[subgraph]
        drop_other_subgraphs(model, self._graph)
        if has_flex:
            self._flex = import_module(".execution.flex", __package__)
            try:
                self._flex.refuse_unsafe_nodes(model, rules)
            except self._flex.CannotRun as error:
                raise NotImplementedError(str(error)) from error
        if dynamic_range:
            self.description += ", with dynamic-range layers in float32"
        if any((code.customCode, code.version) in KERNELS for code in model.operatorCodes or ()):
            self.description += ", with MediaPipe's operators in NumPy"
        self._updated = {}
        for operator, state in states:
            self._updated[add_result(self._graph, self._graph.operators[operator], state)] = state
        replaced = {(graph, at): read_from(model, graph, at, *source) for graph, at, *source in reads}
        for graph, at in dynamic_range:
            replaced[graph, at] = dequantize_weights(self._schema, model, model.subgraphs[graph], at)
        for index, graph in enumerate(model.subgraphs):
            graph.operators = [
                new for at, old in enumerate(graph.operators) for new in replaced.get((index, at), [old])
            ]
        self._kernel = lru_cache(maxsize=None)(self._find_kernel)
        self._part = lru_cache(maxsize=_MOST_PACKED_BYTES // len(content))(self._pack)
        self._interpreter = lru_cache(maxsize=_MOST_INTERPRETERS)(self._new_interpreter)

    def run(self, feeds: Mapping[str, Any], fetch: Sequence[str]) -> dict[str, Any]:
        values = {int(index): value for index, value in feeds.items()}
        return dict(zip(fetch, self._compute(self._graph, values, list(map(int, fetch)))))

    def _compute(self, graph: Any, values: Mapping[int, Any], fetch: Sequence[int]) -> list[Any]:
        """Runs the operators that are needed: in the interpreter, as many at a time as it can take."""
        wanted, needed = set(fetch) - set(values), []
        for operator in reversed(graph.operators):
            if not wanted.isdisjoint(indices(operator.outputs)):
                needed.append(operator)
                wanted.update(index for index in indices(operator.inputs) if index not in values)
        groups = [
            list(group) for _, group in groupby(reversed(needed), lambda one: self._kernel(graph, one) and id(one))
        ]
        for position, operators in enumerate(groups):
            kernel = self._kernel(graph, operators[0])
            if kernel:
                inputs = self._look_up(graph, values, indices(operators[0].inputs))
                results = dict(zip(indices(operators[0].outputs), kernel(*inputs)))
            else:
                later = {index for group in groups[position + 1 :] for one in group for index in indices(one.inputs)}
                made = {index for one in operators for index in indices(one.outputs)}
                results = self._invoke(graph, operators, values, sorted(made & {*later, *fetch}))
            values = {**results, **values}
        return self._look_up(graph, values, fetch)

    def _look_up(self, graph: Any, values: Mapping[int, Any], tensors: Sequence[int]) -> list[Any]:
        """Returns the values of tensors that are computed already, or constant."""
        constants = self._invoke(graph, [], {}, [index for index in tensors if index not in values])
        return [values[index] if index in values else constants[index] for index in tensors]

    def _find_kernel(self, graph: Any, operator: Any) -> Any:
        """Returns the function that runs an operator by itself, if the interpreter alone will not do."""
        code, builtin = self._model.operatorCodes[operator.opcodeIndex], self._schema.BuiltinOperator
        options = b"" if operator.customOptions is None else bytes(operator.customOptions)
        types = {graph.tensors[index].type for index in indices(operator.inputs) if index >= 0}
        if self._schema.TensorType.RESOURCE in types:
            return None
        if code.customCode == b"TFLite_Detection_PostProcess":
            return partial(self._detect, graph, operator, options)
        if (code.customCode or b"").startswith(b"Flex"):
            return self._flex.kernel(options)
        if (code.customCode, code.version) in KERNELS:
            return partial(KERNELS[code.customCode, code.version], options)
        number = max(code.builtinCode, code.deprecatedBuiltinCode)
        if number == builtin.READ_VARIABLE:
            return lambda value: [value]
        bodies = called_by(self._model, operator)
        has_kernels = any(self._kernel(body, inner) for body in bodies for inner in body.operators)
        if has_kernels or (bodies and self._schema.TensorType.VARIANT in types):
            drivers: dict[int, Any] = {builtin.WHILE: self._loop, builtin.IF: self._branch}
            return partial(drivers.get(number, self._call), *bodies)
        return None

    def _call(self, graph: Any, *inputs: Any) -> list[Any]:
        return self._compute(graph, dict(zip(indices(graph.inputs), inputs)), indices(graph.outputs))

    def _branch(self, if_true: Any, if_false: Any, condition: Any, *inputs: Any) -> list[Any]:
        return self._call(if_true if condition else if_false, *inputs)

    def _loop(self, condition: Any, body: Any, *states: Any) -> Sequence[Any]:
        while self._call(condition, *states)[0]:
            states = tuple(self._call(body, *states))
        return states

    def _detect(self, graph: Any, operator: Any, options: bytes, *inputs: Any) -> list[Any]:
        """The kernel may leave the rows beyond its count as it found them in memory. Here they are zero."""
        values = dict(zip(indices(operator.inputs), inputs))
        *rows, count = self._invoke(graph, [operator], values, indices(operator.outputs)).values()
        settings = flexbuffers.Loads(options)
        rows_per_box = 1 if settings.get("use_regular_nms") else settings["max_classes_per_detection"]
        for result in rows:
            result[:, int(count[0]) * rows_per_box :] = 0
        return [*rows, count]

    def _invoke(
        self, graph: Any, operators: Sequence[Any], values: Mapping[int, Any], outputs: Sequence[int]
    ) -> dict[int, Any]:
        if not outputs:
            return {}
        made = {index for operator in operators for index in indices(operator.outputs)}
        read = {index for operator in operators for index in indices(operator.inputs)}
        # A result that is also fed, as one of several may be, is written by its operator all the same.
        inputs = sorted(read.intersection(values) - made)
        try:
            interpreter = self._interpreter(graph, tuple(operators), tuple(inputs), tuple(outputs))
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

    def _pack(self, graph: Any, operators: Sequence[Any], inputs: Sequence[int], outputs: Sequence[int]) -> bytes:
        updated = self._updated if graph is self._graph else {}
        return cut_out(self._schema, self._model, graph, operators, inputs, outputs, updated)

    def _new_interpreter(self, *part: Any) -> Any:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # that TensorFlow's interpreter is moving to another package
            return self._lite.Interpreter(
                model_content=self._part(*part),
                experimental_op_resolver_type=self._lite.OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES,
            )
