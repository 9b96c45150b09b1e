"""PyTorch: a module, an exported program or TorchScript; and Python source, with a .safetensors file beside it."""

import re
import sys
from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ...core.errors import InputError
from ...core.options import ReadOptions, WriteOptions
from ...core.signature import File, InMemory, Source, WrittenModel
from ...weights import Weights
from ..base import ArchitectureFormat, GraphTarget, Slots
from ..probe import Probe
from ..runner import Runner

if TYPE_CHECKING:
    from ...graph import Model


class PyTorch(GraphTarget, ArchitectureFormat):
    """Reads, writes and runs PyTorch models."""

    name = "pytorch"
    title = "PyTorch"
    file_types = ("python", "pt2", "torchscript")
    companion_types = ("safetensors",)
    max_files = 2

    suffixes = (".py",)
    write_options = frozenset({"channels_first", "keep_batchnorm"})
    needs_channels_first = True
    is_for_training = True

    def detect(self, probe: Probe) -> str | None:
        members = {name.partition("/")[2] for name in probe.zip_members}
        if "archive_format" in members or "serialized_exported_program.json" in probe.zip_members:
            return "pt2"
        return "torchscript" if {"data.pkl", "constants.pkl"} <= members else None

    def adopt(self, model: object, data: Any) -> tuple[Source, Any] | None:
        torch = sys.modules.get("torch")  # whoever has a module has imported it
        if torch is None or not isinstance(model, torch.nn.Module | torch.export.ExportedProgram):
            return None
        from .arguments import split_data

        example, arrays = split_data(model if isinstance(model, torch.nn.Module) else model.module(), data)
        return Source(self.name, (), InMemory(model, example)), arrays

    def accepts(self, files: Sequence[File]) -> bool:
        return super().accepts(files) and (len(files) == 1 or {"python", "safetensors"} == {f.type for f in files})

    def guess(self, probe: Probe) -> str | None:
        return "python" if re.search(rb"^(import|from) torch\b", probe.text, re.MULTILINE) else None

    def implied_files(self, file: File) -> Sequence[Path]:
        return [file.path.with_suffix(".safetensors")] if file.type == "python" else []

    def weights_options(self, source: Source) -> frozenset[str]:
        return frozenset({"inputs"} if source.in_memory else ())

    def read(self, source: Source, options: ReadOptions) -> "Model":
        if source.find("python"):
            raise InputError("Python source cannot be converted. Call its load(), and convert the module it returns.")
        _check_loadable(source, options)
        from .reader import read

        return read(source, options)

    def read_weights(self, source: Source, options: ReadOptions) -> Weights:
        if source.find("torchscript"):
            from ..checkpoints.pytorch import read as read_without_torch

            return read_without_torch(source.paths[0])
        if not source.find("python"):
            _check_loadable(source, options)
            from .weights import read_weights

            return read_weights(source, options)
        from ..checkpoints.safetensors import read
        from .written import weights_file

        return read(weights_file(source))

    def open_runner(self, source: Source, options: ReadOptions, python: Path | None = None) -> Runner:
        if not source.find("python"):
            _check_loadable(source, options)
            from .eager_runner import EagerRunner
            from .loading import open_program

            return EagerRunner(open_program(source, options))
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

    def slots(self, source: Source, options: ReadOptions) -> Slots:
        if source.files:
            raise InputError("a PyTorch architecture must be a module. Pass that as `into`, from Python.")
        _check_loadable(source, options)
        from .weights import slots

        return slots(source, options)

    def read_with(self, source: Source, weights: Weights, options: ReadOptions) -> "Model":
        from .reader import read

        return read(source, options, {name: weight.tensor for name, weight in weights.items()})

    def with_weights(self, source: Source, weights: Weights, options: ReadOptions) -> Source:
        from .weights import with_weights

        return with_weights(source, weights, options)


def _check_loadable(source: Source, options: ReadOptions) -> None:
    """Refuses a file that the user does not trust, before PyTorch sees it."""
    if source.files and not options.trust_source:
        cause = "PyTorch unpickles parts of an exported program" if source.find("pt2") else "TorchScript is a program"
        raise InputError(f"{source}: {cause}, so this file can run code. If you trust it, pass --trust-source.")
    if missing := [name for name in ("torch", "onnxscript") if find_spec(name) is None]:
        raise InputError(f"{source}: reading it needs {' and '.join(missing)}: pip install 'modelport[pytorch]'")
