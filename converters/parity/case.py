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
