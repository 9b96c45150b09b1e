"""What two models are compared on."""

from typing import NamedTuple

from ..core.arrays import Array, Tensors


class Case(NamedTuple):
    """One set of inputs and the source's results on it, both by tensor id."""

    label: str
    inputs: dict[str, Array]
    expected: dict[str, Array]
    is_real: bool = False
    """False if the inputs were made up."""
    example_labels: tuple[tuple[int, str], ...] = ()
    """The index and the label of each example that is judged on its own scale, if both models keep them apart."""
    is_mismatched: bool = False
    """True if sizes of the inputs disagree. The target may then reject them, but must not give other results."""

    def example(self, index: int, label: str) -> "Case":
        """Returns one example of the batch as a case of its own."""
        return Case(label, example_of(self.inputs, index), example_of(self.expected, index), self.is_real)

    @property
    def is_degenerate(self) -> bool:
        """True if the largest input holds one value throughout: scores then tie, and variances are zero."""
        values = max(self.inputs.values(), key=lambda value: value.size).ravel() if self.inputs else None
        return values is not None and bool((values == values[:1]).all()) and (values.size > 1 or not values.any())


def example_of(tensors: Tensors, index: int) -> dict[str, Array]:
    """Returns one example of each tensor, as a batch of one."""
    return {tensor_id: value[index : index + 1] for tensor_id, value in tensors.items()}
