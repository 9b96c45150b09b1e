"""PyTorch: a module as Python source, with its weights in a .safetensors file beside it."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from ...core.errors import InputError
from ...core.options import ReadOptions, WriteOptions
from ...core.signature import File, Source, WrittenModel
from ...weights import Weights
from ..base import GraphTarget
from ..probe import Probe
from ..runner import Runner

if TYPE_CHECKING:
    from ...graph import Model


class PyTorch(GraphTarget):
    """Reads, writes and runs PyTorch models."""

    name = "pytorch"
    title = "PyTorch"
    file_types = ("python",)
    companion_types = ("safetensors",)
    max_files = 2

    suffixes = (".py",)
    write_options = frozenset({"channels_first", "keep_batchnorm"})
    needs_channels_first = True
    is_for_training = True

    def guess(self, probe: Probe) -> str | None:
        return "python" if re.search(rb"^(import|from) torch\b", probe.text, re.MULTILINE) else None

    def implied_files(self, file: File) -> Sequence[Path]:
        return [file.path.with_suffix(".safetensors")] if file.type == "python" else []

    def read(self, source: Source, options: ReadOptions) -> "Model":
        raise InputError("Python source cannot be converted. Call its load(), and convert the module that it returns.")

    def read_weights(self, source: Source, options: ReadOptions) -> Weights:
        from ..checkpoints.safetensors import read
        from .written import weights_file

        return read(weights_file(source))

    def open_runner(self, source: Source, options: ReadOptions, python: Path | None = None) -> Runner:
        from .written import open_written

        written = open_written(source, options.trust_source)  # first, since it says so if PyTorch is missing
        from .written_runner import WrittenRunner

        return WrittenRunner(written)

    def files_written(self, output: Path) -> list[Path]:
        return [output, output.with_suffix(".safetensors")]

    def check_replaceable(self, path: Path) -> None:
        from .authorship import refuse_replacing

        refuse_replacing(path)

    def legalize(self, model: "Model", options: WriteOptions) -> None:
        from .writer.legalize import legalize

        legalize(model)

    def write(self, model: "Model", path: Path, options: WriteOptions) -> WrittenModel:
        from .writer import write

        return write(model, path)
