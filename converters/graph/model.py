"""A neutral graph, with what is known of where it came from."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from itertools import count

import onnx_ir as ir

from ..core.arrays import Array
from ..core.outline import Boundary
from ..core.signature import Origin, Signature
from .inference import OPSET
from .values import Node, Value


@dataclass(eq=False)
class Model:
    """A neutral graph, with its source's signature and what the report should say of it.

    Constants are values with no producer; they become initializers only when written.

    Each output is the result of an Identity, and no other Identity exists. So a pass can replace any value, and sees an
    output as one more reader. A node is named after its source layer; writers make names unique.
    """

    graph: ir.Graph = field(default_factory=lambda: ir.Graph((), (), nodes=(), opset_imports={"": OPSET}, name="main"))
    signature: Signature = field(default_factory=lambda: Signature([], []))
    origins: dict[Value, Origin] = field(default_factory=dict)
    sizes: dict[Value, Array] = field(default_factory=dict)
    """What `graph.sizes` knows of the results of shape arithmetic."""
    declared_sizes: dict[str, int] = field(default_factory=dict)
    """What the source declares for a size that its reader opened, such as a batch. A fixed-shape target takes it."""
    boundaries: list[Boundary] = field(default_factory=list)
    """Input shapes at which the source may take a branch that the graph lacks. Parity tries them."""
    usual_layout: str | None = None
    """What a rank-4 input or output is unless the ops beside it say otherwise. None if the format has no NHWC."""
    channels_first: frozenset[str] = frozenset()
    """Inputs and outputs that are NHWC in the source, and were made NCHW."""
    missing_weights: list[str] = field(default_factory=list)
    """Layers whose weights are placeholders because no weights file was given. Such a model can only be inspected."""
    notes: list[str] = field(default_factory=list)
    """What the user should know of how the source was read."""
    preprocessing_notes: list[str] = field(default_factory=list)
    """Notes on preprocessing that the source leaves out, for a user who bakes in none."""
    unverified_notes: list[str] = field(default_factory=list)
    """Notes for a user who skips parity."""
    facts: dict[str, object] = field(default_factory=dict)
    """Named values for the report, such as the engine that read the source."""
    rewrites: Counter[str] = field(default_factory=Counter)
    _dim_numbers: count[int] = field(default_factory=count)

    @property
    def inputs(self) -> dict[str, Value]:
        return {str(value.name): value for value in self.graph.inputs}

    @property
    def outputs(self) -> dict[str, Value]:
        return {str(value.name): value for value in self.graph.outputs}

    def op_counts(self) -> Counter[str]:
        """Counts the nodes by type, without the Identity of each output."""
        return Counter(node.op_type for node in self.graph if node.op_type != "Identity")

    def new_dim(self) -> str:
        """Returns a new name for a size that is not known."""
        return f"?{next(self._dim_numbers)}"

    def nested(self) -> Model:
        """Returns an empty body for a loop or a branch, which may read this graph's values."""
        return Model(
            sizes=self.sizes,
            missing_weights=self.missing_weights,
            rewrites=self.rewrites,
            _dim_numbers=self._dim_numbers,
        )

    def bodies(self) -> list[Model]:
        """Returns the bodies of this graph's loops and branches, each as a model that a pass can work on."""
        return [replace(self.nested(), graph=graph) for node in self.graph for graph in subgraphs(node)]

    def replace(self, old: Value, new: Value) -> None:
        """Makes every reader of `old` read `new`, and removes the nodes that this leaves unread."""
        old.replace_all_uses_with(new)
        if old in self.origins:
            self.origins.setdefault(new, self.origins[old])
        if (node := old.producer()) is not None:
            self.remove_unread([node])

    def remove_unread(self, candidates: Iterable[Node] | None = None) -> None:
        """Removes the nodes whose results nothing reads, starting from `candidates` or from all."""
        pending = list(self.graph if candidates is None else candidates)
        while pending:
            node = pending.pop()
            if node.graph is not self.graph or any(value.uses() or value.is_graph_output() for value in node.outputs):
                continue
            self.graph.remove(node)
            for reader in (node, *nested_nodes(node)):
                for index, value in enumerate(reader.inputs):
                    if value is not None:
                        reader.replace_input_with(index, None)
                        pending += filter(None, [value.producer()])


def subgraphs(node: Node) -> list[ir.Graph]:
    """Returns the body of a loop or the branches of an If."""
    if node.op_type not in ("If", "Loop", "Scan"):
        return []
    return [attribute.as_graph() for attribute in node.attributes.values() if attribute.type == ir.AttributeType.GRAPH]


def nested_nodes(node: Node) -> list[Node]:
    """Returns the nodes in a node's subgraphs, at any depth."""
    return [inner for graph in subgraphs(node) for inner in graph.all_nodes()]
