"""Lends tf2onnx our own lowerings of the ops that it converts wrongly.

It makes CropAndResize a Resize with a region, which ONNX Runtime ignores along an axis that keeps its size. It takes
the nearest pixel for ResizeArea, has one cubic for both of TensorFlow's, and can round a result's size down.
"""

from typing import Any

import onnx
from tf2onnx import utils
from tf2onnx.handler import tf_op

from ....core.arrays import LazyArray
from ....core.errors import UnsupportedError
from ....core.signature import Signature, TensorSpec, open_dims
from ....graph import OPSET, Model, Value, attributes, constant, is_constant
from ....graph.lowering import lower
from ....graph.source import SourceNode
from ..ops import lowers

_RESULT = "result"
_INPUT_RANKS = {
    "CropAndResize": (4, 2, 1, 1),
    **dict.fromkeys(("ResizeArea", "ResizeBicubic", "ResizeBilinear", "ResizeNearestNeighbor"), (4, 1)),
}


def lend_lowerings() -> None:
    """Replaces tf2onnx's handlers of these ops, in this process."""
    tf_op.register_handler(_handle, OPSET, list(_INPUT_RANKS), "", {})


def _handle(graph: Any, node: Any, **_: Any) -> None:
    outputs, shapes, dtypes = list(node.output), node.output_shapes, node.output_dtypes
    result = _copy_into(graph, _lowered(graph, node))
    graph.remove_node(node.name)
    graph.make_node("Identity", [result], name=node.name, outputs=outputs, shapes=shapes, dtypes=dtypes)


def _lowered(graph: Any, node: Any) -> Model:
    """Returns a model of the one node, whose inputs have tf2onnx's names."""
    specs, constants = {}, {}
    for name, writer, rank in zip(node.input, node.inputs, _INPUT_RANKS[node.type], strict=True):
        if writer is not None and writer.is_const():
            constants[name] = LazyArray.of(writer.get_tensor_value(as_list=False))
        else:
            shape = [2] if name == node.input[-1] else graph.get_shape(name) or [-1] * rank  # the last is the size
            dtype = onnx.helper.tensor_dtype_to_np_dtype(graph.get_dtype(name))
            specs[name] = TensorSpec(name, name, dtype, open_dims(name, tuple(shape)))
    settings = {name: _attribute(node, name) for name in lowers[node.type].keywords if name in node.attr}
    source = SourceNode(node.name, node.type, list(node.input), [_RESULT], settings)
    try:
        return lower([source], Signature([*specs.values()], [TensorSpec(_RESULT, _RESULT)]), lowers, constants)
    except UnsupportedError as error:
        raise UnsupportedError(" ".join(str(error).split())) from error


def _attribute(node: Any, name: str) -> Any:
    value = node.get_attr_value(name)
    return value.decode() if isinstance(value, bytes) else value


def _copy_into(graph: Any, model: Model) -> str:
    """Returns the name that the model's result has in tf2onnx's graph."""
    names: dict[Value | None, str] = {None: "", **{value: name for name, value in model.inputs.items()}}
    for node in model.graph:
        for value in node.inputs:
            if value is not None and value not in names and is_constant(value):
                names[value] = graph.make_const(utils.make_name("constant"), constant(value)).output[0]
        inputs = [names[value] for value in node.inputs]
        made = graph.make_node(node.op_type, inputs, attr=attributes(node), output_count=len(node.outputs))
        names.update(zip(node.outputs, made.output, strict=True))
    return names[model.outputs[_RESULT]]
