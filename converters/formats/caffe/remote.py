"""`--reference-python`: runs a model in real Caffe, in the interpreter that has it.

We say which layers to run, and what their tensors are called. The framework reads the model's files itself.
"""

import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path

from ...core.arrays import Array, Tensors
from ...core.errors import UnverifiedError
from ...core.options import ReadOptions
from ...core.signature import Source
from ...core.worker.channel import Channel
from .reference import ReferenceNet
from .runner import CaffeRunner
from .schema import read_prototxt

# The working folder comes off the module path, as it does for the worker.
_FIND_CAFFE = "import sys; del sys.path[0]; import importlib.util as u; sys.exit(not u.find_spec('caffe').origin)"


class RealCaffe(CaffeRunner):
    """Runs real Caffe. It has the interpreter's steps and names, and none of its arithmetic."""

    def __init__(self, python: Path, source: Source, options: ReadOptions) -> None:
        super().__init__(source, options)
        self._is_trusted, prototxt = options.trust_source, source.find("prototxt")[0].path
        definition = read_prototxt(prototxt)
        self._wiring = ReferenceNet(definition, [])
        # From the end, since the first may be one that only stands for the net's `input` fields.
        self._positions = {layer: index for index, layer in enumerate(definition.layers, -len(definition.layers))}
        weights = [(str(path), file_type) for path, file_type in source.find("caffemodel", "hdf5")]
        self._scratch = tempfile.TemporaryDirectory(prefix="modelport-")
        self._channel = Channel(
            python, "caffe.worker", "Caffe", {}, prototxt=str(prototxt), weights=weights, scratch=self._scratch.name
        )
        self.description, self.cancel = self._channel.description, self._channel.cancel

    def run(self, feeds: Tensors, fetch: Sequence[str]) -> dict[str, Array]:
        with self._explained():
            layers = self._wiring.between(feeds, fetch)
        types = [layer.message.type for layer in layers]
        if "Python" in types and not self._is_trusted:
            raise UnverifiedError(f"{self._source}: Caffe would run the code of a Python layer. Pass --trust-source.")
        needed = {*fetch, *(name for layer in layers for name in layer.bottoms)}
        return self._channel.run(
            {name: value for name, value in feeds.items() if name in needed},
            layers=[(self._positions[layer.source], layer.bottoms, layer.tops) for layer in layers],
            fetch=list(fetch),
            types=types,
        )


def has_caffe(python: Path) -> bool:
    """True if Caffe is installed in that interpreter. It is not imported, so a broken one counts too."""
    try:
        done = subprocess.run([python, "-c", _FIND_CAFFE], stdin=subprocess.DEVNULL, capture_output=True, check=False)
    except OSError:
        return False
    return done.returncode == 0
