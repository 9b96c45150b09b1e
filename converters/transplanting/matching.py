"""Which source layer goes to which layer of the architecture."""

import re
from dataclasses import dataclass, field
from itertools import pairwise

from ..errors import InputError, suggestion
from ..weights import Weights
from ..weights.naming import TRAINING, split_name
from .architecture import Architecture
from .mapfile import Map, covers, quoted
from .names import pair_names


@dataclass
class Group:
    """The tensors of one layer, and the names that it goes by."""

    names: list[str]
    tensors: list[str] = field(default_factory=list)


def groups_of(weights: Weights) -> dict[str, Group]:
    """A graph's layer goes by its node's name and by the scope of its variables."""
    groups: dict[str, Group] = {}
    for name, weight in weights.items():
        scope = split_name(name)[0]
        layer = weight.layer or scope or name
        groups.setdefault(layer, Group(list(dict.fromkeys(filter(None, [layer, scope]))))).tensors.append(name)
    return groups


class Matching:
    def __init__(self, weights: Weights, architecture: Architecture, mapping: Map) -> None:
        self.targets = groups_of(architecture.slots)
        self.skipped: dict[str, str] = {}
        """Why each of these source tensors is not needed."""
        self.direct: dict[str, str] = {}
        """The source tensor of each slot that is matched by its own name."""
        self.offers: dict[str, list[str]] = {}
        """The source tensors that each layer may take."""

        every = groups_of(weights)
        self.names_of = {tensor: [tensor, *group.names] for group in every.values() for tensor in group.tensors}
        _check_keys(mapping, self.names_of, self.targets)
        renamed = self._rename(mapping, architecture.slots)
        for name, weight in weights.items():
            if name in renamed:
                continue
            if any(covers(pattern, self.names_of[name]) for pattern in mapping.skip):
                self.skipped[name] = "skipped by the map"
            elif name in architecture.slots and not self._is_renamed_to(name, architecture.slots):
                self.direct[name] = name
            elif weight.role == TRAINING:
                self.skipped[name] = "training state"

        self.sources = groups_of(
            Weights(item for item in weights.items() if item[0] not in renamed and item[0] not in self.skipped)
        )
        layer_of = {tensor: layer for layer, group in self.sources.items() for tensor in group.tensors}
        open_layers = {layer: group for layer, group in self.targets.items() if layer not in self.offers}
        known = {
            layer: layer_of[slot]
            for layer, group in open_layers.items()
            for slot in group.tensors
            if self.direct.get(slot) == slot and slot in layer_of
        }
        self.pairs = pair_names(
            {layer: list(map(mapping.rewritten, group.names)) for layer, group in self.sources.items()},
            {layer: group.names for layer, group in open_layers.items()},
            known,
        )
        """The source layer of each layer that is matched by name."""
        self.offers |= {layer: list(self.sources[source].tensors) for layer, source in self.pairs.items()}
        self._join_scales(weights)

    def _rename(self, mapping: Map, slots: Weights) -> set[str]:
        layers = {name: layer for layer, group in self.targets.items() for name in group.names[::-1]}
        layers |= {layer: layer for layer in self.targets}
        renamed = set()
        for tensor, names in self.names_of.items():
            for target in next((mapping.rename[name] for name in names if name in mapping.rename), ()):
                renamed.add(tensor)
                if target in slots and (tensor in mapping.rename or target not in layers):
                    if self.direct.setdefault(target, tensor) != tensor:
                        raise InputError(f"The map renames both {self.direct[target]!r} and {tensor!r} to {target!r}.")
                else:
                    self.offers.setdefault(layers[target], []).append(tensor)
        return renamed

    def _is_renamed_to(self, slot: str, slots: Weights) -> bool:
        return slot in self.direct or (slots[slot].layer or split_name(slot)[0]) in self.offers

    def _join_scales(self, weights: Weights) -> None:
        """Caffe's batch norm is two layers. A Scale that has no layer of its own goes with the BatchNorm before it."""
        matched = {source: layer for layer, source in self.pairs.items()}
        for (first, norm), (second, scale) in pairwise(self.sources.items()):
            is_batch_norm = weights[norm.tensors[-1]].role == "factor" and weights[scale.tensors[0]].role == "gamma"
            if is_batch_norm and first in matched and second not in matched:
                self.offers[matched[first]] += scale.tensors


def _check_keys(mapping: Map, names_of: dict[str, list[str]], targets: dict[str, Group]) -> None:
    """An entry that names nothing is a misspelling, and must not pass as done."""
    ours = list(dict.fromkeys(name for names in names_of.values() for name in names))
    theirs = list(dict.fromkeys(name for group in targets.values() for name in (*group.names, *group.tensors)))
    problems = []
    for side, names, keys in [("source", ours, ("skip", "layout")), ("architecture", theirs, ("keep", "fill"))]:
        for key in keys:
            problems += [
                f"{key}.{quoted(name)}: the {side} has no such layer or tensor.{suggestion(name, names)}"
                for name in getattr(mapping, key)
                if not covers(name, names)
            ]
    for name, wanted in mapping.rename.items():
        for side, names, given in [("source", ours, [name]), ("architecture", theirs, wanted)]:
            problems += [
                f"rename.{quoted(name)}: the {side} has no layer or tensor {one!r}.{suggestion(one, names)}"
                for one in given
                if one not in names
            ]
    layers = {name for names in names_of.values() for name in names[1:]}
    for pattern, replacement in mapping.patterns.items():
        if not any(re.search(pattern, name) for name in layers):
            problems.append(f"patterns.{quoted(pattern)}: no layer of the source matches it.")
        layers = {re.sub(pattern, replacement, name) for name in layers}
    if problems:
        raise InputError("\n  ".join(["The map does not fit these models:", *problems]))
