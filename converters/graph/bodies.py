"""The subgraphs of Loop, Scan and If: their shapes, and what can be told of a loop from its body."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, reduce

import numpy as np
import onnx_ir as ir

from ..core.signature import Dims
from .builder import Builder
from .model import nested_nodes, subgraphs
from .neutral_operands import unchanged_operand
from .tensor_lists import same_number
from .values import (
    Node,
    Value,
    attributes,
    constant,
    dtype,
    element_type,
    ints,
    is_constant,
    known_dims,
    new_value,
    operands,
    producer,
)


def common_dims(op: Builder, a: Dims | None, b: Dims | None) -> Dims | None:
    """Returns a shape that covers both, with a new name for each size in which they differ."""
    if a is None or b is None or len(a) != len(b):
        return None
    return tuple(left if left == right else op.model.new_dim() for left, right in zip(a, b, strict=True))


def is_as_open(old: Dims | None, new: Dims | None, first: Dims | None) -> bool:
    """True if every size of a state that the body changes, from `old` to `new`, was opened since `first`."""
    if old is None or new is None or first is None:
        return old is None
    return all(before == after or before != start for before, after, start in zip(old, new, first, strict=True))


def value_like(value: Value, sizes: Dims | None) -> Value:
    """Returns a new value of the same type, for a result of a node with subgraphs."""
    return new_value(element_type(dtype(value)), sizes)


def finished(op: Builder, results: Sequence[Value]) -> ir.Graph:
    """Gives a subgraph its outputs, and returns it without what they do not need."""
    for index, value in enumerate(results):
        op.output(str(index), value)
    op.model.remove_unread()
    return op.model.graph


def discard(op: Builder) -> None:
    """Empties a subgraph, so that it no longer counts as a reader of the values around it."""
    op.model.graph.outputs.clear()
    op.model.remove_unread()


def _replayed(op: Builder, nodes: Sequence[Node], given: dict[Value, Value]) -> dict[Value, Value]:
    """Applies `nodes` again, with `given` in the place of some values. Returns what stands for each value."""
    copies = dict(given)
    for node in nodes:
        inputs = [copies.get(each, each) for each in operands(node)]
        results = op.several(node.op_type, len(node.outputs), *inputs, **attributes(node))
        copies.update(zip(node.outputs, results, strict=True))
    return copies


@dataclass
class LoopBody:
    """One round of a loop. Each state is an input of the subgraph that `op` builds."""

    op: Builder
    initial: dict[Value, Value]
    next: dict[Value, Value]

    @cached_property
    def _varying(self) -> set[Value]:
        found = set(self.op.model.graph.inputs)
        for node in self.op.model.graph:
            if subgraphs(node) or not found.isdisjoint(node.inputs):
                found.update(node.outputs)
        return found

    @cached_property
    def outer_values(self) -> list[Value]:
        """The initial states, and what the body reads from around it."""
        nodes = [each for node in self.op.model.graph for each in (node, *nested_nodes(node))]
        graphs = {self.op.model.graph, *(node.graph for node in nodes)}
        read = [value for node in nodes for value in node.inputs if value is not None and value.graph not in graphs]
        return [*self.initial.values(), *read]

    def skip_neutral_nodes(self) -> dict[Value, Value]:
        """Has the body read past the nodes that change nothing. Returns what stands for each of their results."""
        skipped: dict[Value, Value] = {}
        for node in self.op.model.graph:
            if (operand := unchanged_operand(node)) is not None:
                skipped[node.outputs[0]] = operand
                node.outputs[0].replace_all_uses_with(operand)
        self.next = {state: skipped.get(value, value) for state, value in self.next.items()}
        return skipped

    def is_invariant(self, value: Value) -> bool:
        """True if `value` is the same in every round."""
        return value not in self._varying

    def hoisted(self, op: Builder, value: Value) -> Value:
        """Computes an invariant value outside the loop."""
        return _replayed(op, self._nodes_before([value]), {}).get(value, value)

    def ends_within(self, condition: Value, most: int) -> bool:
        """True if constants alone end the loop, after at least one round and at most `most`."""
        states: set[Value] = set()
        while True:
            results = [condition, *(self.next[state] for state in states)]
            nodes = self._nodes_before(results)
            read = self.next.keys() & {*results, *(value for node in nodes for value in node.inputs)}
            if read == states:
                break
            states = read
        if any(map(subgraphs, nodes)):
            return False
        scratch, testing = Builder(self.op.model.nested()), self._nodes_before([condition])
        values, rounds = {state: self.initial[state] for state in states}, 0
        while is_constant(goes_on := _replayed(scratch, testing, values).get(condition, condition)):
            if not constant(goes_on) or rounds == most:
                break
            copies, rounds = _replayed(scratch, nodes, values), rounds + 1
            values = {state: copies.get(self.next[state], self.next[state]) for state in states}
        discard(scratch)
        return rounds > 0 and is_constant(goes_on) and not constant(goes_on)

    def _nodes_before(self, values: Sequence[Value]) -> list[Node]:
        needed, nodes = set(values), []
        for node in reversed(self.op.model.graph):
            if not needed.isdisjoint(node.outputs):
                needed.update(operands(node))
                nodes.append(node)
        return nodes[::-1]

    def is_counter(self, value: Value) -> bool:
        """True for an integer state that goes up by one in each round."""
        if value not in self.next or known_dims(value) != () or dtype(value) not in (np.int32, np.int64):
            return False
        step = producer(self.next[value], "Add")
        others = [each for each in operands(step) if each is not value] if step else []
        return len(others) == 1 and is_constant(others[0]) and ints(others[0]) == (1,)

    def is_index(self, value: Value) -> bool:
        """True for the number of the round, counted from zero."""
        return self.is_counter(value) and is_constant(start := self.initial[value]) and ints(start) == (0,)

    def trip_count(self, op: Builder, condition: Value) -> Value | None:
        """Returns the number of rounds as an int64 scalar, if `condition` only holds counters below limits."""
        if (bounds := self._bounds(condition)) is None:
            return None
        counts: list[Value] = []
        for counter, limit in bounds:
            count = op.cast(self.hoisted(op, limit), np.int64)
            if not self.is_index(counter):
                count = op.Sub(count, op.cast(self.initial[counter], np.int64))
            if not any(same_number(op, count, other) for other in counts):
                counts.append(count)
        count = reduce(op.Min, counts)
        return count if isinstance((op.contents(count) or [None])[0], str) else op.Max(count, 0)

    def _bounds(self, condition: Value) -> list[tuple[Value, Value]] | None:
        if both := producer(condition, "And"):
            first, second = map(self._bounds, operands(both))
            return first + second if first and second else None
        if less := producer(condition, "Less"):
            counter, limit = operands(less)
            if self.is_counter(counter) and self.is_invariant(limit) and known_dims(limit) == ():
                return [(counter, limit)]
        return None
