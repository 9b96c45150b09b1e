"""Tells a graph's weights from its other constants, and finds the role of each from the node that reads it."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from ..core.arrays import LazyArray
from ..core.limits import MAX_RANK
from ..core.tables import table
from ..weights import Weight, Weights
from ..weights.layouts import is_vector, usual_layout
from ..weights.naming import classified
from ..weights.uses import Use
from .source import SourceNode

_LINEAR = ("conv", "depthwise", "deconv", "dense")
_LONGEST_SETTING = 2 * MAX_RANK  # of an integer constant, such as the paddings of each axis


class Stored(NamedTuple):
    """A constant or a variable of a graph, under the name that its weight will have."""

    name: str
    array: LazyArray
    is_variable: bool = False
    """A variable is a weight whatever reads it."""


@dataclass(frozen=True)
class WeightRules:
    """What a framework's ops do with a constant."""

    framework: str
    use: Callable[[SourceNode, int, int], Use | None]
    """From a node, the position of an input and its rank."""
    permutation: Callable[[SourceNode, int], Sequence[int] | None]
    """From a node and its first input's rank; None unless it is a transposition."""
    passes: Collection[str]
    """Ops that hand their first input on."""
    reshapes: Collection[str]
    dequantizes: Collection[str]
    adds: Collection[str]
    settings: Collection[str]
    """Ops whose constant inputs are no weights."""


class _View(NamedTuple):
    """A tensor that holds a stored one's numbers: `stored.array.transpose(perm)`."""

    stored: Stored
    perm: tuple[int, ...]


def listed_use(framework: str, op: str, index: int, rank: int, groups: int = 1) -> Use | None:
    """Returns what `mappings/parameters.toml` says of an op's input."""
    roles = table("parameters")[framework].get(op, ())
    role = roles[index] if index < len(roles) else ""
    return Use(role, usual_layout(framework, role, rank), groups=groups) if role else None


def dense_use(index: int, is_transposed: bool) -> Use:
    """Returns the use of the left or the right matrix of a product."""
    return Use("dense", "IO" if bool(index) != is_transposed else "OI")


def find_weights(nodes: Sequence[SourceNode], constants: Mapping[str, Stored], rules: WeightRules) -> Weights:
    """Returns the constants that are weights, each with its role and layout.

    `nodes` has writers before readers, and `constants` goes by tensor name.
    """
    views = {tensor: _View(stored, tuple(range(len(stored.array.shape)))) for tensor, stored in constants.items()}
    kept = {stored.name for stored in constants.values() if stored.is_variable}
    uses: dict[str, tuple[int, Weight]] = {}
    linear: dict[str, str] = {}
    computed_gammas = set()
    for node in nodes:
        read = {index: views[tensor] for index, tensor in enumerate(node.inputs) if tensor in views}
        if node.op in rules.dequantizes:
            kept.update(view.stored.name for view in read.values() if 0 in read)
        if 0 in read and (view := _handed_on(node, read[0], rules)):
            views |= {tensor: view for tensor in node.outputs if tensor not in constants}
        elif node.op not in rules.settings:
            kept.update(view.stored.name for view in read.values() if _is_data(view.stored.array))
            found = _roles(node, read, linear, rules)
            # Of several readers, the one with the most weights: a batch norm in inference, not its twin in training.
            uses |= {
                name: (len(found), weight) for name, weight in found.items() if len(found) > uses.get(name, (0,))[0]
            }
            if any(weight.role in _LINEAR for weight in found.values()):
                linear[node.outputs[0]] = node.name
            if found and _computes_gamma(node, read, rules):
                computed_gammas.add(node.name)

    arrays = {stored.name: stored.array for stored in constants.values() if stored.name in kept or stored.name in uses}
    named = classified(arrays, rules.framework)
    weights = named.with_items(
        (name, uses[name][1] if name in uses and not weight.gates else weight) for name, weight in named.items()
    )
    weights.computed_gammas = computed_gammas
    return weights


def _computes_gamma(node: SourceNode, read: Collection[int], rules: WeightRules) -> bool:
    computed = (rules.use(node, index, 1) for index in range(len(node.inputs)) if index not in read)
    return any(use is not None and use.role == "gamma" for use in computed)


def _handed_on(node: SourceNode, view: _View, rules: WeightRules) -> _View | None:
    is_harmless = node.op in rules.reshapes and is_vector(view.stored.array.shape)
    if node.op in rules.passes or node.op in rules.dequantizes or is_harmless:
        return view
    perm = rules.permutation(node, len(view.perm))
    is_valid = perm is not None and sorted(perm) == sorted(view.perm)
    return view._replace(perm=tuple(view.perm[axis] for axis in perm or ())) if is_valid else None


def _roles(
    node: SourceNode, read: Mapping[int, _View], linear: Mapping[str, str], rules: WeightRules
) -> dict[str, Weight]:
    """A bias that is added to a convolution or a product belongs to that layer."""
    layer = next((linear[tensor] for tensor in node.inputs if tensor in linear), None)
    is_bias = node.op in rules.adds and layer is not None
    found = {}
    for index, (stored, perm) in read.items():
        array = stored.array
        if is_bias and array.shape and is_vector(array.shape):
            found[stored.name] = Weight(array, "bias", layer=layer)
        elif array.size and (use := rules.use(node, index, len(perm))):
            found[stored.name] = use.weight(array, node.name, perm)
    return found


def _is_data(array: LazyArray) -> bool:
    """Shapes, axes and paddings are short lists of integers, and a lone number is a setting such as an epsilon."""
    return array.size > _LONGEST_SETTING if array.dtype.kind in "biu" else bool(array.shape and array.size)
