"""Reads a predict or training net, with its init net or checkpoint."""

from collections import Counter
from collections.abc import Callable, Sequence

from ...core.errors import InputError, Problem, UnsupportedError, describe_problems, listed
from ...core.options import ReadOptions
from ...core.signature import Signature, Source, TensorSpec, open_dims
from ...graph import Model
from ...graph.lowering import NOT_SUPPORTED, lower
from ...graph.source import SourceNode, fixed_input, upstream
from .inputs import Supplied, input_sizes, input_type, placeholders
from .operands import Uses, uses_in
from .ops import lowers
from .schema import Program, load_program
from .stored import filled
from .training import ForwardPass, forward_pass


def read(source: Source, options: ReadOptions) -> Model:
    program = load_program(source)
    if program.net is None:  # with an interface, so that `inspect` goes on to list the weights
        raise UnsupportedError("this holds weights but no net. Name the predict net too.", [], Signature([], []))
    forward = forward_pass(program)
    nodes = [*program.setup, *forward.nodes]
    signature, missing = _signature(program, forward, options)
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
    """Also gives the blobs that should be weights, but have no value."""
    blobs, writers = program.blobs, {name: node for node in forward.nodes for name in node.outputs}
    outputs = _ports([blobs.last(name) for name in options.outputs] or forward.results, program, blobs.last)
    if not outputs:
        raise InputError("the net computes no result. Name one with --outputs.")
    shapes = {blobs.first(name): shape for name, shape in options.inputs.items()}
    settings = {blobs.first(name): value for name, value in options.set.items()}
    cuts, results = {*shapes, *settings}, [spec.tensor for spec in outputs]
    uses = uses_in(upstream(forward.nodes, results, cuts))

    supplied: Supplied = filled(program.setup) | program.stored
    needed = [name for name in dict.fromkeys([*uses, *results]) if name not in cuts and name not in writers]
    fed, missing = _inputs_and_missing(needed, program, forward, uses)
    fed = [*shapes, *fed]
    fed += placeholders({name: supplied[name] for name in supplied.keys() - cuts}, uses, is_fed=bool(fed))

    def described(spec: TensorSpec) -> TensorSpec:
        sizes = shapes.get(spec.tensor)
        sizes = input_sizes(spec.tensor, uses, supplied) if sizes is None else sizes
        kind = input_type(spec.tensor, uses, writers.get(spec.tensor), supplied)
        name = spec.tensor if any(spec.name == output.name for output in outputs) else spec.name
        return TensorSpec(name, spec.tensor, kind, None if sizes is None else open_dims(name, sizes))

    inputs = [described(spec) for spec in _ports(fed, program, blobs.first)]
    fixed_inputs = {
        name: fixed_input(name, value, input_type(name, uses, writers.get(name), supplied))
        for name, value in settings.items()
    }
    return Signature(inputs, outputs, fixed_inputs), [program.external[name] for name in missing]


def _inputs_and_missing(
    needed: list[str], program: Program, forward: ForwardPass, uses: Uses
) -> tuple[list[str], list[str]]:
    """Of the `needed` tensors that the files give no value: those that the user feeds, and the weights."""
    given = {*program.stored, *(name for node in program.setup for name in node.outputs)}
    unknown = [name for name in needed if name not in given]
    if dropped := [name for name in unknown if name not in program.external and name not in forward.loaded]:
        raise UnsupportedError(f"{listed(dropped)} is computed only for training. Name another in --outputs.")
    weights = {name for name in needed if name in program.external and any(u.is_parameter for u in uses.get(name, ()))}
    missing = [name for name in [*unknown, *_never_saved(program, uses)] if name in weights]
    return [name for name in unknown if name not in weights], missing


def _never_saved(program: Program, uses: Uses) -> list[str]:
    """What training updates but the checkpoint lacks. The init net's constant is only the value that it started at."""
    constants = [name for node in program.setup if node.op == "ConstantFill" for name in node.outputs]
    updated = {tensor for tensor, blob in program.external.items() if len(program.blobs.versions[blob]) > 1}
    masks = {name for name in updated if all(use.kind == "training" for use in uses.get(name, ()))}
    return [name for name in constants if name in updated and name not in masks] if program.checkpoint.tensors else []


def _ports(tensors: Sequence[str], program: Program, meaning: Callable[[str], str]) -> list[TensorSpec]:
    """A port has its blob's name, if that name means this very tensor."""
    blob_of = {meaning(blob): blob for blob in program.blobs.versions}
    return [TensorSpec(blob_of.get(tensor, tensor), tensor) for tensor in dict.fromkeys(tensors)]


def _outline(nodes: list[SourceNode], signature: Signature, missing: list[str]) -> Model:
    """A net does not record its layers' widths, so without weights its operators can be checked but not lowered."""
    given = {*signature.fixed_inputs, *(spec.tensor for spec in signature.inputs)}
    live = upstream(nodes, [spec.tensor for spec in signature.outputs], given)
    signature.op_counts = Counter(node.op for node in live)
    problems = [
        Problem(node.name, node.op, reason)
        for node in live
        if (reason := lowers[node.op].objection(node) if node.op in lowers else NOT_SUPPORTED)
    ]
    if problems:
        raise UnsupportedError(f"cannot be converted:\n{describe_problems(problems)}", problems, signature)
    return Model(signature=signature, missing_weights=missing)
