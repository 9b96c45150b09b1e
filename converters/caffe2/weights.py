"""The weights of an init net or a checkpoint, with the roles that a net gives them."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from ..arrays import LazyArray
from ..errors import Problem, UnsupportedError, describe_problems
from ..graph.lowering import NOT_SUPPORTED
from ..interface import Source
from ..options import Options
from ..tables import table
from ..weights import Weight, Weights
from ..weights.layouts import usual_layout
from .inputs import placeholders
from .operands import Use, uses_in
from .ops import lowers
from .ops.axes import is_channels_last
from .ops.fills import UNTRAINED
from .schema import Program, load_program
from .stored import filled
from .training import forward_pass

_QUANTIZED_FILLS = {"Int8GivenTensorFill": "uint8", "Int8GivenIntTensorFill": "int32"}
_NO_WEIGHTS = {"GivenTensorStringFill", *table("caffe2")["training"]["dropped"]}


def read_weights(source: Source, options: Options) -> Weights:
    """With a net, the placeholders of its inputs and its shape constants are left out."""
    program = load_program(source, options)
    values = _values(program)
    if program.net is None:
        return Weights(((name, Weight(value)) for name, value in values.items()), "caffe2")

    nodes = forward_pass(program).nodes
    embedded = {name: value for name, value in filled(nodes).items() if name in program.blobs.versions}
    values |= embedded
    tensors = {program.saved_name(blob): tensor for tensor, blob in program.external.items()}
    tensors |= {name: name for name in embedded}
    uses, written = uses_in(nodes), {name for node in nodes for name in node.outputs}
    supplied = {tensor: values[name] for name, tensor in tensors.items() if name in values}
    inputs = placeholders(supplied, uses, is_fed=bool(uses.keys() - supplied.keys() - written))
    weights = []
    for name, value in values.items():
        readers = uses.get(tensors.get(name, ""), ())
        if tensors.get(name) not in inputs and not (readers and all(use.kind == "shape" for use in readers)):
            weights.append((name, _classified(value, readers)))
    return Weights(weights, "caffe2")


def _values(program: Program) -> dict[str, LazyArray]:
    """Everything that the files store, by blob. What the init net would have to compute or draw is refused."""
    saved, operators = program.checkpoint.tensors, program.init.operators if program.init else []
    last_writers = {name: node for node in operators for name in node.outputs if name not in saved}
    values = filled(last_writers.values()) | saved
    problems = [Problem(name, "Int8TensorCPU", NOT_SUPPORTED) for name in program.checkpoint.quantized]
    for name, node in last_writers.items():
        if node.op in _QUANTIZED_FILLS:
            values.update(_quantized(name, _QUANTIZED_FILLS[node.op], **node.attributes))
        elif node.op in table("caffe2")["random_fills"]:
            problems.append(Problem(name, node.op, UNTRAINED))
        elif name not in values and node.op not in _NO_WEIGHTS and not (node.op == "ConstantFill" and node.inputs):
            reason = lowers[node.op].objection(node) if node.op in lowers else NOT_SUPPORTED
            problems.append(Problem(name, node.op, reason or "its value is computed, not stored"))
    if problems:
        raise UnsupportedError(f"its weights cannot be read:\n{describe_problems(problems)}", problems)
    return values


def _quantized(
    name: str, kind: str, values: LazyArray, shape: Sequence[int], Y_scale: float = 1.0, Y_zero_point: int = 0
) -> Iterator[tuple[str, LazyArray]]:
    yield name, values.reshape(shape).astype(kind)
    yield f"{name}/Y_scale", LazyArray.of(Y_scale, "float32")
    yield f"{name}/Y_zero_point", LazyArray.of(Y_zero_point, "int32")


def _classified(value: LazyArray, readers: Sequence[Use]) -> Weight:
    """A weight whose readers disagree on what it is stays unclassified."""
    weight = Weight(value, layer=readers[0].node.name if readers else None)
    views = {_role(use, value.shape) for use in readers}
    role, layout = views.pop() if len(views) == 1 else (None, None)
    return replace(weight, role=role, layout=layout)


def _role(use: Use, shape: tuple[int, ...]) -> tuple[str | None, str | None]:
    arguments = use.node.attributes
    if use.kind in ("conv", "deconv"):
        role, (first, second) = use.kind, "OI" if use.kind == "conv" else "IO"
        if role == "conv" and shape[1:] and arguments.get("group", 1) > 1 and shape[_channel_axis(use)] == 1:
            role, first, second = "depthwise", "(CM)", "1"
        plane = "DHW"[max(5 - len(shape), 0) :]
        return role, first + second + plane if _channel_axis(use) == 1 else first + plane + second
    if use.kind == "dense":  # Caffe's old blobs are 1 x 1 x N x K
        is_matrix = arguments.get("axis_w", 1) == len(shape) - 1 and set(shape[:-2]) <= {1}
        letters = "IO" if use.node.op == "FCTransposed" else "OI"
        return "dense", "1" * (len(shape) - 2) + letters if is_matrix else None
    return use.role, usual_layout("caffe2", use.role, len(shape))


def _channel_axis(use: Use) -> int:
    return -1 if is_channels_last(use.node.attributes.get("order", "NCHW")) else 1
