"""The classes and functions that a model needs beside Keras's own: the user's, and a few of ours."""

from __future__ import annotations

import builtins
import math
import runpy
import symtable
from collections.abc import Mapping, Sequence
from importlib.util import decode_source
from pathlib import Path
from types import FunctionType, ModuleType
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from ...tensorflow.execution.nodes import CannotRun
from .layers import is_keras3


class Supplied(NamedTuple):
    """An object of the user's."""

    value: Any
    is_imported: bool = False
    """True if a plugin merely imports it."""


def custom_objects(keras: Any, plugins: Sequence[str], given: Mapping[str, Any] | None) -> dict[str, Any]:
    """Runs the plugins, and returns what they hold or list in `custom_objects`, and what is `given`."""
    return {name: value for name, (value, _) in supplied_objects(keras, plugins, given).items()}


def supplied_objects(keras: Any, plugins: Sequence[str], given: Mapping[str, Any] | None) -> dict[str, Supplied]:
    """Like `custom_objects`. An import or a variable that is named like one of Keras's activations is left out."""
    found: dict[str, Supplied] = {}
    for path in plugins:
        try:
            namespace = runpy.run_path(path, {"__builtins__": {**vars(builtins), "__import__": _importer(keras)}})
            listed = dict(namespace.pop("custom_objects", {}))
        except Exception as error:
            raise CannotRun(f"{path}: the plugin failed with {type(error).__name__}: {error}") from error
        symbols = symtable.symtable(decode_source(Path(path).read_bytes()), path, "exec").get_symbols()
        defined = {symbol.get_name() for symbol in symbols if symbol.is_assigned()}
        for name, value in namespace.items():
            is_clash = hasattr(keras.activations, name) and not (name in defined and isinstance(value, FunctionType))
            if not (name[0] == "_" or is_clash or _is_stock(value)):
                found[name] = Supplied(value, name not in defined)
        found.update({name: Supplied(value) for name, value in listed.items()})
    return {**found, **{name: Supplied(value) for name, value in (given or {}).items()}}


def _is_stock(value: Any) -> bool:
    """True for a class that a plugin merely imports from Keras."""
    return isinstance(value, type) and value.__module__.partition(".")[0] in ("keras", "tf_keras", tf.__name__)


def _importer(keras: Any) -> Any:
    """Returns an `__import__` by which `keras` and `tensorflow.keras` are the Keras that loads the file."""

    def import_(name: str, *context: Any) -> Any:
        parts, is_from = name.split("."), len(context) > 2 and bool(context[2])
        if keras.__name__ != "tf_keras" or (len(context) > 3 and context[3]):
            return __import__(name, *context)
        if parts[0] == tf.__name__ and (len(parts) == 1 or (parts[1] == "keras" and not is_from)):
            return _tensorflow_with(keras)
        if "keras" in parts[:2] and parts[0] in ("keras", tf.__name__):
            name = ".".join(["tf_keras", *parts[parts.index("keras") + 1 :]])
        return __import__(name, *context)

    return import_


def _tensorflow_with(keras: Any) -> Any:
    if is_keras3(keras):
        return tf
    module = ModuleType("tensorflow")
    vars(module).update(vars(tf), keras=keras)
    return module


def own_classes(keras: Any, supplied: Mapping[str, Any]) -> dict[str, Any]:
    """Returns our own custom objects. A Lambda is saved without its globals, so the customary names stand in."""
    tensorflow = _tensorflow_with(keras)
    names = {"tf": tensorflow, "tensorflow": tensorflow, "keras": keras, "np": np, "numpy": np, "math": math}
    names.update(K=tensorflow.keras.backend, backend=tensorflow.keras.backend, layers=keras.layers)
    if is_keras3(keras):
        return {"Skipped": _skipped(keras), "Lambda": _lambda(keras, {**names, "ops": keras.ops, **supplied})}
    activations = {"relu6": tf.nn.relu6, "log_softmax": tf.nn.log_softmax}  # of MobileNet and TensorFlow.js
    return {**names, **activations, **_keras1_classes(keras), "Skipped": _skipped(keras)}


def _lambda(keras: Any, names: dict[str, Any]) -> Any:
    """Keras 2 gives a Lambda the custom objects as its globals. Keras 3 gives it none."""

    class Lambda(keras.layers.Lambda):  # type: ignore[misc]
        @classmethod
        def from_config(cls, config: dict[str, Any], **settings: Any) -> Any:
            is_bytecode = isinstance(config["function"], dict) and config["function"]["class_name"] == "__lambda__"
            layer = super().from_config(config, **settings)
            if is_bytecode:
                old, scope = layer.function, {**names, "__builtins__": builtins}
                layer.function = FunctionType(old.__code__, scope, old.__name__, old.__defaults__, old.__closure__)
            return layer

    return Lambda


def _skipped(keras: Any) -> Any:
    class Skipped(keras.layers.Layer):  # type: ignore[misc]
        """A layer beyond a cut. Its results are placeholders."""

        def __init__(self, shape: list[Any], result_type: str, count: int, **settings: Any) -> None:
            super().__init__(**settings)
            self._result = tf.TensorSpec(shape, result_type)
            self._count, self._allow_non_tensor_positional_args, self.supports_masking = count, True, False

        @classmethod
        def from_config(cls, config: dict[str, Any]) -> Any:
            settings = dict(config)
            return type(settings.pop("stands_for"), (cls,), {})(**settings)

        def call(self, inputs: Any = None, *_: Any, **__: Any) -> Any:
            shape, dtype = self._result.shape, self._result.dtype
            results = [tf.raw_ops.Placeholder(dtype=dtype, shape=shape) for _ in range(self._count)]
            return results if self._count > 1 else results[0]

        def compute_mask(self, *_: Any, **__: Any) -> None:
            return None

        def load_own_variables(self, store: Any) -> None:
            """Leaves them unread."""

    return Skipped


def _keras1_classes(keras: Any) -> dict[str, Any]:
    """Returns the layers that Keras 2 dropped. Each makes its weights in the order in which they are stored."""

    class Highway(keras.layers.Layer):  # type: ignore[misc]
        def __init__(self, activation: str, use_bias: bool = True, transform_bias: Any = None, **settings: Any) -> None:
            super().__init__(**settings)
            self.activation, self.use_bias = keras.activations.get(activation), use_bias

        def build(self, shape: Any) -> None:
            self.kernels = [self.add_weight(name, (shape[-1], shape[-1])) for name in ("W", "W_carry")]
            self.biases = [self.add_weight(name, shape[-1:]) if self.use_bias else 0.0 for name in ("b", "b_carry")]

        def call(self, x: Any) -> Any:
            y, gate = (x @ kernel + bias for kernel, bias in zip(self.kernels, self.biases))
            gate = tf.sigmoid(gate)
            return self.activation(y) * gate + (1 - gate) * x

    class MaxoutDense(keras.layers.Layer):  # type: ignore[misc]
        def __init__(self, units: int, nb_feature: int, use_bias: bool = True, **settings: Any) -> None:
            super().__init__(**settings)
            self.units, self.pieces, self.use_bias = units, nb_feature, use_bias

        def build(self, shape: Any) -> None:
            self.kernel = self.add_weight("W", (self.pieces, shape[-1], self.units))
            self.bias = self.add_weight("b", (self.pieces, self.units)) if self.use_bias else 0.0

        def call(self, x: Any) -> Any:
            return tf.reduce_max(tf.tensordot(x, self.kernel, [[1], [1]]) + self.bias, 1)

    return {"Highway": Highway, "MaxoutDense": MaxoutDense}
