"""What the names in a checkpoint tell: who wrote it, and each tensor's layer and role."""

import re
from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace

from ..core.arrays import LazyArray
from ..core.tables import table
from .collection import Weight, Weights
from .gates import gate_order
from .layouts import usual_layout

TRAINING = "training"
"""The role of optimizer state and counters."""

_DECORATION = re.compile(r"(:0|/\.ATTRIBUTES/VARIABLE_VALUE)$")
_TRAINING_NAME = re.compile("|".join(table("parameters")["training"]))
_NAMES = sorted({"recurrent_kernel", *(name for names in table("parameters")["roles"].values() for name in names)})
_PARAMETER = re.compile(rf"(?<![^_./])({'|'.join(_NAMES)})$")
_CELLS = {4: "lstm", 3: "gru"}
_FUSED_PARTS = {"kernel", "bias", "weights", "biases"}
_IN_BATCH_NORM = {"weight": "gamma", "scale": "gamma", "s": "gamma", "bias": "beta", "b": "beta", "offset": "beta"}


def split_name(name: str) -> tuple[str, str]:
    """Returns the layer and the parameter that a tensor's name tells.

    `block/conv/kernel:0` is the parameter `kernel` of `block/conv`, and `conv1_w` the parameter `w` of `conv1`.
    """
    name = _DECORATION.sub("", name)
    cut = max(name.rfind("/"), name.rfind("."))
    if ending := _PARAMETER.search(name, cut + 1):
        cut = max(cut, ending.start(1) - 1)
    return name[: max(cut, 0)], name[cut + 1 :]


def is_training(name: str) -> bool:
    """True if the name is that of optimizer state or a counter."""
    return _TRAINING_NAME.search(name) is not None


def framework_by_names(names: Iterable[str]) -> str | None:
    """Returns the framework that gives such names, or None unless they point to exactly one."""
    names = list(names)
    signatures: dict[str, str] = table("parameters")["signatures"]
    found = [framework for framework, pattern in signatures.items() if any(map(re.compile(pattern).search, names))]
    return found[0] if len(found) == 1 else None


def with_role(weight: Weight, role: str | None, framework: str | None) -> Weight:
    """Returns the weight with a role, and with the framework's layout for that role."""
    return replace(weight, role=role, layout=usual_layout(framework, role, len(weight.shape)))


def classified(tensors: Mapping[str, LazyArray], framework: str | None, notes: Iterable[str] = ()) -> Weights:
    """Gives each tensor the role that its name tells. A `weight` or `kernel` may be of several, and so gets none."""
    weights = {name: Weight(tensor) for name, tensor in tensors.items()}
    layers: dict[str, dict[str, str]] = {}
    for name in weights:
        if is_training(name):
            weights[name] = replace(weights[name], role=TRAINING)
        else:
            layer, parameter = split_name(name)
            layers.setdefault(layer, {})[parameter] = name
    for layer, names in layers.items():
        own = {parameter: weights[name] for parameter, name in names.items()}
        weights |= {names[parameter]: weight for parameter, weight in _in_one_layer(layer, own, framework).items()}
    if framework == "chainer":
        for layer in layers:
            weights |= _chainer_lstm(layer, weights)
    return Weights(weights.items(), framework, notes)


def _in_one_layer(layer: str, weights: Mapping[str, Weight], framework: str | None) -> dict[str, Weight]:
    """Classifies a layer's tensors, which go by the last part of their names."""
    roles = {parameter: table("parameters")["certain"].get(parameter) for parameter in weights}
    if "variance" in roles.values():
        roles |= _IN_BATCH_NORM
    found = {parameter: with_role(weight, roles[parameter], framework) for parameter, weight in weights.items()}
    if layer.endswith("lstm_cell") and "recurrent_kernel" not in found:
        found |= {part: _in_fused_cell(found[part]) for part in found.keys() & _FUSED_PARTS}
    for cell in _cells(found, framework):
        found |= zip(cell, recurrent_cell([found[part] for part in cell], str(framework)), strict=True)
    return found


def _chainer_lstm(layer: str, weights: Mapping[str, Weight]) -> dict[str, Weight]:
    """Chainer's LSTM is two links, `upward` and `lateral`."""
    cell = layer.removesuffix("lateral")
    parts = {f"{cell}upward/W": "input", f"{cell}lateral/W": "recurrent", f"{cell}upward/b": "bias"}
    if cell == layer or not parts.keys() <= weights.keys():
        return {}
    gates, owner = gate_order("lstm", "chainer"), cell.rstrip("/") or None
    return {
        name: Weight(weights[name].tensor, f"lstm_{part}", "O" if part == "bias" else "OI", owner, gates)
        for name, part in parts.items()
    }


def _in_fused_cell(weight: Weight) -> Weight:
    """A TensorFlow 1 cell has one matrix, whose input is x and h side by side."""
    role, layout = ("lstm_bias", "O") if weight.role == "bias" else ("lstm_input", "IO")
    return replace(weight, role=role, layout=layout, gates=gate_order("lstm", "tensorflow"))


def _cells(names: Collection[str], framework: str | None) -> list[list[str]]:
    """The tensors of each recurrent cell among one layer's: input matrix, recurrent matrix, biases."""
    cells = [["kernel", "recurrent_kernel", "bias"]] if framework == "tensorflow" else []
    if framework == "pytorch":
        suffixes = [parameter.removeprefix("weight_hh") for parameter in names if parameter.startswith("weight_hh")]
        cells = [[part + suffix for part in ("weight_ih", "weight_hh", "bias_ih", "bias_hh")] for suffix in suffixes]
    return [[part for part in cell if part in names] for cell in cells if cell[0] in names and cell[1] in names]


def recurrent_cell(weights: list[Weight], framework: str) -> list[Weight]:
    """Classifies a Keras or PyTorch cell's two matrices and its biases. The recurrent matrix counts the gates."""
    _, recurrent, *biases = weights
    unclassified = [Weight(weight.tensor, layer=weight.layer) for weight in weights]
    if len(recurrent.shape) != 2 or not recurrent.tensor.size:
        return unclassified
    units, rows = sorted(recurrent.shape)
    cell = _CELLS.get(rows // units)
    # Keras's CuDNN layers store their matrices in another way, and are known by their longer bias.
    if cell is None or rows % units or any(bias.shape not in ((rows,), (2, rows)) for bias in biases):
        return unclassified
    parts = [with_role(weights[0], f"{cell}_input", framework), with_role(recurrent, f"{cell}_recurrent", framework)]
    parts += [replace(bias, role=f"{cell}_bias", layout="BO"[-len(bias.shape) :]) for bias in biases]
    return [replace(part, gates=gate_order(cell, table("layouts")[framework]["gates"])) for part in parts]
