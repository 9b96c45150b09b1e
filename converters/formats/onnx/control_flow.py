"""If, Loop and Scan: their bodies are lowered like any graph, and read the values around them directly."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
import onnx_ir as ir

from ...core.errors import UnsupportedError
from ...core.signature import Dims
from ...graph import Builder, Ints, Model, Value, dtype
from ...graph.bodies import common_dims, finished, is_as_open, value_like
from ...graph.control_flow import branch
from ...graph.lowering import lower_inside
from ...graph.registry import Registry
from ...graph.values import known_dims
from .nodes import Body

Scope = dict[str, Value]

_SCAN_LISTS = {"scan_input_axes", "scan_input_directions", "scan_output_axes", "scan_output_directions"}


def if_(
    lowerings: Registry, op: Builder, *inputs: Value, then_branch: Body, else_branch: Body, captured: Sequence[str]
) -> Sequence[Value]:
    """Lowers an If. With a constant condition, only the branch that is taken remains."""
    (condition,), scope = _own_and_captured(inputs, captured)

    def build(body: Body, op: Builder) -> Sequence[Value]:
        return lower_inside(op, body.nodes, scope, body.outputs, lowerings, body.constants)

    return branch(op, condition, partial(build, then_branch), partial(build, else_branch))


def loop(lowerings: Registry, op: Builder, *inputs: Value, body: Body, captured: Sequence[str]) -> Sequence[Value]:
    """Lowers a Loop, and infers the shapes of its states from its body."""
    (count, condition, *initial), scope = _own_and_captured(inputs, captured)
    # ONNX Runtime gives the iteration number the rank that the body declares, and tf2onnx relies on that.
    iteration = (1,) if body.inputs and body.inputs[0].dims else ()
    counters = [(np.dtype(np.int64), iteration), (np.dtype(bool), known_dims(condition) if condition else ())]
    graph, states = _with_steady_states(op, body, counters, initial, [], scope, lowerings)
    stacked = [
        value_like(step, _with_axis(known_dims(step), 0, op.model.new_dim()))
        for step in graph.outputs[1 + len(states) :]
    ]
    return _add(op, "Loop", [count, condition, *initial], states + stacked, ir.AttrGraph("body", graph))


def scan(
    lowerings: Registry,
    op: Builder,
    *inputs: Value,
    body: Body,
    captured: Sequence[str],
    num_scan_inputs: int,
    **axes: Ints,
) -> Sequence[Value]:
    """Lowers a Scan, and infers the shapes of its states from its body."""
    own, scope = _own_and_captured(inputs, captured)
    if own[0] is None or axes.keys() - _SCAN_LISTS:
        raise UnsupportedError("only the form of opset 9 and later is supported")
    initial, slices = own[:-num_scan_inputs], []
    for sequence, axis in zip(own[-num_scan_inputs:], axes.get("scan_input_axes", [0] * num_scan_inputs), strict=True):
        sizes = known_dims(sequence)
        slices.append((dtype(sequence), sizes and sizes[:axis] + sizes[axis:][1:]))
    graph, states = _with_steady_states(op, body, [], initial, slices, scope, lowerings)
    steps = graph.outputs[len(states) :]
    places = axes.get("scan_output_axes", [0] * len(steps))
    stacked = [
        value_like(s, _with_axis(known_dims(s), axis, op.model.new_dim()))
        for s, axis in zip(steps, places, strict=True)
    ]
    settings = [ir.AttrInt64("num_scan_inputs", num_scan_inputs), *(ir.AttrInt64s(*item) for item in axes.items())]
    return _add(op, "Scan", own, states + stacked, ir.AttrGraph("body", graph), *settings)


LOWERINGS: dict[str, Callable[..., Sequence[Value]]] = {"If": if_, "Loop": loop, "Scan": scan}


def _own_and_captured(inputs: Sequence[Value], captured: Sequence[str]) -> tuple[Sequence[Value], Scope]:
    own = len(inputs) - len(captured)
    return inputs[:own], dict(zip(captured, inputs[own:], strict=True))


def _with_steady_states(
    op: Builder,
    body: Body,
    before: list[Any],
    initial: Sequence[Value],
    after: list[Any],
    scope: Scope,
    lowerings: Registry,
) -> tuple[ir.Graph, list[Value]]:
    """Declared shapes are often wrong. States start with their first shapes, opened until the body keeps them."""
    shapes = [known_dims(value) for value in initial]
    while True:
        types = [*before, *zip(map(dtype, initial), shapes, strict=True), *after]
        lowered = _lowered(op, body, types, scope, lowerings)
        results = lowered.graph.outputs[1:] if before else lowered.graph.outputs
        opened = [common_dims(op, old, known_dims(new)) for old, new in zip(shapes, results, strict=False)]
        if all(map(is_as_open, shapes, opened, map(known_dims, initial))):
            return lowered.graph, [value_like(value, shape) for value, shape in zip(initial, opened, strict=True)]
        lowered.graph.outputs.clear()
        lowered.remove_unread()
        shapes = opened


def _lowered(op: Builder, body: Body, types: Sequence[Any], scope: Scope, lowerings: Registry) -> Model:
    inner = Builder(op.model.nested())
    own = {spec.name: inner.input(spec.name, *value_type) for spec, value_type in zip(body.inputs, types, strict=True)}
    results = lower_inside(inner, body.nodes, scope | own, body.outputs, lowerings, body.constants)
    finished(inner, results)
    return inner.model


def _with_axis(sizes: Dims | None, axis: int, size: str) -> Dims | None:
    if sizes is None:
        return None
    axis %= len(sizes) + 1
    return (*sizes[:axis], size, *sizes[axis:])


def _add(op: Builder, op_type: str, inputs: Sequence[Value], results: list[Value], *settings: ir.Attr) -> list[Value]:
    op.add(ir.Node("", op_type, inputs, settings, outputs=results))
    return results
