"""Traces a Keras model into a graph."""

from __future__ import annotations

import re
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import tensorflow as tf

from ...tensorflow.execution.nodes import CannotRun
from ...tensorflow.execution.stored import Stored
from ...tensorflow.execution.tables import embed_table
from .layers import all_layers, is_keras3, replace_call, title
from .loading import complaint


class Trace(NamedTuple):
    """A model as a GraphDef, with the tensors of its inputs, outputs and layers."""

    graph: Any
    inputs: dict[str, str]
    outputs: dict[str, str]
    layers: dict[str, str]
    """Like `inputs` and `outputs`, a tensor for each name. These are named alike in every trace of one model."""
    captured: dict[str, Any]
    """The variable or the eager tensor behind each of the other placeholders."""

    def stored(self) -> Stored:
        """Returns the graph with its weights, for TensorFlow to run."""
        arrays = {name: value.numpy() for name, value in self.captured.items()}
        variables = {name: arrays.pop(name) for name in self.captured if isinstance(self.captured[name], tf.Variable)}
        return Stored(self.graph, arrays, variables)


def trace(keras: Any, model: Any, shapes: Mapping[str, Sequence[int] | None]) -> Trace:
    """Traces the model at inference. `shapes` override those of its inputs; -1 is a dynamic size."""
    nest = getattr(keras, "tree", tf.nest)
    names, result_names, named = _layer_names(model.inputs), _layer_names(model.outputs), list(_named_layers(model))
    specs = [
        _spec(name, tensor, shapes.get(name) or shapes.get(f"{name}:0")) for name, tensor in zip(names, model.inputs)
    ]
    if is_keras3(keras):
        for layer in all_layers(model):
            layer.name = _node(layer.name)  # Keras 3 makes a scope of it, unchecked
    layers: dict[str, str] = {}
    inputs: dict[str, str] = {}
    outputs: dict[str, str] = {}

    def forward(*tensors: Any) -> Any:
        inputs.update(zip(names, [tensor.name for tensor in tensors]))
        for name, layer in named:
            replace_call(layer, _marking(layer.call, name, tf.compat.v1.get_default_graph(), layers))
        packed = tensors[0] if isinstance(model, keras.Sequential) else nest.pack_sequence_as(model.input, tensors)
        results = nest.flatten(model(packed, training=False))
        for name, result in zip(result_names, results):
            outputs[name] = result.name if result.name in layers.values() else _marked(result, name).name
        return results

    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        try:
            function = tf.function(forward, autograph=False).get_concrete_function(*specs)
        except Exception as error:
            raise CannotRun(f"{title(keras)} cannot run it on these shapes: {complaint(error)}") from error
    graph_def = function.graph.as_graph_def()
    return Trace(graph_def, inputs, outputs, layers, _captured(function.graph, graph_def))


def _spec(name: str, tensor: Any, shape: Sequence[int] | None) -> Any:
    return tf.TensorSpec([None if size == -1 else size for size in shape or tensor.shape], tensor.dtype, _node(name))


def _layer_names(tensors: Sequence[Any]) -> list[str]:
    """Returns the layer that makes each tensor. Further results of one layer are numbered: `lstm`, `lstm_1`."""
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
    """Returns a layer's name, as far as TensorFlow allows it for a node."""
    return re.sub(r"^(?![A-Za-z0-9])", "x", re.sub(r"[^\w./-]", "_", name, flags=re.ASCII))


def _captured(graph: Any, graph_def: Any) -> dict[str, Any]:
    """Returns the variables and tensors that the graph captured. Its tables are copied into `graph_def`."""
    variables = {id(variable.handle): variable for variable in graph.variables}
    captured = {}
    for outside, inside in graph.captures:
        if inside.dtype == tf.resource and id(outside) not in variables:
            embed_table(graph_def, inside.op.name, outside)
        elif inside.op.type == "Placeholder":
            captured[inside.op.name] = variables.get(id(outside), outside)
    return captured
