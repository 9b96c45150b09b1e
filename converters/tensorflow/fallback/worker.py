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

from ...arrays import Array
from ...errors import InputError, InternalError, UnsupportedError, raised_by_library, reading, suggestion
from ...graph import OPSET
from ...graph.source import pinned
from ...interface import Interface, Port, Source, open_dims
from ...options import Options
from ...tables import table
from ..execution.lite import LiteExecutor
from ..execution.nodes import CannotRun
from ..execution.opening import open_stored
from ..execution.program import Program
from ..execution.stored import Stored
from ..locating import load_arguments
from . import INPUT, OUTPUT
from .freezing import freeze
from .lending import lend_lowerings


def serve(request: bytes) -> None:
    source, options, interface, path, answer = pickle.loads(request)
    result: Interface | InputError | InternalError | str
    try:
        if interface is None:
            model, result = _from_tflite(source, options)
        else:
            model, result = _from_graph(open_stored(**load_arguments(source, options)), interface), interface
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


def _from_graph(stored: Stored, interface: Interface) -> onnx.ModelProto:
    shapes = {
        port.tensor: [size if isinstance(size, int) else -1 for size in port.dims or ()] for port in interface.inputs
    }
    ends = [port.tensor for port in interface.outputs]
    frozen = freeze(Program(stored, table("side_effects")), shapes, interface.pins, ends)
    inputs, outputs = [*frozen.inputs.values(), *frozen.set_aside], list(frozen.outputs.values())
    with tf.Graph().as_default() as graph:
        tf.import_graph_def(tf_loader.tf_optimize(inputs, outputs, frozen.graph), name="")
        model = _translate(graph, input_names=inputs, output_names=outputs)
    _name_ports(model, interface, frozen.inputs, frozen.outputs, frozen.set_aside)
    return model


def _from_tflite(source: Source, options: Options) -> tuple[onnx.ModelProto, Interface]:
    path = source.paths[0]
    with reading(path, "TensorFlow Lite file"):
        try:
            lite = LiteExecutor(str(path), options.signature, table("side_effects"))
        except CannotRun as error:  # a refusal, which is no sign of damage
            raise UnsupportedError(str(error)) from error
    interface = _lite_interface(lite, options)
    inputs, outputs = ({key: port["name"] for key, port in side.items()} for side in (lite.inputs, lite.outputs))
    wanted = list(dict.fromkeys(outputs[port.name] for port in interface.outputs))
    model = _translate(None, tflite_path=str(path), output_names=wanted)
    _name_ports(model, interface, inputs, outputs, {inputs[name]: value for name, value in interface.pins.items()})
    return model, interface


def _lite_interface(lite: LiteExecutor, options: Options) -> Interface:
    def find(name: str, ports: dict[str, Any]) -> str:
        for key, port in ports.items():
            if name.removesuffix(":0") in (key, port["name"].removesuffix(":0")):
                return key
        raise InputError(f"a TensorFlow Lite file cannot be cut at {name!r}.{suggestion(name, ports)}")

    shapes = {find(name, lite.inputs): shape for name, shape in options.inputs.items()}
    values = {find(name, lite.inputs): value for name, value in options.set.items()}
    inputs, pins = [], {}
    for key, port in lite.inputs.items():
        kind, shape = np.dtype(port["dtype"]), shapes.get(key) or tuple(port["shape_signature"].tolist())
        if key in values:
            pins[key] = pinned(key, values[key], kind)
        else:
            inputs.append(Port(key, key, kind, open_dims(key, shape)))
    outputs = dict.fromkeys(find(name, lite.outputs) for name in options.outputs) or lite.outputs
    return Interface(inputs, [Port(key, key) for key in outputs], pins)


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
    interface: Interface,
    inputs: dict[str, str],
    outputs: dict[str, str],
    constants: dict[str, Array],
) -> None:
    """`inputs` and `outputs` give tf2onnx's name for each port's tensor. `constants` are inputs of known value."""
    graph = model.graph
    declared = {value.name: value for value in graph.output}
    del graph.input[:], graph.output[:]
    graph.initializer.extend(onnx.numpy_helper.from_array(value, name) for name, value in constants.items())
    for port in interface.inputs:
        if port.tensor in inputs and port.dtype is not None:
            kind = onnx.helper.np_dtype_to_tensor_dtype(port.dtype)
            graph.input.append(onnx.helper.make_tensor_value_info(INPUT + port.name, kind, port.dims))
            graph.node.insert(0, onnx.helper.make_node("Identity", [INPUT + port.name], [inputs[port.tensor]]))
    for port in interface.outputs:
        graph.output.add(name=OUTPUT + port.name, type=declared[outputs[port.tensor]].type)
        graph.node.append(onnx.helper.make_node("Identity", [outputs[port.tensor]], [OUTPUT + port.name]))


if __name__ == "__main__":
    serve(sys.stdin.buffer.read())
