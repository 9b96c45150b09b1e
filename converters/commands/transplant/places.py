"""Pairs the layers of two models by their place in the two graphs.

A layer's place is told by the kernels before it and after it: their sizes, and which of them feed which. Activations,
reshapes and the like play no part, since frameworks spell those differently.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Hashable, Iterable, Mapping
from typing import NamedTuple

from ...graph import Model, Node
from ...weights import Weight
from .fitting import KERNELS


class Place(NamedTuple):
    """Equal places are the same kind of layer between the same kernels."""

    kind: tuple[str, int]
    before: frozenset[int]
    after: frozenset[int]


def places_in(model: Model, layers: Mapping[str, Mapping[str, Weight]]) -> dict[str, Place]:
    """Returns the place of each layer that the graph has, in the graph's order."""
    owners = {name: layer for layer, weights in layers.items() for name in weights}
    nodes = [node for node in model.graph if node.op_type not in ("Shape", "Size")]
    layer_of = {}
    for node in nodes:
        read = (owners.get(value.name or "") for value in node.inputs if value and value.const_value is not None)
        if layer := (node.name if node.name in layers else next(filter(None, read), None)):
            layer_of[node] = layer
    kinds = {layer: _kind(layers[layer].values()) for layer in layer_of.values()}
    before = _nearest_kernels(nodes, Node.predecessors, layer_of, kinds)
    after = _nearest_kernels(reversed(nodes), Node.successors, layer_of, kinds)
    return {layer: Place(kind, before[layer], after[layer]) for layer, kind in kinds.items()}


def pair_places(
    sources: Mapping[str, Place], targets: Mapping[str, Place], taken_sources: Collection[str], taken: Collection[str]
) -> dict[str, str]:
    """Returns the source layer of each target layer that is not `taken` yet. Twins go in the graphs' order."""
    pairs: dict[str, str] = {}
    # The second key is for models that end differently.
    keys: list[Callable[[Place], Hashable]] = [lambda place: place, lambda place: (place.kind, place.before)]
    for key in keys:
        in_source = _grouped(sources, key, {*taken_sources, *pairs.values()})
        for place, layers in _grouped(targets, key, {*taken, *pairs}).items():
            if len(layers) == len(in_source[place]):
                pairs |= zip(layers, in_source[place], strict=True)
    return pairs


def _grouped(
    places: Mapping[str, Place], key: Callable[[Place], Hashable], taken: Collection[str]
) -> dict[Hashable, list[str]]:
    groups = defaultdict(list)
    for layer, place in places.items():
        if layer not in taken:
            groups[key(place)].append(layer)
    return groups


def _kind(weights: Iterable[Weight]) -> tuple[str, int]:
    sizes: Counter[str] = Counter()
    for weight in weights:
        sizes[weight.role or ""] += weight.tensor.size
    kernels = [size for role, size in sizes.items() if role in KERNELS or role.endswith("_recurrent")]
    if kernels:
        return "kernel", max(kernels)
    role = next((role for role in ("mean", "gamma", "slope", "bias") if role in sizes), min(sizes))
    return role, sizes[role]


def _nearest_kernels(
    nodes: Iterable[Node],
    neighbours: Callable[[Node], Iterable[Node]],
    layer_of: Mapping[Node, str],
    kinds: Mapping[str, tuple[str, int]],
) -> dict[str, frozenset[int]]:
    """Returns the nearest kernels on one side of each layer, each as a hash of its size and of all that lies beyond."""
    reached: dict[Node, frozenset[int]] = {}
    found: dict[str, frozenset[int]] = {}
    for node in nodes:
        reached[node] = frozenset[int]().union(*(reached.get(other, ()) for other in neighbours(node)))
        if layer := layer_of.get(node):
            nearest = found.setdefault(layer, reached[node])
            if kinds[layer][0] == "kernel":
                reached[node] = frozenset({hash((kinds[layer], nearest))})
    return found
