"""Puts QuantizeLinear and DequantizeLinear around the layers, where runtimes fuse them into integer kernels."""

from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from ..core.arrays import Array, Tensors
from ..core.errors import UnsupportedError
from ..formats.onnx.session import open_session, run_session
from ..graph import Builder, Model, Node, Value, attributes, is_constant, operands, producer, rank
from ..graph.folding import RESHAPES
from .embeddings import integer_tables
from .examples import Examples
from .int8_weights import SMALLEST_SCALE, IntegerWeights, plain_bias
from .layers import PrecisionChange, activations, is_layer, upstream_tensors
from .probing import Range, measure_ranges, restored, unused_name
from .sensitivity import Search, Site, sensitive_tensors

_REARRANGING = {*RESHAPES, "Transpose", "MaxPool", "Slice"}
_WITH_INTEGER_KERNELS = {"Add", "Mul", "Concat", "AveragePool", "GlobalAveragePool", "Sigmoid", "LeakyRelu"}
_CLAMPS = ("Relu", "Clip")


class Grid(NamedTuple):
    """The scale and the zero point of a quantized tensor."""

    scale: np.float32
    zero: np.uint8 | np.int8


def to_int8(model: Model, examples: Examples, search: Search, for_tensorrt: bool) -> PrecisionChange:
    """Quantizes the layers on the ranges of `examples`, but spares those that push the error over the aim."""
    for node in model.graph:
        if node.op_type == "Sum" and len(node.inputs) == 2:  # only Add has an integer kernel
            node.op_type = "Add"
    layers = list(filter(is_layer, model.graph))
    if not layers:
        raise UnsupportedError("it has no float32 convolution or dense layer, so there is nothing to put in int8")
    total = sum(map(is_layer, model.graph.all_nodes()))
    inputs = [operands(layer)[0] for layer in layers]
    owners = {x: x for x in inputs} if for_tensorrt else _owners_on_cpu(model, set(layers))
    ranges = measure_ranges(model, list(dict.fromkeys(owners.values())), examples.feeds("Calibrating"))
    kept = {x: "always zero" if found.peak == 0 else "not finite" for x, found in ranges.items() if not found.peak > 0}
    grids = {x: _grid(ranges[owner], for_tensorrt) for x, owner in owners.items() if owner not in kept}

    input_grids = {layer: grids[x] for layer, x in zip(layers, inputs, strict=True) if x in grids}
    weights = IntegerWeights({layer: grid.scale for layer, grid in input_grids.items()}, for_tensorrt)
    sample = examples.sample()
    weights.drifts = _drifts(model, input_grids, weights, sample)
    tables = {} if for_tensorrt else integer_tables(model)
    sites = {
        x: Site({lookup.outputs[0]: partial(table.rows, lookup=lookup) for lookup in table.lookups})
        for x, table in tables.items()
    }
    kept |= sensitive_tensors(model, sites | _sites(input_grids, owners, grids, weights), sample, search)
    grids = {x: grid for x, grid in grids.items() if owners[x] not in kept}
    if not (count := sum(x in grids for x in inputs)):
        raise UnsupportedError(f"on {examples.name}, the input of every layer is zero or not finite; check the data")
    _insert(model, grids, weights, for_tensorrt)
    for table in (table for x, table in tables.items() if x not in kept):
        table.insert(model)
    return PrecisionChange(count, total, kept)


def _owners_on_cpu(model: Model, layers: set[Node]) -> dict[Value, Value]:
    """The tensors to quantize, each with the one whose grid it shares.

    ONNX Runtime runs a node in integers only if its result is quantized too, dense layers excepted. What no later layer
    reads stays in float32, so the outputs are never coarse and never clipped.
    """
    upstream = upstream_tensors(model, layers)
    owners: dict[Value, Value] = {}
    for node in model.graph:
        inputs, y = activations(node), node.outputs[0]
        if node in layers:
            owners.setdefault(inputs[0], inputs[0])
        if y not in upstream or not inputs or not all(x in owners for x in inputs):
            continue
        if node.op_type in _REARRANGING:
            owners[y] = owners[inputs[0]]
        elif _has_integer_kernel(node) or (node in layers and node.op_type == "Conv"):
            owners[_clamped(y)] = _clamped(y)
    return owners


def _has_integer_kernel(node: Node) -> bool:
    return node.op_type in _WITH_INTEGER_KERNELS and not any(map(is_constant, node.inputs))


