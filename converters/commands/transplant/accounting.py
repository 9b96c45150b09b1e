"""Fills every slot of the architecture, and finds a place or a reason for every tensor of the source."""

from dataclasses import dataclass, field, replace
from operator import itemgetter
from typing import NamedTuple

import numpy as np

from ...core.arrays import LazyArray, derive
from ...core.tables import table
from ...weights import Weight, Weights
from ...weights.layouts import axes
from ...weights.naming import split_name
from .architecture import Architecture
from .fitting import Fitter
from .mapfile import UNCHANGED, Map, covers
from .matching import Matching
from .recurrent import whole_of

_PRODUCTS = {"conv", "depthwise", "dense"}
_ALIKE = [_PRODUCTS, {"bias", "beta"}]
_NEUTRAL = {"gamma": 1, "beta": 0, "bias": 0}

MISSING = "The source has no tensor for these. Give each one under [rename] in a map, or a value under [fill]"
LEFT_OVER = "The architecture has no layer for these. Give each one under [rename] in a map, or list it under skip"
MISFIT = "These do not fit"
_NO_PLACE = (
    "These have no place in the layer that they match. Add it to the architecture, or list them under skip in a map"
)
_NO_SCALE = (
    "Caffe's BatchNorm has no place for gamma and beta, and dropping them changes the result. "
    "Add a Scale layer with `scale_param { bias_term: true }` after each of these"
)


class Filled(NamedTuple):
    """A slot's tensor, the source tensors that it was made from, and what was done to them."""

    tensor: LazyArray
    sources: list[str]
    steps: list[str]


@dataclass
class Plan:
    """What goes into each slot, what is left over, and what does not fit."""

    filled: dict[str, Filled] = field(default_factory=dict)
    unused: dict[str, str] = field(default_factory=dict)
    """Why each of these source tensors is not needed."""
    problems: dict[str, dict[str, str]] = field(default_factory=dict)
    """By heading, and then by tensor."""

    def weights(self, slots: Weights) -> Weights:
        """Returns the slots with their new tensors."""
        filled = [(name, replace(slot, tensor=self.filled[name].tensor)) for name, slot in slots.items()]
        return slots.with_items(filled)

    def note(self, heading: str, tensor: str, problem: str) -> None:
        """Records a problem with a tensor."""
        self.problems.setdefault(heading, {})[tensor] = problem


