"""Runs a module, an exported program or TorchScript as the reference."""

from collections.abc import Sequence

import torch

from ...core.arrays import Array, Tensors
from ...core.errors import RejectedInputs
from ...core.signature import Signature
from ...graph.source import SourceNode, upstream
from ..runner import Step
from .arguments import to_array, to_tensor
from .program import Program, summary
from .recording import Finished, Recorder


class EagerRunner:
    """Calls the model itself each time, never a trace of it, so that it shows what an export has frozen."""

    description = f"PyTorch {torch.__version__}"

    def __init__(self, program: Program) -> None:
        self._program = program

    def declared(self) -> Signature:
        return self._program.signature()

    def steps(self, feeds: Sequence[str], fetch: Sequence[str]) -> list[Step]:
        nodes = {SourceNode(*step[:4]): step for step in self._program.recording.steps}
        return [nodes[node] for node in upstream(list(nodes), fetch, feeds)]

    def run(self, feeds: Tensors, fetch: Sequence[str]) -> dict[str, Array]:
        program, examples = self._program, self._program.arguments.tensors
        tensors = {name: to_tensor(array) for name, array in feeds.items()}
        is_whole = feeds.keys() <= examples.keys() and program.outputs.keys() >= set(fetch)
        recorder = None if is_whole else Recorder(tensors, fetch)
        try:
            results = program.run(examples | tensors, recorder)  # an input that nothing reads is not fed
        except (Exception, Finished) as error:  # TorchScript turns the latter into a RuntimeError
            if not (recorder and recorder.has_fetched_all):
                raise RejectedInputs(summary(error)) from error
            results = {}
        results = (recorder.fetched if recorder else {}) | results | tensors
        return {name: to_array(results[name] if name in results else self._not_computed(name)) for name in fetch}

    def _not_computed(self, name: str) -> object:
        """Returns zeros for a tensor on a branch that these inputs do not take. The case must count all the same."""
        dtype, shape = self._program.recording.types[name]
        return torch.zeros(shape, dtype=dtype)
