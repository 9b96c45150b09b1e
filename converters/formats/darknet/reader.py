"""Reads a cfg and its weights."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial

import numpy as np

from ...core.arrays import LazyArray
from ...core.errors import InputError
from ...core.options import ReadOptions
from ...core.signature import Signature, Source, TensorSpec
from ...core.tables import table
from ...graph import Model
from ...graph.lowering import lower
from ...graph.selection import TensorType, find_in, select
from ...graph.source import SourceNode
from .ambiguities import CLASSES
from .layers import REFUSAL, lowers
from .schema import INPUT, Layer, Net, load_net

BATCH = "batch"


def read(source: Source, options: ReadOptions) -> Model:
    """Returns the net as a neutral graph. Without a weights file, its weights are placeholders."""
    net = load_net(source)
    signature = _signature(net, options)
    nodes = [_node(layer, net, signature, options.assume) for layer in net.layers]
    missing = [layer for layer in net.layers if layer.stored and not source.find("darknet_weights")]
    model = lower(nodes, signature, lowers, net.stored | _placeholders(missing))
    model.missing_weights = [layer.name for layer in missing]
    model.declared_sizes = {BATCH: 1}  # the cfg's batch is for training
    model.notes += net.notes
    return model


def _signature(net: Net, options: ReadOptions) -> Signature:
    selection = select(options, find_in({INPUT, *(layer.name for layer in net.layers)}))

    def declared(tensor: str) -> TensorType:
        return TensorType(np.dtype(np.float32), (-1, *net.shapes[tensor]) if tensor in net.shapes else None)

    def with_batch(spec: TensorSpec) -> TensorSpec:
        return replace(spec, dims=(BATCH, *spec.dims[1:])) if spec.dims and isinstance(spec.dims[0], str) else spec

    for tensor, shape in selection.shapes.items():
        own = declared(tensor).shape
        if own and (len(shape) != len(own) or shape[1] != own[1] or 0 in shape):
            raise InputError(f"{tensor!r} is {list(own)}. --inputs can change its batch, height and width only.")
    outputs = selection.outputs or [TensorSpec(name, name) for name in _outputs(net)]
    signature = selection.signature([*selection.inputs, TensorSpec(INPUT, INPUT)], outputs, declared)
    signature.inputs = list(map(with_batch, signature.inputs))
    return signature


def _outputs(net: Net) -> list[str]:
    """Returns the heads, or else the last layer that is no loss. A refused layer after them may be a head too."""
    last = [layer for layer in net.layers if layer.type not in table("darknet")["losses"]][-1:]
    outputs = net.heads or last
    if outputs and net.refused and net.layers.index(net.refused[-1]) > net.layers.index(outputs[-1]):
        outputs = [*outputs, net.refused[-1]]
    return [layer.name for layer in outputs]


def _node(layer: Layer, net: Net, signature: Signature, assume: Mapping[str, str]) -> SourceNode:
    inputs, settings = layer.inputs, dict(layer.settings)
    if layer.name not in net.shapes:
        return SourceNode(layer.name, layer.type, inputs, [layer.name], {REFUSAL: layer.refusal})
    if layer.type == "region":
        settings["scores"] = "softmax" if settings.pop("softmax") else assume.get(CLASSES.key, net.region_classes)
    elif layer.type in table("darknet")["heads"]:  # their anchors are in the input's pixels
        image = next((spec.dims for spec in signature.inputs if spec.tensor == INPUT), None) or net.shapes[INPUT]
        settings["image_size"] = (1, 1, *image)[-2:]
        if not all(isinstance(size, int) for size in settings["image_size"]):
            inputs = [*inputs, INPUT]
    order = ("weights", "biases", "scales", "rolling_mean", "rolling_variance")
    weights = [layer.weights[array] for array in order if array in layer.stored]
    return SourceNode(layer.name, layer.type, [*inputs, *weights], [layer.name], settings)


def _placeholders(layers: list[Layer]) -> dict[str, LazyArray]:
    one = np.float32(1)
    return {
        layer.weights[array]: LazyArray(shape, one.dtype, partial(np.broadcast_to, one, shape))
        for layer in layers
        for array, shape in layer.stored.items()
    }
