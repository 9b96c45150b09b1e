"""Replaces function calls with their bodies, so that the tensors inside can be fed and fetched.

The reader inlines too, but a reference that used its code would share its mistakes.
"""

from __future__ import annotations

from typing import Any

from .nodes import CannotRun, NodeDef, full_name, new_node, results

_CALLS = ("PartitionedCall", "StatefulPartitionedCall")
_MOST_NODES = 2_000_000
_MOST_NESTING = 64


def inline_calls(nodes: dict[str, Any], functions: dict[str, Any]) -> dict[str, str]:
    """Inlines calls: node `inner` of the function that node `call` calls becomes `call/inner`.

    The call itself becomes a NoOp that waits for its body. Returns the tensors that stand for the calls' results.
    """
    if any(node.op == "Enter" for node in nodes.values()):
        return {}  # a body's constants would land outside the loop that holds the call
    aliases: dict[str, str] = {}
    pending = [(node, 0) for node in nodes.values()]
    while pending:
        call, depth = pending.pop()
        function = functions.get(call.attr["f"].func.name if call.op in _CALLS else call.op)
        if function is None or function.signature.attr:  # a generic function is left to TensorFlow
            continue
        if depth > _MOST_NESTING or len(nodes) > _MOST_NODES:
            raise CannotRun(f"the function calls at {call.name[:200]!r} nest without end")
        pending += [(node, depth + 1) for node in _inline(call, function, nodes, functions, aliases)]
    if aliases:
        for node in nodes.values():
            node.input[:] = [aliases.get(name, name) for name in node.input]
    return aliases


def _inline(
    call: Any, function: Any, nodes: dict[str, Any], functions: dict[str, Any], aliases: dict[str, str]
) -> list[Any]:
    def add(name: str, node: Any) -> str:
        node.name = f"{call.name}/{name}"
        while node.name in nodes:
            node.name += "_"
        nodes[node.name] = node
        return str(node.name)

    guards = [name for name in call.input if name.startswith("^")]
    renamed: dict[str, str] = {}
    for parameter, argument in zip(function.signature.input_arg, call.input):
        renamed[parameter.name], renamed[f"^{parameter.name}"] = argument, "^" + argument.partition(":")[0]

    body = [NodeDef.FromString(node.SerializeToString()) for node in function.node_def]
    for node in body:
        inner = node.name
        renamed[f"^{inner}"] = "^" + add(inner, node)
        starts: dict[str, int] = {}
        for index, (group, _) in enumerate(results(node, functions)):
            renamed[f"{inner}:{group}:{index - starts.setdefault(group, index)}"] = f"{node.name}:{index}"
    for node in body:
        # What an unknown op makes is left dangling: that matters only if the node has to run.
        node.input[:] = [renamed.get(name) or renamed["^" + name.partition(":")[0]][1:] for name in node.input] + guards

    ends = [renamed[f"^{name}"] for name in function.control_ret.values()]
    for index, result in enumerate(function.signature.output_arg):
        value = renamed[function.ret[result.name]]
        name = add(f"result.{index}", new_node("", "Identity", [value], T=result.type))
        aliases[f"{call.name}:{index}"] = full_name(name)
        ends.append(f"^{name}")
    nodes[call.name] = new_node(call.name, "NoOp", ends)
    return body
