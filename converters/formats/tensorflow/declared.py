"""What a graph says about the type and shape of a tensor that is to be fed."""

from collections import deque
from typing import Any, TypeAlias

import numpy as np

from ...core.limits import MAX_RANK
from ...core.tables import table
from ...graph.source import SourceNode
from .decoders import decoded_shape
from .graph import Graph, split_name
from .schema import KINDS

Shape: TypeAlias = tuple[int, ...] | None
"""-1 is an open size, and None an unknown rank."""

_FACTS = table("tensorflow")
_ELEMENTWISE = {op for op, onnx_op in _FACTS["one_to_one"].items() if onnx_op in table("operators")["elementwise"]}
_KEEP_SHAPE = (
    _ELEMENTWISE
    | KINDS["identities"]
    | KINDS["switches"]
    | {"BiasAdd", "Cast", "ClipByValue", "FakeQuantWithMinMaxVars", "FusedBatchNormV3", "LeakyRelu", "Relu6"}
)
_KEEP_CHANNELS = {"AvgPool", "MaxPool", "FusedBatchNorm", "FusedBatchNormV2", "LRN", "ResizeBilinear"}
_STATE_RESULT_TYPES = ("output_types", "component_types", "Tout", "Tdense", "DstT", "out_type", "output_type")
_MOST_ADDED_AXES = 2
_TAKE_LENGTHS = KINDS["ctc_decoders"] | {"ReverseSequence"}
_ONE_ENTRY_AN_AXIS = {"Transpose", "Pad", "PadV2", "MirrorPad", "Slice", "Tile"}


def declared_type(graph: Graph, tensor: str) -> np.dtype[Any] | None:
    """Returns the dtype that the graph states for a tensor, or None for a type that is no number."""
    for copy in graph.copies(tensor, ("Identity", "Merge", "Switch")):
        if stated := _stated_types(graph.writers[copy]):
            return stated[min(split_name(copy)[1], len(stated) - 1)]
    return np.dtype(np.float32)  # the default of every op that may leave its type out


def _stated_types(node: SourceNode) -> list[np.dtype[Any] | None]:
    """Those of its results, the last one repeating."""
    fixed = _FACTS["result_types"].get(node.op)
    for name in _STATE_RESULT_TYPES if fixed else (*_STATE_RESULT_TYPES, "dtype", "element_dtype", "Tparams", "T"):
        if name in node.attributes:
            types = stated if isinstance(stated := node.attributes[name], tuple) else [stated]
            return [dtype if isinstance(dtype, np.dtype) else None for dtype in types]
    return [np.dtype(name) for name in fixed or ()]


def declared_shape(graph: Graph, tensor: str) -> Shape:
    """Returns the shape that the graph states for a tensor."""
    for copy in graph.copies(tensor):
        node, index = graph.writers[copy], split_name(copy)[1]
        listed = node.attributes.get("_output_shapes") or node.attributes.get("output_shapes") or ()
        listed = listed if isinstance(listed, tuple) else ()
        implied = (_queued_shape(graph, node, index), decoded_shape(node, index))
        for shape in (node.attributes.get("shape"), *listed[index : index + 1], *implied):
            if isinstance(shape, tuple) and all(isinstance(size, int) for size in shape):
                return shape
    return None


def _queued_shape(graph: Graph, node: SourceNode, index: int) -> Shape:
    queue = graph.writers.get(node.inputs[0]) if node.op.startswith("QueueDequeue") else None
    if queue is None or not (shapes := queue.attributes.get("shapes")) or shapes[index] is None:
        return None
    return (-1,) * (len(node.inputs) - 1) + tuple(shapes[index])  # a second input is the size of the batch


def shape_from_readers(graph: Graph, tensor: str, depth: int = 0) -> Shape:
    """Returns the rank that the nearest layer needs of `tensor`, and the channels if its weights tell them."""
    pending, seen, found = deque([tensor]), {tensor}, None
    while pending:
        for node in graph.readers.get(current := pending.popleft(), ()):
            shape = _needed_shape(graph, node, depth) if node.inputs[0] == current else None
            if node.op in _TAKE_LENGTHS and current in node.inputs[1:2]:
                shape = (-1,)
            if node.op == "Pack" and any((other := graph.stored(one)) and not other.shape for one in node.inputs):
                shape = ()
            if shape is not None:
                if max(shape, default=0) >= 0:
                    return shape
                found = found or shape
            # Beside another input, `tensor` might be a scalar that is broadcast.
            alone = all(other in seen or graph.stored(other) is not None for other in node.inputs)
            if (node.op in _KEEP_SHAPE and alone) or (node.op in _KEEP_CHANNELS and shape):
                pending += [result for result in node.outputs[:1] if result not in seen]
                seen.update(node.outputs[:1])
    return found


def _needed_shape(graph: Graph, node: SourceNode, depth: int) -> Shape:
    stored = graph.stored(node.inputs[1]) if len(node.inputs) > 1 else None
    if node.op == "ExpandDims" and stored is not None and stored.size == 1 and depth < _MOST_ADDED_AXES:
        wider, axis = shape_from_readers(graph, node.name, depth + 1) or (), stored.numpy().item()
        return tuple(np.delete(wider, axis).tolist()) if axis in range(-len(wider), len(wider)) else None
    if node.op in _ONE_ENTRY_AN_AXIS and stored is not None and stored.shape:
        return (-1,) * min(stored.shape[0], MAX_RANK)
    if node.op == "Shape":
        return _asserted_shape(graph, node.name)
    if node.op not in _FACTS["input_ranks"]:
        return None
    shape = [-1] * _FACTS["input_ranks"][node.op]
    if stored is not None and len(stored.shape) == len(shape):
        if node.op == "MatMul":
            columns = stored.shape[1 if node.attributes.get("transpose_b") else 0]
            shape[0 if node.attributes.get("transpose_a") else 1] = columns
        elif "Conv" in node.op:
            shape[1 if str(node.attributes.get("data_format")).startswith("NC") else -1] = stored.shape[-2]
    return tuple(shape)


def _asserted_shape(graph: Graph, measured: str) -> Shape:
    """`dynamic_rnn` asserts that the shape of its lengths is [batch], in just these nodes."""
    chain = [measured]
    for op in ("Equal", "All", "Assert"):
        chain += [node.name for node in graph.readers.get(chain[-1], ()) if node.op == op][:1]
    if [graph.writers[name].op for name in chain[1:]] != ["Equal", "All", "Assert"]:
        return None
    sizes = graph.writer(graph.writers[chain[1]].inputs[1], "Pack")
    return None if sizes is None else (-1,) * len(sizes.inputs)
