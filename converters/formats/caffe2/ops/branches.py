"""If, whose nets work on the blobs of the net around it."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import onnx_ir as ir

from ....core.errors import UnsupportedError
from ....graph import Builder, Value, constant, dims, dtype, is_constant, rank
from ....graph.blobs import Blobs
from ....graph.bodies import common_dims, finished, value_like
from ....graph.lowering import lower_inside
from ....graph.source import SourceNode
from ....graph.values import is_static
from ..normalize_args import normalized
from .registry import lowers


def without_scratch(nodes: Sequence[SourceNode], results: Collection[str]) -> list[SourceNode]:
    """Returns the nodes, where an If gives only those of its blobs that something goes on to read."""
    read = {*results, *(name for node in nodes for name in node.inputs)}

    def trimmed(node: SourceNode) -> SourceNode:
        kept = {name: blob for name, blob in zip(node.outputs, node.attributes["writes"], strict=True) if name in read}
        return replace(node, outputs=list(kept), attributes={**node.attributes, "writes": list(kept.values())})

    return [trimmed(node) if node.op == "If" else node for node in nodes]


@lowers("Size")
def size(op: Builder, x: Value) -> Value:
    return op.Size(x)


@lowers("IsEmpty")
def is_empty(op: Builder, x: Value) -> Value:
    return op.constant(0 in dims(x)) if is_static(dims(x)) else op.Equal(op.Size(x), 0)


@lowers("If")
def if_(op: Builder, *inputs: Value, reads: Any, writes: Any, then_net: Any, else_net: Any = ()) -> list[Value | None]:
    """A blob that the chosen net does not write keeps its value. If it has none, it is empty: its first size is 0."""
    condition, scope = inputs[0], dict(zip(reads, inputs, strict=True))
    if is_constant(condition):
        return _lowered(op, then_net if constant(condition).all() else else_net, scope, writes)
    builders = Builder(op.model.nested()), Builder(op.model.nested())
    branches = [_lowered(inner, net, scope, writes) for inner, net in zip(builders, (then_net, else_net), strict=True)]
    pairs = []
    for blob, *found in zip(writes, *branches, strict=True):
        if (like := found[0] or found[1]) is None or (None in found and not rank(like)):
            raise UnsupportedError(f"one of its nets leaves {blob!r} without a value")
        empty = np.zeros([dim if isinstance(dim, int) and axis else 0 for axis, dim in enumerate(dims(like))])
        yes, no = [value or op.constant(empty, dtype(like)) for value in found]
        if rank(yes) != rank(no) or dtype(yes) != dtype(no):
            raise UnsupportedError(f"its nets give {blob!r} different types or numbers of axes")
        pairs.append((yes, no))
    results: list[Any] = [value_like(yes, common_dims(op, dims(yes), dims(no))) for yes, no in pairs]
    sides = zip(("then_branch", "else_branch"), builders, zip(*pairs, strict=True), strict=True)
    graphs = [ir.AttrGraph(name, finished(inner, values)) for name, inner, values in sides]
    op.add(ir.Node("", "If", [condition], graphs, outputs=results))
    return results


def _lowered(
    op: Builder, net: Sequence[SourceNode], scope: Mapping[str, Value], writes: Sequence[str]
) -> list[Value | None]:
    """Returns the value of each blob of `writes` after the net has run, or None for one that has none."""
    blobs = Blobs.of([normalized(node) for node in net])
    computed = {name for node in blobs.nodes for name in node.outputs}
    inputs = {blobs.first(blob): value for blob, value in scope.items() if blob in blobs.versions}
    inputs = {name: value for name, value in inputs.items() if name not in computed}
    written = [blob for blob in writes if blob in computed]  # a blob's last value has its name
    values = lower_inside(op, without_scratch(blobs.nodes, written), inputs, written, lowers, {})
    after = {**scope, **dict(zip(written, values, strict=True))}
    return [after.get(blob) for blob in writes]
