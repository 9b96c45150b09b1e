"""Keeps a downloaded model from touching files, the network or Python when it is run."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from fnmatch import fnmatchcase
from typing import Any

from .nodes import CannotRun, definition, node_name

_RESTORES = ("Restore", "RestoreSlice", "RestoreV2")


def silence(node: Any) -> None:
    """Disables a node that prints. That changes no result, and keeps modelport's own output clean."""
    stream = node.attr["output_stream"].s if "output_stream" in node.attr else b""
    if node.op == "Print":
        node.op = "Identity"
        node.input[1:] = [name for name in node.input[1:] if name.startswith("^")]
        for key in set(node.attr) - {"T"}:
            del node.attr[key]
    elif node.op == "PrintV2" and not stream.startswith(b"file://"):
        node.op = "NoOp"
        del node.input[0]
        node.ClearField("attr")


def refuse_side_effects(
    nodes: Mapping[Any, Any], functions: dict[str, Any], rules: Mapping[str, Sequence[str]], checkpoint: str | None
) -> None:
    """Refuses ops that could touch files, the network or Python.

    `nodes` and `functions` are all that would run. `checkpoint` is the tensor that names the model's own.
    """
    inner = [node for function in functions.values() for node in function.node_def]
    outer = [node for node in nodes.values() if not _restores(node, nodes, checkpoint)]
    found: dict[str, str] = {}
    for node in outer + inner:
        found.setdefault(node.op, node.name)

    def listed(ops: Iterable[str]) -> str:
        return ", ".join(f"{op} ({found[op]!r})" for op in ops)

    unknown = [op for op in found if definition(op, functions) is None]
    if unknown:
        raise CannotRun(f"this TensorFlow does not have {listed(unknown)}")
    refused = [op for op in found if _reaches_outside(op, rules)]
    if refused:
        raise CannotRun(f"it was not run, since {listed(refused)} could touch files, the network or Python")


def _reaches_outside(op: str, rules: Mapping[str, Sequence[str]]) -> bool:
    def among(group: str) -> bool:
        return any(fnmatchcase(op, pattern) for pattern in rules[group])

    defined = definition(op, {})  # None for a call of a function, whose own nodes are judged
    return defined is not None and (among("refused") or (defined.is_stateful and not among("contained")))


def _restores(node: Any, nodes: Mapping[Any, Any], checkpoint: str | None) -> bool:
    """Whether the node reads the checkpoint that the user named, and no other file."""
    if node.op not in _RESTORES or checkpoint is None:
        return False
    path = node.input[0]
    for _ in nodes:  # a bound, since a damaged graph may have a cycle
        writer = nodes.get(node_name(path))
        if path == checkpoint or writer is None or writer.op != "Identity":
            break
        path = writer.input[0]
    return bool(path == checkpoint)
