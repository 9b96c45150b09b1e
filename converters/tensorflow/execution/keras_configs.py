"""Mends the configuration of an .h5 file, where today's Keras would misread it."""

from __future__ import annotations

import json
from collections.abc import Iterator
from importlib import import_module
from itertools import count
from typing import Any

_OPERATIONS = ("numpy", "nn", "core", "math", "image", "linalg")


def mended(text: str | bytes, is_keras3: bool) -> str | None:
    """None if it is fine as it is."""
    config, numbers = json.loads(text), count(1)
    for layer in _layers(config):
        if is_keras3:
            _name_the_module(layer)
        elif isinstance(layer["config"], list):
            # An old Sequential has no name. Keras would make up another one in every load, also for its input.
            layer["config"] = {"name": layer.get("name") or f"sequential_{next(numbers)}", "layers": layer["config"]}
        elif layer["class_name"] in ("GRU", "GRUCell"):
            layer["config"].setdefault("reset_after", False)  # the only kind, before there was a choice
    return None if config == json.loads(text) else json.dumps(config)


def _layers(model: dict[str, Any]) -> Iterator[dict[str, Any]]:
    """The model, its layers, and those that they hold in turn."""
    pending = [model]
    while pending:
        layer = pending.pop()
        yield layer
        settings = layer["config"]
        pending += reversed([*settings.get("layers", ()), *settings.get("cells", ())])
        pending += [settings[key] for key in ("layer", "cell") if settings.get(key)]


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
