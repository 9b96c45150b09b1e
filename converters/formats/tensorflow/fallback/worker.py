"""The process in which tf2onnx runs, since it may crash, and logs what it cannot do in place of raising."""

import traceback
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

import onnx
import tensorflow as tf
from tf2onnx import optimizer, shape_inference, tf_loader
from tf2onnx.tfonnx import process_tf_graph

from ....core.arrays import Array
from ....core.errors import (
    InputError,
    InternalError,
    ModelportError,
    UnsupportedError,
    raised_by_library,
)
from ....core.signature import Signature
from ....core.tables import table
from ....graph import OPSET
from ..execution.loader import Loader
from ..execution.nodes import CannotRun
from ..execution.program import Program
from . import GAVE_UP, INPUT, OUTPUT
from .freezing import freeze
from .lending import lend_lowerings


def save(path: Path, translator: str, arguments: Sequence[Any]) -> Signature | ModelportError | str:
    """Writes the model that `translator` makes. Returns its signature, an error to raise, or why tf2onnx failed."""
    try:
        translate: Callable[..., tuple[onnx.ModelProto, Signature]] = resolve_name(translator)
        model, signature = translate(*arguments)
        onnx.save(model, path)
    except InputError as error:
        return error
    except (CannotRun, UnsupportedError) as error:
        return str(error)
    except Exception as error:
        cause = f"{type(error).__name__}: {' '.join(str(error).split())[:500]}"
        if isinstance(error, OSError | MemoryError):
            return cause
        if raised_by_library(error):  # its own words are about its internals, and tell a user nothing
            return GAVE_UP
        fault = error if isinstance(error, InternalError) else InternalError(f"internal error ({cause}).")
        fault.add_note(traceback.format_exc())  # a pickled error loses its cause
        return fault
    return signature


def translate_graph(loader: Loader, signature: Signature) -> tuple[onnx.ModelProto, Signature]:
    """Freezes the part of a graph that `signature` selects, and converts it."""
    shapes = {
        spec.tensor: [size if isinstance(size, int) else -1 for size in spec.dims or ()] for spec in signature.inputs
    }
    ends = [spec.tensor for spec in signature.outputs]
    frozen = freeze(Program(loader.load(), table("side_effects")), shapes, signature.fixed_inputs, ends)
    inputs, outputs = [*frozen.inputs.values(), *frozen.set_aside], list(frozen.outputs.values())
    with tf.Graph().as_default() as graph:
        tf.import_graph_def(tf_loader.tf_optimize(inputs, outputs, frozen.graph), name="")
        model = run_tf2onnx(graph, input_names=inputs, output_names=outputs)
    apply_signature(model, signature, frozen.inputs, frozen.outputs, frozen.set_aside)
    return model, signature


def _infer_cautiously(infer: Callable[[Any], bool], op: Any) -> bool:
    """Where two paths join, tf2onnx assumes that their shapes are equal. Only the rank is safe to carry over."""
    if op.type != "Merge":
        return infer(op)
    ranks = {tensor.shape.rank for tensor in op.inputs} - {None}
    unknown = [tensor for tensor in (*op.inputs, op.outputs[0]) if tensor.shape.rank is None and len(ranks) == 1]
    for tensor in unknown:
        tensor.set_shape([None] * min(ranks))
    return bool(unknown)


def run_tf2onnx(graph: Any, **what: Any) -> onnx.ModelProto:
    """Converts a tf.Graph, or the file that `what` names. It patches tf2onnx, so call it only in a worker."""
    shape_inference.infer_shape_for_op = partial(_infer_cautiously, shape_inference.infer_shape_for_op)
    lend_lowerings()
    translated = process_tf_graph(graph, opset=OPSET, continue_on_error=False, **what)
    model: onnx.ModelProto = optimizer.optimize_graph(translated, catch_errors=True).make_model("")
    return model


def apply_signature(
    model: onnx.ModelProto,
    signature: Signature,
    inputs: dict[str, str],
    outputs: dict[str, str],
    constants: dict[str, Array],
) -> None:
    """Gives the model the signature's inputs and outputs.

    `inputs` and `outputs` hold tf2onnx's name for each tensor. `constants` are inputs of known value.
    """
    graph = model.graph
    declared = {value.name: value for value in graph.output}
    del graph.input[:], graph.output[:]
    graph.initializer.extend(onnx.numpy_helper.from_array(value, name) for name, value in constants.items())
    for spec in signature.inputs:
        if spec.tensor in inputs and spec.dtype is not None:
            element_type = onnx.helper.np_dtype_to_tensor_dtype(spec.dtype)
            graph.input.append(onnx.helper.make_tensor_value_info(INPUT + spec.name, element_type, spec.dims))
            graph.node.insert(0, onnx.helper.make_node("Identity", [INPUT + spec.name], [inputs[spec.tensor]]))
    for spec in signature.outputs:
        graph.output.add(name=OUTPUT + spec.name, type=declared[outputs[spec.tensor]].type)
        graph.node.append(onnx.helper.make_node("Identity", [outputs[spec.tensor]], [OUTPUT + spec.name]))
