"""What an operator takes each of its inputs for."""

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from ...core.tables import table
from ...graph.source import SourceNode

_INPUTS, _BINARY = table("caffe2")["inputs"], table("caffe2")["binary"]
_FED = ("data", "index", "lengths", "flag")


class Operand(NamedTuple):
    """One input of an operator."""

    node: SourceNode
    position: int

    @property
    def purpose(self) -> str:
        """One of the words of `[inputs]` in mappings/caffe2.toml."""
        if self.node.op in _BINARY and self.position == 1 and self.node.attributes.get("broadcast"):
            return "weight"
        if self.node.attributes.get("input_as_shape"):
            return "shape"
        purposes = _INPUTS.get(self.node.op, ())
        return str(purposes[self.position]) if self.position < len(purposes) else "data"

    @property
    def is_parameter(self) -> bool:
        """True if the model's files, and not its user, are expected to give the value."""
        return self.purpose not in _FED

    @property
    def role(self) -> str | None:
        return None if self.purpose in (*_FED, "shape", "weight") else self.purpose


Uses = Mapping[str, Sequence[Operand]]


def uses_in(nodes: Iterable[SourceNode]) -> Uses:
    """Returns the operands that read each tensor."""
    uses: dict[str, list[Operand]] = {}
    for node in nodes:
        for position, name in enumerate(node.inputs):
            uses.setdefault(name, []).append(Operand(node, position))
    return uses


def has_weights(node: SourceNode) -> bool:
    """True if the operator's type takes a weight."""
    return any(purpose not in (*_FED, "shape") for purpose in _INPUTS.get(node.op, ()))
