"""Gives a model the weights that today's Keras cannot load itself: those of Keras 1, and those that go by name."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping
from itertools import count, takewhile
from typing import Any

import h5py
import numpy as np

from .walking import members

# Keras 1 stored each gate by itself, and those of an LSTM in the order input, cell, forget, output.
_GATES = {"LSTM": (0, 2, 1, 3), "GRU": (0, 1, 2)}


def stored_groups(file: Any) -> list[tuple[str, dict[str, Any]]]:
    """Returns each layer of an HDF5 file of Keras 1 or 2 with its datasets, both in order."""
    root = file.get("model_weights", file)
    if "nb_layers" in root.attrs:  # before Keras 1.0
        groups = [(f"layer_{index}", root[f"layer_{index}"]) for index in range(root.attrs["nb_layers"])]
        return [(name, {f"param_{at}": one[f"param_{at}"] for at in range(len(one))}) for name, one in groups]
    return [
        (layer, {name: root[layer][name] for name in _listed(root[layer], "weight_names")})
        for layer in _listed(root, "layer_names")
    ]


def _listed(group: Any, attribute: str) -> list[str]:
    parts = [attribute] if attribute in group.attrs else (f"{attribute}{index}" for index in count())
    names = [name for part in takewhile(group.attrs.__contains__, parts) for name in group.attrs[part]]
    return [name.decode() if isinstance(name, bytes) else str(name) for name in names]


def relist(file: Any, weights: Mapping[str, list[str]]) -> None:
    """Makes an HDF5 file list these weights for each of these layers."""
    root = file.get("model_weights", file)
    for layer, names in weights.items():
        if layer in root:
            root[layer].attrs["weight_names"] = names


def nested_orders(model: Any, path: str, skipped: Collection[str], shows_frozen: bool) -> dict[str, list[str]]:
    """Returns the stored names in the order in which Keras 2 assigns them, for each nested model that lists another.

    Frozen weights are stored last, but a file need not show what was frozen when they were saved. Their names do tell,
    unless layers were renamed. So if it `shows_frozen` layers, names count only where whole inner models may be frozen.
    """
    nested = [layer for layer in model.layers if hasattr(layer, "layers") and layer.weights]
    nested = [layer for layer in nested if not shows_frozen or _leaves(layer) != layer.layers]
    if not nested:
        return {}
    with h5py.File(path, "r") as file:
        groups = [(name, list(group)) for name, group in stored_groups(file) if group and name not in skipped]
    orders = {}
    for layer, (group, names) in zip([layer for layer in model.layers if layer.weights], groups):
        if layer not in nested:
            continue
        owners = {id(variable): leaf.name for leaf in _leaves(layer) for variable in leaf.weights}
        queues = {leaf: [name for name in names if f"/{leaf}/" in f"/{name}"] for leaf in set(owners.values())}
        wanted = [owners.get(id(variable)) for variable in layer.trainable_weights + layer.non_trainable_weights]
        if Counter(wanted) == {leaf: len(queue) for leaf, queue in queues.items()}:
            order = [queues[leaf].pop(0) for leaf in wanted]
            if order != names and sorted(order) == sorted(names):
                orders[group] = order
    return orders


def _leaves(layer: Any) -> list[Any]:
    return [leaf for inner in layer.layers for leaf in _leaves(inner)] if hasattr(layer, "layers") else [layer]


def assign_keras1(model: Any, config: Any, path: str, skipped: Collection[str]) -> None:
    """Pairs layers with stored groups by the order in `config`, which today's Keras does not keep."""
    entries = [entry for entry in members(config) if model.get_layer(entry["name"]).weights]
    with h5py.File(path, "r") as file:
        groups = [group for name, group in stored_groups(file) if group and name not in skipped]
        if len(groups) != len(entries):
            raise ValueError(f"the model has {len(entries)} layers with weights, and the file has {len(groups)}")
        for entry, group in zip(entries, groups):
            slots = list(_slots(model.get_layer(entry["name"]), entry, True))
            names = _layer_by_layer(group, list(dict.fromkeys(layer.name for layer, _, _ in slots)))
            arrays = [np.asarray(group[name]) for name in names or group]
            # Trainable ones came first. That is the second choice, as a file does not say whether a model was frozen.
            for layer, variable, _ in slots if names else sorted(slots, key=lambda slot: not slot[2]):
                if not arrays:
                    raise ValueError(f"the file has too few weights for {entry['name']!r}")
                _assign(variable, _take(layer, variable, arrays), layer.name)
            if arrays:
                raise ValueError(f"the file has too many weights for {entry['name']!r}")


def _layer_by_layer(names: Collection[str], layers: list[str]) -> list[str] | None:
    """Returns the names of weights in the order of their layers, or None unless they are named after just these."""
    owners = {name: max((one for one in layers if name.startswith(f"{one}_")), key=len, default="") for name in names}
    return sorted(names, key=lambda name: layers.index(owners[name])) if {*owners.values()} == {*layers} else None


