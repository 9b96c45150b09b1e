"""Runs both models on one case, and compares every tensor that they share."""

import math
from collections import Counter
from collections.abc import Collection, Iterator, Mapping

import numpy as np

from ...core.arrays import Array, Tensors
from ...formats.runner import Step
from ...reporting import Difference
from ..case import Case
from ..matching.layouts import best_layout, comparable
from ..matching.pairs import rebound
from ..metric.parts import PartScales, error_below_gaps
from ..metric.rounding import ROUNDING
from ..metric.tensor_error import is_uniform
from ..models.model import ModelUnderTest
from ..models.sweep import TensorStore, sweep
from ..target_errors import error_at
from ..tensor_ids import INNER


class Trace:
    """The values and errors of all matched tensors on one case, and how they depend on each other."""

    def __init__(
        self,
        source: ModelUnderTest,
        target: ModelUnderTest,
        case: Case,
        tolerance: float,
        parts: Mapping[str, PartScales] | None = None,
        *,
        keeps_actual: bool = True,
        keeps_expected: bool = False,
    ) -> None:
        """With `parts`, the scales of the compared tensors, every tensor is measured part by part as well.

        Keeping a large model's values takes as long as computing them, so the source's are kept only on request.
        """
        self.source, self.target, self.case, self._parts = source, target, case, parts
        self.tolerance, self.rounding = tolerance, ROUNDING * tolerance
        self.expected, self.actual = TensorStore(), TensorStore()
        self.zeros: dict[str, Array] = {}
        """The shape and type of each of the source's tensors, as zeros that take no memory."""
        self.errors: dict[str, float] = {}
        self._computed: set[str] = set()
        """The tensors that the target got to before it failed, if it did."""
        self._uniform: set[str] = set()
        bindings = dict(target.bindings)
        for tensor_id, expected, actual in _side_by_side(source, target, case):
            self.errors[tensor_id] = math.inf
            if actual is not None:
                if tensor_id in target.unknown_layouts:
                    _, perm = best_layout(actual, expected, is_inner=tensor_id.startswith(INNER))
                    bindings[tensor_id] = bindings[tensor_id]._replace(perm=perm)
                    actual = bindings[tensor_id].to_source(actual)
                self.errors[tensor_id] = self.error_of(tensor_id, actual, expected)
                self._computed.add(tensor_id)
            if is_uniform(expected):
                self._uniform.add(tensor_id)
            self.zeros[tensor_id] = np.broadcast_to(np.zeros((), expected.dtype), expected.shape)
            if keeps_expected:
                self.expected.add(tensor_id, expected)
            if keeps_actual and actual is not None:
                self.actual.add(tensor_id, actual)
            del expected, actual  # before the next are computed
        self.target = rebound(target, bindings, target.unknown_layouts - self._computed)
        self._link(list(self.errors))
        if false_pairs := self._false_pairs():
            self._link([tensor_id for tensor_id in self.ids if tensor_id not in false_pairs])

    def recompute(self, ids: Collection[str]) -> dict[str, Array]:
        """Returns the source's values of a few tensors, whether they were kept or not."""
        known = {tensor_id: self.case.expected[tensor_id] for tensor_id in ids if tensor_id in self.case.expected}
        return known | self.source.compute(self.case.inputs, [tensor_id for tensor_id in ids if tensor_id not in known])

    def error_against(self, tensor_id: str, expected: Array) -> float:
        """Returns the error of the target's tensor against other values than the source's own."""
        return self.error_of(tensor_id, self.actual[tensor_id], expected) if tensor_id in self.actual else math.inf

    def error_of(self, tensor_id: str, actual: Array, expected: Array) -> float:
        """Returns the error of any values for this tensor."""
        error = error_at(self.target, tensor_id, actual, expected)
        return max(error, self.part_error(tensor_id, actual, expected)) if 0 < error <= self.tolerance else error

    def part_error(self, tensor_id: str, actual: Array, expected: Array, noise: Array | None = None) -> float:
        """Returns the worst error of a small part beyond its `noise`. Values beside a mask always count as one."""
        if self.target.bindings[tensor_id].is_detections:
            return 0.0
        if self._parts is None:
            return error_below_gaps(comparable(tensor_id, actual, expected), expected, noise)
        if (scales := self._parts.get(tensor_id)) is None:
            scales = PartScales(has_floor=True)
            scales.observe(expected)
        return scales.error(comparable(tensor_id, actual, expected), expected, noise)

    def layers(self) -> list[Difference]:
        """Returns each layer's error, for a report."""
        return [
            Difference(self.source.layer_of(tensor_id), self.errors[tensor_id])
            for tensor_id in self.ids
            if tensor_id in self._computed
        ]

    def source_subgraph(self, tensor_id: str) -> list[Step]:
        """Returns the source's steps from the nearest matched tensors to this one."""
        return self.source.subgraph(tensor_id, self._source_ids)

    def target_subgraph(self, tensor_id: str) -> list[Step]:
        """Returns the target's steps from the nearest matched tensors to this one."""
        return self.target.subgraph(tensor_id, self._target_ids)

    def unread(self, tensor_id: str) -> set[str]:
        """Returns the source's names of what only it computes this tensor from, if the target reads nothing else."""
        in_source, in_target = (
            {known[name] for step in steps for name in step.inputs if name in known}
            for known, steps in (
                (self._source_ids, self.source_subgraph(tensor_id)),
                (self._target_ids, self.target_subgraph(tensor_id)),
            )
        )
        return {self.source.bindings[key].tensor for key in in_source - in_target if in_target < in_source}

    def leading_to(self, failing: Collection[str]) -> list[str]:
        """Returns the failing tensors, and those that they are computed from which differ by more than rounding."""
        ends, needed = set(failing), set(failing)
        for tensor_id in reversed(self.ids):
            if tensor_id in needed:
                needed |= self.before[tensor_id]
        return [
            tensor_id
            for tensor_id in self.ids
            if tensor_id in ends or (tensor_id in needed and self.errors[tensor_id] > self.rounding)
        ]

    def _link(self, ids: list[str]) -> None:
        self.ids = ids
        """In the order in which the target computes them."""
        self.before: dict[str, set[str]] = {tensor_id: set() for tensor_id in ids}
        """For each tensor, the nearest before it in either model: a runner may hide the inside of a loop."""
        self._source_ids = self.source.ids_by_tensor([*self.case.inputs, *ids])
        self._target_ids = self.target.ids_by_tensor([*self.case.inputs, *ids])
        earlier: set[str] = set()
        for tensor_id in ids:
            for model, known in ((self.source, self._source_ids), (self.target, self._target_ids)):
                nearest = {known[tensor] for tensor in model.graph.nearest(model.bindings[tensor_id].tensor, known)}
                self.before[tensor_id] |= nearest & earlier
            earlier.add(tensor_id)

    def _false_pairs(self) -> set[str]:
        """Returns the tensors that differ though all computed from them agrees: wrong matches, or of no effect."""
        mattering, false_pairs = set(self.case.expected), set()
        for tensor_id in reversed(self.ids):
            if self.errors[tensor_id] > self.tolerance and tensor_id in self._computed and tensor_id not in mattering:
                false_pairs.add(tensor_id)
            elif self.errors[tensor_id] > self.rounding or tensor_id in self._uniform:
                mattering |= self.before[tensor_id]
        return false_pairs


