"""TensorFlow Lite: one flatbuffer."""

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING

from ...core.options import ReadOptions
from ...core.signature import Source
from ...weights import Weights
from ..base import CUTS, Format
from ..probe import Probe
from ..runner import Runner, Trait

if TYPE_CHECKING:
    from ...graph import Model


class TfLite(Format):
    name = "tflite"
    title = "TensorFlow Lite"
    image_layout = "NHWC"
    file_types = ("tflite",)
    takes_reference_python = True

    def detect(self, probe: Probe) -> str | None:
        return "tflite" if probe.data[4:8] == b"TFL3" else None

    def graph_options(self, source: Source) -> frozenset[str]:
        return CUTS | {"engine", "explicit_state", "signature"}

    def weights_options(self, source: Source) -> frozenset[str]:
        return CUTS | {"signature"}

    def read(self, source: Source, options: ReadOptions) -> "Model":
        from .reader import read

        return read(source.paths[0], options)

    def read_weights(self, source: Source, options: ReadOptions) -> Weights:
        from .weights import read_weights

        return read_weights(source.paths[0], options)

    def op_traits(self) -> Mapping[str, Trait]:
        from .runner import op_traits

        return op_traits()

    def open_runner(self, source: Source, options: ReadOptions, python: Path | None = None) -> Runner:
        from .runner import LiteRunner

        return LiteRunner(source.paths[0], options, python)
