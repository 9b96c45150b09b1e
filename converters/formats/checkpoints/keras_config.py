"""What the JSON in a Keras file says about how its layers use their weights."""

from collections.abc import Iterator
from typing import Any

from ...core.tables import table
from ...weights.cells import Cell, spell


def layers_by_name(config: Any) -> dict[str, list[dict[str, Any]]]:
    """Returns the layers anywhere in `config`. Nested models may use one name several times."""
    layers: dict[str, list[dict[str, Any]]] = {}
    for entry in _objects(config):
        settings = entry.get("config")
        if "class_name" in entry and isinstance(settings, dict) and isinstance(name := settings.get("name"), str):
            layers.setdefault(name, []).append(entry)
    return layers


def cell_of(config: Any, *, is_keras_3: bool | None = None) -> Cell | None:
    """Returns the settings of the LSTM or GRU in `config`, which may be wrapped, as in a Bidirectional."""
    if not (cells := [entry for entry in _objects(config) if "recurrent_activation" in entry]):
        return None
    if is_keras_3 is None:  # both write .keras files, and only Keras 2 has this setting
        is_keras_3 = not any("time_major" in entry for entry in _objects(config))
    directions = set()
    for cell in cells:
        gate, main = (_activation(cell.get(key), is_keras_3) for key in ("recurrent_activation", "activation"))
        directions.add(f"{gate}, {main}, {main}" if "unit_forget_bias" in cell else f"{gate}, {main}")
    resets = {int(cell.get("reset_after", False)) for cell in cells}
    return Cell(frozenset(directions), resets.pop() if len(resets) == 1 else None)


def has_theano_ordering(layers: list[dict[str, Any]]) -> bool:
    """True of a Keras 1 convolution that stores its kernel as OIHW, which it does on either backend."""
    return any(
        layer["class_name"] in ("Convolution2D", "AtrousConvolution2D") and layer["config"].get("dim_ordering") == "th"
        for layer in layers
    )


def _activation(name: object, is_keras_3: bool) -> str:
    if name == "hard_sigmoid" and is_keras_3:
        return spell("HardSigmoid", 1 / 6, 0.5)
    return spell(*table("parameters")["cells"]["keras"].get(str(name or "linear"), [str(name)]))


def _objects(config: Any) -> Iterator[dict[str, Any]]:
    pending = [config]
    while pending:
        if isinstance(item := pending.pop(), dict):
            yield item
            pending += item.values()
        elif isinstance(item, list):
            pending += item
