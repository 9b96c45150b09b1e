"""The process in which tf2onnx runs, since it may crash, and logs what it cannot do in place of raising."""

import pickle
import sys
import traceback
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import onnx
import tensorflow as tf
from tf2onnx import optimizer, shape_inference, tf_loader
from tf2onnx.tfonnx import process_tf_graph

from ....core.arrays import Array
from ....core.errors import InputError, InternalError, UnsupportedError, raised_by_library, reading, suggestion
from ....core.options import ReadOptions
from ....core.signature import Signature, Source, TensorSpec, open_dims
from ....core.tables import table
from ....graph import OPSET
from ....graph.selection import fixed_input
from ...tflite.interpreter import LiteExecutor
from ..execution.nodes import CannotRun
from ..execution.opening import open_stored
from ..execution.program import Program
from ..execution.stored import Stored
from ..locating import load_arguments
from . import INPUT, OUTPUT
from .freezing import freeze
from .lending import lend_lowerings


def serve(request: bytes) -> None:
    source, options, signature, path, answer = pickle.loads(request)
    result: Signature | InputError | InternalError | str
    try:
        if signature is None:
            model, result = _from_tflite(source, options)
        else:
            model, result = _from_graph(open_stored(**load_arguments(source, options)), signature), signature
        onnx.save(model, path)
    except InputError as error:
        result = error
    except (CannotRun, UnsupportedError) as error:
        result = str(error)
    except Exception as error:
        result = f"{type(error).__name__}: {' '.join(str(error).split())[:500]}"
        if not raised_by_library(error) and not isinstance(error, OSError | MemoryError):
            result = error if isinstance(error, InternalError) else InternalError(f"internal error ({result}).")
            result.add_note(traceback.format_exc())  # a pickled error loses its cause
    answer.write_bytes(pickle.dumps(result))


def _from_graph(stored: Stored, signature: Signature) -> onnx.ModelProto:
    shapes = {
        spec.tensor: [size if isinstance(size, int) else -1 for size in spec.dims or ()] for spec in signature.inputs
    }
    ends = [spec.tensor for spec in signature.outputs]
    frozen = freeze(Program(stored, table("side_effects")), shapes, signature.fixed_inputs, ends)
    inputs, outputs = [*frozen.inputs.values(), *frozen.set_aside], list(frozen.outputs.values())
    with tf.Graph().as_default() as graph:
        tf.import_graph_def(tf_loader.tf_optimize(inputs, outputs, frozen.graph), name="")
        model = _translate(graph, input_names=inputs, output_names=outputs)
    _name_ports(model, signature, frozen.inputs, frozen.outputs, frozen.set_aside)
    return model


def _from_tflite(source: Source, options: ReadOptions) -> tuple[onnx.ModelProto, Signature]:
    path = source.paths[0]
    with reading(path, "TensorFlow Lite file"):
        try:
            lite = LiteExecutor(str(path), options.signature, table("side_effects"))
        except CannotRun as error:  # a refusal, which is no sign of damage
            raise UnsupportedError(str(error)) from error
    signature = _lite_interface(lite, options)
    inputs, outputs = ({key: spec["name"] for key, spec in side.items()} for side in (lite.inputs, lite.outputs))
    wanted = list(dict.fromkeys(outputs[spec.name] for spec in signature.outputs))
    model = _translate(None, tflite_path=str(path), output_names=wanted)
    _name_ports(
        model, signature, inputs, outputs, {inputs[name]: value for name, value in signature.fixed_inputs.items()}
    )
    return model, signature


def _lite_interface(lite: LiteExecutor, options: ReadOptions) -> Signature:
    def find(name: str, specs: dict[str, Any]) -> str:
        for key, spec in specs.items():
            if name.removesuffix(":0") in (key, spec["name"].removesuffix(":0")):
                return key
        raise InputError(f"a TensorFlow Lite file cannot be cut at {name!r}.{suggestion(name, specs)}")

    shapes = {find(name, lite.inputs): shape for name, shape in options.inputs.items()}
    values = {find(name, lite.inputs): value for name, value in options.set.items()}
    inputs, fixed_inputs = [], {}
    for key, spec in lite.inputs.items():
        kind, shape = np.dtype(spec["dtype"]), shapes.get(key) or tuple(spec["shape_signature"].tolist())
        if key in values:
            fixed_inputs[key] = fixed_input(key, values[key], kind)
        else:
            inputs.append(TensorSpec(key, key, kind, open_dims(key, shape)))
    outputs = dict.fromkeys(find(name, lite.outputs) for name in options.outputs) or lite.outputs
    return Signature(inputs, [TensorSpec(key, key) for key in outputs], fixed_inputs)


def _infer_cautiously(infer: Callable[[Any], bool], op: Any) -> bool:
    """Where two paths join, tf2onnx assumes that their shapes are equal. Only the rank is safe to carry over."""
    if op.type != "Merge":
        return infer(op)
    ranks = {tensor.shape.rank for tensor in op.inputs} - {None}
    unknown = [tensor for tensor in (*op.inputs, op.outputs[0]) if tensor.shape.rank is None and len(ranks) == 1]
    for tensor in unknown:
        tensor.set_shape([None] * min(ranks))
    return bool(unknown)


def _translate(graph: Any, **what: Any) -> onnx.ModelProto:
    shape_inference.infer_shape_for_op = partial(_infer_cautiously, shape_inference.infer_shape_for_op)
    lend_lowerings()
    translated = process_tf_graph(graph, opset=OPSET, continue_on_error=False, **what)
    model: onnx.ModelProto = optimizer.optimize_graph(translated, catch_errors=True).make_model("")
    return model


def _name_ports(
    model: onnx.ModelProto,
    signature: Signature,
    inputs: dict[str, str],
    outputs: dict[str, str],
    constants: dict[str, Array],
) -> None:
    """`inputs` and `outputs` give tf2onnx's name for each port's tensor. `constants` are inputs of known value."""
    graph = model.graph
    declared = {value.name: value for value in graph.output}
    del graph.input[:], graph.output[:]
    graph.initializer.extend(onnx.numpy_helper.from_array(value, name) for name, value in constants.items())
    for spec in signature.inputs:
        if spec.tensor in inputs and spec.dtype is not None:
            kind = onnx.helper.np_dtype_to_tensor_dtype(spec.dtype)
            graph.input.append(onnx.helper.make_tensor_value_info(INPUT + spec.name, kind, spec.dims))
            graph.node.insert(0, onnx.helper.make_node("Identity", [INPUT + spec.name], [inputs[spec.tensor]]))
    for spec in signature.outputs:
        graph.output.add(name=OUTPUT + spec.name, type=declared[outputs[spec.tensor]].type)
        graph.node.append(onnx.helper.make_node("Identity", [outputs[spec.tensor]], [OUTPUT + spec.name]))


if __name__ == "__main__":
    serve(sys.stdin.buffer.read())
