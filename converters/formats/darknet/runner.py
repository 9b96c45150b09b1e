"""Runs a Darknet net in the NumPy interpreter."""

from collections.abc import Collection, Sequence

import numpy as np

from ...core.arrays import Array, Tensors
from ...core.errors import RejectedInputs, UnverifiedError, error_context
from ...core.options import ReadOptions
from ...core.signature import Source
from ...graph.source import SourceNode, upstream
from ..runner import Step
from .ambiguities import CLASSES
from .reference import LAYERS, Call
from .schema import INPUT, Layer, load_net


class DarknetRunner:
    """A `Runner` that computes each layer in NumPy."""

    description = "modelport's NumPy interpreter of Darknet"

    def __init__(self, source: Source, options: ReadOptions) -> None:
        self._source, self._net = source, load_net(source)
        self._classes = options.assume.get(CLASSES.key, self._net.region_classes)
        self._layers = {layer.name: layer for layer in self._net.layers}
        self._nodes = [SourceNode(layer.name, layer.type, layer.inputs, [layer.name]) for layer in self._net.layers]
        self._input_shape = options.inputs.get(INPUT) or self._net.shapes[INPUT]

    def steps(self, feeds: Sequence[str], fetch: Sequence[str]) -> list[Step]:
        return [
            Step(one.name, "xnor" if one.settings.get("xnor") else one.type, tuple(one.inputs), (one.name,))
            for one in self._between(feeds, fetch)
        ]

    def run(self, feeds: Tensors, fetch: Sequence[str]) -> dict[str, Array]:
        if INPUT in feeds:  # kept for the runs that start further in, whose heads still need the image's size
            self._input_shape = feeds[INPUT].shape
        layers, values = self._between(feeds, fetch), dict(feeds)
        last_readers = {name: layer for layer in layers for name in layer.inputs if name not in fetch}
        for layer in layers:
            values[layer.name] = self._computed(layer, values)
            values = {name: value for name, value in values.items() if last_readers.get(name) is not layer}
        return {name: values[name] for name in fetch}

    def _between(self, feeds: Collection[str], fetch: Sequence[str]) -> list[Layer]:
        return [self._layers[node.name] for node in upstream(self._nodes, fetch, feeds)]

    def _computed(self, layer: Layer, values: Tensors) -> Array:
        if layer.name not in self._net.shapes or layer.type not in LAYERS:
            raise UnverifiedError(f"{self._source}: the interpreter cannot run {layer.name!r}.")
        if missing := ({*layer.inputs} - values.keys()) | ({*layer.weights.values()} - self._net.stored.keys()):
            raise UnverifiedError(f"{self._source}: nothing gives {min(missing)!r} a value.")
        weights = {array: self._net.stored[name].numpy() for array, name in layer.weights.items()}
        call = Call(layer.settings, weights, (1, 1, *self._input_shape)[-2:], self._classes)
        with error_context(layer.name), np.errstate(all="ignore"):
            try:
                return LAYERS[layer.type](call, *(values[name] for name in layer.inputs))
            except ValueError as error:  # how NumPy refuses shapes
                raise RejectedInputs(f"{layer.name}: {error}") from error
