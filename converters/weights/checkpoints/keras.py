"""The layers and roles of the tensors in a Keras file."""

import json
import re
from collections.abc import Mapping
from dataclasses import replace
from itertools import count, takewhile
from typing import Any, NamedTuple

from ...arrays import LazyArray
from ...tables import table
from ..collection import Weight, Weights
from ..naming import TRAINING, classified, recurrent_cell, split_name, with_role

_FRAMEWORK = "tensorflow"
_CLASS_IN_PATH = re.compile(r"(?:^|/)(?:layers|_layer_checkpoint_dependencies)/(\w+?)(?:_\d+)?/vars$")


class _Layer(NamedTuple):
    kind: str
    config: Mapping[str, Any]


def by_name(file: Any, tensors: Mapping[str, LazyArray]) -> Weights:
    """Keras 2 lists each layer's weights, by name, in an attribute."""
    root = file.get("model_weights", file)
    # Keras 1 and the Theano backend each had other layouts, which the file does not record.
    is_usual = _text(root.attrs.get("backend", "")) != "theano" and _text(root.attrs.get("keras_version", "1")) >= "2"
    named = classified(tensors, _FRAMEWORK if is_usual else None)
    layers = _configured(file.attrs.get("model_config"))
    weights = {}
    for group in _listed(root, "layer_names"):
        names = _listed(root[group], "weight_names")
        is_nested = len({split_name(name)[0] for name in names}) > 1
        for name in names:
            path = f"{root[group].name}/{name}".removeprefix("/")
            scope, parameter = split_name(name)
            if path in named:
                weights[path] = weight = replace(named[path], layer=scope if is_nested else group)
                if parameter == "kernel" and weight.role is None and weight.layer in layers:
                    roles = _roles(layers[weight.layer].kind)
                    weights[path] = with_role(weight, roles[0] if roles else None, named.framework)
    return Weights((weights | {path: named[path] for path in named if path not in weights}).items(), named.framework)


def by_position(file: Any, tensors: Mapping[str, LazyArray], config: bytes | None) -> Weights:
    """Keras 3 numbers each layer's variables, in a group that is named after the layer's class."""
    weights, layers = dict(classified(tensors, _FRAMEWORK)), _configured(config)
    for group in dict.fromkeys(path.rpartition("/")[0] for path in tensors):
        paths = list(takewhile(tensors.__contains__, (f"{group}/{index}" for index in count())))
        if not paths or weights[paths[0]].role == TRAINING:
            continue
        is_cell = group.endswith("/cell/vars")
        name = file.get(group.replace("/cell/vars", "/vars"), file[group]).attrs.get("name")
        variables = [Weight(tensors[path], layer=name and _text(name)) for path in paths]
        if is_cell and len(variables) > 1:
            variables = recurrent_cell(variables, _FRAMEWORK)
        elif match := _CLASS_IN_PATH.search(group):
            roles = _present(_roles(match[1]), len(variables), layers.get(variables[0].layer or ""))
            variables = [with_role(weight, role, _FRAMEWORK) for weight, role in zip(variables, roles, strict=True)]
        weights |= zip(paths, variables, strict=True)
    return Weights(weights.items(), _FRAMEWORK)


def _roles(kind: str) -> list[str]:
    return list(table("parameters")["keras"].get(kind.lower().replace("_", ""), ()))


def _present(roles: list[str], variables: int, layer: _Layer | None) -> list[str | None]:
    """A bias is left off the end. Of gamma and beta either may be missing, and only the config tells which."""
    if variables > len(roles):
        return [None] * variables
    if variables == len(roles) or "gamma" not in roles:
        return [*roles[:variables]]
    remaining = None if layer is None else "gamma" if layer.config.get("scale", True) else "beta"
    return [remaining, *roles[2:]][-variables:]


def _configured(config: str | bytes | None) -> dict[str, _Layer]:
    """Every layer of a model's JSON, nested ones too. A name that layers of different kinds share tells nothing."""
    layers: dict[str, _Layer] = {}

    def note(entry: dict[str, Any]) -> dict[str, Any]:
        settings = entry.get("config")
        if "class_name" in entry and isinstance(settings, dict) and isinstance(settings.get("name"), str):
            name, layer = settings["name"], _Layer(entry["class_name"], settings)
            layers[name] = layer if layers.get(name, layer).kind == layer.kind else _Layer("", {})
        return entry

    json.loads(config or "{}", object_hook=note)
    return layers


def _listed(group: Any, attribute: str) -> list[str]:
    """A long list is split over numbered attributes."""
    parts = [attribute] if attribute in group.attrs else (f"{attribute}{index}" for index in count())
    return [_text(name) for part in takewhile(group.attrs.__contains__, parts) for name in group.attrs[part]]


def _text(value: Any) -> str:
    return value.decode() if isinstance(value, bytes) else str(value)
