"""Runs a Caffe2 net in the NumPy interpreter."""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import replace

import numpy as np

from ...core.arrays import Array, Tensors
from ...core.errors import RejectedInputs, UnverifiedError, error_context, listed
from ...core.signature import Source
from ...graph.source import SourceNode, upstream
from ..runner import Step
from .reference import OPERATORS
from .schema import Program, load_program

_INPUTS_AT_INFERENCE = {"FC_Prune": 4, "SoftmaxWithLoss": 1, "SpatialBN": 5}
_SEVERAL_RESULTS = (
    *("BBoxTransform", "BoxWithNMSLimit", "CollectAndDistributeFpnRpnProposals", "DepthSplit"),
    *("DistributeFpnProposals", "GenerateProposals", "GenerateProposalsCPP", "If", "Split", "TopK"),
)


def inference_nodes(program: Program) -> list[SourceNode]:
    """Returns a node for each operator of the init net, then of the net, without inputs that only training reads."""
    nodes = [*program.setup, *program.blobs.nodes]
    return [replace(node, inputs=node.inputs[: _INPUTS_AT_INFERENCE.get(node.op)]) for node in nodes]


def steps_between(nodes: Sequence[SourceNode], feeds: Collection[str], fetch: Sequence[str]) -> list[Step]:
    """Returns the steps from `feeds` to `fetch`, without those that compute constants."""
    steps, varying = [], set(feeds)
    for node in upstream(nodes, fetch, varying):
        if inputs := tuple(name for name in node.inputs if name in varying):
            outputs = node.outputs if node.op in _SEVERAL_RESULTS else node.outputs[:1]
            steps.append(Step(node.name, node.op, inputs, tuple(outputs)))
            varying.update(outputs)
    return steps


class Caffe2Runner:
    """A `Runner` that computes each operator in NumPy."""

    description = "modelport's NumPy interpreter of Caffe2"

    def __init__(self, source: Source) -> None:
        self._source, program = source, load_program(source)
        self._nodes, self._stored = inference_nodes(program), program.stored

    def steps(self, feeds: Sequence[str], fetch: Sequence[str]) -> list[Step]:
        return steps_between(self._nodes, feeds, fetch)

    def run(self, feeds: Tensors, fetch: Sequence[str]) -> dict[str, Array]:
        nodes = upstream(self._nodes, fetch, feeds)
        if unknown := _types(nodes) - OPERATORS.keys():
            raise UnverifiedError(
                f"{self._source}: the interpreter has no {listed(sorted(unknown))}. "
                "Pass --reference-python to run real Caffe2, or --no-verify."
            )
        values, reads_left = dict(feeds), Counter([*fetch, *(name for node in nodes for name in node.inputs)])
        for node in nodes:
            results = _computed(node, [self._value(name, values) for name in node.inputs])
            values |= {name: result for name, result in zip(node.outputs, results, strict=False) if name not in feeds}
            for name in node.inputs:  # memory holds only what is still to be read
                reads_left[name] -= 1
                if not reads_left[name]:
                    values.pop(name, None)
        return {name: self._value(name, values) for name in fetch}

    def _value(self, name: str, values: Tensors) -> Array:
        if name not in values and name not in self._stored:
            raise UnverifiedError(f"{self._source}: nothing gives {name!r} a value.")
        return values[name] if name in values else self._stored[name].numpy()


def _types(nodes: Sequence[SourceNode]) -> set[str]:
    """Returns the types of the operators, and of those in their branches."""
    nets = [node.attributes.get(name, ()) for node in nodes if node.op == "If" for name in ("then_net", "else_net")]
    return {node.op for node in nodes}.union(*map(_types, nets))


def _computed(node: SourceNode, inputs: list[Array]) -> list[Array]:
    with error_context(f"{node.op} {node.name!r}"):
        try:
            with np.errstate(all="ignore"):
                results = OPERATORS[node.op]({**node.attributes, "result_count": len(node.outputs)}, *inputs)
        except (ValueError, IndexError, ArithmeticError) as error:  # how NumPy refuses shapes and values
            raise RejectedInputs(f"{node.op} {node.name!r}: {error}") from error
    return list(map(np.asarray, results if isinstance(results, tuple) else [results]))
