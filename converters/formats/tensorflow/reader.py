"""Reads a TensorFlow model without TensorFlow, and hands to tf2onnx what cannot be read so."""

from collections.abc import Mapping
from functools import cache, partial

from ...core.arrays import LazyArray
from ...core.errors import InputError, UnsupportedError, listed
from ...core.options import ReadOptions
from ...core.signature import Signature, Source, TensorSpec
from ...core.tables import table
from ...graph import Model
from ...graph.inference import schema
from ...graph.registry import Registry
from ...graph.source import SourceNode
from .advice import NeedsChoice, advising
from .decoders import decoding_notes
from .detection import form_of
from .fallback import convert_graph
from .flags import without_dropout
from .flushed_ranges import without_flushed_ranges
from .graph import Graph, SignatureDef
from .implied_sizes import with_implied_sizes
from .inference_mode import lower_for_inference
from .inlining import Inliner
from .loading import load
from .locating import loader_of
from .ops import lowers
from .refusals import missing_choices, needed_part
from .schema import MESSAGES
from .signature import choose_signature, select_in
from .variables import bind_tables


def read(source: Source, options: ReadOptions) -> Model:
    """Returns the model of a frozen graph, a meta graph or a SavedModel."""
    with advising(source, options):
        graph = load(source, options)
        _check_inputs(graph)
        signature = choose_signature(graph, options, partial(_measure, graph, lowers))
        named = select_in(graph, options).cuts
        signature, notes = without_dropout(graph, signature, named)
        model = _converted(source, graph, signature, options)
        model.notes += [*notes, *decoding_notes(graph, signature, named)]
    if model.missing_weights and form_of(source) == "graphdef":
        raise InputError(
            f"this graph is not frozen: it holds no value for {listed(model.missing_weights, 4)}. "
            "Name its checkpoint's .meta file, or its SavedModel, instead."
        )
    return model


def _converted(source: Source, graph: Graph, signature: Signature, options: ReadOptions) -> Model:
    if options.engine == "tf2onnx":
        if choice := missing_choices(graph, needed := needed_part(graph, signature)):
            raise choice
        return convert_graph(loader_of(source), needed)
    try:
        repaired, notes = without_flushed_ranges(graph, signature)
        model = lower_for_inference(graph, repaired, lowers)
        narrowed = with_implied_sizes(repaired, model, select_in(graph, options).shapes)
        if narrowed.inputs != repaired.inputs:
            model = lower_for_inference(graph, narrowed, lowers)
    except UnsupportedError as error:
        if options.engine == "native" or isinstance(error, NeedsChoice) or error.signature is None:
            raise
        return convert_graph(loader_of(source), error.signature, error.problems)
    model.notes += notes
    return model


def lower_graph(
    graph_def: bytes,
    options: ReadOptions,
    inputs: Mapping[str, str],
    outputs: Mapping[str, str],
    variables: Mapping[str, tuple[str, LazyArray]] | None = None,
    lowerings: Registry = lowers,
    aliases: Mapping[str, str] | None = None,
) -> Model:
    """Lowers a traced graph, whose `inputs`, `outputs` and `aliases` map the user's names to tensors.

    `variables` gives the name and the value of each weight, by the placeholder that stands for it.
    """
    named = [*outputs.values(), *(aliases or {}).values()]
    nodes = Inliner(MESSAGES["GraphDef"].FromString(graph_def), None, named).flat_nodes()
    for index, node in enumerate(nodes):
        if variables and node.name in variables:
            name, value = variables[node.name]
            nodes[index] = SourceNode(name, "Variable", (), node.outputs, {"value": value})
    signature_def = SignatureDef(
        {key: TensorSpec(key, tensor.removesuffix(":0")) for key, tensor in inputs.items()},
        *({key: tensor.removesuffix(":0") for key, tensor in names.items()} for names in (outputs, aliases or {})),
    )
    graph = Graph(bind_tables(nodes), signature_def)
    signature = choose_signature(graph, options, partial(_measure, graph, lowerings))
    return lower_for_inference(graph, signature, lowerings)


def _check_inputs(graph: Graph) -> None:
    """Refuses a node that lacks inputs, as TensorFlow does. The search for patterns relies on that."""
    for node in graph.nodes:
        if len(node.inputs) < _fewest_inputs(node.op):
            raise InputError(f"{node.op} {node.name!r} cannot take {len(node.inputs)} inputs. Is the file damaged?")


@cache
def _fewest_inputs(op_type: str) -> int:
    if onnx_type := table("tensorflow")["one_to_one"].get(op_type):
        return schema(onnx_type).min_input
    return lowers[op_type].input_counts.start if op_type in lowers else 0


def _measure(graph: Graph, lowerings: Registry, signature: Signature) -> TensorSpec | None:
    try:
        signature, _ = without_dropout(graph, signature, ())
        return lower_for_inference(graph, signature, lowerings).signature.outputs[0]
    except (InputError, UnsupportedError):  # what lies before a cut need not convert
        return None
