"""`--reference-python`: runs a source in real Caffe or real Caffe2, in the interpreter that has it.

We say which layers to run, and what their tensors are called. The framework reads the model's files itself.
"""

from collections.abc import Sequence
from pathlib import Path

from ...arrays import Array, Tensors
from ...graph.source import upstream
from ...interface import Source
from ...options import Options
from . import Runner, Step
from .channel import Channel


class RealCaffe2:
    def __init__(self, python: Path, source: Source, options: Options) -> None:
        from ...caffe2.schema import load_program
        from .caffe2 import inference_nodes

        self._program = program = load_program(source, options)
        self._nodes = inference_nodes(program)
        kinds = dict(source.files)
        net, init = (part and [str(part.path), kinds[part.path]] for part in (program.net, program.init))
        minidb = next((str(file.path) for file in source.find("minidb")), None)
        # Caffe2 itself cannot read a Detectron pickle.
        weights = {} if minidb else {program.external[name]: value.numpy() for name, value in program.stored.items()}
        self._channel = Channel(python, "Caffe2", weights, net=net, init=init, minidb=minidb)
        self.description = self._channel.description

    def steps(self, feeds: Sequence[str], fetch: Sequence[str]) -> list[Step]:
        from .caffe2 import steps_between

        return steps_between(self._nodes, feeds, fetch)

    def run(self, feeds: Tensors, fetch: Sequence[str]) -> dict[str, Array]:
        positions = {node: position for position, node in enumerate(self._nodes)}
        nodes = [(positions[node], node.inputs, node.outputs) for node in upstream(self._nodes, fetch, feeds)]
        blobs = {tensor: blob for tensor, blob in self._program.external.items() if tensor not in feeds}
        read = {*fetch, *(name for _, inputs, _ in nodes for name in inputs)}
        saved = [blob for tensor, blob in blobs.items() if tensor in read and tensor in self._program.stored]
        return self._channel.run(feeds, nodes=nodes, fetch=list(fetch), blobs=blobs, saved=saved)


def open_runner(source: Source, options: Options) -> Runner:
    assert options.reference_python is not None
    return RealCaffe2(options.reference_python, source, options)
