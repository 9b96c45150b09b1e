"""What TensorRT requires of a quantized file, and the command that builds an engine from it."""

import shlex
from collections.abc import Iterator, Mapping
from pathlib import Path

import numpy as np
import onnx

from ..core.arrays import Tensors
from ..core.errors import Problem, UnsupportedError, describe_problems
from ..graph import Model, dims

_INTEGER_OPERATORS = {"QLinearConv", "QLinearMatMul", "ConvInteger", "MatMulInteger", "DynamicQuantizeLinear"}


def check_rules(path: Path) -> None:
    """Raises UnsupportedError if TensorRT would refuse the file's quantization.

    Reads the file itself, so it also catches what was quantized in the source already.
    """
    graph = onnx.shape_inference.infer_shapes(onnx.load(path, load_external_data=False)).graph
    constants = {tensor.name: tensor for tensor in graph.initializer}
    types = {value.name: value.type.tensor_type for value in (*graph.input, *graph.value_info, *graph.output)}
    scalars = {
        name for name, tensor_type in types.items() if tensor_type.HasField("shape") and not tensor_type.shape.dim
    }
    problems = [
        Problem(node.name, node.op_type, reason)
        for node in graph.node
        for reason in _broken_rules(node, constants, scalars, path.parent)
    ]
    if problems:
        raise UnsupportedError(f"TensorRT would not take the result:\n{describe_problems(problems)}", problems)


def _broken_rules(
    node: onnx.NodeProto, constants: Mapping[str, onnx.TensorProto], scalars: set[str], folder: Path
) -> Iterator[str]:
    if node.op_type in _INTEGER_OPERATORS:
        yield "it takes quantization only as QuantizeLinear and DequantizeLinear"
    if node.op_type not in ("QuantizeLinear", "DequantizeLinear"):
        return
    x, *parameters = node.input
    if len(parameters) < 2 or not all(name in constants for name in parameters):
        yield "the scale and the zero point must be given, as constants"
        return
    scale, zero = (onnx.numpy_helper.to_array(constants[name], str(folder)) for name in parameters)
    if zero.dtype != np.int8:
        yield f"the type must be int8, not {zero.dtype}"
    if zero.any():
        yield "the zero point must be 0"
    if not (np.isfinite(scale) & (scale > 0)).all():
        yield "every scale must be positive"
    if x not in constants and scale.size > 1:
        yield "an activation must have a single scale"
    if x in scalars:
        yield "a scalar cannot be quantized"


def build_command(model: Model, path: Path, example: Tensors) -> str:
    """Returns the trtexec command. Dynamic sizes get those of `example`, and a dynamic batch runs from 1 to 32."""
    words = ["trtexec", f"--onnx={path}", "--stronglyTyped", f"--saveEngine={path.with_suffix('.engine')}"]
    dynamic = {name: dims(x) for name, x in model.inputs.items() if any(isinstance(size, str) for size in dims(x))}
    for profile, batch in {"min": 1, "opt": 8, "max": 32}.items() if dynamic else ():
        shapes = []
        for name, sizes in dynamic.items():
            shape = (batch if isinstance(sizes[0], str) else sizes[0], *example[name].shape[1:])
            quoted = f"'{name}'" if ":" in name else name  # trtexec's own quotes, inside the shell's
            shapes.append(f"{quoted}:{'x'.join(map(str, shape))}")
        words.append(f"--{profile}Shapes={','.join(shapes)}")
    return shlex.join(words)
