"""Brings a file from before opset 7, which no runtime takes any more, up to that opset.

ONNX's version converter cannot: it needs shapes, and the oldest operators have no shape inference.
"""

from typing import Any

import numpy as np
import onnx
from onnx import AttributeProto, helper

from ...core.errors import UnsupportedError
from ...graph.naming import Names
from .file import opset_of

OLDEST_OPSET = 7

_WITHOUT_EFFECT = ("consumed_inputs", "is_test", "output_sequence")
_TYPE_BY_FIELD = {
    "f": AttributeProto.FLOAT,
    "i": AttributeProto.INT,
    "s": AttributeProto.STRING,
    "t": AttributeProto.TENSOR,
    "floats": AttributeProto.FLOATS,
    "strings": AttributeProto.STRINGS,
}


def upgrade(proto: onnx.ModelProto) -> None:
    """Rewrites the model in place, to `OLDEST_OPSET`."""
    graph, opset = proto.graph, opset_of(proto)
    names = Names(name for node in graph.node for name in (*node.input, *node.output))
    other_domains = [entry for entry in proto.opset_import if entry.domain not in ("", "ai.onnx")]
    proto.ClearField("opset_import")
    proto.opset_import.extend([helper.make_opsetid("", OLDEST_OPSET), *other_domains])
    proto.ir_version = max(proto.ir_version, 4)
    axes = [_upgrade_node(node, opset, graph, names) for node in graph.node]
    ranks = _ranks(proto, axes) if any(axis is not None for axis in axes) else {}
    nodes = []
    for node, axis in zip(graph.node, axes, strict=True):
        if axis is not None:
            nodes += _aligning(node, axis, ranks, names)
        nodes.append(node)
    graph.ClearField("node")
    graph.node.extend(nodes)


def _upgrade_node(node: onnx.NodeProto, opset: int, graph: onnx.GraphProto, names: Names) -> int | None:
    """Returns the axis at which its second input aligns with the first, where that is not NumPy's rule."""
    for attribute in node.attribute:
        stored = [_TYPE_BY_FIELD.get(field.name) for field, _ in attribute.ListFields()]
        attribute.type = attribute.type or next(filter(None, stored), AttributeProto.INTS)
    attributes: dict[str, Any] = {
        a.name: helper.get_attribute_value(a) for a in node.attribute if a.name not in _WITHOUT_EFFECT
    }
    axis = attributes.pop("axis", None) if attributes.pop("broadcast", None) is not None else None
    match node.op_type:
        case "Reshape" if "shape" in attributes:
            node.input.append(names.unique(f"{node.output[0]}/shape"))
            graph.initializer.append(
                onnx.numpy_helper.from_array(np.array(attributes.pop("shape"), np.int64), node.input[1])
            )
        case "Concat":
            attributes.setdefault("axis", 1)
        case "Cast" if opset < 6:
            attributes["to"] = onnx.TensorProto.DataType.Value(attributes["to"].decode().upper())
        case "Pad" if "paddings" in attributes:
            attributes["pads"] = attributes.pop("paddings")
        case "Selu" if opset < 6:
            attributes = {"alpha": 1.6732, "gamma": 1.0507} | attributes
        case "Upsample" if "width_scale" in attributes:
            attributes["scales"] = [1.0, 1.0, attributes.pop("height_scale"), attributes.pop("width_scale")]
            attributes["mode"] = attributes.get("mode", b"nearest").removeprefix(b"bi")
        case "PRelu":
            axis = 1
        case "Tile" if opset < 6:
            raise UnsupportedError(f"the Tile of opset {opset} cannot be upgraded; export the model again")
    node.ClearField("attribute")
    node.attribute.extend(helper.make_attribute(name, value) for name, value in attributes.items() if value != [])
    return axis


def _ranks(proto: onnx.ModelProto, axes: list[int | None]) -> dict[str, int]:
    """Inferred with each old-style broadcast as an Identity: its result has the shape of its first input."""
    probe = onnx.ModelProto()
    probe.CopyFrom(proto)
    for node, axis in zip(probe.graph.node, axes, strict=True):
        if axis is not None:
            node.CopyFrom(helper.make_node("Identity", node.input[:1], node.output))
    graph = onnx.shape_inference.infer_shapes(probe).graph
    declared = {value.name: value.type.tensor_type for value in (*graph.input, *graph.value_info, *graph.output)}
    ranks = {name: len(tensor.shape.dim) for name, tensor in declared.items() if tensor.HasField("shape")}
    return ranks | {tensor.name: len(tensor.dims) for tensor in graph.initializer}


def _aligning(node: onnx.NodeProto, axis: int, ranks: dict[str, int], names: Names) -> list[onnx.NodeProto]:
    """Gives the second input the trailing axes that NumPy's rule needs."""
    first, second = node.input
    if first not in ranks or second not in ranks:
        raise UnsupportedError(f"the rank of {first!r} is unknown, so its old-style {node.op_type} cannot be upgraded")
    added = list(range(ranks[second], ranks[first] - axis % max(ranks[first], 1)))
    if not added or (node.op_type == "PRelu" and ranks[second] != 1):
        return []
    node.input[1] = names.unique(f"{second}/aligned")
    return [helper.make_node("Unsqueeze", [second], node.input[1:], axes=added)]
