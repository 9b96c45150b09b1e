"""How much of a model a comparison exercised."""

from dataclasses import dataclass, field


@dataclass
class Coverage:
    """What the inputs reached. It is taken from the source's graph."""

    weights: int | None = None
    """The number of weights, or None if the source's graph could not be read."""
    covered: int = 0
    """How many of them could have influenced the compared results."""
    gaps: list[str] = field(default_factory=list)
    """What no input reached: rows of a table, a branch, one side of a threshold."""
    single_batch: list[str] = field(default_factory=list)
    """The inputs whose first size is open, though the source runs only if it is 1."""
