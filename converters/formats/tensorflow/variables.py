"""Gives each variable its value.

A checkpoint's keys need not be the variables' names: a saver may rename them, or load their moving averages, and
TensorFlow 2 files them by their path in its object graph. The model's own restore op says which key goes where:

    RestoreV2(file, keys, slices) -> Identity -> AssignVariableOp(variable, value)
"""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple, cast

from ...core.arrays import LazyArray, derive
from ...core.errors import InputError
from ...graph.source import SourceNode
from .graph import Graph
from .schema import KINDS, Attributes

_OBJECT_KEY = "/.ATTRIBUTES/VARIABLE_VALUE"


class Entry(NamedTuple):
    """Where a checkpoint stores a variable."""

    key: str
    part: str = ""
    """For one part of a partitioned variable: the whole shape, then `start,length` or `-` for each axis."""


def restored_entries(restore: Graph) -> dict[str, Entry]:
    """Returns what each variable is restored from, by its tensor."""
    values = dict(_restored_tensors(restore))
    return {
        restore.origin(node.inputs[0]): values[value]
        for node in restore.nodes
        if node.op in ("Assign", "AssignVariableOp")
        and (value := restore.origin(node.inputs[1], KINDS["identities"] | {"Reshape"})) in values
    }


def entries_of_originals(graph: Graph, entries: Mapping[str, Entry]) -> dict[str, Entry]:
    """Returns the entry of each variable that is restored only as a copy, as those of Keras 3 are in a SavedModel."""
    return {
        read.inputs[0]: entry
        for node in graph.nodes
        if node.op == "AssignVariableOp" and len(node.inputs) == 2
        if (entry := entries.get(node.inputs[0])) and entry.key.endswith(_OBJECT_KEY)
        if (read := graph.writer(node.inputs[1], "ReadVariableOp")) and read.inputs and read.inputs[0] not in entries
    }


def _restored_tensors(restore: Graph) -> Iterator[tuple[str, Entry]]:
    for node in restore.nodes:
        if node.op in ("RestoreV2", "RestoreSlice", "Restore"):
            texts = [restore.writer(restore.origin(tensor), "Const") for tensor in node.inputs[1:]]
            if not 1 <= len(texts) <= 2 or None in texts:
                raise InputError(f"{node.op} {node.name!r} does not name what it restores")
            entries = map(Entry, *(cast(Attributes, text.attributes).strings("value") for text in texts if text))
            yield from zip(node.outputs, entries, strict=False)


def bind_variables(
    nodes: Sequence[SourceNode], entries: Mapping[str, Entry] | None, tensors: Mapping[str, LazyArray]
) -> list[SourceNode]:
    """Gives each variable its value from the checkpoint.

    Without a saver, and so without `entries`, a variable is stored under its own name.
    """

    def bound(node: SourceNode) -> SourceNode:
        declared = node.attributes
        entry = Entry(declared.get("shared_name") or node.name) if entries is None else entries.get(node.name)
        shape, dtype, value = declared.get("shape"), declared.get("dtype"), None
        if entry is not None and entry.key in tensors:
            value = _part(tensors[entry.key], entry.part)
            if value.dtype != dtype or (shape and min(shape) >= 0 and value.shape != shape):
                raise InputError(
                    f"the variable {node.name!r} is {dtype}{list(shape or ())}, but the checkpoint holds "
                    f"{value.dtype}{list(value.shape)}. Name the checkpoint that was saved with this graph."
                )
        attributes = {"value": value, "key": entry and entry.key, "dtype": dtype, "shape": shape}
        return SourceNode(node.name, "Variable", (), node.outputs, attributes)

    return [bound(node) if node.op in KINDS["variables"] else node for node in nodes]


def bind_tables(nodes: Sequence[SourceNode]) -> list[SourceNode]:
    """Makes each immutable table a node that reads its keys and values, if just one op fills it."""
    graph = Graph(nodes)
    fillers: dict[str, list[SourceNode]] = {}
    for node in nodes:
        if node.op in KINDS["table_fillers"] and node.inputs:
            fillers.setdefault(graph.origin(node.inputs[0]), []).append(node)

    def bound(node: SourceNode) -> SourceNode:
        if node.op != "HashTableV2" or len(found := fillers.get(node.name, [])) != 1:
            return node
        return SourceNode(node.name, "table", found[0].inputs[1:], node.outputs)

    return list(map(bound, nodes)) if fillers else list(nodes)


def _part(whole: LazyArray, part: str) -> LazyArray:
    if not part:
        return whole
    extents = [extent.partition(",") for extent in part.split()[-1].split(":")]
    index = tuple(
        slice(int(start), int(start) + int(length)) if length else slice(None) for start, _, length in extents
    )
    shape = [len(range(size)[cut]) for size, cut in zip(whole.shape, index, strict=True)]
    return derive(lambda array: array[index], whole, shape=shape)
