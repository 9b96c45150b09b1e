"""The net that takes the weights."""

from pathlib import Path

from ...core.errors import InputError
from ...core.options import Options
from ...formats.caffe import reader as caffe
from ...formats.onnx import reader as onnx
from ...formats.onnx.weights import slots as onnx_slots
from ...formats.registry import FORMATS, identify, source_context
from ...graph import Model
from ...weights import Weights
from .features import Layers


class Architecture:
    def __init__(self, path: Path, options: Options) -> None:
        self.path, self.source = path, identify(path)
        if not self.source.find("prototxt", "onnx"):
            title = FORMATS[self.source.format].title
            raise InputError(f"{path}: --into takes a .prototxt or an ONNX file, and this is neither ({title}).")
        self.is_caffe = self.source.format == "caffe"
        self._options = options
        self.slots: Weights
        """A stand-in for each tensor that it needs."""
        self.optional: set[str] = set()
        """The slots that keep their values unless the source has others."""
        self.exporter = ""
        """What wrote it, if it is an ONNX file."""
        with source_context(self.source):
            if self.is_caffe:
                self.slots = caffe.slots(self.source, options)
            else:
                self.slots, self.optional, self.exporter = onnx_slots(self.source, options)
        if not self.slots:
            raise InputError(f"{path}: no layer of this architecture has weights.")
        self.model = self.lower(self.slots)
        self.layers = Layers(self.model)

    def lower(self, weights: Weights) -> Model:
        with source_context(self.source):
            if self.is_caffe:
                return caffe.read(self.source, self._options, weights)
            return onnx.read(self.source, self._options, {name: weight.tensor for name, weight in weights.items()})
