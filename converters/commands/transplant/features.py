"""The order in which a feature map lies in a flat tensor, which decides the order of a dense layer's rows."""

import math
from collections.abc import Sequence
from typing import NamedTuple, cast

import numpy as np

from ...core.arrays import Array
from ...core.errors import UnsupportedError
from ...core.signature import Dims
from ...graph import Model, Node, Value, attributes, is_constant, operands, producer
from ...graph.axes import source_axes
from ...graph.axes.op_types import ELEMENTS_IN_PLACE, RESIZING, SPATIAL
from ...graph.folding import RESHAPES
from ...graph.values import Ints, is_static, known_dims
from ...weights.cells import Cell
from ...weights.layouts import is_vector, permutation

_PRODUCTS = ("Gemm", "MatMul")
_RECURRENT = ("LSTM", "GRU")
_MIXING = (*_PRODUCTS, *_RECURRENT, "Conv", "ConvTranspose")
_ALONG_LAST_AXIS = (*_PRODUCTS, *_RECURRENT, "LayerNormalization")


class Segment(NamedTuple):
    """A run of features. A flat tensor is several where it was concatenated."""

    dims: Dims
    """Of the axes that were flattened."""
    order: str = ""
    """What those axes are, such as `HWC`. Empty unless it is a feature map."""
    is_assumed: bool = False
    """No convolution or pooling shows the order: it follows from the format's usual layout of inputs and outputs."""
    hidden_by: str = ""
    """The type of an operator that may reorder the axes, so that their order is unknown."""

    @property
    def is_map(self) -> bool:
        """True if its features could lie in more than one order."""
        return bool(self.order) and not is_vector(self.dims)


class Layers:
    """What lies around each layer of a graph."""

    def __init__(self, model: Model) -> None:
        self._usual_layout = model.usual_layout or "NCHW"
        self._nodes: dict[str, list[Node]] = {}
        for node in model.graph:
            if node.op_type != "Identity":
                self._nodes.setdefault(node.name or "", []).append(node)
        self._positions = {layer: index for index, layer in enumerate(self._nodes)}

    def position(self, layer: str) -> int:
        """Returns the layer's place in the graph. One that is not there comes last."""
        return self._positions.get(layer, len(self._positions))

    def previous(self, layer: str) -> str | None:
        """Returns the layer whose result this one reads."""
        nodes = self._nodes.get(layer)
        before = nodes and _data(nodes[0]).producer()
        return before.name if before else None

    def features(self, layer: str, *, is_input: bool) -> list[Segment]:
        """Returns what the layer's flat input was before it was flattened, or what its flat output becomes."""
        core = self._core(layer)
        if core is None:
            return []
        if not is_input:
            return _after(core.outputs[0], self._usual_layout)
        merged = _last_axis(_data(core), self._usual_layout) if core.op_type in _ALONG_LAST_AXIS else []
        return merged or _before(_data(core), self._usual_layout)

    def orders(self, layer: str, *, is_input: bool) -> list[str]:
        """Returns each segment's order. A Keras layer's nodes have other names, so there all flattens must agree."""
        layers = [layer] if layer in self._nodes else self._nodes
        segments = [segment for name in layers for segment in self.features(name, is_input=is_input)]
        if op_type := hiding_op(segments):
            raise UnsupportedError(f"a {op_type} may reorder its axes")
        if layer in self._nodes:
            return [segment.order for segment in segments]
        orders = list({segment.order for segment in segments if segment.is_map})
        if len(orders) > 1:
            raise UnsupportedError("it flattens in several orders")
        return orders

    def mixes_features(self, layer: str) -> bool:
        """True of a dense layer or a convolution, whose outputs do not follow the order of its inputs."""
        core = self._core(layer)
        return core is not None and core.op_type in _MIXING

    def groups(self, layer: str) -> int:
        """Returns the number of groups of a convolution."""
        return max((attributes(node).get("group", 1) for node in self._nodes.get(layer, [])), default=1)

    def cell(self, layer: str) -> Cell | None:
        """Returns the settings of an LSTM or a GRU."""
        node = next((node for node in self._nodes.get(layer, []) if node.op_type in _RECURRENT), None)
        return None if node is None else Cell.of_onnx(node.op_type.lower(), attributes(node))

    def _core(self, layer: str) -> Node | None:
        nodes = self._nodes.get(layer, [])
        return next((node for node in nodes if node.op_type in _MIXING), nodes[-1] if nodes else None)


def hiding_op(segments: Sequence[Segment]) -> str | None:
    """Returns the type of an operator that hides the order of one of the segments, if any does."""
    return next((segment.hidden_by for segment in segments if segment.hidden_by), None)


def row_order(segments: Sequence[Segment], orders: Sequence[str]) -> Array:
    """Returns the position of each feature where each segment lies in the given order instead."""
    rows, start = [], 0
    for segment, order in zip(segments, orders, strict=True):
        if not is_static(segment.dims):
            raise ValueError("the feature map beside it has no fixed size, so its rows cannot be reordered")
        sizes = cast(Ints, segment.dims)
        positions = start + np.arange(math.prod(sizes))
        start += positions.size
        if segment.is_map:
            own, order = segment.order, among(order, segment.order)
            positions = positions.reshape([sizes[axis] for axis in permutation(own, order)])
            positions = positions.transpose(permutation(order, own))
        rows.append(positions.ravel())
    return np.concatenate(rows)


