"""Lists the nodes of a run whose results can be fetched, for finding the first one that differs."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from .messages import DataType
from .nodes import node_name, results
from .program import Program

_OPAQUE = [DataType.Value(name) for name in ("DT_RESOURCE", "DT_VARIANT", "DT_STRING")]
_LOOPS = {"Enter": 1, "RefEnter": 1, "Exit": -1, "RefExit": -1}
_BRANCHES = {"Switch": 1, "RefSwitch": 1, "Merge": -1, "RefMerge": -1}


def list_steps(program: Program, feeds: Sequence[str], fetch: Sequence[str]) -> list[Any]:
    """Rows of name, op, inputs and outputs. A branch or a loop is one step, which ends at its Merge or Exit."""
    fed, ends = {program.tensor(name) for name in feeds}, [program.tensor(name) for name in fetch]
    nodes = program.upstream(ends, fed)
    read = {*ends, *(name for node in nodes.values() for name in node.input)}
    calls = {tensor: call for call, tensor in program.aliases.items()}

    def spelled(tensor: str) -> str:
        name, _, index = calls.get(tensor, tensor).rpartition(":")
        return name if index == "0" else f"{name}:{index}"

    sources = {tensor: [tensor] for tensor in fed}  # the fetchable tensors that each one comes from
    depths: dict[str, tuple[int, int]] = {}  # in how many loops and branches a node lies
    steps = []
    for node in _in_order(nodes):
        loops, branches = max([depths.get(node_name(name), (0, 0)) for name in node.input], default=(0, 0))
        loops += _LOOPS.get(node.op, 0)
        depths[node.name] = loops, branches if loops else max(branches + _BRANCHES.get(node.op, 0), 0)
        inputs = list(dict.fromkeys(source for name in node.input for source in sources.get(name, ())))
        outputs = []
        for index, (_, dtype) in enumerate(results(node, program.functions)):
            tensor = f"{node.name}:{index}"
            if inputs and tensor in read and tensor not in fed:
                is_visible = depths[node.name] == (0, 0) and dtype not in _OPAQUE
                sources[tensor] = [tensor] if is_visible else inputs
                outputs += [tensor] if is_visible else []
        if outputs:
            name = node_name(spelled(outputs[0]))
            steps.append([name, node.op, [spelled(one) for one in inputs], [spelled(one) for one in outputs]])
    return steps


def _in_order(nodes: dict[str, Any]) -> list[Any]:
    """Writers before readers, with the edges that close loops left out."""
    readers: dict[str, list[str]] = {name: [] for name in nodes}
    waiting = dict.fromkeys(nodes, 0)
    for name, node in nodes.items():
        for writer in map(node_name, node.input):
            if writer in nodes and not nodes[writer].op.endswith("NextIteration"):
                readers[writer].append(name)
                waiting[name] += 1
    ready = [name for name, count in waiting.items() if not count]
    for name in ready:
        for reader in readers[name]:
            waiting[reader] -= 1
            if not waiting[reader]:
                ready.append(reader)
    return [nodes[name] for name in ready]
