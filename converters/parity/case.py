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
    example_labels: tuple[str, ...] = ()
    """One for each example of a batch whose examples the source keeps apart. Each is then judged on its own scale."""

    def examples(self) -> list["Case"]:
        """Returns a case for each of the `example_labels`."""
        return [
            Case(label, example_of(self.inputs, index), example_of(self.expected, index), self.is_real)
            for index, label in enumerate(self.example_labels)
        ]

    @property
    def is_degenerate(self) -> bool:
        """True if the largest input holds one value throughout: scores then tie, and variances are zero."""
        values = max(self.inputs.values(), key=lambda value: value.size).ravel() if self.inputs else None
        return values is not None and bool((values == values[:1]).all()) and (values.size > 1 or not values.any())


def example_of(tensors: Tensors, index: int) -> dict[str, Array]:
    """Returns one example of each tensor, as a batch of one."""
    return {tensor_id: value[index : index + 1] for tensor_id, value in tensors.items()}
