"""What a command found. One object feeds the terminal, JSON, JUnit and HTML."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any


@dataclass
class Tensor:
    name: str
    dtype: str | None
    shape: list[int | str] | None
    layout: str | None = None


@dataclass
class OutputError:
    name: str
    error: float
    """The largest difference, as a share of the output's largest value."""


@dataclass
class Verdict:
    passed: bool
    reference: str
    target: str
    tolerance: float
    inputs: list[str]
    outputs: list[OutputError]


@dataclass
class Table:
    title: str
    columns: list[str]
    rows: list[list[Any]]


@dataclass
class Report:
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

    def __bool__(self) -> bool:
        return self.ok

    def __str__(self) -> str:
        from .render.terminal import as_text

        return as_text(self)
