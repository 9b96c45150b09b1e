"""Lowers a graph, and refuses one that still trains: with a flag left open, dropout on, or state to keep."""

import re
from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from ..arrays import LazyArray
from ..errors import Problem, UnsupportedError, describe_problems, listed
from ..graph import Builder, Model, Value, ints, is_constant, operands
from ..graph.lowering import lower
from ..graph.registry import Registry
from ..graph.source import pinned
from ..graph.values import GIVE_SHAPES
from ..interface import Interface, Port
from .advice import NeedsChoice
from .declared import declared_type
from .flags import inference_values
from .graph import Graph
from .patterns import simplified
from .schema import KINDS

_DECODERS = re.compile(r"Decode[A-Z]\w*|Parse\w*Example\w*")
_SIZES_TO_FILL_IN = ("SIZES",)
_USUAL_SAMPLE_RATE = 16000


def lower_for_inference(graph: Graph, interface: Interface, lowerings: Registry) -> Model:
    try:
        model, updated = _lowered(graph, interface, lowerings)
    except UnsupportedError as error:
        raise _explained(graph, interface, error) from None
    _refuse_state(graph, model.interface, lowerings, updated)
    _refuse_training_defaults(graph, interface, lowerings, model)
    model.usual_layout, model.facts["engine"] = "NHWC", "native"
    return model


def require_inputs(graph: Graph, interface: Interface) -> Interface:
    """For another engine: the interface without what nothing reads, if every input has a shape."""
    nodes = graph.before((port.tensor for port in interface.outputs), _given(interface))
    read = {tensor for node in nodes for tensor in node.inputs}
    interface = Interface(
        [port for port in interface.inputs if port.tensor in read],
        interface.outputs,
        {tensor: value for tensor, value in interface.pins.items() if tensor in read},
        Counter(node.op for node in nodes),
    )
    if choice := _missing_choices(graph, interface, [], {}):
        raise choice
    return interface


def _given(interface: Interface) -> set[str]:
    return {*interface.pins, *(port.tensor for port in interface.inputs)}


def _lowered(graph: Graph, interface: Interface, lowerings: Registry) -> tuple[Model, list[str]]:
    """The model, and the variables that change whenever it runs."""
    updated, registry = [], Registry()
    registry.update(lowerings)

    @registry("#Update")
    def update(op: Builder, *, variable: str) -> Value:
        updated.append(variable)
        raise UnsupportedError("it changes a variable, and a converted model keeps no state")

    given = _given(interface)
    nodes = graph.before((port.tensor for port in interface.outputs), given)
    return lower(simplified(nodes, given), interface, registry), updated


def _explained(graph: Graph, interface: Interface, error: UnsupportedError) -> UnsupportedError:
    """Tells what the user can mend from what another engine might convert."""
    live, problems = error.interface or interface, list(error.problems)
    is_random = any(problem.op in KINDS["random"] or problem.op == "#Dropout" for problem in problems)
    flags = inference_values(graph, interface, with_defaults=is_random)
    if choice := _missing_choices(graph, live, problems, flags):
        return choice
    if decoders := [problem.node for problem in problems if _DECODERS.fullmatch(problem.op)]:
        return _decoded_inputs(graph, decoders, error)
    hopeless = is_random or any(problem.op == "#Update" for problem in problems)
    if hopeless or all(GIVE_SHAPES in problem.reason for problem in problems):
        return NeedsChoice(str(error), {}, problems, live)
    return error


def _decoded_inputs(graph: Graph, decoders: list[str], error: UnsupportedError) -> NeedsChoice:
    """ONNX decodes no files and no records, so the model has to start at what comes out of them."""
    tensors = [tensor for name in decoders for tensor in graph.writers[name].outputs if tensor in graph.readers]
    rates = [tensor for tensor in tensors if graph.writer(tensor, "DecodeWav") and tensor not in decoders]
    settings = {
        "inputs": {tensor: _SIZES_TO_FILL_IN for tensor in tensors if tensor not in rates},
        "set": dict.fromkeys(rates, _USUAL_SAMPLE_RATE),
    }
    return NeedsChoice(f"{error}\nStart from the decoded numbers instead", settings, error.problems, error.interface)


def _missing_choices(
    graph: Graph, interface: Interface, problems: list[Problem], flags: Mapping[str, Any]
) -> NeedsChoice | None:
    keys = {port.tensor: key for key, port in graph.signature.inputs.items()}
    pins = {keys.get(tensor, tensor): value for tensor, value in flags.items()}
    shapeless = [p.name for p in interface.inputs if p.dims is None and p.dtype is not None and p.tensor not in flags]
    causes = [f"{listed(pins)} must be pinned, to choose inference over training"] if pins else []
    causes += [f"the shape of {listed(shapeless)} is unknown (write -1 for an open size)"] if shapeless else []
    if not causes:
        return None
    mended = {"Input", "#Dropout", "Merge", "RefMerge", *KINDS["switches"]}
    others = describe_problems(problem for problem in problems if problem.op not in mended)
    message = ", and ".join(causes) + (
        f". Unless that removes them, these too stand in the way:\n{others}\nRun" if others else ". Run"
    )
    return NeedsChoice(
        message, {"set": pins, "inputs": dict.fromkeys(shapeless, _SIZES_TO_FILL_IN)}, problems, interface
    )


def _refuse_state(graph: Graph, interface: Interface, lowerings: Registry, updated: list[str]) -> None:
    """An update is harmless only if no result depends on its variable, as with the averages of a batch norm."""
    values: dict[str, LazyArray] = {tensor: value for tensor in updated if (value := graph.stored(tensor))}
    if not values:
        return
    ports = [Port(f"#{tensor}", tensor, value.dtype, value.shape) for tensor, value in values.items()]
    try:
        inputs = _lowered(graph, replace(interface, inputs=[*interface.inputs, *ports]), lowerings)[0].inputs
        ports = [port for port in ports if port.name in inputs and inputs[port.name].uses()]
    except UnsupportedError:  # one of them is needed as a constant
        pass
    if ports:
        reason = "it changes with every run, and a converted model keeps no state. Export the state as an input"
        problems = [Problem(graph.writers[port.tensor].name, "Variable", reason) for port in ports]
        raise NeedsChoice(f"cannot be converted:\n{describe_problems(problems)}", {}, problems, interface)


def _refuse_training_defaults(graph: Graph, interface: Interface, lowerings: Registry, model: Model) -> None:
    """A flag's default selects batch statistics if its opposite leaves fewer means over the batch."""
    if "PlaceholderWithDefault" not in model.interface.op_counts or not (count := _batch_means(model)):
        return
    for tensor, value in inference_values(graph, interface, with_defaults=True).items():
        pins = {**interface.pins, tensor: pinned(tensor, value, declared_type(graph, tensor))}
        try:
            other, _ = _lowered(graph, replace(interface, pins=pins), lowerings)
        except UnsupportedError:
            continue
        if _batch_means(other) < count:
            reason = "its default selects batch statistics, as in training"
            problems = [Problem(tensor, "PlaceholderWithDefault", reason)]
            raise NeedsChoice(
                f"{tensor!r} must be pinned: {reason}. Run", {"set": {tensor: value}}, problems, model.interface
            )


def _batch_means(model: Model) -> int:
    means = [operands(node) for node in model.graph if node.op_type == "ReduceMean"]
    return sum(bool(axes) and is_constant(axes[0]) and 0 in ints(axes[0]) for _, *axes in means)
