"""ONNX: one file, whose weights may lie in others beside it."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from ...core.errors import InputError
from ...core.options import ReadOptions, WriteOptions, names_in
from ...core.signature import File, Source, WrittenModel
from ...weights import Weights
from ..base import CUTS, ArchitectureFormat, GraphTarget, Slots
from ..probe import Probe
from ..runner import Runner

if TYPE_CHECKING:
    from ...graph import Model


class Onnx(GraphTarget, ArchitectureFormat):
    """Reads, writes and runs ONNX models."""

    name = "onnx"
    title = "ONNX"
    file_types = ("onnx",)

    suffixes = (".onnx",)
    write_options = names_in("compression") | {"channels_first", "keep_batchnorm", "opset", "runtime", "sparse"}

    def detect(self, probe: Probe) -> str | None:
        if re.match(rb"\s*ir_version\s*:", probe.text):
            raise InputError(f"{probe.path}: this is ONNX as text. Save it in the binary form, with onnx.save().")
        return None

    def guess(self, probe: Probe) -> str | None:
        return "onnx" if probe.message.has_integer(1) and probe.message.has_bytes(7) else None

    def implied_files(self, file: File) -> Sequence[Path]:
        from .external_weights import external_files

        return external_files(file.path)

    def weights_options(self, source: Source) -> frozenset[str]:
        return CUTS

    def read(self, source: Source, options: ReadOptions) -> "Model":
        from .reader import read

        return read(source, options)

    def read_weights(self, source: Source, options: ReadOptions) -> Weights:
        from .weights import read_weights

        return read_weights(source, options)

    def open_runner(self, source: Source, options: ReadOptions, python: Path | None = None) -> Runner:
        from .runner import OnnxRunner

        return OnnxRunner(source)

    def files_written(self, output: Path) -> list[Path]:
        return [output, output.with_name(f"{output.name}.data")]

    def legalize(self, model: "Model", options: WriteOptions) -> None:
        from ...graph.rewriting import rewrite
        from . import activations, regions
        from .profile import check_profile

        rewrite(model, [*activations.rewrites, *regions.rewrites])
        check_profile(model, options)

    def write(self, model: "Model", path: Path, options: WriteOptions) -> WrittenModel:
        from .writer import write

        return write(model, path, options)

    def slots(self, source: Source, options: ReadOptions) -> Slots:
        from .weights import slots

        return slots(source, options)

    def read_with(self, source: Source, weights: Weights, options: ReadOptions) -> "Model":
        from .reader import read

        return read(source, options, {name: weight.tensor for name, weight in weights.items()})
