"""Mends the configuration of a Keras file, where today's Keras would misread it."""

from __future__ import annotations

import json
from collections.abc import Mapping
from importlib import import_module
from itertools import count
from typing import Any

from .output_padding import restore_output_padding
from .versions import Version
from .walking import layers_in

_OPERATIONS = ("numpy", "nn", "core", "math", "image", "linalg")
_CUDNN = {"CuDNNLSTM": ("LSTM", {}), "CuDNNGRU": ("GRU", {"reset_after": True})}


def mended(text: str | bytes, version: Version, assumed: Mapping[str, str]) -> str | None:
    """Returns the configuration of an .h5 file, or None if it is fine as it is."""
    config, numbers = _parsed(text, version, assumed), count(1)
    for layer in layers_in(config):
        if version.number < (1, 0, 7):  # the weights of a frozen layer were not yet stored after the others
            layer["config"].pop("trainable", None)
        if version.number >= (3,):
            _name_the_module(layer)
        elif isinstance(layer["config"], list):
            # An old Sequential has no name. Keras would make up another one in every load, also for its input.
            layer["config"] = {"name": layer.get("name") or f"sequential_{next(numbers)}", "layers": layer["config"]}
        elif layer["class_name"] in ("GRU", "GRUCell"):
            layer["config"].setdefault("reset_after", False)  # the only kind, before there was a choice
        elif layer["class_name"] in _CUDNN:  # Keras converts the weights, which it tells by the size of the bias
            name, settings = _CUDNN[layer["class_name"]]
            layer.update(class_name=name, config={**layer["config"], "recurrent_activation": "sigmoid", **settings})
        elif _ignored_its_dilation(layer["class_name"], version):
            layer["config"].pop("dilation_rate", None)
    return None if config == json.loads(text) else json.dumps(config)


def mended_archive(text: str | bytes, version: Version, assumed: Mapping[str, str]) -> str | None:
    """Returns the configuration of a .keras file, or None if it is fine as it is."""
    config = _parsed(text, version, assumed)
    return None if config == json.loads(text) else json.dumps(config)


def _parsed(text: str | bytes, version: Version, assumed: Mapping[str, str]) -> Any:
    """Returns the configuration, with what needs mending in both types of file."""
    config = json.loads(text, object_hook=_rename_initializer)
    if version.number >= (3,):
        restore_output_padding(layers_in(config), assumed)
        for layer in layers_in(config):
            if layer["class_name"] == "Lambda" and "module" in layer:  # only then does Keras look for our own class
                layer.update(module=None, registered_name="Lambda")
            elif str(layer.get("module")).startswith("keras.src.layers.preprocessing."):  # of 3.0.0; some have moved
                layer.update(module="keras.layers", registered_name=None)
    return config


def _rename_initializer(found: dict[str, Any]) -> dict[str, Any]:
    is_renamed = found.get("class_name") == "OrthogonalInitializer"  # in every recurrent layer of an early Keras 3
    return {**found, "class_name": "Orthogonal"} if is_renamed else found


def _ignored_its_dilation(class_name: str, version: Version) -> bool:
    if class_name == "SeparableConv2D":
        return version.is_standalone and version.number < (2, 0, 9)
    return class_name == "Conv2DTranspose" and version.number < (2, 2, 3)


def _name_the_module(layer: dict[str, Any]) -> None:
    """Without one, Keras 3 drops a list of axes, and takes the operation in `x + 3` for the layer Add."""
    if "module" in layer or layer["class_name"] == "InputLayer":
        return
    if "trainable" not in layer["config"]:
        for module in (f"keras.src.ops.{name}" for name in _OPERATIONS):
            if hasattr(import_module(module), layer["class_name"]):
                layer.setdefault("module", module)
    elif "axis" in layer["config"] and not isinstance(layer["config"]["axis"], int):
        layer["module"] = "keras.layers"
