"""Walks the configuration of a Keras model. Needs no TensorFlow."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any


def objects_in(config: Any) -> Iterator[dict[str, Any]]:
    """Yields every mapping, at any depth: Keras looks for objects to build in arguments too."""
    pending = [config]
    while pending:
        item = pending.pop()
        if isinstance(item, dict):
            yield item
            pending += reversed(list(item.values()))
        elif isinstance(item, list):
            pending += item


def layers_in(model: dict[str, Any]) -> Iterator[dict[str, Any]]:
    """Yields the model, its layers, and those that they hold in turn."""
    pending = [model]
    while pending:
        layer = pending.pop()
        yield layer
        held, settings = members(layer), layer["config"]
        if isinstance(settings, dict):
            held = [*map(settings.get, ("cell", "backward_layer", "layer")), *held, *settings.get("cells", ())]
        pending += [one for one in reversed(held) if isinstance(one, dict) and "config" in one]


def members(model: dict[str, Any]) -> list[Any]:
    """Returns a model's own layers; none for any other layer. An old Sequential is only a list of them."""
    settings = model["config"]
    layers = settings.get("layers") if isinstance(settings, dict) else settings
    return layers if isinstance(layers, list) else []
