"""Settles the inputs, outputs and pinned tensors, from the options, the signature and the graph."""

from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import replace

import numpy as np

from ..arrays import Array
from ..errors import InputError, Problem, listed, suggestion
from ..graph.naming import Names
from ..graph.source import pinned
from ..interface import Interface, Port, open_dims
from ..options import Options
from .advice import NeedsChoice
from .declared import Shape, declared_shape, declared_type, shape_from_readers
from .flags import open_flags
from .graph import Graph, split_name
from .outputs import find_outputs
from .schema import KINDS

Measure = Callable[[Interface], Port | None]
"""Gives the type and sizes of an interface's one output, if they can be worked out."""


def choose_interface(graph: Graph, options: Options, measure: Measure) -> Interface:
    keys = {key: port.tensor for key, port in graph.signature.inputs.items()}
    pins = {
        (port := named_port(graph, name, keys)).tensor: _pin(graph, port, value) for name, value in options.set.items()
    }
    cuts = {}
    for name, shape in options.inputs.items():
        port = named_port(graph, name, keys)
        if port.tensor in pins:
            raise InputError(f"{name!r} is named in both --inputs and --set. Leave one out.")
        cuts[port.tensor] = _cut(graph, port, shape, pins, measure)

    outputs = [named_port(graph, name, graph.signature.outputs) for name in options.outputs]
    outputs = list(dict.fromkeys(outputs)) or [Port(*item) for item in graph.signature.outputs.items()]
    if outputs:
        return _interface(graph, cuts, outputs, pins)
    found = find_outputs(graph, set(cuts))
    if not found.tensors:
        raise InputError("no tensor looks like a result. Name one with --outputs.")
    interface = _interface(graph, cuts, [Port(tensor, tensor) for tensor in found.tensors], pins)
    if not found.certain:
        raise _ambiguous(graph, interface)
    return interface


def named_port(graph: Graph, name: str, keys: Mapping[str, str]) -> Port:
    """A key hides a node of the same name, which `name:0` still reaches."""
    known, tensor = {**graph.signature.aliases, **keys}, name.removesuffix(":0")
    if name in known or (tensor in known and tensor not in graph.writers):
        name = name if name in known else tensor
        return Port(name, known[name])
    if tensor not in graph.writers:
        node, index = split_name(tensor)
        if node in graph.writers:
            raise InputError(f"{node!r} has no result {index}.")
        names = [*known, *(other for other in graph.writers if "#" not in other)]
        raise InputError(f"no tensor is named {name!r}.{suggestion(tensor, names)}")
    return Port(next((key for key, other in keys.items() if other == tensor), tensor), tensor)


def _pin(graph: Graph, port: Port, value: object) -> Array:
    array = pinned(port.name, value, declared_type(graph, port.tensor))
    shape = declared_shape(graph, port.tensor)
    if array.ndim == 0 and shape and min(shape) >= 0:
        return np.broadcast_to(array, shape)
    return array


def _cut(graph: Graph, port: Port, shape: Shape, pins: dict[str, Array], measure: Measure) -> Port:
    """An input that the user named. In the middle of a graph, its shape follows from what comes before it."""
    found = _input(graph, port, shape)
    if shape is None and graph.writers[port.tensor].inputs and graph.writers[port.tensor].op not in KINDS["feeders"]:
        measured = measure(_interface(graph, {}, [port], pins))
        if measured is not None and (sizes := _shape(measured)) is not None:
            return replace(port, dtype=measured.dtype, dims=open_dims(port.name, sizes))
    return found


def _input(graph: Graph, port: Port, given: Shape = None) -> Port:
    shape = _found_shape(graph, port.tensor) if given is None else given
    dims = None if shape is None else open_dims(port.name, shape)
    return replace(port, dtype=declared_type(graph, port.tensor), dims=dims)


def _found_shape(graph: Graph, tensor: str) -> Shape:
    signed = next((_shape(port) for port in graph.signature.inputs.values() if port.tensor == tensor), None)
    shape = _merged(declared_shape(graph, tensor), signed)
    if shape is None or -1 in shape[1:]:
        shape = _merged(shape, shape_from_readers(graph, tensor))
    if shape and len(shape) == 4 and shape[0] < 0 and _takes_one_image(graph, tensor):
        return (1, *shape[1:])
    return shape


def _shape(port: Port) -> Shape:
    return None if port.dims is None else tuple(size if isinstance(size, int) else -1 for size in port.dims)


def _takes_one_image(graph: Graph, tensor: str) -> bool:
    """TensorFlow's fused convolutions are right for no larger batch."""
    fused = {node.name for node in graph.nodes if node.op in ("FusedPadConv2D", "FusedResizeAndPadConv2D")}
    return bool(fused) and not fused.isdisjoint(graph.after([tensor]))


def _merged(shape: Shape, more: Shape) -> Shape:
    if shape is None or more is None or len(shape) != len(more):
        return more if shape is None else shape
    return tuple(other if size < 0 else size for size, other in zip(shape, more, strict=True))


def _interface(graph: Graph, cuts: Mapping[str, Port], outputs: list[Port], pins: dict[str, Array]) -> Interface:
    """The inputs are the cuts, then those of the signature, then whatever else has to be fed."""
    inputs = dict(cuts)
    for port in graph.signature.inputs.values():
        if port.tensor not in graph.writers:
            raise InputError(f"the signature's input {port.name!r} is {port.tensor!r}, which the graph does not hold.")
        if port.tensor not in inputs and port.tensor not in pins:
            inputs[port.tensor] = _input(graph, port)
    results, given = [port.tensor for port in outputs], {*inputs, *pins}
    fed = [tensor for node in graph.nodes if node.op in KINDS["feeders"] for tensor in node.outputs]
    needed = graph.before(results, given.union(fed))
    used = Graph(needed)
    for tensor in fed:
        if tensor not in given and tensor in used.readers:
            tensor = _last_copy(used, tensor, results)
            inputs[tensor] = _input(graph, Port(tensor, tensor))
    for node in graph.before(results, {*inputs, *pins}) if fed else needed:
        if node.op in KINDS["placeholders"]:
            inputs[node.name] = _input(graph, Port(node.name, node.name))
    # A signature may use one key on both sides, which no target allows.
    names = Names(port.name for port in inputs.values())
    return Interface(list(inputs.values()), [replace(port, name=names.unique(port.name)) for port in outputs], pins)


def _last_copy(graph: Graph, tensor: str, results: list[str]) -> str:
    """Authors mark the place to feed with a well-named copy of what a queue gives."""
    while len(readers := graph.readers.get(tensor, [])) == 1 and tensor not in results:
        (reader,) = readers
        if reader.op not in ("Identity", "PlaceholderWithDefault") or reader.outputs[0] in results:
            break
        tensor = reader.outputs[0]
    return tensor


def _ambiguous(graph: Graph, interface: Interface) -> NeedsChoice:
    names = [port.name for port in interface.outputs]
    likely = next((name for name in names if graph.writers[name].op == "Softmax"), names[0])
    given = {*interface.pins, *(port.tensor for port in interface.inputs)}
    interface.op_counts = Counter(node.op for node in graph.before(names, given))
    flags = open_flags(graph, replace(interface, outputs=[Port(likely, likely)]))
    return NeedsChoice(
        f"this is a training graph, whose result may be {listed(names, 12)}. Name it",
        {"outputs": [likely], "set": {flag.tensor: flag.inference for flag in flags if not flag.has_default}},
        [Problem(name, graph.writers[name].op, "it may be the result: choose with --outputs") for name in names],
        interface,
    )
