"""Runs layers of a prototxt in real Caffe, on the CPU. Caffe reads the files itself."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import caffe
from caffe.proto import caffe_pb2
from google.protobuf import text_format


class Worker:
    """Builds a net of the requested layers for each run."""

    description = f"Caffe {getattr(caffe, '__version__', '')}".strip()
    aborts = True

    def __init__(self, _: dict[str, Any], prototxt: str, weights: list[list[str]], scratch: str) -> None:
        """`weights` holds the path and the type of the caffemodel, if there is one. `scratch` is a folder."""
        self.net = text_format.Merge(
            Path(prototxt).read_text("utf-8-sig", "backslashreplace"), caffe_pb2.NetParameter()
        )
        self.weights, self.scratch = weights, Path(scratch, "part.prototxt")

    def run(self, feeds: dict[str, Any], layers: list[Any], fetch: list[str], types: list[str]) -> dict[str, Any]:
        """Runs `layers`, each a position from the end, bottoms and tops. Each value has a blob of its own."""
        unknown = set(types).difference(caffe.layer_type_list())
        if unknown:
            raise NotImplementedError(f"this build has no {', '.join(sorted(unknown))} layer")
        part = self._part(feeds, layers)
        self.scratch.write_text(text_format.MessageToString(part))
        net = caffe.Net(str(self.scratch), caffe.TEST)
        for path, file_type in self.weights:
            (net.load_hdf5 if file_type == "hdf5" else net.copy_from)(path)
        for name, value in feeds.items():
            net.blobs[name].reshape(*value.shape)
            net.blobs[name].data[...] = value
        net.forward()
        for layer in part.layer:
            if layer.type == "Embed":  # a release build reads past its table, and says nothing
                indices = net.blobs[layer.bottom[0]].data
                if not ((indices >= 0) & (indices < layer.embed_param.input_dim) & (indices % 1 == 0)).all():
                    raise ValueError(f"Embed {layer.name!r} is given a number that is none of its indices")
        return {name: net.blobs[name].data.copy() for name in fetch}

    def _part(self, feeds: dict[str, Any], layers: list[Any]) -> Any:
        """Returns a net of these layers alone, in the prototxt's own generation, so that Caffe upgrades it."""
        part = caffe_pb2.NetParameter(input=feeds, state=self.net.state)
        is_oldest = any(layer.HasField("layer") for layer in self.net.layers)
        for value in feeds.values():
            if is_oldest:
                part.input_dim.extend((*value.shape, 1, 1, 1, 1)[:4])
            else:
                part.input_shape.add(dim=value.shape)

        def add(layer: Any, bottoms: list[str], tops: list[str]) -> None:
            copy = (part.layers if self.net.layers else part.layer).add()
            copy.CopyFrom(layer)
            copy.bottom[:], copy.top[:] = bottoms, [f"{top}@unused" if top in feeds else top for top in tops]

        entries = self._entries()
        for position, bottoms, tops in layers:
            padding, layer = entries[position]
            if padding is not None:
                add(padding, bottoms, [f"{tops[0]}@padded"])
                bottoms = [f"{tops[0]}@padded"]
            elif not is_oldest and layer.top[:1] == layer.bottom[:1] and bottoms:
                # Working in place can change a result, so it still does, on a copy.
                add(type(layer)(type="POWER" if self.net.layers else "Power"), bottoms[:1], tops[:1])
                bottoms = [tops[0], *bottoms[1:]]
            add(layer, bottoms, tops)
        return part

    def _entries(self) -> list[tuple[Any, Any]]:
        """Returns each layer, after the padding layer that it reads. Only the oldest nets have those."""
        entries = []
        paddings: dict[str, Any] = {}
        for layer in self.net.layers:
            is_padding = layer.layer.type == "padding"
            if not is_padding:
                entries.append((paddings.get("".join(layer.bottom)), layer))
            paddings.update(dict.fromkeys(layer.top, layer if is_padding else None))
        return entries or [(None, layer) for layer in self.net.layer]
