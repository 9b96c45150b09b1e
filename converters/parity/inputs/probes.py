"""Watches the inner tensors that tell what a case has reached: thresholds, conditions, and computed indices."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, field

import numpy as np

from ...core.arrays import Array, Tensors
from ...core.outline import Operand, Operation, Outline
from ..models.model import ModelUnderTest
from .uses import COMPARISONS, LIMITS, numbers

_MOST_WATCHED = 16  # of each kind, since all are in memory at once
_USUALLY_REACHED = 8  # the usual distributions pass the limits of activations, such as ReLU6


@dataclass(eq=False)
class Threshold:
    """A constant that a computed tensor is compared with or limited to, and the range that the tensor has had."""

    operation: Operation
    operand: Operand
    value: float
    low: float = np.inf
    high: float = -np.inf

    @property
    def is_crossed(self) -> bool:
        """True if the tensor has been on both sides. Zero counts as a side of itself, for what is never negative."""
        return self.low < self.value < self.high or (self.low == self.value == 0 and self.high > 0)


def thresholds_in(outline: Outline | None) -> Iterator[Threshold]:
    """Yields the comparisons and limits of a model's floating-point values."""
    if outline is None:
        return
    for operation in outline.operations:
        if operation.op in LIMITS or (operation.op in COMPARISONS and operation.op != "Equal"):
            computed = [x for x in operation.inputs if x is not None and not x.is_constant]
            if len(computed) == 1 and computed[0].dtype.kind == "f" and computed[0] not in outline.from_shapes:
                for values in map(numbers, operation.inputs):
                    if values is not None and values.size and abs(top := float(max(values, key=abs))) < 1e30:
                        yield Threshold(operation, computed[0], top)


def computed_lookups(outline: Outline | None) -> Iterator[Operation]:
    """Yields the operations that take a part of a constant, which part being known only at run time."""
    for operation in outline.operations if outline else ():
        if operation.op in ("Gather", "Slice"):
            table, *places = operation.inputs
            if table and table.is_constant and any(x and not x.is_constant for x in places):
                yield operation


@dataclass
class Probes:
    """What one model's watched tensors have shown so far."""

    thresholds: list[Threshold] = field(default_factory=list)
    conditions: dict[Operand, set[bool]] = field(default_factory=dict)
    rows: dict[Operation, set[int]] = field(default_factory=dict)
    """The rows that each Gather has read."""
    sliced: dict[Operation, int] = field(default_factory=dict)
    """The most elements that each Slice has taken."""

    @classmethod
    def of_source(cls, source: ModelUnderTest, other_values: Collection[float] | None) -> "Probes":
        """Returns the probes of a source. `other_values` are the target's thresholds, if its graph is known."""
        probes, outline = cls(), source.outline
        probes.thresholds = [
            threshold
            for threshold in thresholds_in(outline)
            if source.can_fetch(threshold.operand.tensor)
            and (
                threshold.operation.op in COMPARISONS
                or abs(threshold.value) > _USUALLY_REACHED
                or (threshold.value and other_values is not None and threshold.value not in other_values)
            )
        ][-_MOST_WATCHED:]
        choices = [each for each in (outline.operations if outline else ()) if each.op in ("If", "Where")]
        conditions = [each.inputs[0] for each in sorted(choices, key=lambda each: each.op)]
        probes.conditions = {x: set() for x in conditions[:_MOST_WATCHED] if x and source.can_fetch(x.tensor)}
        for lookup in computed_lookups(outline):
            if source.can_fetch(_telling(lookup)):
                if lookup.op == "Gather":
                    probes.rows[lookup] = set()
                else:
                    probes.sliced[lookup] = 0
        return probes

    @classmethod
    def of_target(cls, target: ModelUnderTest, source_values: Collection[float]) -> "Probes":
        """Returns the probes of the thresholds that only the target has."""
        own = (each for each in thresholds_in(target.outline) if each.value and each.value not in source_values)
        return cls([each for each in own if target.can_fetch(each.operand.tensor)][-_MOST_WATCHED:])

    @property
    def tensors(self) -> list[str]:
        """The model's own names of all that is watched."""
        names = [x.tensor for x in (*(each.operand for each in self.thresholds), *self.conditions)]
        return list(filter(None, [*names, *map(_telling, (*self.rows, *self.sliced))]))

    def take_in(self, values: Tensors) -> None:
        """Notes the watched tensors of a case that is compared."""
        for threshold in self.thresholds:
            low, high = value_range(values[str(threshold.operand.tensor)])
            threshold.low, threshold.high = min(threshold.low, low), max(threshold.high, high)
        for condition, seen in self.conditions.items():
            seen.update(map(bool, np.unique(values[str(condition.tensor)])))
        for lookup, rows in self.rows.items():
            rows.update(map(int, np.unique(values[str(_telling(lookup))])))
        for lookup, most in self.sliced.items():
            self.sliced[lookup] = max(most, np.size(values[str(_telling(lookup))]))


def value_range(values: Array) -> tuple[float, float]:
    """Returns the least and the greatest of the finite values."""
    finite = np.asarray(values)[np.isfinite(values)]
    return (float(finite.min()), float(finite.max())) if finite.size else (np.inf, -np.inf)


def _telling(lookup: Operation) -> str | None:
    """Returns the tensor that shows which part was taken."""
    operand = lookup.inputs[1] if lookup.op == "Gather" else lookup.outputs[0]
    return operand.tensor if operand else None
