"""Which source layer goes to which layer of the architecture."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from ...core.errors import InputError, suggestion
from ...graph import Model
from ...weights import Weight, Weights
from ...weights.batch_norms import norms_with_scales
from ...weights.naming import TRAINING, split_name
from .architecture import Architecture
from .mapfile import Map, covers, quoted
from .names import pair_names
from .places import Place, pair_places, places_in


@dataclass
class Group:
    """The tensors of one layer, and the names that it goes by."""

    names: list[str]
    tensors: list[str] = field(default_factory=list)


def groups_of(weights: Mapping[str, Weight]) -> dict[str, Group]:
    """Groups tensors by layer. A graph's layer goes by its node's name and by the scope of its variables."""
    groups: dict[str, Group] = {}
    for name, weight in weights.items():
        scope = split_name(name)[0]
        layer = weight.layer or scope or name
        groups.setdefault(layer, Group(list(dict.fromkeys(filter(None, [layer, scope]))))).tensors.append(name)
    return groups


class Matching:
    """Pairs the source's layers with the architecture's: as the map says, then by name, and then by place."""

    def __init__(
        self, weights: Weights, architecture: Architecture, mapping: Map, source_graph: Callable[[], Model | None]
    ) -> None:
        """`source_graph` gives None where layers may not be paired by place."""
        self.targets = groups_of(architecture.slots)
        self.names_of = {name: [name, *group.names] for group in groups_of(weights).values() for name in group.tensors}
        """What a map may call each source tensor: by its own name, or by its layer's."""
        self.skipped: dict[str, str] = {}
        """Why each of these source tensors is not needed."""
        self.direct: dict[str, str] = {}
        """The source tensor of each slot that is matched by itself."""
        self.offers: dict[str, list[str]] = {}
        """The source tensors that each layer may take."""

        _check_keys(mapping, self.names_of, self.targets, architecture.format.has_stored_values)
        renamed, taken = self._rename(mapping, architecture.slots)
        for name, weight in weights.items():
            if name not in renamed and any(covers(pattern, self.names_of[name]) for pattern in mapping.skip):
                self.skipped[name] = "skipped by the map"
            elif name not in renamed and weight.role == TRAINING and name not in architecture.slots:
                self.skipped[name] = "training state"
        settled = renamed | self.skipped.keys()
        self.sources = groups_of({name: weight for name, weight in weights.items() if name not in settled})
        self.pairs = self._pair({layer: group for layer, group in self.targets.items() if layer not in taken}, mapping)
        """The source layer of each layer that is matched by name or by place."""
        self.by_place = self._pair_by_place(weights, architecture, mapping, taken, source_graph)
        self.pairs |= self.by_place
        for layer, source in self.pairs.items():
            self.offers.setdefault(layer, []).extend(self.sources[source].tensors)
        self._join_scales(weights)

    def _rename(self, mapping: Map, slots: Weights) -> tuple[set[str], set[str]]:
        """The source tensors that the map places, and the layers to which it gives a whole layer of the source."""
        layers = {name: layer for layer, group in self.targets.items() for name in group.names}
        layers |= {layer: layer for layer in self.targets}
        renamed, taken = set(), set()
        for tensor, names in self.names_of.items():
            key = next((name for name in names if name in mapping.rename), "")
            is_whole_layer = key != tensor
            for target in mapping.rename.get(key, ()):
                renamed.add(tensor)
                if is_whole_layer and target in layers:
                    taken.add(layers[target])
                if target not in slots or (is_whole_layer and target in layers):
                    self.offers.setdefault(layers[target], []).append(tensor)
                elif self.direct.setdefault(target, tensor) != tensor:
                    raise InputError(f"The map renames both {self.direct[target]!r} and {tensor!r} to {target!r}.")
        return renamed, taken

    def _pair(self, targets: dict[str, Group], mapping: Map) -> dict[str, str]:
        """A tensor with the very name of a slot goes there, and shows which layers belong together."""
        layer_of = {tensor: layer for layer, group in self.sources.items() for tensor in group.tensors}
        known = {}
        for layer, group in targets.items():
            for slot in group.tensors:
                if slot in layer_of and slot not in self.direct and mapping.rewritten(layer_of[slot]) == layer_of[slot]:
                    self.direct[slot], known[layer] = slot, layer_of[slot]
        sources = {layer: list(map(mapping.rewritten, group.names)) for layer, group in self.sources.items()}
        return pair_names(sources, {layer: group.names for layer, group in targets.items()}, known)

    def _pair_by_place(
        self,
        weights: Weights,
        architecture: Architecture,
        mapping: Map,
        taken: set[str],
        source_graph: Callable[[], Model | None],
    ) -> dict[str, str]:
        """Pairs the layers for which neither the map nor a name has settled anything."""
        settled = {*taken, *self.pairs, *self.offers}
        for layer, group in self.targets.items():
            is_given = any(covers(entry, [*group.names, *group.tensors]) for entry in (*mapping.keep, *mapping.fill))
            if is_given or not self.direct.keys().isdisjoint(group.tensors):
                settled.add(layer)
        free = self.sources.keys() - self.pairs.values()
        if not free or settled >= self.targets.keys() or (graph := source_graph()) is None:
            return {}
        sources, targets = _places(graph, weights), _places(architecture.model, architecture.slots)
        return pair_places(sources, targets, sources.keys() - free, settled)

    def _join_scales(self, weights: Weights) -> None:
        """Caffe's batch norm is two layers. A Scale that has no layer of its own goes with the BatchNorm before it."""
        matched = {source: layer for layer, source in self.pairs.items()}
        layers = {layer: [weights[name] for name in group.tensors] for layer, group in self.sources.items()}
        for norm, scale in norms_with_scales(layers):
            if norm in matched and scale not in matched:
                self.offers[matched[norm]] += self.sources[scale].tensors


def _places(model: Model, weights: Weights) -> dict[str, Place]:
    groups = groups_of(weights).items()
    return places_in(model, {layer: {name: weights[name] for name in group.tensors} for layer, group in groups})


def _check_keys(mapping: Map, names_of: dict[str, list[str]], targets: dict[str, Group], can_keep: bool) -> None:
    """Raises InputError for each entry that names nothing, since that is a misspelling."""
    ours = list(dict.fromkeys(name for names in names_of.values() for name in names))
    theirs = list(dict.fromkeys(name for group in targets.values() for name in (*group.names, *group.tensors)))
    problems = ["keep: a prototxt has no values to keep. Use [fill]."] if mapping.keep and not can_keep else []
    for side, names, keys in [("source", ours, ("skip", "layout")), ("architecture", theirs, ("keep", "fill"))]:
        for key in keys:
            problems += [
                f"{key}.{quoted(name)}: the {side} has no such layer or tensor.{suggestion(name, names)}"
                for name in getattr(mapping, key)
                if not covers(name, names)
            ]
    for name, new_names in mapping.rename.items():
        for side, names, entries in [("source", ours, [name]), ("architecture", theirs, new_names)]:
            problems += [
                f"rename.{quoted(name)}: the {side} has no layer or tensor {one!r}.{suggestion(one, names)}"
                for one in entries
                if one not in names
            ]
    layers = {name for names in names_of.values() for name in names[1:]}
    for pattern, replacement in mapping.patterns.items():
        if not any(re.search(pattern, name) for name in layers):
            problems.append(f"patterns.{quoted(pattern)}: no layer of the source matches it.")
        layers = {re.sub(pattern, replacement, name) for name in layers}
    if problems:
        raise InputError("\n  ".join(["The map does not fit these models:", *problems]))
