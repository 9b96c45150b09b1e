"""Converts a TensorFlow Lite file with tf2onnx. This runs in the fallback's worker process."""

from pathlib import Path
from typing import Any

import numpy as np
import onnx

from ...core.errors import InputError, UnsupportedError, reading, suggestion
from ...core.options import ReadOptions
from ...core.signature import Signature, TensorSpec, open_dims
from ...core.tables import table
from ...graph.selection import fixed_input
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
    def find(name: str, specs: dict[str, Any]) -> str:
        for key, spec in specs.items():
            if name.removesuffix(":0") in (key, spec["name"].removesuffix(":0")):
                return key
        raise InputError(f"a TensorFlow Lite file cannot be cut at {name!r}.{suggestion(name, specs)}")

    shapes = {find(name, lite.inputs): shape for name, shape in options.inputs.items()}
    values = {find(name, lite.inputs): value for name, value in options.set.items()}
    inputs, fixed_inputs = [], {}
    for key, spec in lite.inputs.items():
        dtype, shape = np.dtype(spec["dtype"]), shapes.get(key) or tuple(spec["shape_signature"].tolist())
        if key in values:
            fixed_inputs[key] = fixed_input(key, values[key], dtype)
        else:
            inputs.append(TensorSpec(key, key, dtype, open_dims(key, shape)))
    outputs = dict.fromkeys(find(name, lite.outputs) for name in options.outputs) or lite.outputs
    return Signature(inputs, [TensorSpec(key, key) for key in outputs], fixed_inputs)
