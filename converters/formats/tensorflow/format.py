"""TensorFlow: a frozen graph, a SavedModel, or a checkpoint with or without its meta graph."""

from collections.abc import Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import TYPE_CHECKING

from ...core.options import ReadOptions
from ...core.signature import File, Source
from ...weights import Weights
from ..base import CUTS, Format
from ..probe import Probe
from ..runner import Runner
from .detection import TEXT_BLOCKS, certain_type, form_of, likely_type

if TYPE_CHECKING:
    from ...graph import Model

_TITLES = {"graphdef": "frozen graph", "saved_model": "SavedModel", "meta": "meta graph", "tf_checkpoint": "checkpoint"}


class TensorFlow(Format):
    name = "tensorflow"
    title = "TensorFlow"
    image_layout = "NHWC"
    file_types = ("graphdef", "graphdef_text", "saved_model", "meta", "meta_text", "tf_checkpoint")
    repeatable_types = ("tf_checkpoint",)
    max_files = 9
    text_blocks = TEXT_BLOCKS
    takes_reference_python = True

    def detect(self, probe: Probe) -> str | None:
        return certain_type(probe)

    def guess(self, probe: Probe) -> str | None:
        return likely_type(probe.message)

    def accepts(self, files: Sequence[File]) -> bool:
        graphs = [file.type for file in files if file.type != "tf_checkpoint"]
        return super().accepts(files) and (len(files) == 1 or graphs in ([], ["meta"], ["meta_text"]))

    def describe(self, source: Source) -> str:
        return f"{self.title} {_TITLES[form_of(source)]}"

    def implied_files(self, file: File) -> Sequence[Path]:
        from .loading import implied_files

        return implied_files(Source(self.name, (file,)))

    def has_graph(self, source: Source) -> bool:
        from .loading import model_files

        return model_files(source).graph is not None

    def graph_options(self, source: Source) -> frozenset[str]:
        return self.weights_options(source) | {"engine"}

    def weights_options(self, source: Source) -> frozenset[str]:
        if not self.has_graph(source):
            return frozenset()
        return CUTS if form_of(source) == "graphdef" else CUTS | {"signature"}

    def read(self, source: Source, options: ReadOptions) -> "Model":
        from .reader import read

        return read(source, options)

    def read_weights(self, source: Source, options: ReadOptions) -> Weights:
        from .weights import read_weights

        return read_weights(source, options)

    def open_runner(self, source: Source, options: ReadOptions, python: Path | None = None) -> Runner:
        from .locating import loader_of
        from .runner import open_runner

        return open_runner(source, loader_of(source), python, is_graph=True)

    def preloading_framework(self) -> AbstractContextManager[None]:
        from .importing import loading_for_graphs

        return loading_for_graphs()
