"""A Caffe2 net does not say which blobs are its inputs, nor their shapes or types. This works them out."""

import math
from collections import deque
from collections.abc import Collection, Iterator, Mapping, Sequence
from itertools import takewhile
from typing import Any

import numpy as np

from ...core.arrays import LazyArray
from ...core.tables import table
from ...graph.source import SourceNode
from .operands import Operand, Uses
from .ops.axes import is_channels_last
from .schema import element_type

Supplied = Mapping[str, LazyArray]

_KEEP_CHANNELS, _SPATIAL = frozenset(table("caffe2")["keep_channels"]), frozenset(table("caffe2")["spatial"])
_LAYOUT_CHANGES = {"NHWC2NCHW": "NHWC", "NCHW2NHWC": "NCHW"}
_IMPLIED_TYPES = {"index": "int64", "shape": "int64", "lengths": "int32", "flag": "bool"}
_DENSE = ("FC", "FC_Prune", "FCTransposed")
_ARITHMETIC = {*table("caffe2")["binary"], "Max", "Min", "NE", "Pow", "WeightedSum"}


def placeholders(supplied: Supplied, uses: Uses, is_fed: bool) -> list[str]:
    """Returns the tensors that have a value only because Caffe2 wants each blob to exist: they are the real inputs.

    Exporters give such a blob a single zero, or save whatever batch it last held. `is_fed` tells whether the net has
    an input without these; if it has none at all, then its first operand is the input.
    """

    def starts(name: str, layers: Collection[str]) -> bool:
        """Whether it reaches such a layer before it meets a tensor that has no stored value."""
        before = takewhile(lambda node: all(other in supplied for other in node.inputs[1:]), _path(name, uses))
        return any(node.op in layers for node in before)

    data = [name for name in uses if name in supplied and not any(use.is_parameter for use in uses[name])]
    dummies = [name for name in data if _is_dummy(supplied[name], uses[name])]
    supplied = {name: value for name, value in supplied.items() if name not in dummies}
    found = [name for name in data if name in dummies or starts(name, _SPATIAL)]
    if found or is_fed:
        return found
    return ([name for name in data if starts(name, _DENSE)] or data)[:1]


def _is_dummy(value: LazyArray, uses: Sequence[Operand]) -> bool:
    """A zero that only takes part in arithmetic is meant, unless it has the mobile exporter's shape."""
    if value.size > 1 or value.dtype.kind != "f" or value.numpy().any():
        return False
    return value.shape == (1, 1) or not all(use.position and use.node.op in _ARITHMETIC for use in uses)


def _path(name: str, uses: Uses) -> Iterator[SourceNode]:
    """The operators whose first input still has the channels of `name`, nearest first."""
    pending = deque([name])
    while pending:
        for node, position in uses.get(pending.popleft(), ()):
            if position == 0:
                yield node
                pending += node.outputs[:1] if node.op in _KEEP_CHANNELS or node.op in _LAYOUT_CHANGES else ()


def input_type(name: str, uses: Uses, writer: SourceNode | None, supplied: Supplied) -> np.dtype[Any]:
    """Returns the element type that an input's readers imply.

    `writer` is the operator that the user cut off, if any.
    """
    if writer is not None and writer.op == "Cast":
        return _cast_type(writer)
    readers = uses.get(name, ())
    for use in readers:
        if use.purpose in _IMPLIED_TYPES:
            return np.dtype(_IMPLIED_TYPES[use.purpose])
    arithmetic = [use.node for use in readers if use.node.op in _ARITHMETIC]
    for node in [*arithmetic, *_path(name, uses)]:
        if node.op == "Cast":  # an image database holds bytes, which the net's first step makes floats of
            is_image = writer is None and _cast_type(node).kind == "f"
            return np.dtype(np.uint8 if is_image else np.float32)
        if node.op in ("FloatToHalf", "HalfToFloat"):
            return np.dtype(np.float32 if node.op == "FloatToHalf" else np.float16)
        partners = [supplied[other].dtype for other in node.inputs[:2] if other != name and other in supplied]
        if partners and (partners[0].kind == "f" or node.op in _ARITHMETIC):
            return partners[0]
    return np.dtype(np.float32)


def _cast_type(cast: SourceNode) -> np.dtype[Any]:
    return element_type(cast.attributes.get("to", "FLOAT"))


def input_sizes(name: str, uses: Uses, supplied: Supplied) -> tuple[int, ...] | None:
    """Returns the shape that an input's readers imply, with -1 for open sizes. None if the rank is unknown."""
    sizes, order = None, None
    for node in _path(name, uses):
        weight = next((supplied[other].shape for other in node.inputs[1:2] if other in supplied), None)
        if node.op in _SPATIAL or node.op in _LAYOUT_CHANGES:
            order = order or _LAYOUT_CHANGES.get(node.op) or node.attributes.get("order", "NCHW")
            plane = (-1,) * len(node.attributes.get("kernels", "hw"))
            channels = _channels(node, weight) if weight else -1
            sizes = (-1, *plane, channels) if is_channels_last(order) else (-1, channels, *plane)
            if channels > 0:
                return sizes
        elif node.op in _DENSE and sizes is None:
            return (-1,) * max(node.attributes.get("axis", 1), 1) + (_row_length(node, weight) if weight else -1,)
    if sizes is None and any(use.node.op.startswith("SparseLengths") for use in uses.get(name, ())):
        return (-1,)
    operands = {(use.node.op.removesuffix("CPP"), use.position) for use in uses.get(name, ())}
    if sizes is None and operands & {("GenerateProposals", 2), ("BBoxTransform", 2)}:
        return (1, 3)  # im_info, of one image
    if sizes is None and operands & {("RoIAlign", 1), ("RoIPool", 1), ("BBoxTransform", 0)}:
        return (-1, 5)
    return sizes


def _channels(node: SourceNode, weight: tuple[int, ...]) -> int:
    if node.op == "Conv" and len(weight) > 1:
        axis = -1 if is_channels_last(node.attributes.get("order", "NCHW")) else 1
        return int(weight[axis] * node.attributes.get("group", 1))
    return weight[0] if Operand(node, 1).purpose in ("deconv", "gamma") else -1


def _row_length(node: SourceNode, weight: tuple[int, ...]) -> int:
    split = node.attributes.get("axis_w", 1)
    return math.prod(weight[:split] if node.op == "FCTransposed" else weight[split:])
