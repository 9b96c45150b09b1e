"""`--reference-python`: runs a model in real Caffe2, in the interpreter that has it.

We say which operators to run, and what their tensors are called. The framework reads the model's files itself.
"""

from collections.abc import Sequence
from pathlib import Path

from ...core.arrays import Array, Tensors
from ...core.signature import Source
from ...core.worker.channel import Channel
from ...graph.source import upstream
from ..runner import Step
from .runner import inference_nodes, steps_between
from .schema import load_program


class RealCaffe2:
    """Runs in real Caffe2 only what the fetches need: an init net may also open or write files."""

    def __init__(self, python: Path, source: Source) -> None:
        program, file_types = load_program(source), dict(source.files)
        self._nodes = inference_nodes(program)
        self._stored = {tensor: program.external[tensor] for tensor in program.stored}
        nets = [(str(net.path), file_types[net.path]) for net in (program.init, program.net) if net]
        minidb = next((str(file.path) for file in source.find("minidb")), None)
        # Caffe2 itself cannot read a Detectron pickle.
        weights = {} if minidb else {blob: program.stored[tensor].numpy() for tensor, blob in self._stored.items()}
        self._channel = Channel(python, "caffe2.worker", "Caffe2", weights, nets=nets, minidb=minidb)
        self.description, self.cancel = self._channel.description, self._channel.cancel

    def steps(self, feeds: Sequence[str], fetch: Sequence[str]) -> list[Step]:
        return steps_between(self._nodes, feeds, fetch)

    def run(self, feeds: Tensors, fetch: Sequence[str]) -> dict[str, Array]:
        positions = {node: position for position, node in enumerate(self._nodes)}
        nodes = [(positions[node], node.inputs, node.outputs) for node in upstream(self._nodes, fetch, feeds)]
        needed = {*fetch, *(name for _, inputs, _ in nodes for name in inputs)}
        stored = {tensor: blob for tensor, blob in self._stored.items() if tensor in needed}
        return self._channel.run(feeds, nodes=nodes, fetch=list(fetch), stored=stored)
