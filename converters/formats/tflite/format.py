"""TensorFlow Lite: one flatbuffer."""

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING

from ...core.errors import UnsupportedError
from ...core.options import ReadOptions
from ...core.signature import Source
from ...core.tables import table
from ...weights import Weights
from ..base import CUTS, Format
from ..probe import Probe
from ..runner import Runner, Trait, load_traits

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
        return CUTS | {"engine", "signature"}

    def read(self, source: Source, options: ReadOptions) -> "Model":
        from ..tensorflow.fallback import convert_with

        if options.engine == "native":
            raise UnsupportedError("only tf2onnx reads this format. Leave out --engine native.")
        return convert_with(f"{__package__}.translation:translate", source.paths[0], options)

    def read_weights(self, source: Source, options: ReadOptions) -> Weights:
        raise UnsupportedError("the weights of a TensorFlow Lite file are not read. Convert it to ONNX, and name that.")

    def op_traits(self) -> Mapping[str, Trait]:
        return load_traits("tensorflow")

    def open_runner(self, source: Source, options: ReadOptions, python: Path | None = None) -> Runner:
        from ..tensorflow.execution.loader import Loader
        from ..tensorflow.runner import open_runner

        path = str(source.paths[0].absolute())
        arguments = {"path": path, "signature": options.signature, "rules": table("side_effects")}
        return open_runner(source, Loader("tflite.interpreter.LiteExecutor", arguments), python)
