"""Says which nodes a target cannot compute, and where to cut the model so that it can."""

import shlex
from collections.abc import Collection, Mapping

from ..core.errors import Problem, UnsupportedError, listed
from .model import Model, nested_nodes
from .values import Node, Value


def refusal(model: Model, heading: str, reasons: Mapping[Node, str], advice: str) -> UnsupportedError:
    """Returns the error that lists the refused nodes. `advice` is for a model in which nothing comes before them."""
    problems = _problems(model, reasons)
    groups: dict[tuple[str, str], list[str]] = {}
    for problem in problems:
        groups.setdefault((problem.op, problem.reason), []).append(problem.node)
    lines = [f"  {op} ({listed(names, len(names))}): {reason}" for (op, reason), names in groups.items()]
    if cut := _tensors_before(model, reasons):
        lines.append(f"To convert what comes before, pass --outputs {shlex.quote(','.join(cut))}")
    else:
        lines.append(advice)
    return UnsupportedError("\n".join([f"{heading}:", *lines]), problems, model.signature)


def read_by(node: Node) -> list[Value]:
    """Returns a node's inputs, and what its bodies read."""
    return [value for reader in (node, *nested_nodes(node)) for value in reader.inputs if value is not None]


def _problems(model: Model, reasons: Mapping[Node, str]) -> list[Problem]:
    """One for each source node, in the source's terms, however many nodes it became."""
    source_ops = {origin.layer: origin.op for origin in model.origins.values()}
    problems: dict[str, Problem] = {}
    for node, reason in reasons.items():
        name = node.name or node.op_type
        problems.setdefault(name, Problem(name, source_ops.get(name, node.op_type), reason))
    return list(problems.values())


def _tensors_before(model: Model, refused: Collection[Node]) -> list[str]:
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
