"""Settles the inputs, outputs and pinned tensors, from the options, the signature and the graph."""

from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import replace

import numpy as np

from ...core.arrays import Array
from ...core.errors import InputError, Problem, listed, suggestion
from ...core.options import ReadOptions
from ...core.signature import Signature, TensorSpec, open_dims
from ...graph.naming import Names
from ...graph.source import fixed_input
from .advice import NeedsChoice
from .declared import Shape, declared_shape, declared_type, shape_from_readers
from .flags import open_flags
from .graph import Graph, split_name
from .outputs import find_outputs
from .schema import KINDS

Measure = Callable[[Signature], TensorSpec | None]
"""Gives the type and sizes of an interface's one output, if they can be worked out."""


def choose_signature(graph: Graph, options: ReadOptions, measure: Measure) -> Signature:
    keys = {key: spec.tensor for key, spec in graph.signature_def.inputs.items()}
    fixed_inputs = {
        (spec := named_spec(graph, name, keys)).tensor: _pin(graph, spec, value) for name, value in options.set.items()
    }
    cuts = {}
    for name, shape in options.inputs.items():
        spec = named_spec(graph, name, keys)
        if spec.tensor in fixed_inputs:
            raise InputError(f"{name!r} is named in both --inputs and --set. Leave one out.")
        cuts[spec.tensor] = _cut(graph, spec, shape, fixed_inputs, measure)

    outputs = [named_spec(graph, name, graph.signature_def.outputs) for name in options.outputs]
    outputs = list(dict.fromkeys(outputs)) or [TensorSpec(*item) for item in graph.signature_def.outputs.items()]
    if outputs:
        return _signature(graph, cuts, outputs, fixed_inputs)
    found = find_outputs(graph, set(cuts))
    if not found.tensors:
        raise InputError("no tensor looks like a result. Name one with --outputs.")
    signature = _signature(graph, cuts, [TensorSpec(tensor, tensor) for tensor in found.tensors], fixed_inputs)
    if not found.certain:
        raise _ambiguous(graph, signature)
    return signature


def named_spec(graph: Graph, name: str, keys: Mapping[str, str]) -> TensorSpec:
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


def _pin(graph: Graph, spec: TensorSpec, value: object) -> Array:
    array = fixed_input(spec.name, value, declared_type(graph, spec.tensor))
    shape = declared_shape(graph, spec.tensor)
    if array.ndim == 0 and shape and min(shape) >= 0:
        return np.broadcast_to(array, shape)
    return array


def _cut(graph: Graph, spec: TensorSpec, shape: Shape, fixed_inputs: dict[str, Array], measure: Measure) -> TensorSpec:
    """An input that the user named. In the middle of a graph, its shape follows from what comes before it."""
    found = _input(graph, spec, shape)
    if shape is None and graph.writers[spec.tensor].inputs and graph.writers[spec.tensor].op not in KINDS["feeders"]:
        measured = measure(_signature(graph, {}, [spec], fixed_inputs))
        if measured is not None and (sizes := _shape(measured)) is not None:
            return replace(spec, dtype=measured.dtype, dims=open_dims(spec.name, sizes))
    return found


def _input(graph: Graph, spec: TensorSpec, given: Shape = None) -> TensorSpec:
    shape = _found_shape(graph, spec.tensor) if given is None else given
    dims = None if shape is None else open_dims(spec.name, shape)
    return replace(spec, dtype=declared_type(graph, spec.tensor), dims=dims)


def _found_shape(graph: Graph, tensor: str) -> Shape:
    signed = next((_shape(spec) for spec in graph.signature_def.inputs.values() if spec.tensor == tensor), None)
    shape = _merged(declared_shape(graph, tensor), signed)
    if shape is None or -1 in shape[1:]:
        shape = _merged(shape, shape_from_readers(graph, tensor))
    if shape and len(shape) == 4 and shape[0] < 0 and _takes_one_image(graph, tensor):
        return (1, *shape[1:])
    return shape


def _shape(spec: TensorSpec) -> Shape:
    return None if spec.dims is None else tuple(size if isinstance(size, int) else -1 for size in spec.dims)


def _takes_one_image(graph: Graph, tensor: str) -> bool:
    """TensorFlow's fused convolutions are right for no larger batch."""
    fused = {node.name for node in graph.nodes if node.op in ("FusedPadConv2D", "FusedResizeAndPadConv2D")}
    return bool(fused) and not fused.isdisjoint(graph.after([tensor]))


def _merged(shape: Shape, more: Shape) -> Shape:
    if shape is None or more is None or len(shape) != len(more):
        return more if shape is None else shape
    return tuple(other if size < 0 else size for size, other in zip(shape, more, strict=True))


def _signature(
    graph: Graph, cuts: Mapping[str, TensorSpec], outputs: list[TensorSpec], fixed_inputs: dict[str, Array]
) -> Signature:
    """The inputs are the cuts, then those of the signature, then whatever else has to be fed."""
    inputs = dict(cuts)
    for spec in graph.signature_def.inputs.values():
        if spec.tensor not in graph.writers:
            raise InputError(f"the signature's input {spec.name!r} is {spec.tensor!r}, which the graph does not hold.")
        if spec.tensor not in inputs and spec.tensor not in fixed_inputs:
            inputs[spec.tensor] = _input(graph, spec)
    results, given = [spec.tensor for spec in outputs], {*inputs, *fixed_inputs}
    fed = [tensor for node in graph.nodes if node.op in KINDS["feeders"] for tensor in node.outputs]
    needed = graph.before(results, given.union(fed))
    used = Graph(needed)
    for tensor in fed:
        if tensor not in given and tensor in used.readers:
            tensor = _last_copy(used, tensor, results)
            inputs[tensor] = _input(graph, TensorSpec(tensor, tensor))
    for node in graph.before(results, {*inputs, *fixed_inputs}) if fed else needed:
        if node.op in KINDS["placeholders"]:
            inputs[node.name] = _input(graph, TensorSpec(node.name, node.name))
    # A signature may use one key on both sides, which no target allows.
    names = Names(spec.name for spec in inputs.values())
    return Signature(
        list(inputs.values()), [replace(spec, name=names.unique(spec.name)) for spec in outputs], fixed_inputs
    )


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
    given = {*signature.fixed_inputs, *(spec.tensor for spec in signature.inputs)}
    signature.op_counts = Counter(node.op for node in graph.before(names, given))
    flags = open_flags(graph, replace(signature, outputs=[TensorSpec(likely, likely)]))
    return NeedsChoice(
        f"this is a training graph, whose result may be {listed(names, 12)}. Name it",
        {"outputs": [likely], "set": {flag.tensor: flag.inference for flag in flags if not flag.has_default}},
        [Problem(name, graph.writers[name].op, "it may be the result: choose with --outputs") for name in names],
        signature,
    )
