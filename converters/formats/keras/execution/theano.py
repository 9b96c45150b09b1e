"""Makes layers compute what they did on Theano, which flips kernels and has its own idea of `same` padding."""

from __future__ import annotations

from typing import Any

import numpy as np
import tensorflow as tf

from ...tensorflow.execution.nodes import CannotRun
from .layers import all_layers, replace_call
from .versions import Version


def as_on_theano(keras: Any, model: Any, version: Version) -> None:
    """Changes the model's layers, or refuses one whose meaning there is not known."""
    layers = keras.layers
    for layer in all_layers(model):
        name, is_same = type(layer).__name__, getattr(layer, "padding", None) == "same"
        if type(layer) in (layers.Conv1D, layers.Conv2D, layers.Conv3D):
            if is_same and layer.rank == 3 and version.number < (2,) and any(n % 2 == 0 for n in layer.kernel_size):
                raise CannotRun(f"{layer.name!r} has an even kernel in 3D, whose padding depended on Theano's release")
            layer.kernel.assign(np.flip(layer.kernel.numpy(), tuple(range(layer.rank))))
            reach = [(size - 1) * rate + 1 for size, rate in zip(layer.kernel_size, layer.dilation_rate)]
            if is_same and any(size > 1 and (size % 2 == 0 or step > 1) for size, step in zip(reach, layer.strides)):
                _pad_first(layer, _convolve, [(size // 2, (size - 1) // 2) for size in reach])
        elif "Pooling" in name and is_same and "3D" not in name and ("Max" in name or version.number < (2,)):
            befores = [size - 2 if size > 2 and size % 2 else size - 1 for size in layer.pool_size]
            pads = [(before, size - 1 - before) for before, size in zip(befores, layer.pool_size)]
            _pad_first(layer, _largest if "Max" in name else _mean, pads)
        elif layer.__module__.startswith(keras.__name__) and ("Conv" in name or "Locally" in name or is_same):
            raise CannotRun(f"{layer.name!r} is a {name} that was saved on Theano, which is not supported")


def _pad_first(layer: Any, compute: Any, pads: list[tuple[int, int]]) -> None:
    """The layer is `valid` only while it runs, since a wrapper asks it for the shape of its result."""

    def call(x: Any) -> Any:
        layer.padding = "valid"
        try:
            return compute(layer, original, pads, x)
        finally:
            layer.padding = "same"

    original = layer.call
    replace_call(layer, call)


def _padded(layer: Any, x: Any, pads: list[tuple[int, int]], value: float = 0) -> Any:
    others = [(0, 0), (0, 0), *pads] if layer.data_format == "channels_first" else [(0, 0), *pads, (0, 0)]
    return tf.pad(x, others, constant_values=value)


def _convolve(layer: Any, call: Any, pads: list[tuple[int, int]], x: Any) -> Any:
    return call(_padded(layer, x, pads))


def _largest(layer: Any, call: Any, pads: list[tuple[int, int]], x: Any) -> Any:
    return call(_padded(layer, x, pads, x.dtype.min))


def _mean(layer: Any, call: Any, pads: list[tuple[int, int]], x: Any) -> Any:
    """The padding does not count."""
    return call(_padded(layer, x, pads)) / call(_padded(layer, tf.ones_like(x), pads))
