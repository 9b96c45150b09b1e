"""Computes in float16 what is safe there, between casts that keep the inputs and outputs float32.

ONNX Runtime's converter chooses by operator type alone, so it overflows on large activations and clamps weights.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import partial

import numpy as np
import onnx_ir as ir
import onnxruntime

from ..core.arrays import Tensors
from ..core.errors import UnsupportedError
from ..formats.onnx.session import open_session
from ..graph import Builder, Model, Node, Value, constant, dtype, is_constant, lazy, operands
from ..graph.folding import RESHAPES
from ..graph.values import element_type, known_dims, new_value
from .examples import Examples
from .layers import PrecisionChange, activations, upstream_tensors
from .probing import Range, interpose, measure_ranges, restored
from .sensitivity import Search, Site, sensitive_tensors

_HALF = np.finfo(np.float16)
_LAYERS = {"Conv", "ConvTranspose", "Gemm", "MatMul", "LSTM", "GRU", "RNN", "Gather"}
# These follow the layer before them. Left out is whatever has steps that may overflow unseen, such as a norm.
_FOLLOWERS = {
    *RESHAPES, "Transpose", "Concat", "Split", "Slice", "Pad", "Resize", "DepthToSpace", "SpaceToDepth",
    "MaxPool", "AveragePool", "GlobalMaxPool", "GlobalAveragePool", "BatchNormalization", "Add", "Sum", "Sub", "Mul",
    "Max", "Min", "Relu", "LeakyRelu", "PRelu", "Elu", "Clip", "Sigmoid", "HardSigmoid", "HardSwish", "Tanh",
}  # fmt: skip
_HEADROOM = 4  # for inputs larger than those measured
_LEAST_TABLE = 1024  # elements; a smaller constant is more likely anchors or sizes than embeddings
_MADE_UP_HEADROOM = 16
_LEAST_PEAK = 16 * float(_HALF.smallest_normal)  # below this, most of a tensor is subnormal and loses its digits


def to_fp16(model: Model, examples: Examples, search: Search) -> PrecisionChange:
    """Converts the layers whose numbers fit float16, as far as the error stays within the search's aim."""
    layers = {node for node in model.graph if _is_layer(node)}
    if not layers:
        raise UnsupportedError("it has no float32 layer with weights, so there is nothing to put in float16")
    total, upstream = sum(map(_is_layer, model.graph.all_nodes())), upstream_tensors(model, layers)
    able = [node for node in model.graph if node in layers or _may_follow(node, upstream)]
    misfits = _misfits(model, able, examples)
    spared = sensitive_tensors(model, _sites(_chosen(able, layers, misfits), layers), examples.sample(), search)
    chosen = _chosen(able, layers, misfits | spared)
    kept = {x: misfits[x] for node in _candidates(able, layers, chosen) for x in _floats(node) if x in misfits} | spared

    # The range of its activations is no reason for a layer's weights to take twice the room.
    storing = [node for node in able if node in layers and spared.keys().isdisjoint(_tensors(node))]
    weights = [x for layer in storing for x in _constants(layer) if x not in misfits]
    strict = _strict_session(model, [*weights, *(x for node in chosen for x in _floats(node))])
    _insert(model, set(chosen), set(weights))
    return PrecisionChange(len(layers.intersection(chosen)), total, kept, strict)


def _is_layer(node: Node) -> bool:
    """A Gather counts where it looks up embeddings."""
    if node.op_type not in _LAYERS or dtype(node.outputs[0]) != np.float32:
        return False
    return node.op_type != "Gather" or (is_constant(node.inputs[0]) and lazy(operands(node)[0]).size > _LEAST_TABLE)


def _may_follow(node: Node, upstream: set[Value]) -> bool:
    return node.op_type in _FOLLOWERS and not upstream.isdisjoint(node.outputs)


def _numbers(node: Node) -> dict[int, Value]:
    """By position, the inputs whose type goes with the node's. That of a Resize's scales does not."""
    inputs = node.inputs[:1] if node.op_type == "Resize" else node.inputs
    return {index: x for index, x in enumerate(inputs) if x is not None and dtype(x) == np.float32}


def _constants(node: Node) -> list[Value]:
    return list(filter(is_constant, _numbers(node).values()))


def _tensors(node: Node) -> list[Value]:
    results = [y for y in node.outputs if dtype(y) == np.float32 and y.uses()]
    return [x for x in _numbers(node).values() if not is_constant(x)] + results


def _floats(node: Node) -> list[Value]:
    return [*_tensors(node), *_constants(node)]


