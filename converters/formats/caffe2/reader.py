"""Reads a predict or training net, with its init net or checkpoint."""

from collections import Counter

from ...core.errors import InputError, Problem, UnsupportedError, describe_problems, listed
from ...core.options import ReadOptions
from ...core.signature import Signature, Source, TensorSpec
from ...graph import Model
from ...graph.blobs import output_spec
from ...graph.lowering import NOT_SUPPORTED, lower
from ...graph.selection import TensorType
from ...graph.source import SourceNode, nodes_within, upstream
from .inputs import Supplied, input_sizes, input_type, placeholders
from .operands import Uses, uses_in
from .ops import lowers
from .ops.branches import without_scratch
from .schema import Program, load_program
from .stored import filled
from .training import ForwardPass, forward_pass


def read(source: Source, options: ReadOptions) -> Model:
    """Returns the forward pass as a neutral graph. Without weights, it has only a signature."""
    program = load_program(source)
    if program.net is None:  # with a signature, so that `inspect` goes on to list the weights
        raise UnsupportedError("this holds weights but no net. Name the predict net too.", [], Signature([], []))
    forward = forward_pass(program)
    signature, missing = _signature(program, forward, options)
    nodes = without_scratch([*program.setup, *forward.nodes], [spec.tensor for spec in signature.outputs])
    model = _outline(nodes, signature, missing) if missing else lower(nodes, signature, lowers, program.stored)
    if missing and (program.init or program.checkpoint.tensors):
        raise InputError(
            f"no value is given for {listed(missing)}. Do these weights belong to this net? "
            "If such a blob is an input, name it in --inputs."
        )
    model.usual_layout = "NCHW"
    model.notes += forward.notes
    return model


def _signature(program: Program, forward: ForwardPass, options: ReadOptions) -> tuple[Signature, list[str]]:
    """Returns the signature, and the blobs that should be weights but have no value."""
    selection, writers = program.blobs.select(options), {name: node for node in forward.nodes for name in node.outputs}
    outputs = selection.outputs or [output_spec(tensor) for tensor in dict.fromkeys(forward.results)]
    cuts, results = selection.cuts, [spec.tensor for spec in outputs]
    uses = uses_in(upstream(forward.nodes, results, cuts))

    supplied: Supplied = filled(program.setup) | program.stored
    needed = [name for name in dict.fromkeys([*uses, *results]) if name not in cuts and name not in writers]
    fed, missing = _inputs_and_missing(needed, program, forward, uses)
    fed = [*(spec.tensor for spec in selection.inputs), *fed]
    fed += placeholders({name: supplied[name] for name in supplied.keys() - cuts}, uses, is_fed=bool(fed))

    def declared(tensor: str) -> TensorType:
        return TensorType(input_type(tensor, uses, writers.get(tensor), supplied))

    def infer(spec: TensorSpec) -> TensorType:
        return declared(spec.tensor)._replace(shape=input_sizes(spec.tensor, uses, supplied))

    inputs = [program.blobs.input_spec(tensor, outputs) for tensor in fed]
    return selection.signature(inputs, outputs, declared, infer), [program.external[name] for name in missing]


def _inputs_and_missing(
    needed: list[str], program: Program, forward: ForwardPass, uses: Uses
) -> tuple[list[str], list[str]]:
    """Of the `needed` tensors that the files give no value: those that the user feeds, and the weights."""
    supplied = {*program.stored, *(name for node in program.setup for name in node.outputs)}
    unknown = [name for name in needed if name not in supplied]
    if dropped := [name for name in unknown if name not in program.external and name not in forward.loaded]:
        raise UnsupportedError(f"{listed(dropped)} is computed only for training. Name another in --outputs.")
    weights = {name for name in needed if name in program.external and any(u.is_parameter for u in uses.get(name, ()))}
    missing = [name for name in [*unknown, *_never_saved(program, uses)] if name in weights]
    return [name for name in unknown if name not in weights], missing


def _never_saved(program: Program, uses: Uses) -> list[str]:
    """What training updates but the checkpoint lacks. The init net's constant is only the value that it started at."""
    constants = [name for node in program.setup if node.op == "ConstantFill" for name in node.outputs]
    updated = {tensor for tensor, blob in program.external.items() if len(program.blobs.versions[blob]) > 1}
    masks = {name for name in updated if all(use.purpose == "training" for use in uses.get(name, ()))}
    return [name for name in constants if name in updated and name not in masks] if program.checkpoint.tensors else []


def _outline(nodes: list[SourceNode], signature: Signature, missing: list[str]) -> Model:
    """A net does not record its layers' widths, so without weights its operators can be checked but not lowered."""
    live = nodes_within(nodes, signature)
    signature.op_counts = Counter(node.op for node in live)
    problems = [
        problem
        for node in live
        if (
            problem := lowers[node.op].objection(node)
            if node.op in lowers
            else Problem(node.name, node.op, NOT_SUPPORTED)
        )
    ]
    if problems:
        raise UnsupportedError(f"cannot be converted:\n{describe_problems(problems)}", problems, signature)
    return Model(signature=signature, missing_weights=missing)
