"""ONNX decodes no files and no records, so a model has to start at what comes out of its decoders."""

import re
from collections.abc import Collection, Iterable

from ...core.errors import listed
from ...core.signature import Signature
from ...graph.lowering import NestingNode
from ...graph.source import SourceNode
from .frames import nested
from .graph import Graph

DECODERS = re.compile(r"Decode[A-Z]\w*|Parse\w*Example\w*")
_IMAGE_DECODERS = ("DecodeBmp", "DecodeJpeg", "DecodePng")
_STACKS = ("TensorArrayGatherV3", "TensorListStack")
_USUAL_SAMPLE_RATE = 16000


def decoded_shape(node: SourceNode, index: int) -> tuple[int, ...] | None:
    """Returns the shape of a result of a decoder of images or sound. Returns None for any other node."""
    if node.op == "DecodeWav":
        sizes = () if index else [node.attributes.get(name) for name in ("desired_samples", "desired_channels")]
    elif node.op in _IMAGE_DECODERS:
        sizes = [None, None, node.attributes.get("channels")]
    else:
        return None
    return tuple(size if isinstance(size, int) and size > 0 else -1 for size in sizes)


def decoded_tensors(graph: Graph) -> list[str]:
    """Returns the images and sounds that can be fed instead: those that are decoded outside any loop or branch."""
    decoders = [node for node in graph.nodes if decoded_shape(node, 0)]
    inner = graph.inside_branches() if decoders else set()
    return [tensor for node in decoders for tensor in node.outputs if tensor not in inner]


def behind_decoders(graph: Graph, decoders: Collection[str], signature: Signature) -> list[str]:
    """Returns the first tensors that can be fed behind these nodes, which may lie in loops or branches."""
    results, cuts = [spec.tensor for spec in signature.outputs], {spec.tensor for spec in signature.inputs}
    outer = Graph(nested(graph.before(results, cuts), results, cuts, graph.writers))

    def holds_decoder(node: SourceNode) -> bool:
        return any(map(holds_decoder, node.inner)) if isinstance(node, NestingNode) else node.name in decoders

    pending = [tensor for node in outer.nodes if holds_decoder(node) for tensor in node.outputs if tensor]
    found = []
    for tensor in pending:
        readers = outer.readers.get(tensor, [])
        # A loop gives a list, which cannot be fed until it is stacked.
        if graph.writers[tensor].op not in _STACKS and readers and all(_leads_to_stack(outer, n) for n in readers):
            pending += [node.outputs[0] for node in readers if node.op != "TensorArraySizeV3"]
        elif readers or tensor in results:
            found.append(tensor)
    return found


def _leads_to_stack(graph: Graph, node: SourceNode) -> bool:
    return node.op in (*_STACKS, "TensorArraySizeV3") or (
        node.op == "Identity" and any(reader.op in _STACKS for reader in graph.readers.get(node.outputs[0], ()))
    )


def decoding_notes(graph: Graph, signature: Signature, named: Collection[str]) -> list[str]:
    """Says so if the model starts behind a decoder, unless the user `named` that place."""
    found = [s.name for s in signature.inputs if s.tensor not in named and decoded_shape(graph.writers[s.tensor], 0)]
    return [f"ONNX decodes no files, so the model takes the decoded {listed(found)}."] if found else []


def sample_rates(graph: Graph, tensors: Iterable[str]) -> dict[str, int]:
    """Returns the usual value for each of `tensors` that is the sample rate of a WAV file."""
    return {
        tensor: _USUAL_SAMPLE_RATE
        for tensor in tensors
        if (node := graph.writer(tensor, "DecodeWav")) and tensor != node.outputs[0]
    }
