"""Branches and while loops, from functions that build their parts.

A part is a function of a builder, and may read any value around it. It may be called several times.

    (total, _) = while_loop(
        op,
        lambda op, states: op.Less(states[1], limit),
        lambda op, states: [op.Add(states[0], x), op.Add(states[1], 1)],
        [x, op.constant(0)],
    )
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from enum import Enum, auto
from typing import Any, TypeAlias

import numpy as np
import onnx_ir as ir

from ..core.errors import InputError, UnsupportedError
from ..core.signature import Dim, Dims
from .bodies import LoopBody, common_dims, discard, finished, is_as_open, value_like
from .builder import Builder
from .recurrent_loops import as_recurrent_layers
from .tensor_lists import TensorList, padded_rows, row_count
from .values import Value, constant, dims, dtype, is_constant, is_static, known_dims

State: TypeAlias = Any
"""A value or a TensorList."""
Branch: TypeAlias = Callable[[Builder], Sequence[State]]
Condition: TypeAlias = Callable[[Builder, Sequence[State]], Value]
Step: TypeAlias = Callable[[Builder, Sequence[State]], Sequence[State]]

MOST_UNROLLED_ROUNDS = 128
MOST_UNROLLED_NODES = 20_000


def branch(op: Builder, condition: Value, if_true: Branch, if_false: Branch) -> list[State]:
    """Adds an If. With a constant condition, only the branch that is taken is built."""
    if is_constant(condition):
        return list((if_true if constant(condition) else if_false)(op))
    sides = [(inner := _nested(op), build(inner)) for build in (if_true, if_false)]
    graphs = []
    for (inner, states), (beside, others) in zip(sides, sides[::-1], strict=True):
        shaped = [_shaped_like(op, state, other, beside) for state, other in zip(states, others, strict=True)]
        graphs.append((inner, [_computed_if_empty(inner, _as_tensor(inner, state)) for state in shaped]))
    yes, no = (finished(inner, tensors) for inner, tensors in graphs)
    pairs = zip(yes.outputs, no.outputs, strict=True)
    results = [value_like(a, common_dims(op, known_dims(a), known_dims(b))) for a, b in pairs]
    settings = [ir.AttrGraph("then_branch", yes), ir.AttrGraph("else_branch", no)]
    op.add(ir.Node("", "If", [condition], settings, outputs=results))
    return [_like_state(op, result, state) for result, state in zip(results, states, strict=True)]


def _shaped_like(op: Builder, state: State, other: State, beside: Builder) -> State:
    """A list that one branch leaves blank takes the shape of its elements from the `other` one, built `beside` it."""
    if not (isinstance(state, TensorList) and state.is_blank and state.element_shape is None):
        return state
    sizes = dims(_as_tensor(beside, other))[1:]
    return replace(state, element_shape=_shape_before(op, sizes, LoopBody(beside, {}, {})))


def while_loop(op: Builder, condition: Condition, step: Step, initial: Sequence[State]) -> list[State]:
    """Repeats `step` while `condition` holds, and returns the last states.

    A recurrent cell becomes LSTM, GRU or RNN, and a small fixed number of rounds is unrolled. The rest is a Loop.
    """
    # A tensor inside a loop has many values in the source, so no value here can stand for it.
    origins, op.model.origins = op.model.origins, {}
    try:
        return _simplest_form(op, condition, step, initial)
    finally:
        op.model.origins = origins


def _simplest_form(op: Builder, condition: Condition, step: Step, initial: Sequence[State]) -> list[State]:
    loop = _Loop(op, condition, step, initial)
    try:
        loop.trace()
    except UnsupportedError:  # the body may need its counter to be constant
        discard(loop.body.op)
        if (states := _unrolled(op, condition, step, initial)) is None:
            raise
        return states
    count = loop.body.trip_count(op, loop.test)
    results = None if count is None else as_recurrent_layers(op, loop.body, count, loop.collected)
    if results is not None:
        discard(loop.body.op)
        return loop.final_states(results)
    size = sum(1 for _ in loop.body.op.model.graph.all_nodes()) + 1
    is_short = loop.body.ends_within(loop.test, max(min(MOST_UNROLLED_ROUNDS, MOST_UNROLLED_NODES // size), 1))
    if is_short and (states := _unrolled(op, condition, step, initial)) is not None:
        discard(loop.body.op)
        return states
    return loop.final_states(loop.add_node(count))


def _unrolled(op: Builder, condition: Condition, step: Step, states: Sequence[State]) -> list[State] | None:
    """Returns None unless constants end the loop soon. What it added is then left unread."""
    most = len(op.model.graph) + 2 * MOST_UNROLLED_NODES
    for _ in range(MOST_UNROLLED_ROUNDS + 1):
        if not is_constant(goes_on := condition(op, states)):
            break
        if not constant(goes_on):
            return list(states)
        if len(op.model.graph) > most:
            break
        states = step(op, states)
    return None


class _Role(Enum):
    """How a state gets from one round to the next."""

    CARRIED = auto()
    INVARIANT = auto()
    COLLECTED = auto()
    """A list that gets one element in each round, in order: a scan output."""
    LAST = auto()
    """A list of one element, which each round overwrites. Only that element is carried."""


class _Loop:
    """Builds the body again and again, until the role and the shape of each state hold."""

    def __init__(self, op: Builder, condition: Condition, step: Step, initial: Sequence[State]) -> None:
        self.op, self.condition, self.step, self.initial = op, condition, step, initial
        self.roles = [_Role.COLLECTED] * len(initial)
        self.starts: dict[int, Value] = {}
        self.shapes: dict[int, Dims | None] = {}
        self.joins: dict[Value, Value] = {}
        self.changing: set[int] = set()
        for index in range(len(initial)):
            self._assume_changing(index)

    def trace(self) -> None:
        try:
            self._settle()
        except InputError as error:  # a branch may be meant for the later rounds, in which a state has grown
            discard(self.body.op)
            try:
                self._open_changing_sizes()
                self._settle()
            except (InputError, UnsupportedError):
                raise error from None

    def _open_changing_sizes(self) -> None:
        """Builds the body with all sizes open, and closes again those that it leaves as they are."""
        op = self.op
        self.shapes = {i: tuple(op.model.new_dim() for _ in dims(start)) for i, start in self.starts.items()}
        self._build()
        for index, value in self.inputs.items():
            sizes = zip(dims(self.starts[index]), dims(value), dims(self.body.next[value]), strict=False)
            self.shapes[index] = tuple(first if after in (first, before) else before for first, before, after in sizes)
        discard(self.body.op)

    def _settle(self) -> None:
        while True:
            changed = [index for index, state in enumerate(self._build()) if not self._holds(index, state)]
            if not changed:
                self.outer_sizes = {size for value in self.body.outer_values for size in known_dims(value) or ()}
                return
            discard(self.body.op)

    def _build(self) -> list[State]:
        """Builds the body once. Returns the states as it reads them."""
        inner = _nested(self.op)
        self.body = LoopBody(inner, {}, {})
        inner.input("round", np.int64, ())
        self.running = inner.input("running", bool, ())
        self.inputs = {i: inner.input(str(i), dtype(start), self.shapes[i]) for i, start in self.starts.items()}
        states = [self._entering(index) for index in range(len(self.initial))]
        self.test = _truth(inner, self.condition(inner, states))
        self.results = self.step(inner, states)
        for index, value in self.inputs.items():
            result = self.results[index]
            self.body.initial[value] = self.starts[index]
            self.body.next[value] = (
                result.writes[-1][1] if self.roles[index] is _Role.LAST else _as_tensor(inner, result)
            )
        return states

    @property
    def collected(self) -> list[Value]:
        """The elements that a round gives to the lists."""
        return [self.results[i].writes[0][1] for i, role in enumerate(self.roles) if role is _Role.COLLECTED]

    def add_node(self, count: Value | None) -> list[Value]:
        """Adds the Loop. Returns its last states, and then its scan outputs."""
        op, inner, first, again = self.op, self.body.op, None, self.running
        if count is None:
            first = _truth(op, self.condition(op, self.initial))
            again = _truth(inner, self.condition(inner, self.results))
        rounds = (op.contents(count) or [None])[0] if count is not None else None
        rounds = op.model.new_dim() if rounds is None else rounds
        for element in self.collected:
            if (sizes := dims(element)) and self._varies(sizes[0]) and not any(map(self._varies, sizes[1:])):
                self._join(element)
        results = [
            value_like(value, common_dims(op, known_dims(value), known_dims(start)))
            for value, start in self.body.initial.items()
        ]
        results += [value_like(element, (rounds, *dims(element))) for element in self.collected]
        graph = finished(inner, [again, *self.body.next.values(), *self.collected])
        inputs = [count, first, *(_computed_if_empty(op, start) for start in self.body.initial.values())]
        op.add(ir.Node("", "Loop", inputs, [ir.AttrGraph("body", graph)], outputs=results))
        return results

    def final_states(self, results: Sequence[Value]) -> list[State]:
        """Turns the last states and the scan outputs into what the loop was given."""
        op, states = self.op, list(self.initial)
        for index, value in zip(self.inputs, results, strict=False):
            value = op.Unsqueeze(value, [0]) if self.roles[index] is _Role.LAST else value
            states[index] = _like_state(op, value, states[index])
        lists = [index for index, role in enumerate(self.roles) if role is _Role.COLLECTED]
        last = dict(zip(self.body.initial, results, strict=False))
        for index, element, rows in zip(lists, self.collected, results[len(last) :], strict=True):
            blank = states[index]
            size, count = blank.size, row_count(op, rows)
            if blank.element_shape is not None and not is_static(dims(element)):  # no round may have shown the sizes
                rows = op.Reshape(rows, op.Concat(op.Shape(rows, end=1), blank.element_shape, axis=0), allowzero=1)
            if self.results[index].grows:
                size = count if op.contents(size) == [0] else op.Max(size, count)
            ragged = any(map(self._varies, dims(rows)[1:]))
            states[index] = replace(blank, size=size, stacked=padded_rows(op, rows, size), may_be_ragged=ragged)
            if element in self.joins:
                states[index] = replace(states[index], joined=last[self.joins[element]])
        return states

    def _varies(self, size: Dim) -> bool:
        return isinstance(size, str) and size not in self.outer_sizes

    def _join(self, element: Value) -> None:
        """Also carries the elements joined, which works where stacking does not. What is not read goes later."""
        op, inner, row = self.op, self.body.op, dims(element)[1:]
        self.joins[element] = state = inner.input("joined", dtype(element), (op.model.new_dim(), *row))
        self.body.next[state] = inner.Concat(state, element, axis=0)
        self.body.initial[state] = op.Expand(
            op.constant(0, dtype(element)), op.Concat([0], _shape_before(op, row, self.body), axis=0)
        )

    def _assume_changing(self, index: int) -> None:
        state = self.initial[index]
        if isinstance(state, TensorList) and state.is_blank:
            self.roles[index] = _Role.COLLECTED
        else:
            self._carry(index, _Role.CARRIED, _as_tensor(self.op, state))

    def _carry(self, index: int, role: _Role, start: Value) -> None:
        self.roles[index], self.starts[index], self.shapes[index] = role, start, known_dims(start)

    def _entering(self, index: int) -> State:
        state, role = self.initial[index], self.roles[index]
        if role is _Role.CARRIED:
            return _like_state(self.body.op, self.inputs[index], state)
        return state if role is _Role.INVARIANT else replace(state, reads=[])

    def _holds(self, index: int, state: State) -> bool:
        """True if the body treats a state as it was assumed to. If not, it changes the assumption."""
        role, result = self.roles[index], self.results[index]
        if role is _Role.INVARIANT:
            if result is not state:  # it stayed the same only for the shapes that the other states start with
                self.changing.add(index)
                self._assume_changing(index)
            return result is state
        if result is state and index not in self.changing:
            self.roles[index] = _Role.INVARIANT
            self.starts.pop(index, None)
            return False
        if role is _Role.COLLECTED:
            return self._is_collected(index, state, result)
        old, first = self.shapes[index], known_dims(self.starts[index])
        new = common_dims(self.op, old, known_dims(self.body.next[self.inputs[index]]))
        if is_as_open(old, new, first):
            return True
        self.shapes[index] = new
        return False

    def _is_collected(self, index: int, state: TensorList, result: TensorList) -> bool:
        op = self.op
        only_writes = not state.reads and result.stacked is None and len(result.writes) == 1
        if only_writes and self.body.is_index(result.writes[0][0]):
            return True
        sizes = dims(result.writes[0][1]) if result.writes else dims(result.stack(self.body.op))[1:]
        if only_writes and not result.grows and op.contents(state.size) == [1]:
            start = op.constant(np.zeros([size if isinstance(size, int) else 0 for size in sizes], state.dtype))
            start = start if state.element_shape is None else op.Squeeze(state.stack(op), [0])
            self._carry(index, _Role.LAST, start)
        else:
            shape = _shape_before(op, sizes, self.body)
            self._carry(index, _Role.CARRIED, replace(state, element_shape=shape).stack(op))
        return False


def _shape_before(op: Builder, sizes: Dims, body: LoopBody) -> Value:
    """Returns a shape that occurs in `body`, as measured on what the body reads from around it."""

    def measured(size: Dim) -> Value:
        if isinstance(size, int):
            return op.constant([size])
        holder = next((value for value in body.outer_values if size in (known_dims(value) or ())), None)
        if holder is None:
            raise UnsupportedError("it keeps a list of tensors whose shapes are not known before the loop")
        return op.Gather(op.Shape(holder), [dims(holder).index(size)])

    return op.Concat(np.zeros(0, np.int64), *map(measured, sizes), axis=0)


def _computed_if_empty(op: Builder, value: Value) -> Value:
    """OpenVINO takes a stored tensor of no elements for a scalar, so a node has to make it."""
    if not is_constant(value) or 0 not in dims(value):
        return value
    result, zero = value_like(value, dims(value)), ir.AttrTensor("value", ir.tensor(np.zeros(1, dtype(value))))
    op.add(ir.Node("", "ConstantOfShape", [op.constant(dims(value), np.int64)], [zero], outputs=[result]))
    return result


def _nested(op: Builder) -> Builder:
    inner = Builder(op.model.nested())
    inner.layer = op.layer
    return inner


def _truth(op: Builder, condition: Value) -> Value:
    return op.Reshape(op.cast(condition, bool), [])


def _as_tensor(op: Builder, state: State) -> Value:
    if not isinstance(state, TensorList | Value):
        raise UnsupportedError("a loop or a branch can pass on only real tensors, and lists of them")
    return state.stack(op) if isinstance(state, TensorList) else state


def _like_state(op: Builder, value: Value, state: State) -> State:
    return TensorList.of(op, value, grows=state.grows) if isinstance(state, TensorList) else value
