"""Cancels transposes, in one walk that carries a pending permutation for each value.

    Transpose - Conv - Transpose - Relu - Transpose - Conv - Transpose
    ->  Transpose - Conv - Relu - Conv - Transpose

A Transpose is not run but remembered. An operator that `graph.axes` or `layout_rules` describes works on the
untransposed value and passes the permutation on. Anything else reads a real Transpose, so an operator that is not
described costs time and never a wrong number.
"""

from collections.abc import Sequence

from ..core.signature import Perm
from ..graph import Builder, Model, Node, Value, attributes, dims, operands, rank
from ..graph.sizes import reshape_operand
from ..graph.values import is_constant, known_dims
from ..weights.layouts import inverse
from .layout_rules import View, carry, moves_data


def cancel_transposes(model: Model) -> None:
    """Moves each Transpose as late as it can go, and removes those that cancel."""
    walk = _Walk(model)
    for node in list(model.graph):
        walk.visit(node)
    model.remove_unread()


class _Walk:
    def __init__(self, model: Model) -> None:
        self.model, self.op = model, Builder(model)
        self.pending: dict[Value, View] = {}
        self._transposed: dict[View, Value] = {}

    def visit(self, node: Node) -> None:
        self.op.continue_after(node)
        views = self._carried(node)
        for old, view in zip(node.outputs, views, strict=bool(views)):
            if (origin := self.model.origins.get(old)) and view.inner not in self.model.origins:
                perm = _compose(origin.perm, inverse(view.perm)) if origin.perm else inverse(view.perm)
                self.model.origins[view.inner] = origin._replace(perm=None if _is_identity(perm) else perm)
            if _is_identity(view.perm):
                old.replace_all_uses_with(view.inner)
                continue
            self.pending[old] = view
            if any(use.node.graph is not self.model.graph for use in old.uses()):  # read inside a loop's body
                old.replace_all_uses_with(self.real(view))
        if not views and any(value in self.pending for value in node.inputs):
            self._read_real_values(node)

    def view(self, value: Value) -> View:
        return self.pending.get(value) or View(value, tuple(range(rank(value))))

    def aligned(self, value: Value, perm: Perm) -> Value:
        """Returns `value` laid out to meet others on which `perm` is pending. Missing axes come first, as in NumPy."""
        if is_constant(value) and all(size == 1 for size in dims(value)) and rank(value) <= 1:
            return value
        inner, own = self.view(value)
        if missing := len(perm) - len(own):
            inner, own = self.op.Unsqueeze(inner, range(missing)), (*range(missing), *(axis + missing for axis in own))
        return self.real(View(inner, _compose(own, inverse(perm))))

    def real(self, view: View) -> Value:
        if _is_identity(view.perm):
            return view.inner
        if view not in self._transposed:
            sizes = dims(view.inner)
            operand = None if moves_data(view) else reshape_operand(sizes, [sizes[axis] for axis in view.perm])
            x = view.inner
            self._transposed[view] = self.op.Reshape(x, operand) if operand else self.op.Transpose(x, perm=view.perm)
        return self._transposed[view]

    def _carried(self, node: Node) -> Sequence[View]:
        """Returns the node's results with a permutation still pending, or nothing if it has to read real values."""
        inputs = operands(node)
        if any(value is not None and known_dims(value) is None for value in inputs):
            return ()
        if node.op_type == "Transpose":
            inner, perm = self.view(inputs[0])
            return [View(inner, _compose(perm, attributes(node)["perm"]))]
        if any(value in self.pending for value in inputs):
            return carry(self, node) or ()
        return ()

    def _read_real_values(self, node: Node) -> None:
        self.op.continue_before(node)
        for index, value in enumerate(operands(node)):
            if value in self.pending:
                node.replace_input_with(index, real := self.real(self.pending[value]))
                if value in self.model.origins:
                    self.model.origins.setdefault(real, self.model.origins[value])


def _compose(first: Sequence[int], second: Sequence[int]) -> Perm:
    return tuple(first[axis] for axis in second)


def _is_identity(perm: Perm) -> bool:
    return perm == tuple(range(len(perm)))
