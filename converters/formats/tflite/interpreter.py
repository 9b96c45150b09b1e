"""Runs a TensorFlow Lite file in TensorFlow's interpreter. Only its inputs and outputs can be reached."""

from __future__ import annotations

import re
import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf
from flatbuffers import flexbuffers
from tensorflow.lite.python import schema_py_generated as schema

from ..tensorflow.execution.effects import refuse_side_effects
from ..tensorflow.execution.nodes import BadInputs, CannotRun, NodeDef


class LiteExecutor:
    """Runs the file. Inputs and outputs go by the signature's keys, or without a signature by their tensors' names."""

    def __init__(self, path: str, signature: str, rules: Mapping[str, Sequence[str]]) -> None:
        self.description = f"TensorFlow Lite {tf.__version__}"
        content = Path(path).read_bytes()
        model = schema.ModelT.InitFromPackedBuf(content, 0)
        refuse_side_effects(dict(enumerate(_tensorflow_nodes(model))), {}, rules, None)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # that the interpreter is moving to another package
            self._interpreter = tf.lite.Interpreter(
                model_content=content,
                experimental_op_resolver_type=tf.lite.experimental.OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES,
            )
        keys = _signature(model, signature)
        self.inputs = _by_name(self._interpreter.get_input_details(), keys.inputs)
        self.outputs = _by_name(self._interpreter.get_output_details(), keys.outputs)

    def run(self, feeds: Mapping[str, Any], fetch: Sequence[str]) -> dict[str, Any]:
        interpreter = self._interpreter
        values = {
            spec["index"]: np.asarray(feeds[name] if name in feeds else np.zeros(spec["shape"]), spec["dtype"])
            for name, spec in self.inputs.items()
        }
        try:
            for index, value in values.items():
                interpreter.resize_tensor_input(index, value.shape)
            interpreter.allocate_tensors()
            interpreter.reset_all_variables()
            for index, value in values.items():
                interpreter.set_tensor(index, value)
            interpreter.invoke()
        except (RuntimeError, ValueError) as error:
            is_lacking = "unresolved custom op" in str(error) or "Select TensorFlow op" in str(error)
            raise (CannotRun if is_lacking else BadInputs)(" ".join(str(error).split())) from error
        return {name: interpreter.get_tensor(self.outputs[name]["index"]) for name in fetch}

    def steps(self, feeds: Sequence[str], fetch: Sequence[str]) -> list[Any]:
        return [["model", "TensorFlow Lite", list(feeds), list(fetch)]]


def _tensorflow_nodes(model: Any) -> list[Any]:
    """A Flex operator holds a node that TensorFlow itself runs."""
    return [
        NodeDef.FromString(flexbuffers.GetRoot(bytes(operator.customOptions)).AsVector[1].AsStringBytes)
        for graph in model.subgraphs
        for operator in graph.operators or ()
        if (model.operatorCodes[operator.opcodeIndex].customCode or b"").startswith(b"Flex")
    ]


def _signature(model: Any, requested: str) -> Any:
    first = next((one for one in model.signatureDefs or () if one.subgraphIndex == 0), schema.SignatureDefT())
    offered = [one.signatureKey.decode() for one in model.signatureDefs or ()]
    is_chosen = requested in offered or requested != "serving_default"
    if is_chosen and requested.encode() != first.signatureKey:
        raise CannotRun(f"only the first signature of a TensorFlow Lite file can be read, and this one has {offered}")
    return first


def _by_name(details: list[Any], keys: Any) -> dict[str, Any]:
    named = [(key.name.decode(), spec) for spec in details for key in keys or () if key.tensorIndex == spec["index"]]
    return dict(named or [(re.sub(":0$", "", spec["name"]), spec) for spec in details])
