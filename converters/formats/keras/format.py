"""Keras: a whole model in an .h5 or .keras file."""

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING

from ...core.options import ReadOptions
from ...core.signature import File, Source
from ...weights import Weights
from ..base import CUTS, Format
from ..probe import Probe
from ..runner import Runner, Trait, load_traits
from .ambiguities import AMBIGUITIES

if TYPE_CHECKING:
    from ...graph import Model

_OTHER_MODELS = (".bin", ".h5", ".msgpack", ".onnx", ".pb", ".pt", ".pth", ".safetensors", ".tflite", "tf_model.h5")


class Keras(Format):
    name = "keras"
    title = "Keras"
    image_layout = "NHWC"
    file_types = ("keras",)
    ambiguities = AMBIGUITIES
    takes_reference_python = True

    def detect(self, probe: Probe) -> str | None:
        if probe.is_hdf5:
            import h5py

            with h5py.File(probe.path, "r") as file:
                return "keras" if "model_config" in file.attrs else None
        # The zip of a model hub's folder has a config.json too.
        members = [name for name in probe.zip_members if not name.endswith(".weights.h5")]
        return (
            "keras" if "config.json" in members and not any(name.endswith(_OTHER_MODELS) for name in members) else None
        )

    def graph_options(self, source: Source) -> frozenset[str]:
        return CUTS | {"assume", "engine"}

    def read(self, source: Source, options: ReadOptions) -> "Model":
        from .reader import read

        return read(source, options)

    def read_weights(self, source: Source, options: ReadOptions) -> Weights:
        from ..checkpoints.reader import read_checkpoint

        return read_checkpoint(File(source.paths[0], "hdf5"))

    def op_traits(self) -> Mapping[str, Trait]:
        return load_traits("tensorflow")

    def open_runner(self, source: Source, options: ReadOptions, python: Path | None = None) -> Runner:
        from ..tensorflow.runner import open_runner
        from .safety import screen

        file = screen(source.paths[0], options.trust_source, options.assume)
        return open_runner(source, file.loader(options.inputs), python)
