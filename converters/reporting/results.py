"""What a command found. One object feeds the terminal, JSON, JUnit and HTML."""

from __future__ import annotations

import math
from dataclasses import dataclass, field
from typing import Any

from .coverage import Coverage


@dataclass
class Tensor:
    """An input or an output. A size of -1 is dynamic."""

    name: str
    dtype: str | None
    shape: list[int | str] | None
    layout: str | None = None


@dataclass
class Difference:
    """The error of one tensor."""

    name: str
    error: float
    """The largest that was measured, as a share of its scale. Infinite where no tolerance would do."""
    beyond_rounding: float | None = None
    """What is left of it, where rounding was shown to explain the rest. This is then held to the tolerance."""
    inputs: str | None = None
    """The inputs that gave `error`."""

    @property
    def judged(self) -> float:
        return self.error if self.beyond_rounding is None else self.beyond_rounding

    def __str__(self) -> str:
        measured = f"error {self.error:.1e}" if math.isfinite(self.error) else "values differ"
        return measured if self.beyond_rounding is None else f"{measured}, {self.judged:.1e} beyond rounding"


@dataclass
class Layer:
    """A layer or node, with its op type."""

    name: str
    op: str

    def __str__(self) -> str:
        return f"{self.name} ({self.op})"


@dataclass
class Fault:
    """The first place at which the two models part."""

    inputs: str
    """The inputs that show it."""
    tensor: str
    """The source's name for the first tensor that differs."""
    source: Layer
    target: Layer
    source_span: list[Layer]
    """All that lies between the tensors that agree and this one, such as a convolution and its batch norm."""
    target_span: list[Layer]
    error: float
    """When both spans are run alone, on the same values."""
    is_drift: bool = False
    """No layer is out of tolerance on its own, and this is the worst of those whose errors add up."""
    cause: str | None = None
    picture: list[list[float]] = field(default_factory=list)
    """Where the tensor differs: the largest error of each cell, over examples and channels."""


@dataclass
class Verdict:
    """The result of comparing two models."""

    passed: bool
    reference: str
    target: str
    tolerance: float
    inputs: list[str]
    outputs: list[Difference]
    inner: list[Difference] = field(default_factory=list)
    """Tensors before a softmax, a threshold or the like, whose errors an output could hide."""
    passing_tolerance: float | None = None
    """After a failure, a tolerance at which these results would have passed, if there is one."""
    failure: str | None = None
    """What is wrong, where it is not a matter of numbers."""
    fault: Fault | None = None
    layers: list[Difference] = field(default_factory=list)
    """The error after each layer that the two models have in common, in order. Measured only if something asks."""
    notes: list[str] = field(default_factory=list)
    coverage: Coverage | None = None


@dataclass
class Table:
    """A titled table of a report."""

    title: str
    columns: list[str]
    rows: list[list[Any]]


@dataclass
class Results:
    """The fields of a `Report`."""

    command: str
    source: list[str]
    format: str
    written: list[str] = field(default_factory=list)
    inputs: list[Tensor] = field(default_factory=list)
    outputs: list[Tensor] = field(default_factory=list)
    rewrites: dict[str, int] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    facts: dict[str, Any] = field(default_factory=dict)
    """Single values that only some commands have, such as the engine or a rate."""
    tables: list[Table] = field(default_factory=list)
    parity: Verdict | None = None
    exit_code: int = 0

    @property
    def ok(self) -> bool:
        return self.exit_code == 0
