"""A model in its framework's own operators, and cutting it down to what was asked for."""

from __future__ import annotations

import heapq
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from ..core.errors import InputError, listed
from ..core.limits import MAX_NODES
from ..core.signature import Signature


@dataclass(eq=False, slots=True)
class SourceNode:
    """One operator of a source.

    Each tensor name has one writer. An empty name is an optional input or output that is left out.
    """

    name: str
    op: str
    inputs: Sequence[str]
    outputs: Sequence[str]
    attributes: Mapping[str, Any] = field(default_factory=dict)
    guards: Sequence[str] = ()
    """Tensors that it does not read, but without which it does not run: TensorFlow's control edges."""


def upstream(nodes: Sequence[SourceNode], outputs: Iterable[str], cuts: Collection[str] = ()) -> list[SourceNode]:
    """Returns the nodes that compute `outputs` from `cuts`: writers before readers, else in the source's order."""
    if len(nodes) > MAX_NODES:
        raise InputError(f"the graph has {len(nodes):,} nodes; the limit is {MAX_NODES:,}")
    writers = {name: index for index, node in enumerate(nodes) for name in node.outputs if name and name not in cuts}
    needs: dict[int, set[int]] = {}
    pending = [writers[name] for name in outputs if name in writers]
    while pending:
        if (index := pending.pop()) not in needs:
            node = nodes[index]
            needs[index] = {writers[name] for name in (*node.inputs, *node.guards) if name in writers}
            pending += needs[index]

    readers: dict[int, list[int]] = {index: [] for index in needs}
    for index, earlier in needs.items():
        for writer in earlier:
            readers[writer].append(index)
    ready, ordered = sorted(index for index, earlier in needs.items() if not earlier), []
    while ready:
        ordered.append(nodes[index := heapq.heappop(ready)])
        for reader in readers[index]:
            needs[reader].remove(index)
            if not needs[reader]:
                heapq.heappush(ready, reader)
    if len(ordered) < len(needs):
        stuck = [nodes[index].name for index in sorted(needs) if needs[index]]
        raise InputError(f"the graph has a cycle, at or before {listed(stuck, 4)}")
    return ordered


def unread(nodes: Sequence[SourceNode]) -> list[str]:
    """Returns the results that no node reads."""
    read = {name for node in nodes for name in node.inputs}
    return [name for node in nodes for name in node.outputs if name and name not in read]


def nodes_within(nodes: Sequence[SourceNode], signature: Signature) -> list[SourceNode]:
    """Returns the nodes that compute a signature's outputs from its inputs, as `upstream` orders them."""
    cuts = {*signature.fixed_inputs, *(spec.tensor for spec in signature.inputs)}
    return upstream(nodes, [spec.tensor for spec in signature.outputs], cuts)
