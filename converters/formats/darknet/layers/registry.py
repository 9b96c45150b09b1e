"""The table of Darknet's lowerings."""

from ....core.errors import Problem
from ....graph import Builder, Value, rank
from ....graph.registry import Lowering, Registry
from ....graph.source import SourceNode

REFUSAL = "refusal"
"""The one attribute of a layer that the schema refused, or None on a layer after such a one."""


class _Unread(Lowering):
    """Stands for a layer that is never lowered, since it or an earlier one is refused."""

    def objection(self, node: SourceNode) -> Problem | None:
        return Problem(node.name, node.op, reason) if (reason := node.attributes[REFUSAL]) else None


class _Sections(Registry):
    def find(self, node: SourceNode) -> Lowering | None:
        return _Unread(lambda op, x, refusal: None) if REFUSAL in node.attributes else super().find(node)


lowers = _Sections()


def as_image(op: Builder, x: Value) -> Value:
    """Returns `x` with four axes. To Darknet, the result of a connected layer is an image of one pixel."""
    return x if rank(x) == 4 else op.Unsqueeze(x, [2, 3])
