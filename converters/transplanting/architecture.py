"""The net that takes the weights."""

from importlib import import_module
from pathlib import Path
from typing import Any

from ..errors import InputError
from ..formats import FORMATS, blaming, identify
from ..graph import Model
from ..options import Options
from ..weights import Weights
from .features import Layers


class Architecture:
    def __init__(self, path: Path, options: Options) -> None:
        self.path, self.source = path, identify(path)
        if not self.source.find("prototxt", "onnx"):
            title = FORMATS[self.source.format].title
            raise InputError(f"{path}: --into takes a .prototxt or an ONNX file, and this is neither ({title}).")
        self.is_caffe = self.source.format == "caffe"
        # --inputs, --outputs and --set are about the source of the weights.
        self._options = Options(plugin=options.plugin)
        with blaming(self.source):
            self.slots: Weights = self._module("weights").slots(self.source, self._options)
        """A stand-in for each tensor that it needs, in the order of its layers."""
        if not self.slots:
            raise InputError(f"{path}: no layer of this architecture has weights.")
        self.model = self.lower(self.slots)
        self.layers = Layers(self.model)

    def lower(self, weights: Weights) -> Model:
        tensors = {name: weight.tensor for name, weight in weights.items()}
        with blaming(self.source):
            model: Model = self._module("reader").read(
                self.source, self._options, weights if self.is_caffe else tensors
            )
        return model

    def _module(self, name: str) -> Any:
        return import_module(f"..{self.source.format}.{name}", __package__)
