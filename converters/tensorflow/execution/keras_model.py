"""Loads a Keras file with the Keras that wrote it, and traces it into a graph. The caller has screened the file."""

from __future__ import annotations

import re
import shutil
import tempfile
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from .nodes import CannotRun
from .stored import Stored

_SPARE_ELEMENTS = 1 << 26
_MOST_ELEMENTS_A_BYTE = 16  # pruned weights compress well


class Trace(NamedTuple):
    graph: Any
    inputs: dict[str, str]
    outputs: dict[str, str]
    layers: dict[str, str]
    """Like `inputs` and `outputs`, a tensor for each name. These are named alike in every trace of one model."""
    captured: dict[str, Any]
    """The variable or the eager tensor behind each of the other placeholders."""

    def stored(self) -> Stored:
        arrays = {name: value.numpy() for name, value in self.captured.items()}
        variables = {name: arrays.pop(name) for name in self.captured if isinstance(self.captured[name], tf.Variable)}
        return Stored(self.graph, arrays, variables)


def import_keras(generation: int) -> Any:
    """Keras 3 rejects some files of Keras 2, and computes `hard_sigmoid` differently."""
    if generation < 3:
        keras = import_module("tf_keras") if find_spec("tf_keras") else tf.keras
        if not keras.__version__.startswith("2."):
            raise CannotRun("a file of Keras 2 needs the package tf_keras: pip install tf_keras")
        return keras
    keras = import_module("keras")
    if keras.__version__.startswith("2."):
        raise CannotRun("a file of Keras 3 needs TensorFlow 2.16 or later")
    if keras.backend.backend() != "tensorflow":
        raise CannotRun(f"Keras is set to use {keras.backend.backend()}: set KERAS_BACKEND=tensorflow")
    return keras


def load_model(keras: Any, path: str, suffix: str, trusted: bool) -> Any:
    """Keras goes by a file's `suffix`, so one with another name is copied first."""
    settings = {"safe_mode": not trusted} if suffix == ".keras" or hasattr(keras, "ops") else {}
    with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings(), tf.device("/CPU:0"):
        warnings.simplefilter("ignore")
        named = path if path.endswith(suffix) else shutil.copyfile(path, Path(folder, f"model{suffix}"))
        try:
            with _weights_bounded(keras, _SPARE_ELEMENTS + _MOST_ELEMENTS_A_BYTE * Path(path).stat().st_size):
                model = keras.models.load_model(str(named), compile=False, **settings)
        except Exception as error:  # Keras raises whatever its layers do
            raise CannotRun(f"Keras {keras.__version__} cannot load it: {_cause(error)}") from error
    if not getattr(model, "inputs", None):
        raise CannotRun("the model does not state its inputs. Build it on a keras.Input, or export a SavedModel")
    return model


@contextmanager
def _weights_bounded(keras: Any, most: int) -> Iterator[None]:
    """Keras fills all that the configuration declares with random numbers, before it looks at what is stored."""
    add_weight, declared = keras.layers.Layer.add_weight, 0

    def bounded(layer: Any, *arguments: Any, **keywords: Any) -> Any:
        nonlocal declared
        shape = next((one for one in (keywords.get("shape"), *arguments) if isinstance(one, (list, tuple))), ())
        declared += np.prod([float(int(size or 1)) for size in shape])
        if declared > most:
            raise ValueError(f"{layer.name!r} declares a weight of shape {list(shape)}, more than the file can hold")
        return add_weight(layer, *arguments, **keywords)

    keras.layers.Layer.add_weight = bounded
    try:
        yield
    finally:
        keras.layers.Layer.add_weight = add_weight


