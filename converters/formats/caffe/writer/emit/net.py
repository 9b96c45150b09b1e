"""A legal graph as a list of named layers and blobs."""

import math
from collections import Counter
from typing import Any

from .....core.errors import UnsupportedError
from .....core.signature import Origin
from .....graph import Model, Node, Value, is_constant, operands
from .....graph.blobs import Blobs
from .....graph.naming import Names
from .....graph.refusal import read_by
from .....graph.source import SourceNode
from .....graph.values import known_dims
from ..profile import profile_of
from .arrays import constant_layer, input_layer
from .layers import Layer, intermediate, layers_for
from .limits import breaches
from .refusal import refusal

_WORKS_IN_PLACE = {"ReLU", "PReLU", "ELU", "Sigmoid", "TanH", "BatchNorm", "Scale", "ReLU6"}
# Writing over one of their tops would change an input, a weight or another blob.
_SHARES_ITS_TOP = {"Input", "Parameter", "DummyData", "Reshape", "Flatten", "Split"}


class NetBuilder:
    """Turns a legal graph into named layers and blobs.

    A layer is named after its source layer, and a blob after the source tensor that it holds in the end.
    """

    def __init__(self, model: Model) -> None:
        self._model, self._profile = model, profile_of(model)
        self._io_names = {value: str(value.name) for value in model.graph.inputs}
        self.layers = self._select({marker for value in model.graph.outputs if (marker := self._spared_marker(value))})
        self._drop_aliases()
        last = self._output_layers()
        self.layers = [layer for layer in self.layers if layer not in last]
        self._reads = Counter(bottom for layer in (*self.layers, *last) for bottom in layer.bottoms)
        unread = [
            top for layer in self.layers for top in layer.tops if not self._reads[top] and top not in self._io_names
        ]
        if unread:  # Caffe would take them for outputs
            self.layers.append(Layer("Silence", unread, [], name="unused"))
        self.layers += last
        self._name_layers()
        self._blobs = self._name_blobs()
        self._rename_namesakes()

    def cost(self) -> dict[str, object]:
        """Returns the number of layers beside the source's, and the memory that the blobs take in BVLC Caffe."""
        sizes: dict[str, int] = {}
        for layer in self.layers:
            for top in layer.tops if layer.type not in ("Reshape", "Flatten", "Split") else ():
                shapes = (known_dims(blob) for blob in (top, *layer.bottoms, *self._model.graph.inputs))
                sizes[self._blobs[top]] = math.prod(map(int, next(shape for shape in shapes if shape is not None)))
        return {
            "layers": len(self.layers),
            "source_layers": self._model.signature.op_counts.total(),
            "blob_megabytes": round(4 * sum(sizes.values()) / 1e6, 1),
        }

    def definitions(self) -> list[dict[str, Any]]:
        """Returns the fields of each layer's LayerParameter."""
        return [
            {"name": layer.name, "type": layer.type, "bottom": bottoms, "top": tops}
            | {name: block for name, block in layer.parameters.items() if any(v is not None for v in block.values())}
            for layer, (bottoms, tops) in zip(self.layers, map(self._wiring, self.layers), strict=True)
        ]

    def origins(self) -> dict[str, Origin]:
        """Returns the source tensor of each value of a blob, under the name that a reader of the net gives it."""
        nodes = Blobs.of([SourceNode(layer.name, layer.type, *self._wiring(layer)) for layer in self.layers]).nodes
        return {
            version: self._model.origins[top]
            for layer, node in zip(self.layers, nodes, strict=True)
            for top, version in zip(layer.tops, node.outputs, strict=True)
            if top in self._model.origins and not is_constant(top)
        }

    def _wiring(self, layer: Layer) -> tuple[list[str], list[str]]:
        return [self._blobs[value] for value in layer.bottoms], [self._blobs[value] for value in layer.tops]

    def _spared_marker(self, output: Value) -> Node | None:
        """Gives an output's name to the value behind it. One that has a name already needs its Identity."""
        marker, name = output.producer(), str(output.name)
        assert marker is not None
        if self._model.inputs.get(name, operands(marker)[0]) is not operands(marker)[0]:
            raise UnsupportedError(f"{name!r} names both an input and an output. Name other --outputs.")
        if self._io_names.setdefault(operands(marker)[0], name) == name:
            return marker
        self._io_names[output] = name
        return None

    def _select(self, spared: set[Node]) -> list[Layer]:
        """Walks backwards, so that a node which a later layer has taken in is found to be needed no more."""
        needed, backwards, refused = dict.fromkeys(self._io_names), list[Layer](), []
        for node in reversed(self._model.graph):
            if node in spared or needed.keys().isdisjoint(node.outputs):
                continue
            if (layers := layers_for(node)) is None or not self._fit(layers):
                layers = None
                refused.append(node)
                needed.update(dict.fromkeys(read_by(node)))
            for layer in reversed(layers or ()):
                layer.name = layer.name or node.name or layer.type
                needed.update(dict.fromkeys(layer.bottoms))
                backwards.append(layer)
        if refused:
            raise refusal(self._model, refused[::-1])
        sources = [*map(input_layer, self._model.graph.inputs), *map(constant_layer, filter(is_constant, needed))]
        for layer in sources:
            layer.name = self._io_names.get(layer.tops[0]) or layer.tops[0].name or "constant"
        return sources + backwards[::-1]

    def _fit(self, layers: list[Layer]) -> bool:
        """True if the runtime takes the layers."""
        sources = [constant_layer(bottom) for layer in layers for bottom in layer.bottoms if is_constant(bottom)]
        written = [*sources, *layers]
        return self._profile.is_default or not any(any(breaches(layer, self._profile)) for layer in written)

    def _output_layers(self) -> list[Layer]:
        """Returns a layer for each output, in order, whose one top nothing reads: that is how runtimes tell outputs."""
        writers = {top: layer for layer in self.layers for top in layer.tops}
        read = {bottom for layer in self.layers for bottom in layer.bottoms}
        values = {name: value for value, name in self._io_names.items() if not value.is_graph_input()}
        last = []
        for name in filter(values.__contains__, self._model.outputs):
            layer = writers[value := values[name]]
            if value in read or len(layer.tops) > 1:
                layer = Layer("Split", [value], [intermediate()], name=name)
                self._io_names[layer.tops[0]] = self._io_names.pop(value)
            last.append(layer)
        return last

    def _rename_namesakes(self) -> None:
        """OpenCV and Rockchip's compiler name a layer after its top, so no other layer may have that name.

        Weights are looked up by their layer's name. So there the blob gives way, and takes its first writer's name.
        """
        creators = {self._blobs[top]: layer for layer in reversed(self.layers) for top in layer.tops}
        names, renamed = Names([*creators, *(layer.name for layer in self.layers)]), dict[str, str]()
        for layer in self.layers:
            if (creator := creators.get(layer.name, layer)) is layer:
                continue
            if layer.blobs and layer.name not in self._io_names.values():
                is_free = creator.name not in creators and len(creator.tops) == 1
                renamed[layer.name] = creator.name if is_free else names.unique(f"{layer.name}/blob")
            else:
                layer.name = names.unique(f"{layer.name}/{layer.type.lower()}")
        self._blobs = {value: renamed.get(name, name) for value, name in self._blobs.items()}

    def _drop_aliases(self) -> None:
        """Only an output needs a second name for a blob."""
        same: dict[Value, Value] = {}
        for layer in self.layers:
            layer.bottoms = [same.get(bottom, bottom) for bottom in layer.bottoms]
            if layer.type == "Split" and layer.tops[0] not in self._io_names:
                same[layer.tops[0]] = layer.bottoms[0]
        self.layers = [layer for layer in self.layers if layer.tops[0] not in same]

    def _name_layers(self) -> None:
        """Of the layers that one source layer became, the one that does the most has its name."""
        principal = {layer.name: layer for layer in sorted(self.layers, key=_importance)}
        names = Names(principal)
        for layer in self.layers:
            if principal[layer.name] is not layer:
                layer.name = names.unique(f"{layer.name}/{layer.type.lower()}")

    def _name_blobs(self) -> dict[Value, str]:
        writers = {top: layer for layer in self.layers for top in layer.tops}
        overwritten = {
            layer.bottoms[0]: layer.tops[0]
            for layer in self.layers
            if layer.type in _WORKS_IN_PLACE
            and len(layer.bottoms) == 1
            and self._is_spare(layer.bottoms[0], writers)
            and layer.tops[0] not in self._io_names  # OpenCV, asked for that blob, would stop at its first writer
        }
        blobs, names = dict(self._io_names), Names(self._io_names.values())
        nameless = [top for top in writers if top not in blobs and top not in overwritten]
        for top in sorted(nameless, key=lambda value: value not in self._model.origins):
            origin = self._model.origins.get(top)
            name = origin.tensor.removesuffix(":0") if origin else writers[top].name
            name += "" if self._reads[top] else "/unused"
            blobs[top] = names.unique(name.replace("@", "/"))  # an @ marks a blob's earlier value
        for bottom, top in reversed(overwritten.items()):
            blobs[bottom] = blobs[top]
        return blobs

    def _is_spare(self, value: Value, writers: dict[Value, Layer]) -> bool:
        return self._reads[value] == 1 and value not in self._io_names and writers[value].type not in _SHARES_ITS_TOP


def _importance(layer: Layer) -> tuple[bool, int, bool]:
    moves_only = layer.type in ("Slice", "Reshape", "Flatten", "Split", "Silence")
    return layer.type in ("Input", "Convolution", "Deconvolution", "Pooling"), len(layer.blobs), not moves_only
