"""A layer of a Darknet net."""

from dataclasses import dataclass, field
from typing import TypeAlias

from .settings import Settings

INPUT = "data"

Shape: TypeAlias = tuple[int, ...]
"""Without the batch: (channels, height, width), (values,) or, for a head, (boxes, 5 + classes)."""


@dataclass
class Layer:
    """A section after `[net]`. Its one result has its name."""

    name: str
    type: str
    inputs: list[str]
    settings: Settings = field(default_factory=dict)
    stored: dict[str, Shape] = field(default_factory=dict)
    """The arrays that it has in the weights file, in their order there."""
    owner: str = ""
    """The layer whose arrays it reads: itself, unless it has a `share_index`."""
    refusal: str | None = None
    """Why it cannot be converted."""

    @property
    def weights(self) -> dict[str, str]:
        """The full name of each of its arrays."""
        return {array: f"{self.owner}/{array}" for array in self.stored}
