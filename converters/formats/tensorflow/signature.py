"""Settles the inputs, outputs and fixed inputs, from the options, the signature and the graph."""

from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial

from ...core.errors import InputError, Problem, listed, suggestion
from ...core.options import ReadOptions
from ...core.signature import Signature, TensorSpec
from ...graph.naming import Names
from ...graph.selection import Selection, TensorType, select
from .advice import NeedsChoice
from .declared import Shape, declared_shape, declared_type, shape_from_readers
from .decoders import decoded_tensors
from .flags import open_flags
from .graph import Graph, split_name
from .outputs import find_outputs
from .schema import KINDS

Measure = Callable[[Signature], TensorSpec | None]
"""Returns the type and sizes of a signature's one output, if they can be worked out."""


def choose_signature(graph: Graph, options: ReadOptions, measure: Measure) -> Signature:
    """Returns the signature. Where the outputs are in doubt, raises NeedsChoice with the likely ones."""
    selection = select_in(graph, options)
    fixed = {spec.tensor for spec in selection.fixed}
    if both := [spec.name for spec in selection.inputs if spec.tensor in fixed]:
        raise InputError(f"{both[0]!r} is named in both --inputs and --set. Leave one out.")
    if outputs := selection.outputs or [TensorSpec(*item) for item in graph.signature_def.outputs.items()]:
        return _signature(graph, selection, outputs, measure)

    def has_rank(tensor: str) -> bool:
        measured = measure(_signature(graph, selection, [TensorSpec(tensor, tensor)], measure))
        return measured is None or measured.dims is not None

    found = find_outputs(graph, {spec.tensor for spec in selection.inputs}, has_rank)
    if not found.tensors:
        raise InputError("no tensor looks like a result. Name one with --outputs.")
    signature = _signature(graph, selection, [TensorSpec(tensor, tensor) for tensor in found.tensors], measure)
    if not found.certain:
        raise _ambiguous(graph, signature)
    return signature


def select_in(graph: Graph, options: ReadOptions) -> Selection:
    """Looks up the tensors that the options name, by a key of the SignatureDef or by their own names."""
    keys = {key: spec.tensor for key, spec in graph.signature_def.inputs.items()}
    return select(options, partial(_find, graph, keys), partial(_find, graph, graph.signature_def.outputs))


def _find(graph: Graph, keys: Mapping[str, str], name: str) -> TensorSpec:
    """A key hides a node of the same name, which `name:0` still reaches."""
    known, tensor = {**graph.signature_def.aliases, **keys}, name.removesuffix(":0")
    if name in known or (tensor in known and tensor not in graph.writers):
        name = name if name in known else tensor
        return TensorSpec(name, known[name])
    if tensor not in graph.writers:
        node, index = split_name(tensor)
        if node in graph.writers:
            raise InputError(f"{node!r} has no result {index}.")
        names = [*known, *(other for other in graph.writers if "#" not in other)]
        raise InputError(f"no tensor is named {name!r}.{suggestion(tensor, names)}")
    return TensorSpec(next((key for key, other in keys.items() if other == tensor), tensor), tensor)


def _signature(graph: Graph, selection: Selection, outputs: list[TensorSpec], measure: Measure) -> Signature:
    def declared(tensor: str) -> TensorType:
        return TensorType(declared_type(graph, tensor), declared_shape(graph, tensor))

    def infer(spec: TensorSpec) -> TensorType:
        """The type of a cut in the middle of the graph follows from what comes before it."""
        writer = graph.writers[spec.tensor]
        if spec in selection.inputs and writer.inputs and writer.op not in KINDS["feeders"]:
            measured = measure(_signature(graph, replace(selection, inputs=[], shapes={}), [spec], measure))
            if measured is not None and measured.dims is not None:
                return TensorType.of(measured)
        return TensorType(declared_type(graph, spec.tensor), _found_shape(graph, spec.tensor))

    signature = selection.signature(_inputs(graph, selection, outputs), outputs, declared, infer)
    # A SignatureDef may use one key on both sides, which no target allows.
    names = Names(spec.name for spec in signature.inputs)
    return replace(signature, outputs=[replace(spec, name=names.unique(spec.name)) for spec in outputs])


