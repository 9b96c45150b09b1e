"""Runs a graph with probes attached, to learn what passes through it."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np

from ..core.arrays import Tensors
from ..formats.onnx.session import open_session, run_session
from ..graph import Builder, Model, Value
from ..graph.naming import Names


class Range(NamedTuple):
    """The lowest and highest value of a tensor. Both are NaN if it ever held anything but finite numbers."""

    low: float
    high: float
    least_peak: float
    """The largest magnitude in the batch where that was smallest. Batches of zeros do not count."""

    @property
    def peak(self) -> float:
        return max(-self.low, self.high)


@contextmanager
def restored(model: Model) -> Iterator[Builder]:
    """Yields a builder, and afterwards undoes its additions and any rewiring of the graph."""
    graph = model.graph
    wiring, inputs, outputs = {node: node.inputs for node in graph}, len(graph.inputs), len(graph.outputs)
    try:
        yield Builder(model)
    finally:
        for node, values in wiring.items():
            for index, value in enumerate(values):
                node.replace_input_with(index, value)
        while len(graph.outputs) > outputs:
            graph.outputs.pop()
        model.remove_unread([node for node in graph if node not in wiring])
        while len(graph.inputs) > inputs:
            graph.inputs.pop()


def interpose(op: Builder, x: Value, make: Callable[[Builder], Value]) -> None:
    """Makes the readers of `x` read what `make` adds. Outputs and the bodies of loops keep `x`."""
    readers = [use for use in x.uses() if use.node.graph is op.model.graph and use.node.op_type != "Identity"]
    if (node := x.producer()) is None:
        op.continue_before(op.model.graph[0])
    else:
        op.continue_after(node)
    made = make(op)
    for reader, index in readers:
        reader.replace_input_with(index, made)


def unused_name(model: Model) -> str:
    """Returns a name that no input or output has."""
    return Names([*model.inputs, *model.outputs]).unique("probe")


def measure_ranges(model: Model, tensors: Sequence[Value], batches: Iterable[Tensors]) -> dict[Value, Range]:
    """Returns the range of each tensor over the batches.

    Each tensor is reduced inside the graph, so memory holds no more than one plain run needs.
    """
    if not tensors:
        return {}
    with restored(model) as op:
        op.output(unused_name(model), op.Concat(*(_extremes(op, tensor) for tensor in tensors), axis=0))
        session = open_session(model)
    low, high, least = np.zeros(len(tensors)), np.zeros(len(tensors)), np.full(len(tensors), np.inf)
    for feeds in batches:
        lowest, highest, blemish = run_session(session, feeds)[-1].reshape(-1, 3).T
        peak = np.maximum(-lowest, highest)
        low, high = np.minimum(low, lowest) + blemish, np.maximum(high, highest) + blemish
        least = np.where(peak > 0, np.minimum(least, peak), least)
    return dict(zip(tensors, map(Range, low.tolist(), high.tolist(), least.tolist()), strict=True))


def _extremes(op: Builder, x: Value) -> Value:
    """[min, max, 0], where the zero is NaN unless all is finite: min and max may overlook a NaN."""
    flat = op.Reshape(x, [-1])
    return op.Concat(op.ReduceMin(flat), op.ReduceMax(flat), op.ReduceSum(op.Mul(flat, 0.0)), axis=0)