def _side_by_side(
    source: ModelUnderTest, target: ModelUnderTest, case: Case
) -> Iterator[tuple[str, Array, Array | None]]:
    """Yields each shared tensor's id and its values in both models, in the target's order. The target may lack it."""
    shared = _in_order(target, source.bindings.keys() - case.inputs.keys())
    expected = _Reader(source, case.inputs, [tensor_id for tensor_id in shared if tensor_id not in case.expected])
    actual = _Reader(target, case.inputs, shared)
    for tensor_id in shared:
        value = case.expected[tensor_id] if tensor_id in case.expected else expected.take(tensor_id)
        if value is not None:
            yield tensor_id, value, actual.take(tensor_id)


class _Reader:
    """Runs a model only as far as the tensor that is asked for, and puts aside those that come before their turn."""

    def __init__(self, model: ModelUnderTest, inputs: Tensors, ids: Collection[str]) -> None:
        self._bindings, self._early = model.bindings, TensorStore()
        self._uses = Counter(model.bindings[tensor_id].tensor for tensor_id in ids)
        self._values = sweep(model, inputs, list(self._uses))

    def take(self, tensor_id: str) -> Array | None:
        binding = self._bindings[tensor_id]
        if binding.tensor in self._early:
            return binding.to_source(self._early[binding.tensor])
        for name, value in self._values:
            if name != binding.tensor or self._uses[name] > 1:
                self._early.add(name, value)
            if name == binding.tensor:
                return binding.to_source(value)
        return None


def compute_until_failure(model: ModelUnderTest, inputs: Tensors, ids: Collection[str]) -> dict[str, Array]:
    """Returns as many of the tensors as the model computes before it fails."""
    bindings = {tensor_id: model.bindings[tensor_id] for tensor_id in _in_order(model, set(ids))}
    values = model.fetch_until_failure(inputs, [binding.tensor for binding in bindings.values()])
    return {
        tensor_id: binding.to_source(values[binding.tensor])
        for tensor_id, binding in bindings.items()
        if binding.tensor in values
    }


def _in_order(model: ModelUnderTest, ids: set[str]) -> list[str]:
    """Returns those of the ids that the model has, in the order in which it computes them."""
    present = [tensor_id for tensor_id in model.bindings if tensor_id in ids]
    return sorted(present, key=lambda tensor_id: model.graph.positions.get(model.bindings[tensor_id].tensor, -1))
