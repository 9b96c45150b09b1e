"""Says which nodes the runtime cannot compute, and where to cut the model so that it can."""

import shlex
from collections.abc import Sequence

from .....core.errors import Problem, UnsupportedError, listed
from .....graph import Model, Node, Value
from .....graph.model import nested_nodes, subgraphs
from ..profile import profile_of
from .layers import layers_for, obstacle
from .limits import shortfall

REASON = "caffe.reason"
"""The key in `node.meta` under which legalization leaves why it gave up."""


def refusal(model: Model, refused: Sequence[Node]) -> UnsupportedError:
    """Returns the error that lists the refused nodes, with advice on where to cut the model."""
    problems = _problems(model, refused)
    groups: dict[tuple[str, str], list[str]] = {}
    for problem in problems:
        groups.setdefault((problem.op, problem.reason), []).append(problem.node)
    lines = [f"  {op} ({listed(names, len(names))}): {reason}" for (op, reason), names in groups.items()]
    if cut := _tensors_before(model, refused):
        lines.append(f"To convert what comes before, pass --outputs {shlex.quote(','.join(cut))}")
    else:
        lines.append("Start after them with --inputs, or convert to ONNX.")
    return UnsupportedError(
        "\n".join([f"{profile_of(model).title} cannot compute these exactly:", *lines]), problems, model.signature
    )


def read_by(node: Node) -> list[Value]:
    """Returns a node's inputs, and what its bodies read."""
    return [value for reader in (node, *nested_nodes(node)) for value in reader.inputs if value is not None]


def _problems(model: Model, refused: Sequence[Node]) -> list[Problem]:
    """One for each source node, in the source's terms, however many nodes it became."""
    source_ops = {origin.layer: origin.op for origin in model.origins.values()}
    problems: dict[str, Problem] = {}
    for node in refused:
        name = node.name or node.op_type
        problems.setdefault(name, Problem(name, source_ops.get(name, node.op_type), _reason(node)))
    return list(problems.values())


def _reason(node: Node) -> str:
    if subgraphs(node):
        return "Caffe has no loops or branches"
    if layers_for(node):
        return shortfall(node) or "it takes a constant blob, from DummyData or Parameter"
    return obstacle(node) or node.meta.get(REASON) or f"no layers compute this {node.op_type}"


def _tensors_before(model: Model, refused: Sequence[Node]) -> list[str]:
    """Walks up from the outputs to the nearest source tensors that no refused node leads to."""
    lost = {value for node in refused for value in node.outputs}
    for node in model.graph:
        if not lost.isdisjoint(read_by(node)):
            lost.update(node.outputs)
    needed: set[Value] = set(model.graph.outputs)
    names = []
    for node in reversed(model.graph):
        for value in [value for value in reversed(node.outputs) if value in needed]:
            if value not in lost and value.is_graph_output():
                names.append(str(value.name))
            elif value not in lost and value in model.origins:
                names.append(model.origins[value].tensor)
            else:
                needed.update(read_by(node))
    return list(dict.fromkeys(reversed(names)))