def _slots(layer: Any, entry: Any, trainable: bool) -> Iterator[tuple[Any, Any, bool]]:
    """Yields each variable with its layer, and whether Keras 1 counted it as trainable."""
    settings = entry["config"]
    trainable = trainable and settings.get("trainable", True)
    if "output_shape" in entry and list(layer.get_output_shape_at(0)[1:]) != entry["output_shape"][1:]:
        raise ValueError(f"{layer.name!r} has an output_shape that its strides and border_mode do not imply")
    if members(entry):
        for inner in members(entry):
            yield from _slots(layer.get_layer(inner["name"]), inner, trainable)
    elif entry["class_name"] in ("Bidirectional", "TimeDistributed"):
        for inner in [layer.forward_layer, layer.backward_layer] if hasattr(layer, "merge_mode") else [layer.layer]:
            yield from _slots(inner, settings["layer"], trainable)
    else:
        yield from ((layer, variable, trainable and variable.trainable) for variable in layer.weights)


def _take(layer: Any, variable: Any, arrays: list[Any]) -> Any:
    """Removes the variable's value from the start of `arrays`, and returns it as Keras 2 lays it out."""
    class_name = type(layer).__name__
    if class_name in _GATES and variable is layer.weights[0] and arrays[0].shape[-1] == layer.units:
        gates = _GATES[class_name]
        joined = [np.concatenate([arrays[3 * gate + part] for gate in gates], -1) for part in range(3)]
        arrays[: 3 * len(gates)] = joined
    array = arrays.pop(0)
    if class_name == "PReLU":  # it did not save shared_axes
        return np.broadcast_to(array, variable.shape)
    if "Conv" not in class_name or array.ndim < 4:
        return array
    if class_name == "Conv1D":  # the first releases stored it as (filters, channels, length, 1)
        return array[:, 0] if array[:, 0].shape == variable.shape and array.shape[1] == 1 else array[..., 0].T
    if layer.data_format == "channels_first":
        array = array.transpose(*range(2, array.ndim), 1, 0)
    return array.swapaxes(2, 3) if class_name == "Conv2DTranspose" else array


def restore_deviations(layers: Iterable[Any], number: tuple[int, ...], backend: str) -> None:
    """Makes BatchNormalization divide by `deviation + epsilon`, in the releases of Keras 1 that did.

    They stored the deviation itself, except for 1.0.7, which stored its square.
    """
    if number > ((1, 0, 7) if backend == "theano" else (1, 0, 5)):
        return
    for layer in layers:
        if type(layer).__name__ == "BatchNormalization":
            stored = layer.moving_variance.numpy()
            deviation = np.sqrt(stored) if number == (1, 0, 7) else stored
            layer.moving_variance.assign(np.square(deviation + layer.epsilon))
            layer.epsilon = 0.0


def assign_by_name(model: Any, arrays: Mapping[str, Any], skipped: Collection[str]) -> None:
    """Gives each variable the array whose name is `layer/variable`, with any other scopes around the layer's."""
    by_scope: dict[tuple[str, str], list[str]] = {}
    for name in arrays:
        *scopes, last = name.split("/")
        for start in range(len(scopes)):
            for end in range(start, len(scopes)):  # a layer's own name may have a slash
                by_scope.setdefault(("/".join(scopes[start : end + 1]), last), []).append(name)
    unused, seen = set(arrays), set()
    for variable, owners, path in _variables(model, [], set()):
        if id(variable) in seen:
            continue
        seen.add(id(variable))
        last = variable.name.rpartition("/")[2].partition(":")[0]
        candidates = next(filter(None, (by_scope.get((owner, last)) for owner in reversed(owners))), [])
        scores = {name: len(path.intersection(name.split("/"))) for name in candidates}
        best = [name for name in scores if scores[name] == max(scores.values())]
        if len(best) != 1 or best[0] not in unused:
            raise ValueError(f"no single stored weight is named {'/'.join([*owners[-1:], last])}")
        unused.remove(best[0])
        _assign(variable, arrays[best[0]], best[0])
    left = sorted(name for name in unused if not any(f"/{layer}/" in f"/{name}" for layer in skipped))
    if left:
        raise ValueError(f"no layer takes the stored weight {left[0]}")


def _variables(layer: Any, owners: list[str], path: set[str]) -> Iterator[tuple[Any, list[str], set[str]]]:
    """Yields each variable with the layers of models that hold it, and all names on the way. Inner ones come first."""
    for inner in layer._flatten_layers(include_self=False, recursive=False):
        is_member = hasattr(layer, "get_layer")
        yield from _variables(inner, [*owners, inner.name] if is_member else owners, {*path, inner.name})
    yield from ((variable, owners, path) for variable in layer.weights)


def _assign(variable: Any, array: Any, name: str) -> None:
    if tuple(variable.shape) != array.shape:
        raise ValueError(f"{name!r} needs a weight of shape {list(variable.shape)}, not {list(array.shape)}")
    variable.assign(array)
