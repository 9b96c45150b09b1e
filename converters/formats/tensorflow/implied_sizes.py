"""Sizes that a placeholder leaves open, although the graph runs with only one, as when a state has a fixed batch."""

from collections.abc import Collection, Iterator
from dataclasses import replace

import onnx_ir as ir

from ...core.signature import Dim, Signature
from ...graph import Model, attributes, operands, producer
from ...graph.model import subgraphs
from ...graph.values import Node, known_dims

_INITIAL_STATE = 5


def with_implied_sizes(signature: Signature, model: Model, given: Collection[str]) -> Signature:
    """Returns the signature with the sizes that `model` demands. The tensors in `given` keep their shapes."""
    pairs = [pair for node in _certain_nodes(model.graph) for pair in _equal_sizes(node)]
    sizes: dict[Dim, Dim] = {a: b for pair in pairs for a, b in (pair, pair[::-1]) if isinstance(b, int) and b > 0}
    inputs = [
        spec
        if spec.dims is None or spec.tensor in given
        else replace(spec, dims=tuple(size if isinstance(size, int) else sizes.get(size, size) for size in spec.dims))
        for spec in signature.inputs
    ]
    return replace(signature, inputs=inputs)


def _certain_nodes(graph: ir.Graph) -> Iterator[Node]:
    """Yields the nodes outside branches, which may be there for other sizes."""
    for node in graph:
        yield node
        if node.op_type == "Loop":
            yield from _certain_nodes(subgraphs(node)[0])


def _equal_sizes(node: Node) -> Iterator[tuple[Dim, Dim]]:
    if node.op_type not in ("Concat", "MatMul", "LSTM", "GRU", "RNN"):
        return
    first, *others = (() if value is None else known_dims(value) or () for value in node.inputs)
    if node.op_type == "Concat":
        for other in others if first else ():
            pairs = enumerate(zip(first, other, strict=False))
            yield from (pair for axis, pair in pairs if axis != attributes(node)["axis"] % len(first))
    elif node.op_type == "MatMul":
        if first and len(others[0]) > 1 and isinstance(rows := others[0][-2], int):
            yield from _widths(node, first[-1], rows)
    elif first and len(others) >= _INITIAL_STATE and (state := others[_INITIAL_STATE - 1]):
        yield first[1], state[1]


def _widths(product: Node, width: Dim, rows: int) -> Iterator[tuple[Dim, Dim]]:
    """A recurrent cell joins its input and its state before the product."""
    yield width, rows
    if (joined := producer(operands(product)[0], "Concat")) is not None:
        shapes = [known_dims(part) or () for part in operands(joined)]
        if all(shapes) and attributes(joined)["axis"] in (-1, len(shapes[0]) - 1):
            unknown = [shape[-1] for shape in shapes if not isinstance(shape[-1], int)]
            if len(unknown) == 1:
                yield unknown[0], rows - sum(size for *_, size in shapes if isinstance(size, int))
