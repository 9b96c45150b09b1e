"""Reorders the gates of a recurrent layer's weights, by the orders in `mappings/gates.toml`."""

from ..core.arrays import LazyArray, derive
from ..core.tables import table


def gate_order(cell: str, framework: str) -> str:
    """Returns the order in which a framework stacks a cell's gates: `gate_order("lstm", "keras")` is `ifgo`."""
    orders: dict[str, str] = table("gates")[cell]
    if framework not in orders:
        raise ValueError(f"the gate order of a {framework} {cell.upper()} is unknown; there are {', '.join(orders)}")
    return orders[framework]


def permute_gates(array: LazyArray, source: str, target: str, axis: int) -> LazyArray:
    """Reorders `axis`, which holds each gate once, from one order of gates to another, as from `ifgo` to `iofg`."""
    gates, target_gates = source.strip("()"), target.strip("()")
    if sorted(gates) != sorted(target_gates) or len(set(gates)) != len(gates):
        raise ValueError(f"the orders {source} and {target} do not name the same gates")
    units, rest = divmod(array.shape[axis], len(gates))
    if rest:
        raise ValueError(f"axis {axis} of the shape {list(array.shape)} does not hold {len(gates)} gates")
    if source == target:
        return array
    position = {row: index for index, row in enumerate(_rows(source, units))}
    taken = [position[row] for row in _rows(target, units)]
    return derive(lambda values: values.take(taken, axis), array)


def _rows(order: str, units: int) -> list[tuple[str, int]]:
    """The gate and the unit of each row."""
    if order.startswith("("):
        return [(gate, unit) for unit in range(units) for gate in order.strip("()")]
    return [(gate, unit) for gate in order for unit in range(units)]
