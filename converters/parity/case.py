"""What two models are compared on."""

from typing import NamedTuple

from ..core.arrays import Array


class Case(NamedTuple):
    """One set of inputs and the source's results on it, both by tensor id."""

    label: str
    inputs: dict[str, Array]
    expected: dict[str, Array]
    is_real: bool = False
    """False if the inputs were made up."""

    @property
    def is_degenerate(self) -> bool:
        """True if the largest input holds one value throughout: scores then tie, and variances are zero."""
        values = max(self.inputs.values(), key=lambda value: value.size).ravel() if self.inputs else None
        return values is not None and bool((values == values[:1]).all()) and (values.size > 1 or not values.any())
