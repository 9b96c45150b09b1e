"""Brings weights into another framework's layouts and gate orders."""

from dataclasses import replace

from ..core.errors import UnsupportedError, listed
from ..core.tables import table
from .collection import THEANO, Weight, Weights
from .gates import permute_gates
from .layouts import axes, is_vector, usual_layout
from .naming import TRAINING, split_name

_HALVES = 2


def relaid(framework: str, weights: Weights) -> Weights:
    """Returns the weights in a framework's layouts and gate orders.

    The result still names the source's framework: unclassified tensors and the order of flat features stay its.
    """
    moved = [(name, _regated(_transposed(weight, framework), framework)) for name, weight in weights.items()]
    return weights.with_items(moved)


def with_gates(weight: Weight, order: str) -> Weight:
    """Returns a recurrent weight with its gates in another order.

    In a recurrent layout, O is the stacked gates, R the directions, and B the input and recurrent half of a bias.
    """
    assert weight.layout is not None and weight.gates is not None
    split = weight.to_layout(weight.layout.replace("(BO)", "BO"), **({"B": _HALVES} if "(" in weight.layout else {}))
    tensor = permute_gates(split.tensor, weight.gates, order, axes(str(split.layout)).index("O"))
    return replace(weight, tensor=tensor.reshape(weight.shape), gates=order)


def _transposed(weight: Weight, framework: str) -> Weight:
    if weight.layout is None:
        return weight
    directions = "R" if weight.layout.startswith("R") else ""
    padding = len(weight.layout) - len(weight.layout.lstrip("1"))  # old Caffe gave every blob four axes
    layout = usual_layout(framework, weight.role, len(weight.shape) - len(directions) - padding)
    if layout is None or directions + layout == weight.layout:
        return weight
    if "(CM)" in weight.layout and weight.channels is None:  # then all that is known is a grouped convolution
        return _transposed(replace(weight, role="conv", layout=weight.layout.replace("(CM)1", "OI")), framework)
    return weight.to_layout(directions + layout)


def _regated(weight: Weight, framework: str) -> Weight:
    """A framework without such a cell, as Caffe is without a GRU, leaves the order as it is."""
    if weight.gates is None or weight.layout is None:
        return weight
    orders = table("gates")[str(weight.role).partition("_")[0]]
    return with_gates(weight, orders.get(table("layouts")[framework]["gates"], weight.gates))


def check_layouts_known(framework: str, weights: Weights) -> None:
    """Refuses kernels of unknown layout, unless the framework has the source's layouts.

    A kernel that stayed as it is, among others that moved, would be a silent fault.
    """
    layouts, kernels = table("layouts"), table("parameters")["roles"]["conv"]
    if weights.framework in layouts and layouts[weights.framework]["conv"] == layouts[framework]["conv"]:
        return
    unknown = [
        name
        for name, weight in weights.items()
        if weight.layout is None and weight.role != TRAINING and not is_vector(weight.shape)
        if weights.framework in (None, THEANO) or split_name(name)[1] in kernels
    ]
    if unknown:
        raise UnsupportedError(
            f"--layout {framework}: the source does not tell what kind of layer reads {listed(unknown)}, and a layout "
            "is never guessed from a shape. Export from the model's graph, or give the weights an architecture with "
            "`modelport transplant` and export that."
        )
