"""Finds a model's layers, and changes what they do."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from typing import Any

import tensorflow as tf


def all_layers(model: Any) -> list[Any]:
    """Returns the layers at any depth, also those inside wrappers."""
    return list(model._flatten_layers() if hasattr(model, "_flatten_layers") else model.submodules)


def replace_call(layer: Any, call: Callable[..., Any]) -> None:
    """Replaces the layer's `call` but keeps its signature: a wrapper passes a mask only if it sees that parameter."""

    def replacement(*arguments: Any, **keywords: Any) -> Any:
        return call(*arguments, **keywords)

    replacement.__signature__ = inspect.signature(layer.call)  # type: ignore[attr-defined]
    object.__setattr__(layer, "call", replacement)  # Keras would track the attribute


def unpack_recurrent(*inputs: Any, sequences: Any = None, initial_state: Any = None, mask: Any = None, **_: Any) -> Any:
    """Returns the sequence, its mask and the initial states, which Keras 2 may put in one list with the sequence."""
    x, *states = (one for one in tf.nest.flatten([sequences, inputs]) if one is not None)
    states = states or [state for state in tf.nest.flatten(initial_state) if state is not None]
    return x, tf.nest.flatten(mask)[0], states


def is_keras3(keras: Any) -> bool:
    """True for the module of Keras 3, false for that of Keras 2."""
    return hasattr(keras, "ops")


def title(keras: Any) -> str:
    """Returns the name and version of this Keras. That of TensorFlow 2.13 states none."""
    return f"Keras {getattr(keras, '__version__', tf.__version__)}"
