"""Converts a TensorFlow Lite file with tf2onnx. This runs in the fallback's worker process."""

from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import onnx

from ...core.errors import InputError, UnsupportedError, reading, suggestion
from ...core.options import ReadOptions
from ...core.signature import Signature, TensorSpec
from ...core.tables import table
from ...graph.selection import TensorType, select
from ..tensorflow.execution.nodes import CannotRun
from ..tensorflow.fallback.worker import apply_signature, run_tf2onnx
from .interpreter import LiteExecutor


def translate(path: Path, options: ReadOptions) -> tuple[onnx.ModelProto, Signature]:
    """Returns tf2onnx's model of the file, and its signature."""
    with reading(path, "TensorFlow Lite file"):
        try:
            lite = LiteExecutor(str(path), options.signature, table("side_effects"))
        except CannotRun as error:  # a refusal, which is no sign of damage
            raise UnsupportedError(str(error)) from error
    signature = _choose_signature(lite, options)
    inputs, outputs = ({key: spec["name"] for key, spec in side.items()} for side in (lite.inputs, lite.outputs))
    results = list(dict.fromkeys(outputs[spec.name] for spec in signature.outputs))
    model = run_tf2onnx(None, tflite_path=str(path), output_names=results)
    apply_signature(
        model, signature, inputs, outputs, {inputs[name]: value for name, value in signature.fixed_inputs.items()}
    )
    return model, signature


def _choose_signature(lite: LiteExecutor, options: ReadOptions) -> Signature:
    def find(details: dict[str, Any], name: str) -> TensorSpec:
        for key, detail in details.items():
            if name.removesuffix(":0") in (key, detail["name"].removesuffix(":0")):
                return TensorSpec(key, key)
        raise InputError(f"a TensorFlow Lite file cannot be cut at {name!r}.{suggestion(name, details)}")

    def declared(key: str) -> TensorType:
        return TensorType(np.dtype(lite.inputs[key]["dtype"]), tuple(lite.inputs[key]["shape_signature"].tolist()))

    selection = select(options, partial(find, lite.inputs), partial(find, lite.outputs))
    inputs, outputs = ([TensorSpec(key, key) for key in side] for side in (lite.inputs, lite.outputs))
    return selection.signature(inputs, selection.outputs or outputs, declared)
