"""`--reference-python`: runs a model in real Caffe or real Caffe2, in the interpreter that has it.

We say which layers to run, and what their tensors are called. The framework reads the model's files itself.
"""

import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path

from ...core.arrays import Array, Tensors
from ...core.errors import UnverifiedError
from ...core.options import Options
from ...core.signature import Source
from ...core.worker.channel import Channel
from ...graph.source import upstream
from ..caffe2.runner import inference_nodes, steps_between
from ..caffe2.schema import load_program
from ..runner import Runner, Step
from .reference import Net
from .runner import CaffeRunner
from .schema import read_prototxt

# The working folder comes off the module path, as it does for the worker.
_FIND_CAFFE = "import sys; del sys.path[0]; import importlib.util as u; sys.exit(not u.find_spec('caffe').origin)"


class RealCaffe(CaffeRunner):
    """It has the interpreter's steps and names, and none of its arithmetic."""

    def __init__(self, python: Path, source: Source, options: Options) -> None:
        super().__init__(source, options)
        self._is_trusted, prototxt = options.trust_source, source.find("prototxt")[0].path
        definition = read_prototxt(prototxt)
        self._wiring = Net(definition, [])
        # From the end, since the first may be one that only stands for the net's `input` fields.
        self._positions = {layer: index for index, layer in enumerate(definition.layers, -len(definition.layers))}
        weights = [(str(path), kind) for path, kind in source.find("caffemodel", "hdf5")]
        self._scratch = tempfile.TemporaryDirectory(prefix="modelport-")
        self._channel = Channel(
            python, "Caffe", {}, prototxt=str(prototxt), weights=weights, scratch=self._scratch.name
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


class RealCaffe2:
    """Only what the fetches need is run, since an init net may also hold operators that open or write files."""

    def __init__(self, python: Path, source: Source, options: Options) -> None:
        program, kinds = load_program(source, options), dict(source.files)
        self._nodes = inference_nodes(program)
        self._stored = {tensor: program.external[tensor] for tensor in program.stored}
        nets = [(str(net.path), kinds[net.path]) for net in (program.init, program.net) if net]
        minidb = next((str(file.path) for file in source.find("minidb")), None)
        # Caffe2 itself cannot read a Detectron pickle.
        weights = {} if minidb else {blob: program.stored[tensor].numpy() for tensor, blob in self._stored.items()}
        self._channel = Channel(python, "Caffe2", weights, nets=nets, minidb=minidb)
        self.description, self.cancel = self._channel.description, self._channel.cancel

    def steps(self, feeds: Sequence[str], fetch: Sequence[str]) -> list[Step]:
        return steps_between(self._nodes, feeds, fetch)

    def run(self, feeds: Tensors, fetch: Sequence[str]) -> dict[str, Array]:
        positions = {node: position for position, node in enumerate(self._nodes)}
        nodes = [(positions[node], node.inputs, node.outputs) for node in upstream(self._nodes, fetch, feeds)]
        needed = {*fetch, *(name for _, inputs, _ in nodes for name in inputs)}
        stored = {tensor: blob for tensor, blob in self._stored.items() if tensor in needed}
        return self._channel.run(feeds, nodes=nodes, fetch=list(fetch), stored=stored)


def has_caffe(python: Path) -> bool:
    """True if Caffe is installed in that interpreter. It is not imported, so a broken one counts too."""
    try:
        done = subprocess.run([python, "-c", _FIND_CAFFE], stdin=subprocess.DEVNULL, capture_output=True, check=False)
    except OSError:
        return False
    return done.returncode == 0


def open_runner(source: Source, options: Options) -> Runner:
    assert options.reference_python is not None
    return (RealCaffe if source.format == "caffe" else RealCaffe2)(options.reference_python, source, options)
