"""The layers and roles of the tensors in a Keras file."""

import json
import re
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import count, takewhile
from typing import Any, TypeAlias

from ...core.arrays import LazyArray
from ...core.tables import table
from ...weights.collection import THEANO, Weight, Weights
from ...weights.naming import TRAINING, classified, recurrent_cell, split_name, with_role
from .keras_config import cell_of, has_theano_ordering, layers_by_name

_FRAMEWORK = "tensorflow"
_CLASS_IN_PATH = re.compile(r"(?:^|/)(?:layers|_layer_checkpoint_dependencies)/(\w+?)(?:_\d+)?/vars$")
_INSIDE_LAYER = re.compile(r"(/(forward|backward)_layer)?(/cell)?/vars$")
_DIRECTION = re.compile(r"/(forward|backward)_\w+/\w*cell\w*$")
_MODELS = ("Sequential", "Functional", "Model")

Settings: TypeAlias = Mapping[str, Any]


def by_name(file: Any, tensors: Mapping[str, LazyArray]) -> Weights:
    """Returns the weights of a Keras 1 or 2 file, which lists each layer's by name in an attribute."""
    root = file.get("model_weights", file)
    version = _text(root.attrs.get("keras_version", file.attrs.get("keras_version", "1")))
    is_theano = _text(root.attrs.get("backend", file.attrs.get("backend", ""))) == THEANO
    named = classified(tensors, _FRAMEWORK if version >= "2" else None)  # Keras 1 had several layouts
    model = json.loads(file.attrs.get("model_config") or "{}")
    class_names, configured = _class_names(model), layers_by_name(model)
    weights, kernel_layouts = {}, {}
    for group in _listed(root, "layer_names"):
        # The two halves of a Bidirectional are one layer. The layers of a nested model are not.
        scopes = {name: _DIRECTION.sub("", split_name(name)[0]) for name in _listed(root[group], "weight_names")}
        is_nested = len(set(scopes.values())) > 1 or class_names.get(group) in _MODELS
        for name, scope in scopes.items():
            path = f"{root[group].name}/{name}".removeprefix("/")
            if path not in named:
                continue
            weight = replace(named[path], layer=scope if is_nested else group)
            if split_name(name)[1] == "kernel" and weight.role is None:
                roles = _roles(class_names.get(str(weight.layer).rpartition("/")[2], ""))
                weight = with_role(weight, roles[0] if roles else None, named.framework)
            layers = configured.get(group, [])
            if is_nested:
                inner = layers_by_name(layers)
                layers = next((inner[part] for part in reversed(scope.split("/")) if part in inner), [])
            if weight.gates is not None:
                weight = replace(weight, cell=cell_of(layers, is_keras_3=version >= "3"))
            elif len(weight.shape) == 4 and has_theano_ordering(layers):
                kernel_layouts[path] = "OIHW"
            weights[path] = weight
    weights |= {path: named[path] for path in named if path not in weights}
    if is_theano:  # so that no change of layout alone passes for a conversion
        weights |= {path: replace(w, layout=None) for path, w in weights.items() if w.role in ("conv", "deconv")}
    if named.framework is None:
        weights = {path: replace(weight, may_be_flipped=True) for path, weight in weights.items()}
    found = Weights(weights.items(), THEANO if is_theano else named.framework)
    found.may_be_flipped, found.kernel_layouts = found.framework is None, kernel_layouts
    return found


def by_position(file: Any, tensors: Mapping[str, LazyArray], config: bytes | None) -> Weights:
    """Returns the weights of a Keras 3 file, which numbers them in a group named after the layer's class."""
    weights, configured = dict(classified(tensors, _FRAMEWORK)), dict(_layers_by_group(json.loads(config or "{}")))
    for group in dict.fromkeys(path.rpartition("/")[0] for path in tensors):
        paths = list(takewhile(tensors.__contains__, (f"{group}/{index}" for index in count())))
        if not paths or weights[paths[0]].role == TRAINING:
            continue
        owner = _INSIDE_LAYER.sub("", group)
        settings = configured.get(owner)
        name = file.get(f"{owner}/vars", file[group]).attrs.get("name", settings and settings.get("name"))
        variables = [Weight(tensors[path], layer=name and _text(name)) for path in paths]
        if group.endswith("/cell/vars") and len(variables) > 1:
            cell = cell_of(settings)
            variables = [replace(weight, cell=cell) for weight in recurrent_cell(variables, _FRAMEWORK)]
        elif match := _CLASS_IN_PATH.search(group):
            roles = _present(_roles(match[1]), len(variables), settings)
            variables = [with_role(weight, role, _FRAMEWORK) for weight, role in zip(variables, roles, strict=True)]
        weights |= zip(paths, variables, strict=True)
    return Weights(weights.items(), _FRAMEWORK)


def _layers_by_group(model: Settings, prefix: str = "") -> Iterator[tuple[str, Settings]]:
    """The second Conv2D of a model has the group `layers/conv2d_1`. Only recent files also store its name there."""
    seen = Counter[str]()
    for layer in model["config"].get("layers", ()) if model.get("class_name") in _MODELS else ():
        class_name = re.sub(r"(?<=.)(?=[A-Z][a-z])|(?<=[a-z])(?=[A-Z])", "_", layer["class_name"]).lower()
        group = (
            f"{prefix}layers/{class_name}_{seen[class_name]}" if seen[class_name] else f"{prefix}layers/{class_name}"
        )
        seen[class_name] += 1
        yield group, layer["config"]
        yield from _layers_by_group(layer, f"{group}/")


def _roles(class_name: str) -> list[str]:
    return list(table("parameters")["keras"].get(class_name.lower().replace("_", ""), ()))


def _present(roles: list[str], variables: int, settings: Settings | None) -> list[str | None]:
    """A bias is left off the end. Of gamma and beta either may be missing, and only the config tells which."""
    if variables > len(roles):
        return [None] * variables
    if variables == len(roles) or "gamma" not in roles:
        return [*roles[:variables]]
    remaining = None if settings is None else "gamma" if settings.get("scale", True) else "beta"
    return [remaining, *roles[2:]][-variables:]


def _class_names(model: Settings) -> dict[str, str]:
    """The class of each layer of a model, nested ones too. A name that two classes share tells nothing."""
    classes = {name: {layer["class_name"] for layer in layers} for name, layers in layers_by_name(model).items()}
    return {name: found.pop() if len(found) == 1 else "" for name, found in classes.items()}


def _listed(group: Any, attribute: str) -> list[str]:
    """A long list is split over numbered attributes."""
    parts = [attribute] if attribute in group.attrs else (f"{attribute}{index}" for index in count())
    return [_text(name) for part in takewhile(group.attrs.__contains__, parts) for name in group.attrs[part]]


def _text(value: Any) -> str:
    return value.decode() if isinstance(value, bytes) else str(value)
