"""A TensorFlow model as one flat list of nodes, and ways to look around in it."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from ...core.arrays import LazyArray
from ...core.signature import TensorSpec
from ...graph.source import SourceNode
from .schema import KINDS

_CARRY_CONSTANTS = KINDS["identities"] | KINDS["switches"] | {"Enter"}


def tensor_name(node: str, index: int) -> str:
    """Returns the name of one of a node's results."""
    return f"{node}:{index}" if index else node


def split_name(tensor: str) -> tuple[str, int]:
    """Returns the node of a tensor, and which of its results it is."""
    node, colon, index = tensor.rpartition(":")
    return (node, int(index)) if colon and index.isdecimal() else (tensor, 0)


class FunctionNode(SourceNode):
    """A node from the body of an inlined function."""

    __slots__ = ()


@dataclass
class SignatureDef:
    """The inputs and outputs that a model declares, by their keys."""

    inputs: dict[str, TensorSpec] = field(default_factory=dict)
    outputs: dict[str, str] = field(default_factory=dict)
    aliases: dict[str, str] = field(default_factory=dict)
    """Further names that the user may call tensors by."""


@dataclass
class Graph:
    """A variable is a node of op `Variable`, whose `value` is None if no checkpoint holds it.

    A name with a `#` belongs to a node that modelport added.
    """

    nodes: Sequence[SourceNode]
    signature_def: SignatureDef = field(default_factory=SignatureDef)

    @cached_property
    def writers(self) -> dict[str, SourceNode]:
        return {tensor: node for node in self.nodes for tensor in node.outputs}

    @cached_property
    def readers(self) -> dict[str, list[SourceNode]]:
        found: dict[str, list[SourceNode]] = {}
        for node in self.nodes:
            for tensor in node.inputs:
                found.setdefault(tensor, []).append(node)
        return found

    def writer(self, tensor: str, *ops: str) -> SourceNode | None:
        """The node that computes `tensor`, if it is one of `ops`."""
        node = self.writers.get(tensor)
        return node if node is not None and node.op in ops else None

    def copies(self, tensor: str, through: Collection[str] = KINDS["identities"]) -> Iterator[str]:
        """`tensor`, the tensor that it is a copy of, and so on."""
        seen = set()
        while tensor not in seen:
            seen.add(tensor)
            yield tensor
            if (node := self.writers.get(tensor)) is not None and node.op in through and node.inputs:
                tensor = node.inputs[0]

    def origin(self, tensor: str, through: Collection[str] = KINDS["identities"]) -> str:
        *_, first = self.copies(tensor, through)
        return first

    def stored(self, tensor: str) -> LazyArray | None:
        """The constant or variable that `tensor` is a copy of."""
        node = self.writer(self.origin(tensor, _CARRY_CONSTANTS), "Const", "Variable")
        return value if node is not None and isinstance(value := node.attributes.get("value"), LazyArray) else None

    def before(self, tensors: Iterable[str], fed: Collection[str] = ()) -> list[SourceNode]:
        """Returns the nodes that compute `tensors` from `fed`, in the source's order. They may hold a loop."""
        found: set[SourceNode] = set()
        pending = list(tensors)
        while pending:
            tensor = pending.pop()
            if (node := self.writers.get(tensor)) is not None and node not in found and tensor not in fed:
                found.add(node)
                pending += node.inputs
                pending += node.guards
        return [node for node in self.nodes if node in found]

    def after(self, tensors: Iterable[str], stop_at: Collection[str] = ()) -> set[str]:
        """`tensors`, and all that is computed from them without passing an op in `stop_at`."""
        found = set(tensors)
        pending, seen = list(found), set()
        while pending:
            for node in self.readers.get(pending.pop(), ()):
                if node not in seen and node.op not in stop_at:
                    seen.add(node)
                    found.update(node.outputs)
                    pending += node.outputs
        return found

    def without_guards(self) -> "Graph":
        """Returns the graph with its data edges alone."""
        return Graph([SourceNode(node.name, node.op, node.inputs, node.outputs) for node in self.nodes])

    def inside_branches(self) -> set[str]:
        """Returns the tensors that follow from a Switch, up to the next Merge or Exit."""
        switched = [tensor for node in self.nodes if node.op in KINDS["switches"] for tensor in node.outputs]
        return self.after(switched, ("Merge", "RefMerge", "Exit", "RefExit"))
