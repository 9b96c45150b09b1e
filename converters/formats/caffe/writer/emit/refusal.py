"""Says why nodes cannot be written as Caffe layers."""

from collections.abc import Sequence

from .....core.errors import UnsupportedError
from .....graph import Model, Node
from .....graph.model import subgraphs
from .....graph.refusal import refusal as list_refused
from ..profile import profile_of
from .layers import layers_for, obstacle
from .limits import shortfall

REASON = "caffe.reason"
"""The key in `node.meta` under which legalization leaves why it gave up."""


def refusal(model: Model, refused: Sequence[Node]) -> UnsupportedError:
    """Returns the error that lists the refused nodes, with advice on where to cut the model."""
    heading = f"{profile_of(model).title} cannot compute these exactly"
    reasons = {node: _reason(node) for node in refused}
    return list_refused(model, heading, reasons, "Start after them with --inputs, or convert to ONNX.")


def _reason(node: Node) -> str:
    if subgraphs(node):
        return "Caffe has no loops or branches"
    if layers_for(node):
        return shortfall(node) or "it takes a constant blob, from DummyData or Parameter"
    return obstacle(node) or node.meta.get(REASON) or f"no layers compute this {node.op_type}"
