"""PyTorch: a module as Python source, with its weights in a .safetensors file beside it."""

import re
from collections.abc import Sequence
from pathlib import Path

from ...core.options import ReadOptions
from ...core.signature import File, Source
from ...weights import Weights
from ..base import Format
from ..probe import Probe


class PyTorch(Format):
    """Reads, writes and runs PyTorch models."""

    name = "pytorch"
    title = "PyTorch"
    file_types = ("python",)
    companion_types = ("safetensors",)
    max_files = 2

    def guess(self, probe: Probe) -> str | None:
        return "python" if re.search(rb"^(import|from) torch\b", probe.text, re.MULTILINE) else None

    def implied_files(self, file: File) -> Sequence[Path]:
        return [file.path.with_suffix(".safetensors")] if file.type == "python" else []

    def has_graph(self, source: Source) -> bool:
        return False

    def read_weights(self, source: Source, options: ReadOptions) -> Weights:
        from ..checkpoints.safetensors import read

        named = [file.path for file in source.find("safetensors")]
        return read((named or self.implied_files(source.find("python")[0]))[0])