def _misfits(model: Model, nodes: Sequence[Node], examples: Examples) -> dict[Value, str]:
    """The tensors and constants that float16 cannot hold, and why."""
    tensors = list(dict.fromkeys(x for node in nodes for x in _tensors(node)))
    feeds = examples.feeds("Measuring ranges")
    ranges = measure_ranges(model, tensors, _at_every_magnitude(feeds) if examples.made_up else feeds)
    largest = float(_HALF.max) / (_MADE_UP_HEADROOM if examples.made_up else _HEADROOM)
    reasons = [(x, _misfit(found, largest)) for x, found in ranges.items()]
    reasons += [(x, _constant_misfit(x, _is_layer(node))) for node in nodes for x in _constants(node)]
    return {x: reason for x, reason in reasons if reason}


def _at_every_magnitude(batches: Iterable[Tensors]) -> Iterator[Tensors]:
    """Real inputs may be small, or span 8 bits as images do, or 16 as sound and measurements do."""
    for batch in batches:
        for image_peak, other_peak in ((0.1, 0.1), (1, 1), (255, 255), (255, 32768)):
            scaled = dict(batch)
            for name, x in batch.items():
                if x.dtype.kind == "f" and (peak := np.abs(x).max(initial=0)):
                    scaled[name] = np.asarray(x / peak * (image_peak if x.ndim == 4 else other_peak), x.dtype)
            yield scaled


def _misfit(found: Range, largest: float) -> str | None:
    if not found.peak <= largest:
        return f"it reaches {found.peak:.3g}" if np.isfinite(found.peak) else "not finite"
    return f"it stays below {found.least_peak:.3g}" if found.least_peak < _LEAST_PEAK else None


def _constant_misfit(x: Value, is_weight: bool) -> str | None:
    """A weight's tiny elements are lost in the sum anyway. Any other constant must keep every one."""
    numbers = constant(x)
    low, high = float(numbers.min(initial=0)), float(numbers.max(initial=0))
    least = max(-low, high) if is_weight else float(np.abs(numbers[numbers != 0]).min(initial=np.inf))
    return _misfit(Range(low, high, least or np.inf), float(_HALF.max))


def _chosen(able: Iterable[Node], layers: set[Node], kept: Mapping[Value, str]) -> list[Node]:
    chosen = []
    halved: set[Value] = set()
    for node in able:
        fits = not any(x in kept for x in _floats(node))
        if fits and (node in layers or not halved.isdisjoint(activations(node))):
            chosen.append(node)
            halved.update(node.outputs)
    return chosen


def _candidates(able: Iterable[Node], layers: set[Node], chosen: Iterable[Node]) -> list[Node]:
    """The nodes that would have been chosen if all their numbers fitted."""
    halved = {y for node in chosen for y in node.outputs}
    return [node for node in able if node in layers or not halved.isdisjoint(node.inputs)]


def _sites(chosen: Iterable[Node], layers: set[Node]) -> dict[Value, Site]:
    """A node's constants go with its result."""
    sites: dict[Value, Site] = {}
    for node in chosen:
        for x in _tensors(node):
            site = sites.setdefault(x, Site({x: partial(_rounded, x=x)}))
        site.roundings |= {x: partial(_rounded, x=x) for x in _constants(node)}
        site.layers += node in layers
    return sites


def _strict_session(model: Model, halved: Iterable[Value]) -> onnxruntime.InferenceSession:
    """Opens the model with each of `halved` rounded to float16.

    On a CPU, ONNX Runtime computes float16 nodes in float32, which would hide both rounding and overflow.
    """
    with restored(model) as op:
        for x in dict.fromkeys(halved):
            interpose(op, x, partial(_rounded, x=x))
        return open_session(model)


def _rounded(op: Builder, x: Value) -> Value:
    return _widened(op, op.cast(x, np.float16))


def _widened(op: Builder, x: Value) -> Value:
    """A Cast that the builder does not fold, so a constant stays small."""
    y = new_value(ir.DataType.FLOAT, known_dims(x))
    op.add(ir.Node("", "Cast", [x], [ir.AttrInt64("to", ir.DataType.FLOAT)], outputs=[y]))
    return y


def _insert(model: Model, chosen: set[Node], stored: set[Value]) -> None:
    """Adds the casts. `stored` are the constants that float32 nodes may read from float16 too."""
    op = Builder(model)
    halves: dict[Value, Value] = {}

    def half(x: Value) -> Value:
        if x not in halves:
            halves[x] = op.cast(x, np.float16)
        return halves[x]

    for node in list(model.graph):
        op.continue_before(node)
        if node not in chosen:
            for index, x in enumerate(operands(node)):
                if x in stored and _is_layer(node):
                    node.replace_input_with(index, _widened(op, half(x)))
            continue
        for index, x in _numbers(node).items():
            node.replace_input_with(index, half(x))
        op.continue_after(node)
        for y in node.outputs:
            if dtype(y) == np.float32:
                readers = list(y.uses())
                y.type = ir.TensorType(element_type(np.dtype(np.float16)))
                halves[wide := _widened(op, y)] = y
                for reader, index in readers:
                    reader.replace_input_with(index, wide)
    model.remove_unread()
