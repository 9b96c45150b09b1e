"""The weights of a TensorFlow Lite file."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from ...core.options import ReadOptions
from ...graph.parameters import Stored, WeightRules, dense_use, find_weights
from ...graph.source import SourceNode, nodes_within
from ...weights import Weights
from ...weights.uses import Use
from .ops.registry import operand_quantization
from .reader import choose_signature
from .schema import KEEP_WEIGHTS, Operator, bodies_of
from .state import load

_DEPTHWISE = "1HW(CM)"
_USES = {
    "CONV_2D": {1: Use("conv", "OHWI"), 2: Use("bias")},
    "CONV_3D": {1: Use("conv", "DHWIO"), 2: Use("bias")},
    "CONV_3D_TRANSPOSE": {1: Use("deconv", "DHWOI"), 3: Use("bias")},
    "Convolution2DTransposeBias": {1: Use("deconv", "OHWI"), 2: Use("bias")},
    "DEPTHWISE_CONV_2D": {1: Use("depthwise", _DEPTHWISE), 2: Use("bias")},
    "EMBEDDING_LOOKUP": {1: Use("embedding", "IO")},
    "FULLY_CONNECTED": {1: Use("dense", "OI"), 2: Use("bias")},
    "PRELU": {1: Use("slope")},
    "TRANSPOSE_CONV": {1: Use("deconv", "OHWI"), 3: Use("bias")},
}


def _use(node: SourceNode, index: int, rank: int) -> Use | None:
    assert isinstance(node, Operator)
    if node.op == "BATCH_MATMUL" and rank == 2:
        return dense_use(index, node.attributes["adj_y" if index else "adj_x"])
    use = _USES.get(node.op, {}).get(index)
    if use and use.layout and rank != len(use.layout.replace("(CM)", "C")):
        return None
    if use and use.role == "depthwise" and (data := node.operands[0]) and data.shape:
        return use._replace(groups=max(data.shape[-1], 1))
    return use


_RULES = WeightRules("tensorflow", _use, lambda node, rank: None, KEEP_WEIGHTS, {"RESHAPE"}, (), {"ADD"}, ())


def read_weights(path: Path, options: ReadOptions) -> Weights:
    """Returns the weights in their stored layouts. Quantized ones become the floats that they stand for."""
    program = load(path, options)
    entry = program.entry
    nodes: Sequence[SourceNode] = nodes_within(entry.graph.operators, choose_signature(entry, options))
    nodes = [*nodes, *(inner for graph in bodies_of(nodes) for inner in graph.operators)]
    stored = {name for graph in program.graphs for name in graph.constants()}
    constants, has_quantized = {}, False
    for node in nodes:
        assert isinstance(node, Operator)
        for index, tensor in enumerate(node.operands):
            if tensor and tensor.data and tensor.name in stored and not tensor.is_variable:
                steps, data = operand_quantization(node, index), tensor.data
                if steps:
                    data, has_quantized = steps.real(data.astype(np.dtype(steps.zero_point.dtype))), True
                constants[tensor.name] = Stored(tensor.name, data)
    weights = find_weights(nodes, constants, _RULES)
    # The same numbers in the same order, in a shape that tells the channels from the multiplier.
    weights = weights.with_items(
        (name, one.to_layout("HWCM") if one.layout == _DEPTHWISE else one) for name, one in weights.items()
    )
    if has_quantized:
        weights.notes.append("Quantized weights are given as the float32 numbers that they stand for.")
    return weights
