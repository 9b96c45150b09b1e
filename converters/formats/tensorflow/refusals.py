"""Tells a refusal that the user can lift, or nobody can, from one that another engine might."""

from collections import Counter
from collections.abc import Sequence

from ...core.errors import Problem, ProblemKind, UnsupportedError, describe_problems, listed
from ...core.signature import Signature
from .advice import NeedsChoice
from .declared import declared_type
from .decoders import DECODERS, behind_decoders, sample_rates
from .flags import Flag, constant_rates, defaults_to_inference, open_flags
from .graph import Graph
from .schema import KINDS

_MISLEADS_TF2ONNX = frozenset({ProblemKind.INEXACT, ProblemKind.UNKNOWN_ATTRIBUTE})
_MERGES = frozenset({"Merge", "RefMerge"})
_NO_ONNX_FORM = frozenset({"CTCBeamSearchDecoder", "CTCLoss", "CTCLossV2"})
_SIZES_TO_FILL_IN = ("SIZES",)


def explained(graph: Graph, signature: Signature, error: UnsupportedError) -> UnsupportedError:
    """Returns a NeedsChoice, or a plain UnsupportedError with all that the fallback has to be told."""
    problems, ops = error.problems, {problem.op for problem in error.problems}
    # A branch that reads nothing depends on its predicate by a control edge alone.
    needed = needed_part(graph, signature) if ops & _MERGES or error.signature is None else error.signature
    is_random = bool(ops & {"dropout", *KINDS["random"]})
    inputs = {spec.tensor for spec in needed.inputs}
    flags = [
        flag
        for flag in open_flags(graph, signature)
        if flag.tensor in inputs or (is_random and flag.has_default and not defaults_to_inference(graph, flag))
    ]
    if choice := missing_choices(graph, needed, problems, flags):
        return choice
    if decoders := [problem.node for problem in problems if DECODERS.fullmatch(problem.op)]:
        message = f"{error}\nStart from the decoded numbers instead"
        return NeedsChoice(message, _fed_instead(graph, behind_decoders(graph, decoders, needed)), problems, needed)
    if "Input" in ops and (lookups := _text_lookups(graph, needed)):
        message = "it takes text, and a converted model only numbers. Look the words up yourself, and feed the results"
        return NeedsChoice(message, {"inputs": dict.fromkeys(lookups)}, problems, needed)
    if "Mfcc" in ops and (rates := sample_rates(graph, inputs)):
        message = "its features depend on the sample rate, which only the WAV files hold. State the rate of yours"
        return NeedsChoice(message, {"set": rates}, problems, needed)
    if rates := constant_rates(graph, [problem.node for problem in problems if problem.op == "dropout"]):
        return NeedsChoice(f"{error}, or turn it off", {"set": rates}, problems, needed)
    if searches := [problem.node for problem in problems if problem.op in _NO_ONNX_FORM]:
        message = f"{error}\nONNX has no form for this. End the model at its input, and do that step in your own code"
        return NeedsChoice(message, {"outputs": _before_searches(graph, needed, searches)}, problems, needed)
    kinds = {problem.kind for problem in problems}
    is_final = is_random or "assignment" in ops or kinds & _MISLEADS_TF2ONNX
    if is_final or kinds <= {ProblemKind.NEEDS_SHAPE}:
        return NeedsChoice(str(error), {}, problems, needed)
    return UnsupportedError(str(error), problems, needed)


def needed_part(graph: Graph, signature: Signature) -> Signature:
    """Returns the signature without the inputs, fixed or not, that no branch reads."""
    results = [spec.tensor for spec in signature.outputs]
    nodes = graph.before(results, {*signature.fixed_inputs, *(spec.tensor for spec in signature.inputs)})
    read = {*results, *(tensor for node in nodes for tensor in node.inputs)}
    return Signature(
        [spec for spec in signature.inputs if spec.tensor in read],
        signature.outputs,
        {tensor: value for tensor, value in signature.fixed_inputs.items() if tensor in read},
        Counter(node.op for node in nodes),
    )


def missing_choices(
    graph: Graph, signature: Signature, problems: Sequence[Problem] = (), flags: Sequence[Flag] = ()
) -> NeedsChoice | None:
    """Asks for `flags`, and for the shape of each input that has none."""
    keys = {spec.tensor: key for key, spec in graph.signature_def.inputs.items()}
    fixed_inputs = {keys.get(flag.tensor, flag.tensor): flag.inference for flag in flags}
    shapeless = [
        p.name for p in signature.inputs if p.dims is None and p.dtype is not None and p.name not in fixed_inputs
    ]
    causes = [f"{listed(fixed_inputs)} must be pinned, to choose inference over training"] if fixed_inputs else []
    causes += [f"the shape of {listed(shapeless)} is unknown (write -1 for an open size)"] if shapeless else []
    if not causes:
        return None
    mended = {"Input", "dropout", *_MERGES, *KINDS["switches"]}
    others = describe_problems(problem for problem in problems if problem.op not in mended)
    rest = f"These may then still stand in the way:\n{others}\n" if others else ""
    settings = {"set": fixed_inputs, "inputs": dict.fromkeys(shapeless, _SIZES_TO_FILL_IN)}
    return NeedsChoice(f"{', and '.join(causes)}. {rest}Run", settings, problems, signature)


def _before_searches(graph: Graph, signature: Signature, searches: list[str]) -> list[str]:
    """Returns the outputs that do not depend on these nodes, and the logits that they read."""
    nodes = [graph.writers[name] for name in searches]
    lost = graph.after(tensor for node in nodes for tensor in node.outputs)
    kept = [spec.name for spec in signature.outputs if spec.tensor not in lost]
    return list(dict.fromkeys([*kept, *(tensor for node in nodes for tensor in node.inputs[:1])]))


def _text_lookups(graph: Graph, signature: Signature) -> list[str]:
    """Returns the lookups that turn the inputs of text into numbers, if the outputs need no text behind them."""
    texts = {spec.tensor for spec in signature.inputs if spec.dtype is None}
    results, cuts = [spec.tensor for spec in signature.outputs], {spec.tensor for spec in signature.inputs}
    words = graph.after(texts, ["LookupTableFindV2"]) - graph.inside_branches()
    lookups = [
        # A feature column looks up only the words that are not empty, and then puts them back in their places.
        next((one.name for one in graph.readers.get(node.name, ()) if one.op == "SparseToDense"), node.name)
        for node in graph.before(results, cuts)
        if node.op == "LookupTableFindV2" and words.intersection(node.inputs) and declared_type(graph, node.name)
    ]
    behind = graph.without_guards().before(results, cuts.union(lookups))
    return lookups if texts.isdisjoint(tensor for node in behind for tensor in node.inputs) else []


def _fed_instead(graph: Graph, tensors: list[str]) -> dict[str, object]:
    """Returns the options that start the model at these tensors."""
    rates = sample_rates(graph, tensors)
    return {"inputs": {tensor: _SIZES_TO_FILL_IN for tensor in tensors if tensor not in rates}, "set": rates}