class Accountant:
    """Makes the plan of a transplant from matched layers."""

    def __init__(
        self, weights: Weights, architecture: Architecture, mapping: Map, matching: Matching, fitter: Fitter
    ) -> None:
        self.weights, self.architecture, self.mapping = weights, architecture, mapping
        self.matching, self.fitter = matching, fitter
        self.plan = Plan(unused=dict(matching.skipped))
        self._used: set[str] = set()
        self._reserved = set(matching.direct.values())
        self._spare: dict[str, list[str]] = {}
        """What each layer has left of its source layer's tensors."""

    def account(self) -> Plan:
        """Fills each slot in the graph's order, then explains each tensor that is left."""
        position = self.architecture.layers.position
        for layer in sorted(self.matching.targets, key=position):
            previous = self.architecture.layers.previous(layer) or ""
            # A layer without a match, such as the Scale after a BatchNorm, takes what the one before it has left.
            offered = self.matching.offers.get(layer)
            self._spare[layer] = self._spare.get(previous, []) if offered is None else list(offered)
            for slot in self._slots(layer):
                self._fill(slot, layer, previous)
        self._explain_the_rest()
        return self.plan

    def _fill(self, name: str, layer: str, previous: str) -> None:
        slot, names = self.architecture.slots[name], [name, *self.matching.targets[layer].names]
        if (value := _entry(self.mapping.fill, names)) is not None:
            self.plan.filled[name] = _constant(slot, value, "filled by the map")
        elif any(covers(pattern, names) for pattern in self.mapping.keep):
            self.plan.filled[name] = Filled(slot.tensor, [], ["kept by the map"])
        elif sources := self._candidates(name, layer):
            self._used.update(sources)
            piece = None if name in self.matching.direct else whole_of(name, slot, self._slots(layer))
            if piece is None:  # or else the layer's other slots need the same tensors
                self._spare[layer][:] = [other for other in self._spare[layer] if other not in sources]
            try:
                filled = self._fitted(sources, piece[0] if piece else slot, layer)
                if piece:
                    filled = filled._replace(tensor=derive(itemgetter(piece[1]), filled.tensor, shape=slot.shape))
                self.plan.filled[name] = filled
            except ValueError as error:
                self.plan.note(MISFIT, name, f"{' + '.join(sources)} into {name}: {error}")
        elif slot.role == "factor" or (slot.role == "gamma" and self._has_unit_gamma(layer, previous)):
            self.plan.filled[name] = _constant(slot, 1, f"{slot.role} of one")
        elif name in self.architecture.optional and not self._computes_gamma(layer):
            self.plan.filled[name] = Filled(slot.tensor, [], ["kept: a constant of the architecture"])
        else:
            what = f"{name}: {slot.role or 'unclassified'} {list(slot.shape)}"
            self.plan.note(MISSING, name, what + self._why_missing(slot.role, layer, previous))

    def _why_missing(self, role: str | None, layer: str, previous: str) -> str:
        advice = self.architecture.format.missing_bias_advice
        if role == "bias" and advice and layer in self.matching.offers:
            return f" (the source's layer has none, so {advice})"
        if role == "gamma" and self._computes_gamma(layer, previous):
            return " (the source's graph computes it)"
        return ""

    def _candidates(self, name: str, layer: str) -> list[str]:
        """The tensors that match best: by role, by a usual name, by position, or as the only one."""
        slot = self.architecture.slots[name]
        if name in self.matching.direct:
            return [self.matching.direct[name]]
        spare = {other: self.weights[other] for other in self._spare[layer] if other not in self._reserved}
        usual_names = table("parameters")["roles"].get(slot.role, ())
        siblings = self._slots(layer)
        is_untold = layer in self.matching.offers and all(weight.role is None for weight in spare.values())
        ranks = [
            [other for other, weight in spare.items() if slot.role and weight.role == slot.role],
            [other for other, weight in spare.items() if _may_fill(weight.role, slot.role)],
            [other for other, weight in spare.items() if weight.role is None and _last(other) in usual_names],
            [other for other in spare if slot.role is None and _last(other) == _last(name)],
            [other for other in spare if is_untold and _last(other) == str(siblings.index(name))],
            [other for other in spare if is_untold and len(siblings) == len(spare) == 1],
        ]
        # A separable convolution is one layer in Keras, and its depthwise kernel comes first.
        if slot.role in _PRODUCTS and slot.shape[1] == 1:
            ranks.insert(0, [other for other, weight in spare.items() if weight.role == "depthwise"])
        return next(filter(None, ranks), [])

    def _fitted(self, sources: list[str], slot: Weight, layer: str) -> Filled:
        weight = self.weights[sources[0]]
        layout = self.mapping.layout.get(sources[0]) or self._layout_of_layer(sources[0])
        layout = layout or self.weights.kernel_layouts.get(sources[0])
        if slot.gates is not None and layout is None:
            tensor, steps = self.fitter.fit_recurrent({name: self.weights[name] for name in sources}, slot)
            return Filled(tensor, sources, steps)
        if len(sources) > 1:
            raise ValueError("each of these could be meant; give the right one under [rename] in the map")
        if weight.role and slot.role and layout is None and not _may_fill(weight.role, slot.role):
            raise ValueError(f"it is a {weight.role} weight, but the slot takes a {slot.role} weight")
        tensor, steps = self.fitter.fit(weight, slot, layout, self.weights)
        filled = Filled(tensor, sources, steps)
        return self._averaged(filled, layer) if slot.role in ("mean", "variance") else filled

    def _averaged(self, statistic: Filled, layer: str) -> Filled:
        """Caffe stores sums, and the factor to divide them by. Only Caffe's own BatchNorm has a slot for that."""
        name = next((name for name in self._spare[layer] if self.weights[name].role == "factor"), None)
        if name is None or "factor" in self._roles(layer):
            return statistic
        self._used.add(name)
        factor = self.weights[name].numpy().item()
        tensor = derive(lambda sums: sums * (1 / factor if factor else 0), statistic.tensor)
        return Filled(tensor, [*statistic.sources, name], [*statistic.steps, "divided by the factor"])

    def _layout_of_layer(self, name: str) -> str | None:
        """A layout that is given for a whole layer, or by a wildcard, is meant for the tensors that have its axes."""
        rank, names = len(self.weights[name].shape), self.matching.names_of[name]
        layouts = [layout for pattern, layout in self.mapping.layout.items() if covers(pattern, names)]
        return next((layout for layout in layouts if layout == UNCHANGED or rank > 1 or len(axes(layout)) == 1), None)

    def _slots(self, layer: str) -> list[str]:
        return self.matching.targets[layer].tensors if layer in self.matching.targets else []

    def _roles(self, layer: str) -> list[str | None]:
        return [self.architecture.slots[name].role for name in self._slots(layer)]

    def _has_unit_gamma(self, layer: str, previous: str) -> bool:
        """Whether `layer` scales for a batch norm, which in the source has no gamma at all."""
        return "variance" in self._roles(layer) + self._roles(previous) and not self._computes_gamma(layer, previous)

    def _computes_gamma(self, *layers: str) -> bool:
        offered = (name for layer in layers for name in self.matching.offers.get(layer, ()))
        direct = (self.matching.direct.get(slot) for layer in layers for slot in self._slots(layer))
        return any(self.weights[name].layer in self.weights.computed_gammas for name in (*offered, *direct) if name)

    def _explain_the_rest(self) -> None:
        homes = {name: layer for layer, names in self.matching.offers.items() for name in names}
        for name, weight in self.weights.items():
            if name in self._used or name in self.plan.unused:
                continue
            home, role = homes.get(name), weight.role
            what = f"{name}: {role or 'unclassified'} {list(weight.shape)}"
            if home is None:
                self.plan.note(LEFT_OVER, name, what)
            elif role in _NEUTRAL and (weight.numpy() == _NEUTRAL[role]).all():
                self.plan.unused[name] = f"all {_NEUTRAL[role]}, so it changes nothing"
            elif role in ("gamma", "beta") and "factor" in self._roles(home):
                self.plan.note(_NO_SCALE, name, f"{home}: {role} is {name}")
            else:
                self.plan.note(_NO_PLACE, name, f"{what}, in {home}")


def _last(name: str) -> str:
    return split_name(name)[1]


def _may_fill(role: str | None, slot_role: str | None) -> bool:
    """True if a tensor of this role suits the slot. Some PReLU layers call their slope gamma."""
    is_alike = any({role, slot_role} <= roles for roles in _ALIKE) or (role, slot_role) == ("gamma", "slope")
    return role is not None and (role == slot_role or is_alike)


def _entry(values: dict[str, float], names: list[str]) -> float | None:
    return next((value for pattern, value in values.items() if covers(pattern, names)), None)


def _constant(slot: Weight, value: float, step: str) -> Filled:
    filled = np.broadcast_to(np.array(value, slot.dtype), slot.shape)
    return Filled(LazyArray.of(filled), [], [step])
