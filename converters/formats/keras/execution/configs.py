"""Mends the configuration of a Keras file, where today's Keras would misread it."""

from __future__ import annotations

import json
from collections.abc import Iterator
from importlib import import_module
from itertools import count
from typing import Any

from .versions import Version

_OPERATIONS = ("numpy", "nn", "core", "math", "image", "linalg")


def mended(text: str | bytes, version: Version) -> str | None:
    """Returns the configuration of an .h5 file, or None if it is fine as it is."""
    config, numbers = json.loads(text, object_hook=_mend_keras3), count(1)
    for layer in _layers(config):
        if version.number >= (3,):
            _name_the_module(layer)
        elif isinstance(layer["config"], list):
            # An old Sequential has no name. Keras would make up another one in every load, also for its input.
            layer["config"] = {"name": layer.get("name") or f"sequential_{next(numbers)}", "layers": layer["config"]}
        elif layer["class_name"] in ("GRU", "GRUCell"):
            layer["config"].setdefault("reset_after", False)  # the only kind, before there was a choice
        elif _ignored_its_dilation(layer["class_name"], version):
            layer["config"].pop("dilation_rate", None)
    return None if config == json.loads(text) else json.dumps(config)


def mended_archive(text: bytes) -> str | None:
    """Returns the configuration of a .keras file, or None if it is fine as it is."""
    config = json.loads(text, object_hook=_mend_keras3)
    return None if config == json.loads(text) else json.dumps(config)


def _mend_keras3(found: dict[str, Any]) -> dict[str, Any]:
    _restore_output_padding(found)
    is_renamed = found.get("class_name") == "OrthogonalInitializer"  # in every recurrent layer of an early Keras 3
    return {**found, "class_name": "Orthogonal"} if is_renamed else found


def _ignored_its_dilation(kind: str, version: Version) -> bool:
    if kind == "SeparableConv2D":
        return version.is_standalone and version.number < (2, 0, 9)
    return kind == "Conv2DTranspose" and version.number < (2, 2, 3)


def _layers(model: dict[str, Any]) -> Iterator[dict[str, Any]]:
    """The model, its layers, and those that they hold in turn."""
    pending = [model]
    while pending:
        layer = pending.pop()
        yield layer
        settings = layer["config"]
        pending += reversed([*settings.get("layers", ()), *settings.get("cells", ())])
        pending += [settings[key] for key in ("layer", "backward_layer", "cell") if settings.get(key)]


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


def _restore_output_padding(model: dict[str, Any]) -> None:
    """Keras 3 did not save it at first. But it saved the shape that the next layer gets, which shows it."""
    layers: list[Any] = model["layers"] if isinstance(model.get("layers"), list) else []
    transposed = [
        (index, layer)
        for index, layer in enumerate(layers)
        if isinstance(layer, dict) and str(layer.get("class_name")).endswith("DTranspose")
    ]
    shapes = dict(pair for layer in layers for pair in _input_shapes(layer)) if transposed else {}
    for index, layer in transposed:
        settings = layer["config"]
        if "output_padding" in settings:
            continue
        if "inbound_nodes" in layer:
            before, after = next(_input_shapes(layer), (None, None))[1], shapes.get((settings["name"], 0))
        else:  # in a Sequential
            pair: list[Any] = [*layers, {}][index : index + 2]
            before, after = (one.get("build_config", {}).get("input_shape") for one in pair)
        spatial = slice(2, None) if settings.get("data_format") == "channels_first" else slice(1, -1)
        if not (before and after) or None in before[spatial] + after[spatial]:
            continue
        paddings, defaults = [], []
        keys = ("kernel_size", "strides", "dilation_rate")
        for size, result, kernel, stride, dilation in zip(before[spatial], after[spatial], *map(settings.get, keys)):
            reach = (kernel - 1) * dilation + 1
            is_valid = settings["padding"] == "valid"
            base = reach if is_valid else reach % 2
            paddings.append(result - (size - 1) * stride - base)
            defaults.append((max(reach, stride) if is_valid else stride) - base)
        if paddings != defaults:
            settings["output_padding"] = paddings


def _input_shapes(layer: dict[str, Any]) -> Iterator[tuple[tuple[str, int], list[int | None]]]:
    """Yields the layer and call that made each input of a functional model's layer, with the input's saved shape."""
    pending = list(reversed(layer.get("inbound_nodes", ())))
    while pending:
        item = pending.pop()
        if isinstance(item, dict) and "keras_history" in item:
            yield (item["keras_history"][0], item["keras_history"][1]), item["shape"]
        elif isinstance(item, (dict, list)):
            pending += reversed(list(item.values() if isinstance(item, dict) else item))
