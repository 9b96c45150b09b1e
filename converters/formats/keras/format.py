"""Keras: a whole model in an .h5 or .keras file, or an architecture in JSON with its weights."""

import re
from collections.abc import Mapping, Sequence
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
# What `to_json` returns is often passed to `json.dump`, which makes a string of it.
_JSON = rb'(?:\xef\xbb\xbf)?\s*"?\{'
_MODEL = rb'"class_name\\?"\s*:\s*\\?"(?:Sequential|Model|Functional)\\?"'

OPTIONS = CUTS | {"assume", "custom_objects", "engine", "plugin"}


class Keras(Format):
    name = "keras"
    title = "Keras"
    image_layout = "NHWC"
    file_types = ("keras", "keras_json")
    companion_types = ("hdf5",)
    max_files = 2
    ambiguities = AMBIGUITIES
    takes_reference_python = True

    def detect(self, probe: Probe) -> str | None:
        if probe.is_hdf5:
            import h5py

            with h5py.File(probe.path, "r") as file:
                return "keras" if "model_config" in file.attrs else None
        if re.match(_JSON, probe.data[:256]):
            is_wrapped = re.search(rb'"modelTopology"\s*:', probe.data)  # by TensorFlow.js
            return "keras_json" if not is_wrapped and re.search(_MODEL, probe.data) else None
        # The zip of a model hub's folder has a config.json too.
        members = [name for name in probe.zip_members if not name.endswith(".weights.h5")]
        return (
            "keras" if "config.json" in members and not any(name.endswith(_OTHER_MODELS) for name in members) else None
        )

    def accepts(self, files: Sequence[File]) -> bool:
        return super().accepts(files) and (len(files) == 1 or any(file.type == "keras_json" for file in files))

    def graph_options(self, source: Source) -> frozenset[str]:
        return OPTIONS

    def layer_types(self, source: Source) -> set[str] | None:
        from .contents import read_contents
        from .execution.walking import objects_in

        return {str(one.get("class_name")) for one in objects_in(read_contents(source, trusted=False).config)}

    def read(self, source: Source, options: ReadOptions) -> "Model":
        from .contents import read_contents
        from .preparing import prepare
        from .reader import read

        return read(source, prepare(read_contents(source, options.trust_source), options), options)

    def read_weights(self, source: Source, options: ReadOptions) -> Weights:
        from ..checkpoints.reader import read_checkpoint
        from .contents import weights_path

        return read_checkpoint(File(weights_path(source), "hdf5"))

    def op_traits(self) -> Mapping[str, Trait]:
        return load_traits("tensorflow")

    def open_runner(self, source: Source, options: ReadOptions, python: Path | None = None) -> Runner:
        from ..tensorflow.runner import open_runner
        from .contents import read_contents
        from .preparing import prepare

        file = prepare(read_contents(source, options.trust_source), options, python)
        return open_runner(source, file.loader(options.inputs), python)
