"""Restores the `output_padding` of transposed convolutions, which Keras 3 did not save up to 3.14.

The shape that the next layer got shows it. A functional model saves that shape for each call. A Sequential saves only
the shape that each layer was first built for, which for a reused layer is that of another model.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from itertools import dropwhile
from typing import Any

from .versions import Undecided

_KEY = "output-padding"
_KEEP_THE_SHAPE = ("Activation", "Dropout", "ELU", "LeakyReLU", "ReLU", "Softmax")  # and save none


def restore_output_padding(layers: Iterable[dict[str, Any]], assumed: Mapping[str, str]) -> None:
    """Sets it in each layer that lacks it, or raises Undecided. `layers` has each model before its own layers."""
    shapes: dict[int, tuple[Any, Any]] = {}
    for layer in layers:
        settings = layer["config"]
        if isinstance(settings.get("layers"), list):
            shapes.update(_shapes_around(settings["layers"]))
        elif _lacks_it(layer):
            padding = _choose(layer, _derived(settings, *shapes.get(id(layer), (None, None))), assumed.get(_KEY))
            if padding != _default(settings):
                settings["output_padding"] = padding


def _lacks_it(layer: dict[str, Any]) -> bool:
    return str(layer.get("class_name")).endswith("DTranspose") and "output_padding" not in layer["config"]


def _choose(layer: dict[str, Any], derived: list[int] | None, assumed: str | None) -> list[int]:
    settings, default = layer["config"], _default(layer["config"])
    if derived is not None and (derived == default or "inbound_nodes" in layer):
        return derived
    # The default multiplies the size by the stride, which is what upsampling is for, unless unpadded windows overlap.
    overlaps = any(reach > stride > 1 for reach, stride in _axes(settings))
    is_in_doubt = derived is not None or (settings["padding"] == "valid" and overlaps)
    if assumed == "default" or max(settings["strides"]) == 1 or (assumed not in ("0", "1") and not is_in_doubt):
        return default
    if assumed in ("0", "1"):
        return [min(int(assumed), stride - 1) for stride in settings["strides"]]
    if assumed == "derived" and derived is not None:
        return derived
    hint = "cannot be derived" if derived is None else f"is derived as {derived}"
    raise Undecided(_KEY, f"{layer['class_name']} {settings['name']!r}, whose output_padding {hint}")


def _axes(settings: dict[str, Any]) -> list[tuple[int, int]]:
    """Returns the dilated kernel size and the stride of each spatial axis."""
    axes = zip(settings["kernel_size"], settings["dilation_rate"], settings["strides"])
    return [((kernel - 1) * dilation + 1, stride) for kernel, dilation, stride in axes]


def _default(settings: dict[str, Any]) -> list[int]:
    """Returns the padding that gives the size that `output_padding=None` does."""
    is_valid = settings["padding"] == "valid"
    return [max(stride - reach, 0) if is_valid else stride - reach % 2 for reach, stride in _axes(settings)]


def _derived(settings: dict[str, Any], before: Any, after: Any) -> list[int] | None:
    """Returns the padding that turns one shape into the other, or None if they are unknown or none does."""
    spatial = slice(2, None) if settings.get("data_format") == "channels_first" else slice(1, -1)
    if not (before and after) or len(before) != len(after) or None in before[spatial] + after[spatial]:
        return None
    paddings = [
        result - (size - 1) * stride - (reach if settings["padding"] == "valid" else reach % 2)
        for size, result, (reach, stride) in zip(before[spatial], after[spatial], _axes(settings))
    ]
    is_possible = all(0 <= padding < stride for padding, stride in zip(paddings, settings["strides"]))
    return paddings if is_possible or paddings == _default(settings) else None


def _shapes_around(layers: list[dict[str, Any]]) -> Iterator[tuple[int, tuple[Any, Any]]]:
    """Yields the id of each layer of a model that lacks the padding, with its saved input and output shapes."""
    lacking = [(index, layer) for index, layer in enumerate(layers) if _lacks_it(layer)]
    results = dict(pair for layer in layers for pair in _input_shapes(layer)) if lacking else {}
    for index, layer in lacking:
        if "inbound_nodes" in layer:
            before, after = next(_input_shapes(layer), (None, None))[1], results.get((layer["config"]["name"], 0))
        else:  # in a Sequential
            rest = dropwhile(lambda one: one["class_name"] in _KEEP_THE_SHAPE, layers[index + 1 :])
            before, after = _built_for(layer), _built_for(next(rest, {}))
        yield id(layer), (before, after)


def _built_for(layer: dict[str, Any]) -> Any:
    return (layer.get("build_config") or {}).get("input_shape")


def _input_shapes(layer: dict[str, Any]) -> Iterator[tuple[tuple[str, int], list[int | None]]]:
    """Yields the layer and call that made each input of a functional model's layer, with the input's saved shape."""
    pending = list(reversed(layer.get("inbound_nodes", ())))
    while pending:
        item = pending.pop()
        if isinstance(item, dict) and "keras_history" in item:
            yield (item["keras_history"][0], item["keras_history"][1]), item["shape"]
        elif isinstance(item, (dict, list)):
            pending += reversed(list(item.values() if isinstance(item, dict) else item))
