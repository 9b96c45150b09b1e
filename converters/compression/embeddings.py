"""Stores embedding tables in int8. Only the rows that are looked up are turned back into floats."""

import numpy as np

from ..core.arrays import LazyArray
from ..graph import Builder, Model, Node, Value, attributes, constant, dtype, is_constant, operands, rank
from ..graph.values import new_constant
from .int8_weights import SMALLEST_SCALE
from .layers import is_layer, upstream_tensors


class IntegerTable:
    """An embedding table in int8, with a scale for each column."""

    def __init__(self, table: Value) -> None:
        self.lookups = [use.node for use in table.uses()]
        weight = constant(table)
        reach = np.maximum(-weight.min(axis=0), weight.max(axis=0))
        self._scales = np.maximum(reach / 127, SMALLEST_SCALE).astype(np.float32)
        self._steps = new_constant(LazyArray.of(np.rint(weight / self._scales).astype(np.int8)), table.name)

    def rows(self, op: Builder, lookup: Node) -> Value:
        """Adds and returns what takes the place of a lookup's result."""
        return op.Mul(op.cast(op.Gather(self._steps, operands(lookup)[1]), np.float32), self._scales)

    def insert(self, model: Model) -> None:
        """Makes every lookup read the integers."""
        op = Builder(model)
        for lookup in self.lookups:
            op.continue_before(lookup)
            lookup.outputs[0].replace_all_uses_with(self.rows(op, lookup))
        model.remove_unread(self.lookups)


def integer_tables(model: Model) -> dict[Value, IntegerTable]:
    """Returns the tables whose rows go into layers. Others, such as anchors, must stay exact."""
    upstream = upstream_tensors(model, set(filter(is_layer, model.graph)))
    lookups = [node for node in model.graph if _is_lookup(node) and node.outputs[0] in upstream]
    tables = dict.fromkeys(operands(node)[0] for node in lookups)
    return {
        table: IntegerTable(table)
        for table in tables
        if all(use.node in lookups for use in table.uses()) and np.isfinite(constant(table)).all()
    }


def _is_lookup(node: Node) -> bool:
    if node.op_type != "Gather" or attributes(node).get("axis", 0) != 0:
        return False
    table = operands(node)[0]
    return is_constant(table) and dtype(table) == np.float32 and rank(table) == 2 and constant(table).size > 0
