"""The weights of an init net or a checkpoint, with the roles that a net gives them."""

from collections.abc import Iterator, Sequence

from ...core.arrays import LazyArray
from ...core.errors import Problem, UnsupportedError, describe_problems, listed
from ...core.signature import Source
from ...core.tables import table
from ...graph.lowering import NOT_SUPPORTED
from ...weights import Weight, Weights
from ...weights.layouts import usual_layout
from ...weights.naming import TRAINING, classified
from ...weights.uses import Use
from .inputs import placeholders
from .operands import Operand, uses_in
from .ops import lowers
from .ops.axes import is_channels_last
from .ops.fills import UNTRAINED
from .schema import Program, load_program
from .stored import filled
from .training import forward_pass

_QUANTIZED_FILLS = {"Int8GivenTensorFill": "uint8", "Int8GivenIntTensorFill": "int32"}
_NO_WEIGHTS = {"GivenTensorStringFill", *table("caffe2")["training"]["dropped"]}


def read_weights(source: Source) -> Weights:
    """Returns the stored weights. Without a net, only their names can tell their roles."""
    program = load_program(source)
    skipped = dict.fromkeys(program.checkpoint.others)
    notes = [f"Left out {listed(skipped)}, which hold no numbers."] if skipped else []
    weights = classified(_values(program), "caffe2", notes)
    return weights if program.net is None else Weights(_as_the_net_reads(weights, program), "caffe2", notes)


def _as_the_net_reads(stored: Weights, program: Program) -> Iterator[tuple[str, Weight]]:
    """Leaves out the placeholders of the net's inputs and its shape constants, and adds what it fills in itself."""
    forward = forward_pass(program)
    uses, own = uses_in(forward.nodes), filled(forward.nodes)
    names = {tensor: program.saved_name(blob) for tensor, blob in program.external.items()}
    supplied = {tensor: stored[name].tensor for tensor, name in names.items() if name in stored}
    is_fed = any(name in uses and name not in supplied for name in [*names, *forward.loaded])
    inputs = placeholders(supplied, uses, is_fed)
    tensors = {name: tensor for tensor, name in names.items()} | {name: name for name in own}
    for name, weight in {**stored, **{name: Weight(value) for name, value in own.items()}}.items():
        if name not in tensors:
            yield name, weight
        elif not (readers := uses.get(tensors[name])):
            yield name, Weight(weight.tensor, TRAINING)
        elif tensors[name] not in inputs and any(use.purpose != "shape" for use in readers):
            yield name, _classified(weight.tensor, readers)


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
            reason = "its value is computed, not stored" if node.op in lowers else NOT_SUPPORTED
            objection = lowers[node.op].objection(node) if node.op in lowers else None
            problems.append(Problem(name, node.op, objection.reason if objection else reason))
    if problems:
        raise UnsupportedError(f"its weights cannot be read:\n{describe_problems(problems)}", problems)
    return values


def _quantized(
    name: str, dtype: str, values: LazyArray, shape: Sequence[int], Y_scale: float = 1.0, Y_zero_point: int = 0
) -> Iterator[tuple[str, LazyArray]]:
    yield name, values.reshape(shape).astype(dtype)
    yield f"{name}/Y_scale", LazyArray.of(Y_scale, "float32")
    yield f"{name}/Y_zero_point", LazyArray.of(Y_zero_point, "int32")


def _classified(value: LazyArray, readers: Sequence[Operand]) -> Weight:
    """A weight whose readers disagree on what it is stays unclassified. Arithmetic, such as its decay, has no say."""
    readers = [use for use in readers if use.is_parameter] or readers
    weights = [_use(operand, value.shape).weight(value, operand.node.name) for operand in readers]
    is_agreed = len({(weight.role, weight.layout) for weight in weights}) == 1
    return weights[0] if is_agreed else Weight(value, layer=readers[0].node.name)


def _use(operand: Operand, shape: tuple[int, ...]) -> Use:
    arguments, role = operand.node.attributes, operand.role
    if role == "dense":  # Caffe's old blobs are 1 x 1 x N x K
        is_matrix = arguments.get("axis_w", 1) == len(shape) - 1 and set(shape[:-2]) <= {1}
        letters = "IO" if operand.node.op == "FCTransposed" else "OI"
        return Use(role, "1" * (len(shape) - 2) + letters if is_matrix else None)
    layout = usual_layout("caffe2", role, len(shape))
    if role in ("conv", "deconv") and layout and is_channels_last(arguments.get("order", "NCHW")):
        layout = layout[0] + layout[2:] + layout[1]
    return Use(role, layout, groups=arguments.get("group", 1))
