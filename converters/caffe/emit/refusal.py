"""Says which nodes stock Caffe cannot compute, and where to cut the model so that it can."""

import shlex
from collections.abc import Sequence

from ...errors import Problem, UnsupportedError, listed
from ...graph import Model, Node, Value
from .layers import obstacle

REASON = "caffe.reason"
"""The key in `node.meta` under which legalization leaves why it gave up."""


def refusal(model: Model, refused: Sequence[Node]) -> UnsupportedError:
    problems = list(dict.fromkeys(_problem(model, node) for node in refused))
    groups: dict[tuple[str, str], list[str]] = {}
    for problem in problems:
        groups.setdefault((problem.op, problem.reason), []).append(problem.node)
    lines = [f"  {op} ({listed(names, len(names))}): {reason}" for (op, reason), names in groups.items()]
    if cut := _tensors_before(model, refused):
        lines.append(f"To convert what comes before, pass --outputs {shlex.quote(','.join(cut))}")
    else:
        lines.append("Start after them with --inputs, or convert to ONNX.")
    return UnsupportedError("\n".join(["stock Caffe cannot compute these exactly:", *lines]), problems, model.interface)


def _problem(model: Model, node: Node) -> Problem:
    origin = model.origins.get(node.outputs[0])
    reason = obstacle(node) or node.meta.get(REASON) or f"no layers compute this {node.op_type}"
    return Problem(
        node.name or node.op_type, origin.op if origin and origin.layer == node.name else node.op_type, reason
    )


def _tensors_before(model: Model, refused: Sequence[Node]) -> list[str]:
    """Walks up from the outputs to the nearest source tensors that no refused node leads to."""
    lost = {value for node in refused for value in node.outputs}
    for node in model.graph:
        if not lost.isdisjoint(node.inputs):
            lost.update(node.outputs)
    wanted: set[Value | None] = set(model.graph.outputs)
    names = []
    for node in reversed(model.graph):
        for value in [value for value in reversed(node.outputs) if value in wanted]:
            if value not in lost and value.is_graph_output():
                names.append(str(value.name))
            elif value not in lost and value in model.origins:
                names.append(model.origins[value].tensor)
            else:
                wanted.update(node.inputs)
    return list(dict.fromkeys(reversed(names)))
