"""Caffe and Caffe2 write a blob many times over; a graph needs a name for each of its values.

A blob's last value has the blob's name. An earlier one is `blob@layer`, after the layer that wrote it, or `blob@input`
if it came from outside the net.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from ..core.errors import InputError, suggestion
from ..core.options import ReadOptions
from ..core.signature import TensorSpec
from .selection import Selection, select
from .source import SourceNode


@dataclass
class Blobs:
    """A net's layers, rewired so that each value of a blob has a name of its own."""

    nodes: list[SourceNode]
    """The layers, reading and writing versions."""
    versions: dict[str, list[str]]
    """The names of each blob's values, oldest first."""

    @staticmethod
    def of(layers: Sequence[SourceNode]) -> "Blobs":
        """Names the values of the blobs that the layers read and write."""
        writers: dict[str, list[str]] = {}
        for layer in layers:
            for blob in layer.inputs:
                writers.setdefault(blob, ["input"])
            for blob in layer.outputs:
                writers.setdefault(blob, []).append(layer.name)
        versions = {blob: _version_names(blob, names) for blob, names in writers.items()}

        nodes, current = [], dict[str, int]()
        for layer in layers:
            inputs = [versions[blob][current.setdefault(blob, 0)] for blob in layer.inputs]
            outputs = []
            for blob in layer.outputs:
                current[blob] = current.get(blob, -1) + 1
                outputs.append(versions[blob][current[blob]])
            nodes.append(replace(layer, inputs=inputs, outputs=outputs))
        return Blobs(nodes, versions)

    def first(self, name: str) -> str:
        """Returns a blob's first value, which is what its name means in --inputs."""
        return self._values(name)[0]

    def last(self, name: str) -> str:
        """Returns a blob's last value, which is what its name means in --outputs."""
        return self._values(name)[-1]

    def select(self, options: ReadOptions) -> Selection:
        """Looks up the blobs that the options name."""
        return select(
            options, lambda name: self.input_spec(self.first(name)), lambda name: output_spec(self.last(name))
        )

    def input_spec(self, tensor: str, outputs: Sequence[TensorSpec] = ()) -> TensorSpec:
        """Returns an input. A blob's first value has the blob's name, unless an output has that already."""
        blob = self.blob_of[tensor]
        has_name = tensor == self.versions[blob][0] and all(output.name != blob for output in outputs)
        return TensorSpec(blob if has_name else tensor, tensor)

    @cached_property
    def blob_of(self) -> dict[str, str]:
        """The blob that each value belongs to."""
        return {value: blob for blob, values in self.versions.items() for value in values}

    def _values(self, name: str) -> list[str]:
        for spelling in (name, name.removesuffix(":0")):
            if spelling in self.versions:
                return self.versions[spelling]
        if name in self.blob_of:
            return [name]
        raise InputError(f"no blob is named {name!r}.{suggestion(name, self.versions)}")


def output_spec(tensor: str) -> TensorSpec:
    """Returns an output. It needs no other name, as a blob's last value has the blob's."""
    return TensorSpec(tensor, tensor)


def _version_names(blob: str, writers: list[str]) -> list[str]:
    """Where layers share a name, the position of the write tells their values apart."""
    names: dict[str, None] = {}
    for position, writer in enumerate(writers[:-1]):
        name = f"{blob}@{writer}"
        names[f"{name}#{position}" if name in names else name] = None
    return [*names, blob]