def _clamped(y: Value) -> Value:
    """The result of a ReLU that alone reads `y`, if there is one: the ends of the grid then do its work."""
    readers = [use.node for use in y.uses()]
    is_clamped = len(readers) == 1 and readers[0].op_type in _CLAMPS and readers[0].graph is y.graph
    return readers[0].outputs[0] if is_clamped else y


def _grid(found: Range, symmetric: bool) -> Grid:
    """Returns a grid that holds zero, so that padding is exact. On x86 only unsigned activations are fast."""
    if symmetric:
        return Grid(np.float32(max(found.peak / 127, SMALLEST_SCALE)), np.int8(0))
    scale = max((found.high - found.low) / 255, SMALLEST_SCALE)
    return Grid(np.float32(scale), np.uint8(round(-found.low / scale)))


def _rounded(op: Builder, x: Value, grid: Grid) -> Value:
    scale, zero = map(op.constant, grid)
    return op.DequantizeLinear(op.QuantizeLinear(x, scale, zero), scale, zero)


def _drifts(
    model: Model, input_grids: Mapping[Node, Grid], weights: IntegerWeights, sample: Sequence[Tensors]
) -> dict[Node, Array]:
    """Measures the mean error of each channel of each layer with a bias.

    Each layer with a bias runs a second time, rounded. A nearly constant channel errs the same way every time.
    """
    layers, first = list(filter(plain_bias, input_grids)), len(model.outputs)
    with restored(model) as op:
        for layer in layers:
            x, _, bias = operands(layer)
            rounded = _rounded(op, x, input_grids[layer]), weights.weight(op, layer)
            error = op.Sub(op.apply(layer.op_type, *rounded, bias, **attributes(layer)), layer.outputs[0])
            op.output(unused_name(model), op.ReduceMean(error, [0, *range(2, rank(operands(layer)[1]))], keepdims=0))
        session = open_session(model)
    means = zip(*(run_session(session, feeds)[first:] for feeds in sample), strict=True)
    return {layer: np.nan_to_num(np.mean(found, axis=0)) for layer, found in zip(layers, means, strict=True)}


def _sites(
    layers: Iterable[Node], owners: Mapping[Value, Value], grids: Mapping[Value, Grid], weights: IntegerWeights
) -> dict[Value, Site]:
    sites = {owners[x]: Site() for x in grids}
    for x, grid in grids.items():
        sites[owners[x]].roundings[x] = partial(_rounded, x=x, grid=grid)

    for layer in layers:
        x, weight = operands(layer)[:2]
        site = sites[owners[x]]
        site.roundings[weight] = partial(weights.weight, layer=layer)
        if (bias := plain_bias(layer)) is not None:
            site.roundings[bias] = partial(weights.bias, layer=layer)
        site.layers += 1
    return sites


def _insert(model: Model, grids: Mapping[Value, Grid], weights: IntegerWeights, for_tensorrt: bool) -> None:
    """Adds the quantizing nodes.

    A float node beside the integer ones reads the exact tensor, wherever that is computed anyway.
    """
    integer = {node for node in model.graph if _runs_on_integers(node, grids, for_tensorrt)}
    made_in_integers = set() if for_tensorrt else {_clamped(node.outputs[0]) for node in integer}
    op, rounded = Builder(model), {}
    for node in list(model.graph):
        op.continue_before(node)
        if node in integer and is_layer(node):
            if plain_bias(node):
                node.replace_input_with(2, weights.bias(op, node))
            node.replace_input_with(1, weights.weight(op, node))
        for index, x in enumerate(operands(node)):
            if x in grids and (node in integer or (x in made_in_integers and node.op_type != "Identity")):
                if x not in rounded:
                    rounded[x] = _rounded(op, x, grids[x])
                node.replace_input_with(index, rounded[x])
    model.remove_unread()


def _runs_on_integers(node: Node, grids: Mapping[Value, Grid], for_tensorrt: bool) -> bool:
    if is_layer(node):
        return operands(node)[0] in grids
    if for_tensorrt:  # it fuses a residual Add into the convolution before it, if the shortcut is quantized
        return node.op_type == "Add" and any(producer(x, "Conv") for x in activations(node))
    y = node.outputs[0]
    is_able = node.op_type in _REARRANGING or _has_integer_kernel(node)
    return is_able and all(x in grids for x in activations(node)) and (y in grids or _clamped(y) in grids)
