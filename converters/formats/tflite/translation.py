"""Converts a TensorFlow Lite file with tf2onnx. This runs in the fallback's worker process."""

from collections.abc import Mapping
from pathlib import Path

import onnx
from tensorflow.lite.python import schema_py_generated as schema

from ...core.errors import UnsupportedError
from ...core.signature import Signature
from ...core.tables import table
from ..tensorflow.fallback.worker import apply_signature, run_tf2onnx
from .execution.flex import refuse_unsafe_nodes


def translate(path: Path, signature: Signature, indices: Mapping[str, int]) -> tuple[onnx.ModelProto, Signature]:
    """Returns tf2onnx's model of the file, and its signature. `indices` has the place of each tensor that it names."""
    stored = schema.ModelT.InitFromPackedBuf(path.read_bytes(), 0)
    if not all(tensor.name for tensor in stored.subgraphs[0].tensors):
        raise UnsupportedError("it needs a name for each tensor")
    refuse_unsafe_nodes(stored, table("side_effects"))
    names = {name: stored.subgraphs[0].tensors[index].name.decode() for name, index in indices.items()}
    results = list(dict.fromkeys(names[spec.tensor] for spec in signature.outputs))
    model = run_tf2onnx(None, tflite_path=str(path), output_names=results)
    apply_signature(model, signature, names, names, {names[name]: one for name, one in signature.fixed_inputs.items()})
    return model, signature
