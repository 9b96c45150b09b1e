"""The architecture that takes the weights."""

from ...core.errors import InputError
from ...core.options import ReadOptions
from ...core.signature import Source
from ...formats.access import source_context
from ...formats.base import ArchitectureFormat
from ...formats.registry import format_of
from ...graph import Model
from ...weights import Weights
from .features import Layers


class Architecture:
    """A graph, with a slot for each weight that it needs."""

    def __init__(self, source: Source, options: ReadOptions) -> None:
        known = format_of(source)
        if not isinstance(known, ArchitectureFormat) or not known.has_graph(source):
            raise InputError(
                f"{source}: --into takes a .prototxt or an ONNX file, and this is neither ({known.describe(source)})."
            )
        self.source, self.format, self.options = source, known, options
        with source_context(source):
            self.slots, self.optional, self.exporter = known.slots(source, options)
        if not self.slots:
            raise InputError(f"{source}: no layer of this architecture has weights.")
        self.model = self.lower(self.slots)
        self.layers = Layers(self.model)

    def with_weights(self, weights: Weights) -> Source:
        """Returns a copy of the module, with `weights` in its slots."""
        with source_context(self.source):
            return self.format.with_weights(self.source, weights, self.options)

    def lower(self, weights: Weights) -> Model:
        """Returns the graph with `weights` in its slots."""
        with source_context(self.source):
            return self.format.read_with(self.source, weights, self.options)
