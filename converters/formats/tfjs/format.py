"""TensorFlow.js: a `model.json`, with the shards of its weights beside it."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from ...core.options import ReadOptions
from ...core.signature import File, Source
from ...weights import Weights
from ..base import CUTS, Format
from ..keras.ambiguities import AMBIGUITIES
from ..keras.format import OPTIONS
from ..probe import Probe
from ..runner import Runner, Trait, load_traits

if TYPE_CHECKING:
    from ...graph import Model
    from .reader import ModelJson


class TensorFlowJs(Format):
    name = "tfjs"
    title = "TensorFlow.js"
    image_layout = "NHWC"
    file_types = ("tfjs",)
    ambiguities = AMBIGUITIES
    takes_reference_python = True

    def detect(self, probe: Probe) -> str | None:
        data = Probe(probe.path / "model.json").data if (probe.path / "model.json").is_file() else probe.data
        is_json = re.match(rb"(?:\xef\xbb\xbf)?\s*\{\s*\"", data[:256])
        return "tfjs" if is_json and re.search(rb'"modelTopology"\s*:', data) else None

    def implied_files(self, file: File) -> Sequence[Path]:
        model = _open(file.path)
        return [model.path, *model.shards]

    def graph_options(self, source: Source) -> frozenset[str]:
        return CUTS | {"engine"} if _open(source.paths[0]).is_graph else OPTIONS

    def read(self, source: Source, options: ReadOptions) -> "Model":
        return _open(source.paths[0]).read(source, options)

    def read_weights(self, source: Source, options: ReadOptions) -> Weights:
        return _open(source.paths[0]).weights()

    def op_traits(self) -> Mapping[str, Trait]:
        return load_traits("tensorflow")

    def open_runner(self, source: Source, options: ReadOptions, python: Path | None = None) -> Runner:
        from ..tensorflow.runner import open_runner

        return open_runner(source, _open(source.paths[0]).loader(options, python), python)


def _open(path: Path) -> "ModelJson":
    from .reader import ModelJson

    return ModelJson(path)
