"""Gives weights the names and the shapes that they have in a PyTorch state dict."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from ..core.arrays import LazyArray, derive
from .batch_norms import norms_with_scales
from .collection import Weight, Weights
from .layouts import is_vector
from .naming import split_name

_KERNELS = ("conv", "depthwise", "deconv", "dense", "embedding")
_VECTORS = {
    "bias": "bias",
    "gamma": "weight",
    "beta": "bias",
    "mean": "running_mean",
    "variance": "running_var",
    "slope": "weight",
}
_MATRICES = {"input": "weight_ih", "recurrent": "weight_hh"}
_IN_STATE_DICT = re.compile(r"(^|\.)(weight|bias|running_mean|running_var|(weight|bias)_(ih|hh)\w*)$")


def as_state_dict(weights: Weights) -> Weights:
    """Returns weights, which have PyTorch's layouts already, as `<layer>.weight`, `<layer>.bias` and so on.

    Those that are unclassified keep their names, and so do those of a layer in which two would get the same one.
    """
    if weights.framework == "pytorch":
        return weights
    layers: dict[str, dict[str, Weight]] = {}
    for name, weight in weights.items():
        layers.setdefault(_layer_of(name, weight), {})[name] = weight
    for norm, scale in norms_with_scales({layer: list(own.values()) for layer, own in layers.items()}):
        owner = next(iter(layers[norm].values())).layer
        layers[norm] |= {name: replace(weight, layer=owner) for name, weight in layers.pop(scale).items()}
    renamed = {layer: list(_entries(layer, own)) for layer, own in layers.items()}
    counts = Counter(name for entries in renamed.values() for name, _ in entries)
    return weights.with_items(
        entry
        for layer, entries in renamed.items()
        for entry in (entries if all(counts[name] == 1 for name, _ in entries) else layers[layer].items())
    )


def _layer_of(name: str, weight: Weight) -> str:
    return (weight.layer if weight.gates else None) or split_name(name)[0] or weight.layer or name


def _entries(layer: str, weights: dict[str, Weight]) -> Iterator[tuple[str, Weight]]:
    path, roles = layer.strip("/").replace("/", "."), {weight.role: weight for weight in weights.values()}
    for name, weight in weights.items():
        role = weight.role or ""
        if role in _KERNELS:
            is_separable = role == "depthwise" and "conv" in roles
            yield f"{path}.depthwise.weight" if is_separable else _kept(name) or f"{path}.weight", weight
        elif role in _VECTORS and is_vector(weight.shape):
            tensor = weight.tensor.reshape([weight.tensor.size])
            if role in ("mean", "variance") and "factor" in roles:
                tensor = _averaged(tensor, roles["factor"].numpy().item())
            yield _kept(name) or f"{path}.{_VECTORS[role]}", replace(weight, tensor=tensor)
        elif weight.gates and f"{role.partition('_')[0]}_recurrent" in roles:
            yield from ((f"{path}.{parameter}", part) for parameter, part in _recurrent(weight))
        elif role != "factor":
            yield name, weight


def _kept(name: str) -> str | None:
    """A file that PyTorch exported still has the names of its state dict."""
    return name if _IN_STATE_DICT.search(name) else None


def _averaged(sums: LazyArray, factor: float) -> LazyArray:
    return derive(lambda values: values * (1 / factor if factor else 0), sums)


def _recurrent(weight: Weight) -> Iterator[tuple[str, Weight]]:
    """Yields a tensor for each direction, and for each half of a bias. A bias in one piece is the first half."""
    layout, part = str(weight.layout), str(weight.role).partition("_")[2]
    directions = weight.shape[0] if layout.startswith("R") else 1
    values = weight.numpy()
    for suffix, own in zip(("_l0", "_l0_reverse"), values.reshape(directions, -1), strict=False):
        if part in _MATRICES:
            matrix = LazyArray.of(own.reshape(weight.shape[-2:]))
            yield _MATRICES[part] + suffix, replace(weight, tensor=matrix, layout="OI")
        else:
            halves = own.reshape(2, -1) if "B" in layout else (own, np.zeros_like(own))
            for name, half in zip(("bias_ih", "bias_hh"), halves, strict=True):
                yield name + suffix, replace(weight, tensor=LazyArray.of(half), layout="O")