def _found_shape(graph: Graph, tensor: str) -> Shape:
    signed = next(
        (TensorType.of(spec).shape for spec in graph.signature_def.inputs.values() if spec.tensor == tensor), None
    )
    shape = _merged(declared_shape(graph, tensor), signed)
    if shape is None or -1 in shape[1:]:
        shape = _merged(shape, shape_from_readers(graph, tensor))
    if shape and len(shape) == 4 and shape[0] < 0 and _takes_one_image(graph, tensor):
        return (1, *shape[1:])
    return shape


def _takes_one_image(graph: Graph, tensor: str) -> bool:
    """TensorFlow's fused convolutions are right for no larger batch."""
    fused = {node.name for node in graph.nodes if node.op in ("FusedPadConv2D", "FusedResizeAndPadConv2D")}
    return bool(fused) and not fused.isdisjoint(graph.after([tensor]))


def _merged(shape: Shape, more: Shape) -> Shape:
    if shape is None or more is None or len(shape) != len(more):
        return more if shape is None else shape
    return tuple(other if size < 0 else size for size, other in zip(shape, more, strict=True))


def _inputs(graph: Graph, selection: Selection, outputs: list[TensorSpec]) -> list[TensorSpec]:
    """Returns the inputs that the user named, then those of the SignatureDef, then whatever else has to be fed."""
    inputs = list(selection.inputs)
    for spec in graph.signature_def.inputs.values():
        if spec.tensor not in graph.writers:
            raise InputError(f"the signature's input {spec.name!r} is {spec.tensor!r}, which the graph does not hold.")
        inputs.append(TensorSpec(spec.name, spec.tensor))
    results, cuts = [spec.tensor for spec in outputs], selection.cuts.union(spec.tensor for spec in inputs)
    queued = [tensor for node in graph.nodes if node.op in KINDS["feeders"] for tensor in node.outputs]
    decoded = [tensor for tensor in decoded_tensors(graph) if tensor not in cuts]
    cuts = cuts.union(decoded)
    needed = graph.before(results, cuts.union(queued))
    used = Graph(needed)
    fed = [_last_copy(used, tensor, results) for tensor in queued if tensor not in cuts and tensor in used.readers]
    if queued:
        needed = graph.before(results, cuts.union(fed))
    fed += [tensor for tensor in decoded if tensor in used.readers or tensor in results]
    fed += [node.name for node in needed if node.op in KINDS["placeholders"]]
    return inputs + [TensorSpec(tensor, tensor) for tensor in fed]


def _last_copy(graph: Graph, tensor: str, results: list[str]) -> str:
    """Authors mark the place to feed with a well-named copy of what a queue gives."""
    while len(readers := graph.readers.get(tensor, [])) == 1 and tensor not in results:
        (reader,) = readers
        if reader.op not in ("Identity", "PlaceholderWithDefault") or reader.outputs[0] in results:
            break
        tensor = reader.outputs[0]
    return tensor


def _ambiguous(graph: Graph, signature: Signature) -> NeedsChoice:
    names = [spec.name for spec in signature.outputs]
    likely = next((name for name in names if graph.writers[name].op == "Softmax"), names[0])
    cuts = {*signature.fixed_inputs, *(spec.tensor for spec in signature.inputs)}
    signature.op_counts = Counter(node.op for node in graph.before(names, cuts))
    flags = open_flags(graph, replace(signature, outputs=[TensorSpec(likely, likely)]))
    return NeedsChoice(
        f"this is a training graph, whose result may be {listed(names, 12)}. Name it",
        {
            "outputs": [likely],
            "set": {flag.tensor: flag.inference for flag in flags if flag.is_switch and not flag.has_default},
        },
        [Problem(name, graph.writers[name].op, "it may be the result: choose with --outputs") for name in names],
        signature,
    )