def trace(keras: Any, model: Any, shapes: Mapping[str, Sequence[int] | None]) -> Trace:
    """The model at inference. `shapes` override those of its inputs; -1 is a dynamic size."""
    nest = getattr(keras, "tree", tf.nest)
    names, result_names, named = _layer_names(model.inputs), _layer_names(model.outputs), list(_named_layers(model))
    specs = [
        _spec(name, given, shapes.get(name) or shapes.get(f"{name}:0")) for name, given in zip(names, model.inputs)
    ]
    for layer in model._flatten_layers() if hasattr(keras, "ops") else ():
        layer.name = _node(layer.name)  # Keras 3 makes a scope of it, unchecked
    layers: dict[str, str] = {}
    inputs: dict[str, str] = {}
    outputs: dict[str, str] = {}

    def forward(*tensors: Any) -> Any:
        inputs.update(zip(names, [tensor.name for tensor in tensors]))
        for name, layer in named:
            replace_call(layer, _marking(layer.call, name, tf.compat.v1.get_default_graph(), layers))
        given = tensors[0] if isinstance(model, keras.Sequential) else nest.pack_sequence_as(model.input, tensors)
        results = nest.flatten(model(given, training=False))
        for name, result in zip(result_names, results):
            outputs[name] = result.name if result.name in layers.values() else _marked(result, name).name
        return results

    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        try:
            function = tf.function(forward, autograph=False).get_concrete_function(*specs)
        except Exception as error:
            raise CannotRun(f"Keras {keras.__version__} cannot run it on these shapes: {_cause(error)}") from error
    return Trace(function.graph.as_graph_def(), inputs, outputs, layers, _captured(function.graph))


def replace_call(layer: Any, call: Callable[..., Any]) -> None:
    object.__setattr__(layer, "call", call)  # Keras would track the attribute


def _cause(error: Exception) -> str:
    """The innermost complaint, without the colours and the copy of the whole configuration that Keras adds."""
    text = re.sub(r"\x1b\[\d+m", "", str(error)).rpartition("Exception encountered: ")[2]
    text = " ".join(re.split(r"Full object config|(?:Call a|A)rguments received", text)[0].split())
    if re.search(r"Could not locate|Unknown \w+|Cannot deserialize object of type", text):
        text = f"{text.partition('. ')[0]}. A file holds no code for a custom object: export a SavedModel instead"
    return text[:500].rstrip(". ") or type(error).__name__


def _spec(name: str, given: Any, shape: Sequence[int] | None) -> Any:
    return tf.TensorSpec([None if size == -1 else size for size in shape or given.shape], given.dtype, _node(name))


def _layer_names(tensors: Sequence[Any]) -> list[str]:
    """The layer that makes each tensor. Further results of one layer are numbered: `lstm`, `lstm_1`."""
    makers = [tensor._keras_history[0].name for tensor in tensors]
    names: list[str] = []
    for maker in makers:
        name, count = maker, 0
        while name in names or (count and name in makers):
            count += 1
            name = f"{maker}_{count}"
        names.append(name)
    return names


def _named_layers(model: Any, prefix: str = "") -> Iterator[tuple[str, Any]]:
    for layer in model.layers:
        yield prefix + layer.name, layer
        if hasattr(layer, "layers"):
            yield from _named_layers(layer, f"{prefix}{layer.name}/")


def _marking(call: Callable[..., Any], name: str, graph: Any, layers: dict[str, str]) -> Callable[..., Any]:
    """Gives a layer's results tensors of their own, `name` and `name:1`. A shared layer's first call has the names."""

    def marked_call(*arguments: Any, **keywords: Any) -> Any:
        results = call(*arguments, **keywords)
        flat = tf.nest.flatten(results)
        for index, result in enumerate(flat):
            if isinstance(result, tf.Tensor) and getattr(result, "graph", None) is graph:
                flat[index] = _marked(result, name)
                layers.setdefault(f"{name}:{index}" if index else name, flat[index].name)
        return tf.nest.pack_sequence_as(results, flat)

    return marked_call


def _marked(tensor: Any, name: str) -> Any:
    with tensor.graph.name_scope(None):
        marked = tf.identity(tensor, _node(name))
    if hasattr(tensor, "_keras_mask"):
        marked._keras_mask = tensor._keras_mask
    return marked


def _node(name: str) -> str:
    """A layer's name, as far as TensorFlow allows it for a node."""
    return re.sub(r"^(?![A-Za-z0-9])", "x", re.sub(r"[^\w./-]", "_", name, flags=re.ASCII))


def _captured(graph: Any) -> dict[str, Any]:
    variables = {id(variable.handle): variable for variable in graph.variables}
    captured = {}
    for outside, inside in graph.captures:
        if inside.dtype == tf.resource and id(outside) not in variables:
            raise CannotRun(f"{inside.op.name!r} is a lookup table, which is not supported")
        if inside.op.type == "Placeholder":
            captured[inside.op.name] = variables.get(id(outside), outside)
    return captured
