"""Finds the inputs and outputs of a net: data layers turn into inputs, and losses give way to what they judge."""

import shlex
from collections.abc import Callable, Mapping
from dataclasses import replace

import numpy as np

from ...core.errors import InputError, suggestion
from ...core.options import ReadOptions
from ...core.protobuf.schemas import Message
from ...core.signature import Signature
from ...core.tables import table
from ...graph.blobs import output_spec
from ...graph.selection import Shape, TensorType
from ...graph.source import SourceNode, upstream
from .data_layers import declared_shape, is_constant_data, is_data, preprocessing_flags
from .memory import SHARED_MEMORY
from .net import InferenceNet
from .schema import StoredLayer
from .sizes import BATCH

_FLOAT = np.dtype(np.float32)
_IMAGE_READERS = ("Convolution", "ConvolutionDepthwise", "Deconvolution", "LRN", "Pooling", "ROIPooling", "SPP")


class SignatureFinder:
    """Finds a net's signature. `is_custom` tells the layers that a plugin computes."""

    def __init__(
        self, net: InferenceNet, stored: Mapping[str, StoredLayer], is_custom: Callable[[SourceNode], bool]
    ) -> None:
        self._net, self._stored = net, stored
        self._sources = self._find_sources(is_custom)
        """The data layer behind each blob that comes from outside, and which of its tops that is."""

    def signature(self, options: ReadOptions, measure: Callable[[str], Shape | None]) -> Signature:
        """Returns the signature with the shapes that the files and the user give. `measure` tells an inner blob's."""
        blobs = self._net.blobs
        selection = blobs.select(options)
        outputs = selection.outputs or [output_spec(tensor) for tensor in self._results()]
        results = [spec.tensor for spec in outputs]
        needed = upstream(blobs.nodes, results, {*selection.cuts, *self._sources})
        self._check_written(needed, selection.cuts)
        read = {*results, *(name for node in needed for name in node.inputs)}
        fed = [*(spec.tensor for spec in selection.inputs), *(name for name in self._sources if name in read)]
        return selection.signature(
            [blobs.input_spec(tensor, outputs) for tensor in fed],
            outputs,
            lambda tensor: TensorType(_FLOAT, self._declared(tensor) if tensor in self._sources else None),
            lambda spec: TensorType(_FLOAT, self._shape(spec.tensor, measure)),
        )

    def with_open_batch(self, signature: Signature, options: ReadOptions) -> tuple[Signature, dict[str, int]]:
        """Opens the first axis of the inputs whose shape the user left to the files. Also gives the sizes it had."""
        shaped = self._net.blobs.select(options).shapes
        regions = {name for node in self._net.layers if node.op == "ROIPooling" for name in node.inputs[1:]}
        inputs, sizes = [], dict[str, int]()
        for spec in signature.inputs:
            if spec.tensor not in shaped and spec.dims and isinstance(size := spec.dims[0], int):
                name = f"{spec.name}_count" if spec.tensor in regions else BATCH
                if sizes.setdefault(name, size) == size:
                    spec = replace(spec, dims=(name, *spec.dims[1:]))
            inputs.append(spec)
        return replace(signature, inputs=inputs), sizes

    def preprocessing_notes(self, signature: Signature) -> list[str]:
        """Returns a note for each input that its data layer would have preprocessed."""
        notes = []
        for spec in signature.inputs:
            layer, top = self._sources.get(spec.tensor, (None, None))
            if layer is not None and top == 0 and (flags := preprocessing_flags(layer)):
                notes.append(
                    f"The data layer {layer.name!r} preprocesses {spec.name!r}; this model does not. "
                    f"To bake that in, pass {shlex.join(flags)}"
                )
        return notes

    def _find_sources(self, is_custom: Callable[[SourceNode], bool]) -> dict[str, tuple[Message, int]]:
        """A DummyData of constants is a constant, unless it stands in for the net's only input."""
        starts = {node: layer.message for node, layer in self._net.layers.items() if not node.inputs}
        starts = {node: layer for node, layer in starts.items() if is_data(layer) and not is_custom(node)}
        real = {node: layer for node, layer in starts.items() if not is_constant_data(layer)}
        sources = {
            name: (layer, top) for node, layer in (real or starts).items() for top, name in enumerate(node.outputs)
        }
        # A net may have its data layers only in other phases or stages. The last of them is the likeliest to be TEST's.
        written = {name for node in self._net.layers for name in node.outputs}
        for layer in (other.message for other in self._net.left_out if is_data(other.message)):
            for top, blob in enumerate(layer.top):
                if (name := self._net.blobs.versions.get(blob, [""])[0]) and name not in written:
                    sources[name] = (layer, top)
        return sources

    def _results(self) -> list[str]:
        """What no layer reads, and what the losses judge. If that is nothing, what ends in Silence."""
        learned, dropped, judged, silenced = set[str](), set[str](), set[str](), set[str]()
        for node in self._net.layers:
            if node.op in table("caffe")["roles"] or not learned.isdisjoint(node.inputs):
                learned.update(node.outputs)
            if node.op == "Silence":
                silenced.update(node.inputs)
            elif self._is_sink(node) or not dropped.isdisjoint(node.inputs):
                dropped.update(node.outputs)
                judged.update(learned.intersection(node.inputs) or node.inputs[:1])
        computed = [name for node in self._net.layers for name in node.outputs if name not in self._sources]
        for candidates in (judged | self._unread(), silenced):
            if results := [name for name in computed if name in candidates and name not in dropped]:
                return results
        raise InputError("the net computes nothing in the TEST phase. Is this the right prototxt?")

    def _unread(self) -> set[str]:
        unread: set[str] = set()
        for node in self._net.layers:
            if node.op != SHARED_MEMORY:
                unread.difference_update(node.inputs)
                unread.update(node.outputs)
            elif unread.intersection(node.inputs[:1]):  # it is no reader: the blob only gets a new value
                unread.remove(node.inputs[0])
                unread.update(node.outputs)
        return unread

    def _is_sink(self, node: SourceNode) -> bool:
        """Whether it only judges a result, or has no top and so can only save one."""
        is_python_loss = node.op == "Python" and any(self._net.layers[node].message.loss_weight)
        return not node.outputs or is_python_loss or any(word in node.op for word in table("caffe")["judges"])

    def _check_written(self, nodes: list[SourceNode], cuts: set[str]) -> None:
        written = {*cuts, *self._sources, *(name for node in self._net.layers for name in node.outputs)}
        for node in nodes:
            for blob in (self._net.blobs.blob_of[name] for name in node.inputs if name not in written):
                others = sorted({self._net.blobs.blob_of[name] for name in written} - {blob})
                raise InputError(
                    f"the layer {node.name!r} reads {blob!r}, which no layer before it writes."
                    f"{suggestion(blob, others)} If it is an input, pass --inputs {shlex.quote(blob + '[..]')}."
                )

    def _declared(self, tensor: str) -> Shape | None:
        shape = declared_shape(*self._sources[tensor])
        if shape is not None and len(shape) == 4 and shape[1] == -1:
            return (shape[0], self._channels_read(tensor), *shape[2:])
        return shape

    def _shape(self, tensor: str, measure: Callable[[str], Shape | None]) -> Shape | None:
        """What the files tell. Failing that, an image, if a reader takes nothing else."""
        shape = self._declared(tensor) if tensor in self._sources else measure(tensor)
        if shape is None and any(node.op in _IMAGE_READERS for node in self._readers(tensor)):
            return (-1, self._channels_read(tensor), -1, -1)
        return shape

    def _channels_read(self, tensor: str) -> int:
        for node in self._readers(tensor):
            if node.op == "Convolution" and node.name in self._stored and 0 in self._stored[node.name].blobs:
                shape = self._stored[node.name].blobs[0].values.shape
                return int(shape[1] * node.attributes.get("group", 1)) if len(shape) > 1 else -1
        return -1

    def _readers(self, tensor: str) -> list[SourceNode]:
        """Also those beyond layers that keep the shape."""
        alike, readers = {tensor}, []
        for node in self._net.layers:
            if node.inputs and node.inputs[0] in alike:
                readers.append(node)
                if node.op in (*table("caffe")["works_in_place"], "Split"):
                    alike.update(node.outputs)
        return readers