def among(order: str, letters: str) -> str:
    """Returns `letters` in the given order. The tables spell two spatial axes, and stand for any number."""
    order = order if "D" in order else order.replace("HW", "DHW")
    return "".join(letter for letter in order if letter in letters)


def _data(node: Node) -> Value:
    """Returns the input that the node's result takes its shape from."""
    if node.op_type in _RECURRENT:
        return operands(node)[0]
    computed = [value for value in operands(node) if value is not None and not is_constant(value)]
    return max(computed or operands(node), key=lambda value: len(_dims(value)))


def _dims(value: Value) -> Dims:
    return known_dims(value) or ()


def _is_flat(value: Value) -> bool:
    """[N, K], or [N, K, 1, 1] as a 1x1 convolution takes it."""
    return len(_dims(value)) > 1 and is_vector(_dims(value)[1:])


def _keeps_order(node: Node) -> bool:
    """Whether it leaves the features of a flat tensor where they are."""
    if node.op_type == "Transpose":
        return bool(attributes(node)["perm"][0] == 0)
    return node.op_type in ELEMENTS_IN_PLACE


def _reader(value: Value) -> Node | None:
    """The first node that reads its numbers."""
    return next((node for node in value.consumers() if node.op_type != "Shape"), None)


def _before(flat: Value, usual_layout: str) -> list[Segment]:
    """Returns what was flattened, and perhaps concatenated, to give `flat`."""
    segments, pending = [], [flat] if _is_flat(flat) else []
    while pending:
        value = pending.pop()
        while _is_flat(value) and (node := value.producer()) and (_keeps_order(node) or node.op_type in RESIZING):
            value = _data(node)
        if (node := producer(value, "Concat")) and attributes(node)["axis"] % len(_dims(value)):
            pending += reversed(operands(node))
            continue
        whole = _unreshaped(value)
        if whole is not value and _is_flat(whole):
            pending.append(whole)
        else:
            segments.append(_segment(whole, usual_layout, forwards=False))
    return segments


def _unreshaped(value: Value) -> Value:
    """The input of the first in a run of reshapes, which may have activations between them."""
    whole = current = value
    while (node := producer(current, *RESHAPES, *ELEMENTS_IN_PLACE)) and _same_features(current := _data(node), value):
        if node.op_type in RESHAPES:
            whole = current
    return whole


def _last_axis(value: Value, usual_layout: str) -> list[Segment]:
    """Returns the axes that were merged into the last, as in [N, W, C, H] -> [N, W, C * H] before an LSTM."""
    width = _dims(value)[-1:]
    while (node := value.producer()) and _keeps_last_axis(node):
        value = _data(node)
    if (node := producer(value, *RESHAPES)) is None:
        return []
    sizes = _dims(whole := _data(node))
    for count in range(2, len(sizes) - 1):
        if is_static(sizes[-count:]) and (math.prod(cast(Ints, sizes[-count:])),) == width:
            segment = _segment(whole, usual_layout, forwards=False, count=count)
            return [segment] if segment.is_map or segment.hidden_by else []
    return []


def _keeps_last_axis(node: Node) -> bool:
    sizes = _dims(node.outputs[0])
    if node.op_type == "Transpose":
        return bool(attributes(node)["perm"][-1] == len(sizes) - 1)
    return node.op_type in (*RESHAPES, *ELEMENTS_IN_PLACE) and _dims(_data(node))[-1:] == sizes[-1:]


def _after(flat: Value, usual_layout: str) -> list[Segment]:
    """The feature map that `flat` is reshaped into, if any."""
    while _is_flat(flat) and (node := _reader(flat)):
        result = node.outputs[0]
        if node.op_type in RESHAPES and _same_features(result, flat):
            if not _is_flat(result):
                return [_segment(result, usual_layout, forwards=True)]
        elif not _keeps_order(node):
            break
        flat = result
    return []


def _same_features(one: Value, other: Value) -> bool:
    """False for a reshape that moves features into the batch axis."""
    shapes = [_dims(value)[1:] for value in (one, other)]
    counts = {math.prod(cast(Ints, shape)) for shape in shapes if is_static(shape)}
    return len(counts) < 2 and len(_dims(one)) > 1


def _segment(value: Value, usual_layout: str, *, forwards: bool, count: int | None = None) -> Segment:
    """Describes the last `count` axes of a value, or all but the first.

    Follows them to the nearest operator that takes its channels first, or else to an input or output.
    """
    rank = len(_dims(value))
    first = 1 if count is None else rank - count
    dims, axes, hidden_by = _dims(value)[first:], list(range(first, rank)), ""

    def found(layout: str, is_assumed: bool = False) -> Segment:
        order = "" if 0 in axes or len(layout) != rank else "".join(layout[axis] for axis in axes)
        segment = Segment(dims, order, is_assumed)
        return Segment(dims, hidden_by=hidden_by) if hidden_by and segment.is_map else segment

    while 2 < len(_dims(value)) == rank <= 5:
        node = _reader(value) if forwards else value.producer()
        if node is None:
            return found(usual_layout, is_assumed=True)
        if node.op_type in (*RESHAPES, *_PRODUCTS, *_RECURRENT):
            break
        if node.op_type in SPATIAL:
            return found("NC" + "DHW"[2 - rank :])
        value = node.outputs[0] if forwards else _data(node)
        if len(_dims(value)) == rank and (sources := source_axes(node)):
            axes = [sources.index(axis) if forwards else sources[axis] for axis in axes]
        else:
            hidden_by = node.op_type
    return Segment(dims)
