"""Runs both models on one case, and keeps every tensor that they share."""

import math
from collections.abc import Collection, Mapping

from ...core.arrays import Array, Tensors
from ...formats.runner import Step
from ...reporting import Difference
from ..case import Case
from ..matching.layouts import comparable
from ..metric.parts import PartScales
from ..metric.rounding import ROUNDING
from ..metric.tensor_error import is_uniform
from ..models.model import ModelUnderTest
from ..target_errors import error_at, with_layouts


class Trace:
    """The values and errors of all matched tensors on one case, and how they depend on each other."""

    def __init__(
        self,
        source: ModelUnderTest,
        target: ModelUnderTest,
        case: Case,
        tolerance: float,
        parts: Mapping[str, PartScales] | None = None,
    ) -> None:
        """With `parts`, the scales of the compared tensors, every tensor is measured part by part as well."""
        self.source, self.case, self._parts = source, case, parts
        self.tolerance, self.rounding = tolerance, ROUNDING * tolerance
        shared = _in_order(target, source.bindings.keys() - case.inputs.keys())
        self.expected = case.expected | compute_until_failure(source, case.inputs, shared)
        # `actual` lacks the tensors that the target fails to compute.
        self.target, self.actual = with_layouts(
            target, compute_until_failure(target, case.inputs, shared), self.expected
        )
        self.errors = {
            tensor_id: self.error_against(tensor_id, self.expected[tensor_id])
            for tensor_id in shared
            if tensor_id in self.expected
        }
        self._link(list(self.errors))
        if false_pairs := self._false_pairs():
            self._link([tensor_id for tensor_id in self.ids if tensor_id not in false_pairs])

    def error_against(self, tensor_id: str, expected: Array) -> float:
        """Returns the error of the target's tensor against other values than the source's own."""
        return self.error_of(tensor_id, self.actual[tensor_id], expected) if tensor_id in self.actual else math.inf

    def error_of(self, tensor_id: str, actual: Array, expected: Array) -> float:
        """Returns the error of any values for this tensor."""
        error = error_at(self.target, tensor_id, actual, expected)
        return max(error, self.part_error(tensor_id, actual, expected)) if 0 < error <= self.tolerance else error

    def part_error(self, tensor_id: str, actual: Array, expected: Array, noise: Array | None = None) -> float:
        """Returns the worst error of a small part beyond its `noise`, or 0 if parts are not measured."""
        if self._parts is None:
            return 0.0
        if (scales := self._parts.get(tensor_id)) is None:
            scales = PartScales(has_floor=True)
            scales.observe(expected)
        return scales.error(comparable(tensor_id, actual, expected), expected, noise)

    def layers(self) -> list[Difference]:
        """Returns each layer's error, for a report."""
        return [
            Difference(self.source.layer_of(tensor_id), self.errors[tensor_id])
            for tensor_id in self.ids
            if tensor_id in self.actual
        ]

    def source_subgraph(self, tensor_id: str) -> list[Step]:
        """Returns the source's steps from the nearest matched tensors to this one."""
        return self.source.subgraph(tensor_id, self._source_ids)

    def target_subgraph(self, tensor_id: str) -> list[Step]:
        """Returns the target's steps from the nearest matched tensors to this one."""
        return self.target.subgraph(tensor_id, self._target_ids)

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
            if self.errors[tensor_id] > self.tolerance and tensor_id in self.actual and tensor_id not in mattering:
                false_pairs.add(tensor_id)
            elif self.errors[tensor_id] > self.rounding or is_uniform(self.expected[tensor_id]):
                mattering |= self.before[tensor_id]
        return false_pairs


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
    positions = {tensor: position for position, tensor in enumerate(model.graph.writers)}
    present = [tensor_id for tensor_id in model.bindings if tensor_id in ids]
    return sorted(present, key=lambda tensor_id: positions.get(model.bindings[tensor_id].tensor, -1))
