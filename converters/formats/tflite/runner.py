"""Runs a .tflite file in its own interpreter, as the reference for parity."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any

from ...core.arrays import Array, Tensors
from ...core.errors import RejectedInputs, UnverifiedError, reading
from ...core.options import ReadOptions
from ...core.tables import table
from ...core.worker.channel import Channel
from ...graph.source import upstream
from ..runner import Step, Trait, load_traits
from ..tensorflow.importing import import_tensorflow, is_installed
from .schema import FLEX, KEEP_WEIGHTS, Operator, has_dynamic_range, has_narrow_state
from .state import load

QUANTIZED = "quantized "
"""Starts the op of a step with quantized results. The same operators also work on floats."""


@cache
def op_traits() -> Mapping[str, Trait]:
    """Returns the traits of each operator, of its quantized form, and of TensorFlow's ops as Flex operators."""
    own = load_traits("tflite")
    return {
        **own,
        **{QUANTIZED + op: traits | Trait.QUANTIZES for op, traits in own.items()},
        **{FLEX + op: traits for op, traits in load_traits("tensorflow").items()},
    }


class LiteRunner:
    """Runs it in the interpreter `python`, or else in this process."""

    def __init__(self, path: Path, options: ReadOptions, python: Path | None) -> None:
        program = load(path, options)
        self._path, self._graph = path, program.entry.graph
        nodes = [(graph.index, node) for graph in program.graphs for node in graph.operators]
        if any(has_narrow_state(node) for _, node in nodes):
            raise UnverifiedError(f"{path}: TensorFlow Lite cannot run an SVDF whose state has 8 bits.")
        settings: dict[str, Any] = {
            "path": str(path.absolute()),
            "subgraph": self._graph.index,
            "dynamic_range": [(graph, node.index) for graph, node in nodes if has_dynamic_range(node)],
            "reads": program.reads,
            "states": [(node.index, state.index) for _, node in nodes for state in node.states],
            "has_flex": any(node.op.startswith(FLEX) for _, node in nodes),
            "rules": table("side_effects"),
        }
        self._worker = Channel(python, "tflite.worker", "LiteRT", {}, **settings) if python else self._local(settings)
        self.description = self._worker.description
        self._constants = set(self._graph.constants())
        for node in self._graph.operators:
            if node.op in KEEP_WEIGHTS and all(name in self._constants for name in node.inputs if name):
                self._constants.update(node.outputs)

    def run(self, feeds: Tensors, fetch: Sequence[str]) -> dict[str, Array]:
        results = self._run(feeds, fetch)
        if not all(result.size for result in results.values()):
            # Where TensorFlow would refuse, the interpreter slides a window over nothing, and goes on.
            windows = [
                node.name for node in upstream(self._graph.operators, fetch, feeds) if "padding" in node.attributes
            ]
            if not all(result.size for result in self._run(feeds, windows).values()):
                raise RejectedInputs("an input is smaller than the window of a convolution or a pooling")
        return results

    def _run(self, feeds: Tensors, fetch: Sequence[str]) -> dict[str, Array]:
        index = {name: str(self._graph.tensors[name].index) for name in (*feeds, *fetch) if name in self._graph.tensors}
        with self._explained():
            fed = {index[name]: value for name, value in feeds.items() if name in index}
            results = self._worker.run(fed, fetch=list(dict.fromkeys(index[name] for name in fetch)))
        return {name: results[index[name]] for name in fetch}

    def steps(self, feeds: Sequence[str], fetch: Sequence[str]) -> list[Step]:
        constants = self._constants.difference(feeds, fetch)
        # What holds no numbers, such as a list of tensors, cannot be fetched. What it was made from stands for it.
        made_from: dict[str, Sequence[str]] = dict.fromkeys(["", *constants], ())
        steps = []
        for node in upstream(self._graph.operators, fetch, {*feeds, *constants}):
            assert isinstance(node, Operator)
            inputs = tuple(source for name in node.inputs for source in made_from.get(name, [name]))
            made_from |= {one.name: list(dict.fromkeys(inputs)) for one in node.results if one.dtype is None}
            if outputs := tuple(name for name in node.outputs if name not in made_from):
                steps.append(Step(node.name, QUANTIZED + node.op if _rounds(node) else node.op, inputs, outputs))
        return steps

    def _local(self, settings: dict[str, Any]) -> Any:
        needs_tensorflow = settings["has_flex"] or not is_installed("ai_edge_litert")
        if needs_tensorflow and not is_installed("tensorflow"):
            extra = "tensorflow" if settings["has_flex"] else "tflite"
            raise UnverifiedError(
                f"{self._path}: checking parity needs the {extra} extra: pip install 'modelport[{extra}]', "
                "or pass --no-verify."
            )
        if needs_tensorflow:
            import_tensorflow()
        from .worker import Worker

        with reading(self._path, "TensorFlow Lite file"), self._explained():
            return Worker({}, **settings)

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except ValueError as error:
            raise RejectedInputs(str(error)) from error
        except NotImplementedError as error:
            raise UnverifiedError(
                f"{self._path}: TensorFlow Lite cannot check this model: {str(error).rstrip('.')}. "
                "Pass --no-verify to do without."
            ) from error


def _rounds(node: Operator) -> bool:
    """True if it computes quantized results."""
    return node.op not in table("tflite")["kinds"]["unscaled"] and any(one.quantization for one in node.results)
