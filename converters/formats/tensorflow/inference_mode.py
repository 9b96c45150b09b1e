"""Lowers a graph, and refuses one that still trains: with a default that selects batch statistics, or state to keep."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial

from ...core.errors import Problem, UnsupportedError, describe_problems
from ...core.signature import Signature, TensorSpec
from ...graph import Builder, Model, Value, ints, is_constant, operands
from ...graph.lowering import lower
from ...graph.registry import Registry
from ...graph.selection import fixed_input
from .advice import NeedsChoice
from .flags import open_flags
from .frames import nested
from .graph import Graph
from .ops.control import conditional, loop
from .patterns import simplified
from .precision import narrow_doubles
from .refusals import explained
from .schema import KINDS


def lower_for_inference(graph: Graph, signature: Signature, lowerings: Registry) -> Model:
    """Returns the model, or refuses it with what the user or the fallback can do."""
    updated: list[str] = []
    try:
        model = _lowered(graph, signature, lowerings, updated)
    except UnsupportedError as error:
        refusal = explained(graph, signature, error)
        if updated and not isinstance(refusal, NeedsChoice):  # the fallback would drop the updates unseen
            raise _stateful(graph, updated, refusal.signature) from None
        raise refusal from None
    if state := _state_that_is_read(graph, model.signature, lowerings, updated):
        raise _stateful(graph, state, model.signature)
    _refuse_training_defaults(graph, signature, lowerings, model)
    narrow_doubles(model)
    model.usual_layout, model.facts["engine"] = "NHWC", "native"
    return model


def _lowered(graph: Graph, signature: Signature, lowerings: Registry, updated: list[str]) -> Model:
    """Adds to `updated` the variables that change whenever the model runs."""
    registry = Registry()
    registry.update(lowerings)

    @registry("assignment")
    def assignment(op: Builder, *, variable: str) -> Value:
        updated.append(variable)
        raise UnsupportedError("a converted model keeps no state")

    fed = {*signature.fixed_inputs, *(spec.tensor for spec in signature.inputs)}
    nodes = graph.before((spec.tensor for spec in signature.outputs), fed)
    registry("while", structured=True)(partial(loop, registry))
    registry("if", structured=True)(partial(conditional, registry))
    nodes = simplified(nodes, fed)
    if any(node.op in ("Merge", "RefMerge") for node in nodes):
        nodes = nested(nodes, [spec.tensor for spec in signature.outputs], fed, _data(Graph(nodes), graph, signature))
    return lower(nodes, signature, registry)


def _data(needed: Graph, graph: Graph, signature: Signature) -> set[str]:
    """Returns the tensors that depend on an input or on the state of a loop, and on no flag that is left to pin."""
    inputs = {spec.tensor for spec in signature.inputs}
    flags = inputs & {flag.tensor for flag in open_flags(graph, signature)}
    states = [node.outputs[0] for node in needed.nodes if node.op.endswith("NextIteration")]
    return needed.after([*(inputs - flags), *states]) - needed.after(flags)


def _state_that_is_read(graph: Graph, signature: Signature, lowerings: Registry, updated: list[str]) -> list[str]:
    """An update is harmless if no result depends on its variable, as with the averages of a batch norm.

    That shows when the graph is lowered again, with those variables as inputs.
    """
    values = {tensor: value for tensor in updated if (value := graph.stored(tensor))}
    specs = [TensorSpec(f"#{tensor}", tensor, value.dtype, value.shape) for tensor, value in values.items()]
    if specs:
        with suppress(UnsupportedError):  # then one of them is needed as a constant
            inputs = _lowered(graph, replace(signature, inputs=[*signature.inputs, *specs]), lowerings, []).inputs
            specs = [spec for spec in specs if spec.name in inputs and inputs[spec.name].uses()]
    return [spec.tensor for spec in specs]


def _stateful(graph: Graph, variables: Sequence[str], signature: Signature | None) -> NeedsChoice:
    reason = "it changes with every run, and a converted model keeps no state. Export the state as an input"
    problems = [Problem(graph.writers[tensor].name, "Variable", reason) for tensor in dict.fromkeys(variables)]
    message = f"cannot be converted:\n{describe_problems(problems)}"
    if signature is None or not (steps := _state_steps(graph, variables, signature)):
        return NeedsChoice(message, {}, problems, signature)
    outputs = [*(spec.name for spec in signature.outputs), *steps.values()]
    message += ".\nOr pass it yourself. Each added output is the next value of an added input, in the same order"
    return NeedsChoice(message, {"inputs": dict.fromkeys(steps), "outputs": outputs}, problems, signature)


def _state_steps(graph: Graph, variables: Sequence[str], signature: Signature) -> dict[str, str]:
    """Returns the next value of each variable by its reader, if each is read once and then assigned once."""
    results = [spec.tensor for spec in signature.outputs]
    needed = graph.before(results, {*signature.fixed_inputs, *(spec.tensor for spec in signature.inputs)})
    updates = [node for node in needed if node.op in KINDS["updates"] and len(node.inputs) > 1]
    # Control edges also keep reads whose values nothing uses.
    data = Graph(needed).without_guards()
    used = Graph(data.before([*results, *(tensor for node in updates for tensor in node.inputs[1:])]))
    steps, inner = {}, graph.inside_branches()
    for variable in dict.fromkeys(variables):
        writes = [node for node in updates if node.inputs[0] == variable]
        reads = used.readers.get(variable, [])
        if [node.op for node in (*reads, *writes)] != ["ReadVariableOp", "AssignVariableOp"]:
            return {}
        if (value := writes[0].inputs[1]) in inner or reads[0] not in used.before([value]):
            return {}
        steps[reads[0].name] = value
    return steps


def _refuse_training_defaults(graph: Graph, signature: Signature, lowerings: Registry, model: Model) -> None:
    """A flag's default selects batch statistics if its opposite leaves fewer means over the batch."""
    if "PlaceholderWithDefault" not in model.signature.op_counts or not (count := _batch_means(model)):
        return
    for flag in open_flags(graph, signature):
        if not flag.has_default or (default := graph.stored(flag.tensor)) is None:
            continue
        opposite = not default.numpy().any()
        fixed_inputs = {**signature.fixed_inputs, flag.tensor: fixed_input(flag.tensor, opposite, default.dtype)}
        try:
            other = _lowered(graph, replace(signature, fixed_inputs=fixed_inputs), lowerings, [])
        except UnsupportedError:
            continue
        if _batch_means(other) < count:
            reason = "its default selects batch statistics, as in training"
            problems = [Problem(flag.tensor, "PlaceholderWithDefault", reason)]
            message = f"{flag.tensor!r} must be pinned: {reason}. Run"
            raise NeedsChoice(message, {"set": {flag.tensor: opposite}}, problems, model.signature)


def _batch_means(model: Model) -> int:
    means = [operands(node) for node in model.graph if node.op_type == "ReduceMean"]
    return sum(bool(axes) and is_constant(axes[0]) and 0 in ints(axes[0]) for _, *axes in means)
