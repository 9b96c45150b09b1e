"""Rewrites the configuration of a Keras 1 model as that of Keras 2. `mappings/keras.toml` has the names."""

from collections.abc import Collection, Mapping
from fnmatch import fnmatchcase
from itertools import count
from typing import Any

from ...core.errors import UnsupportedError
from ...core.tables import table
from .ambiguities import DIM_ORDERING
from .execution.walking import layers_in, members

_FORMATS = {"tf": "channels_last", "th": "channels_first"}
_MERGES = {"sum": "Add", "mul": "Multiply", "ave": "Average", "max": "Maximum", "concat": "Concatenate", "dot": "Dot"}
_SIDES = (("top_pad", "bottom_pad"), ("left_pad", "right_pad"))

Layer = dict[str, Any]


def upgrade(model: Layer, assumed: Mapping[str, str], supplied: Collection[str]) -> Layer:
    """Returns the model, whose layers stay in the order of their weights. `supplied` classes keep their settings."""
    stated = {one["config"].get("dim_ordering") for one in layers_in(model) if not members(one)} & _FORMATS.keys()
    ordering = assumed.get(DIM_ORDERING.key, stated.pop() if len(stated) == 1 else None)
    return _Upgrader(ordering, supplied).layer(model)


class _Upgrader:
    def __init__(self, ordering: str | None, supplied: Collection[str]) -> None:
        self._ordering, self._supplied, self._numbers = ordering, supplied, count(1)

    def layer(self, old: Layer) -> Layer:
        class_name, settings = old["class_name"], old["config"]
        if class_name == "Sequential":
            new = self._sequential(old.get("name") or f"sequential_{next(self._numbers)}", members(old))
        elif class_name == "Model":
            new = {"config": {**settings, "layers": list(map(self.layer, members(old)))}}
        elif class_name == "Merge":
            new = _merge(settings)
        else:
            new = self._plain(class_name, settings)
        return {**old, **new}

    def _sequential(self, name: str, layers: list[Layer]) -> Layer:
        """Returns it as a functional model, since it may start with a Merge of other Sequentials."""
        chain: dict[str, Layer] = {}
        last = self._append(layers, chain)
        inputs = [[key, 0, 0] for key, layer in chain.items() if layer["class_name"] == "InputLayer"]
        settings = {"name": name, "layers": list(chain.values()), "input_layers": inputs, "output_layers": [last]}
        return {"class_name": "Model", "config": settings}

    def _append(self, layers: list[Layer], chain: dict[str, Layer]) -> list[Any]:
        """Adds the layers of a Sequential to `chain`, and returns its result."""
        upgraded = list(map(self.layer, layers))
        if layers[0]["class_name"] == "Merge":
            if any(branch["class_name"] != "Sequential" for branch in members(layers[0])):
                raise UnsupportedError("a Merge of Keras 1 that starts a Sequential can only join other Sequentials.")
            reads = [self._append(members(branch), chain) for branch in members(layers[0])]
        elif layers[0]["class_name"] == "InputLayer":
            reads = []
        else:
            first = [one["config"] for one in layers_in(layers[0]) if "batch_input_shape" in one["config"]][0]  # noqa: RUF015
            settings = {key: first.get(key) for key in ("batch_input_shape", "input_dtype")}
            name = f"{upgraded[0]['config']['name']}_input"
            upgraded.insert(0, self._plain("InputLayer", {**settings, "name": name}))
            reads = []
        for layer in upgraded:
            name = layer["config"]["name"]
            layer.update(name=name, inbound_nodes=[reads] if reads else [])
            if chain.setdefault(name, layer) != layer:
                raise UnsupportedError(f"{name!r} is used twice in a Sequential of Keras 1.")
            reads = [[name, 1 if members(layer) else 0, 0]]  # a model's first call is the one that defines it
        return reads[0]

    def _plain(self, class_name: str, old: dict[str, Any]) -> Layer:
        rules = table("keras")["keras1"]
        dtype = old.get("input_dtype") if class_name == "InputLayer" else None
        old = {key: value for key, value in old.items() if key != "input_dtype"}
        if class_name in self._supplied:
            return {"config": old}
        new_name = rules["renamed_layers"].get(class_name, class_name)
        if new_name == class_name and class_name not in rules["layers"]:
            raise UnsupportedError(
                f"{old['name']!r} is a {class_name} of Keras 1, which Keras 2 lacks. Define it in a --plugin FILE.py."
            )
        kept = {"input_dim", "output_dim"} if class_name == "Embedding" else set()
        new = {
            key if key in kept else rules["settings"].get(key, key): value
            for key, value in old.items()
            if key in kept or not any(fnmatchcase(key, pattern) for pattern in rules["unused"])
        }
        if class_name == "InputLayer":
            new["dtype"] = dtype or "float32"
            return {"class_name": class_name, "config": new}
        new.pop("batch_input_shape", None)
        if "layer" in new:
            new["layer"] = self.layer(new["layer"])
        if sizes := [new.pop(key) for key in rules["kernel_sizes"] if key in new]:
            new["kernel_size"] = sizes
        if "dim_ordering" in new or class_name in rules["without_dim_ordering"]:
            new["data_format"] = self._data_format(new.pop("dim_ordering", None), new["name"])
        if class_name.startswith("ZeroPadding"):
            new["padding"] = _padding(class_name, new["padding"])
        if class_name == "BatchNormalization" and (mode := new.pop("mode", 0)):
            raise UnsupportedError(f"{new['name']!r} has mode={mode}, in which Keras 1 used no stored statistics.")
        if new.get("padding") == "full":
            raise UnsupportedError(f"{new['name']!r} has Theano's border_mode='full'. Use a ZeroPadding layer instead.")
        if class_name == "Deconvolution2D":
            return {"class_name": new_name, "output_shape": new.pop("output_shape"), "config": new}
        return {"class_name": new_name, "config": new}

    def _data_format(self, stated: str | None, name: str) -> str:
        if (ordering := stated if stated in _FORMATS else self._ordering) is None:
            raise UnsupportedError(f"{name!r}, saved by Keras 1: {DIM_ORDERING.explain()}")
        return _FORMATS[ordering]


def _merge(old: dict[str, Any]) -> Layer:
    mode, name = old["mode"], old["name"]
    if old.get("mode_type", "raw") != "raw":  # a function of the list of inputs
        settings = {"function": mode, "function_type": old["mode_type"], "arguments": old.get("arguments") or {}}
        return {
            "class_name": "Lambda",
            "config": {"name": name, **settings, "output_shape": None, "output_shape_type": "raw"},
        }
    if mode not in _MERGES:
        raise UnsupportedError(f"the Merge {name!r} of Keras 1 has the mode {mode!r}, which is not supported.")
    axes = {"concat": {"axis": old.get("concat_axis")}, "dot": {"axes": old.get("dot_axes")}}
    return {"class_name": _MERGES[mode], "config": {"name": name, **axes.get(mode, {})}}


def _padding(class_name: str, padding: Any) -> Any:
    """Keras 1 also took a size for each side, in a flat list or by name."""
    if isinstance(padding, dict):
        pairs = [[padding.get(side, 0) for side in sides] for sides in _SIDES]
        return pairs if class_name == "ZeroPadding2D" else pairs[1]
    return [padding[:2], padding[2:]] if class_name == "ZeroPadding2D" and len(padding) == 4 else padding
