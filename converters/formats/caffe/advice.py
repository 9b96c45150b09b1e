"""Tells the user what to do about layers that we do not have."""

import shlex

from ...core.errors import Problem, UnsupportedError, describe_problems
from ...graph.lowering import NOT_SUPPORTED
from .data_layers import is_data
from .net import InferenceNet


def add_advice(error: UnsupportedError, net: InferenceNet) -> None:
    """Names the class of each Python layer in a refusal, and adds the ways around the unknown layers."""
    unknown = {(problem.node, problem.op) for problem in error.problems if problem.reason == NOT_SUPPORTED}
    nodes = {node.name: node for node in net.layers if (node.name, node.op) in unknown}
    if not nodes:
        return

    def described(problem: Problem) -> Problem:
        if problem.op != "Python" or problem.reason != NOT_SUPPORTED:
            return problem
        code = net.layers[nodes[problem.node]].message.python_param
        return problem._replace(reason=f"its class {code.module}.{code.layer} is {NOT_SUPPORTED}")

    error.problems = list(map(described, error.problems))
    first = next(iter(nodes.values()))
    computed = {name for node, layer in net.layers.items() if not is_data(layer.message) for name in node.outputs}
    before = ",".join(name for name in dict.fromkeys(first.inputs) if name in computed)
    kind = net.layers[first].message.python_param.layer or first.op
    advice = f"Define {kind!r} in a file and pass it with --plugin"
    advice += f", or stop before it with --outputs {shlex.quote(before)}" if before else "."
    error.args = (f"cannot be converted:\n{describe_problems(error.problems)}\n{advice}",)
