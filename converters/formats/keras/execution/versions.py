"""Makes today's layers compute what they did in the Keras that saved the file.

Nothing in a configuration says that a layer has changed, so each rule goes by the file's version.
`scripts/compare_keras_versions.py` holds the rules to the real old versions.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from typing import Any

import tensorflow as tf

from ...tensorflow.execution.nodes import CannotRun
from .layers import all_layers, replace_call, unpack_recurrent


class Undecided(CannotRun):
    """The file does not tell what a layer computed. `key` is that of `--assume`."""

    def __init__(self, key: str, subject: str) -> None:
        super().__init__(f"{subject} needs --assume {key}")
        self.key, self.subject = key, subject


class Version:
    """A file's `keras_version`.

    tf.keras numbered itself after the Keras that it followed: 2.1.6-tf is TensorFlow 1.9 to 1.12, 2.2.4-tf is 1.13 to
    2.1, 2.3.0-tf is 2.2, and 2.4.0 is 2.3 and 2.4. From 2.5 on, the numbers agree.
    """

    def __init__(self, text: str) -> None:
        self.text = text
        self.number = tuple(int(part) for part in re.findall(r"\d+", text)[:3])
        self.is_standalone = self.number < (2, 4) and not text.endswith("-tf")


def classes_for_loading(keras: Any, version: Version) -> dict[str, Any]:
    """Returns custom objects, for what has to be settled while the model is built."""
    if version.number > (2, 4, 0):
        return {}

    class Softmax(keras.layers.Softmax):  # type: ignore[misc]
        def call(self, inputs: Any, mask: Any = None) -> Any:
            return super().call(inputs, mask) if _softmax_may_read(version, inputs, mask) else super().call(inputs)

    class UpSampling2D(keras.layers.UpSampling2D):  # type: ignore[misc]
        def __init__(self, **settings: Any) -> None:
            super().__init__(**settings)
            self.interpolation_is_unknown = version.text == "2.2.4-tf" and "interpolation" not in settings

    class TimeDistributed(keras.layers.TimeDistributed):  # type: ignore[misc]
        def compute_mask(self, inputs: Any, mask: Any = None) -> Any:
            return mask  # today's asks the wrapped layer, which may refuse a mask

    classes = {"Softmax": Softmax, "UpSampling2D": UpSampling2D}
    passes_mask_by = version.is_standalone and version.number < (2, 2)
    return {**classes, "TimeDistributed": TimeDistributed} if passes_mask_by else classes


@contextmanager
def as_saved(model: Any, version: Version, assumed: Mapping[str, str]) -> Iterator[None]:
    """Restores the old meaning of each layer. Trace the model in the block, for only that shows where masks go."""
    rules = _Keras3(version, assumed) if version.number >= (3,) else _Keras2(version, assumed)
    for layer in all_layers(model):
        for base in type(layer).__mro__:
            if base.__name__ in rules.by_class:
                rules.by_class[base.__name__](layer)
                break
    yield
    if rules.refusals:  # not raised during the trace, since Keras rewrites what a layer raises
        raise rules.refusals[0]


class _Rules:
    by_class: dict[str, Callable[[Any], None]]

    def __init__(self, version: Version, assumed: Mapping[str, str]) -> None:
        self.version, self.number, self.assumed = version, version.number, assumed
        self.refusals: list[CannotRun] = []

    def choice(self, key: str, layer: Any) -> str | None:
        if key not in self.assumed:
            self.refusals.append(Undecided(key, f"{type(layer).__name__} {layer.name!r}"))
        return self.assumed.get(key)


class _Keras2(_Rules):
    def __init__(self, version: Version, assumed: Mapping[str, str]) -> None:
        super().__init__(version, assumed)
        self.by_class = {
            "Bidirectional": self.bidirectional,
            "GlobalAveragePooling1D": partial(self.ignore_mask_before, (2, 2, 3)),
            "GroupNormalization": partial(self.ignore_mask_before, (2, 14)),
            "MultiHeadAttention": self.multi_head_attention,
            "ReLU": self.relu,
            "RNN": self.recurrent,
            "Softmax": self.softmax,
            "TimeDistributed": self.time_distributed,
            "UpSampling2D": self.upsampling,
        }
        self.has_first_loop = self.number < (2, 2, 5) and version.text != "2.2.4-tf"
        """Whether a masked step put out the first state, rather than the output before it."""

    def ignore_mask_before(self, number: tuple[int, ...], layer: Any) -> None:
        if self.number < number:
            replace_call(layer, partial(_without_mask, layer.call))

    def multi_head_attention(self, layer: Any) -> None:
        if self.number < (2, 10):
            _drop_masks(layer)

    def relu(self, layer: Any) -> None:
        if self.number < (2, 5) and not self.version.is_standalone:
            layer.supports_masking = False

    def softmax(self, layer: Any) -> None:
        """TensorFlow 2.4 began to read the mask that comes with the input. 2.3 states the same version."""

        def call(x: Any, mask: Any = None) -> Any:
            is_implicit = mask is getattr(x, "_keras_mask", None)
            if is_implicit and _softmax_may_read(self.version, x, mask):
                return original(x, mask if self.choice("softmax-mask", layer) == "used" else None)
            return original(x, mask)

        if self.number == (2, 4, 0):
            original = layer.call
            replace_call(layer, call)

    def upsampling(self, layer: Any) -> None:
        """Bilinear upsampling had no half-pixel centres. TensorFlow 1.13 and 1.14 did not even save that choice."""
        if getattr(layer, "interpolation_is_unknown", False):
            is_from_the_corner = self.choice("upsampling", layer) == "bilinear"
        else:
            is_from_the_corner = self.version.is_standalone and layer.interpolation == "bilinear"
        if is_from_the_corner:
            replace_call(layer, partial(_upsample_from_the_corner, layer))

    def bidirectional(self, layer: Any) -> None:
        def call(*arguments: Any, **keywords: Any) -> Any:
            _, mask, states = unpack_recurrent(*arguments, **keywords)
            # Keras's own code goes through each direction's layer, which has the rule for a masked first step.
            chosen = partial(type(layer).call, layer) if states and mask is not None else original
            return chosen(*arguments, **keywords)

        halves = (layer.forward_layer, layer.backward_layer)
        if self.version.is_standalone or self.number < (2, 2):  # a masked step repeated the last output
            for half in halves:
                half.zero_output_for_mask = False
        elif self.version.text == "2.2.4-tf" and getattr(layer.layer, "zero_output_for_mask", False):
            for half in halves:  # TensorFlow 1.13 saved this, and zeroed the last output too
                half.zero_output_for_mask = True
        if self.has_first_loop:
            original = layer.call
            replace_call(layer, call)

    def recurrent(self, layer: Any) -> None:
        def call(*arguments: Any, **keywords: Any) -> Any:
            _, mask, states = unpack_recurrent(*arguments, **keywords)
            results = original(*arguments, **keywords)
            if len(getattr(layer.cell, "cells", ())) > 1:
                self._check_stack(layer, bool(states or layer.return_state), mask is not None and not layer.unroll)
            elif states and mask is not None and not layer.unroll:
                output, *rest = tf.nest.flatten(results)
                with tf.name_scope("first_step"):  # apart from the layer's own tensors: parity pairs them by name
                    output = _state_until_the_first_step(layer, output, mask, states[0])
                return [output, *rest] if rest else output
            return results

        if self.has_first_loop:
            original = layer.call
            replace_call(layer, call)

    def _check_stack(self, layer: Any, shows_states: bool, is_masked: bool) -> None:
        """Keras 2.2.3 and TensorFlow 1.12 reversed the order of a stack's states, but still put out the first."""
        if shows_states and self.number < (2, 2, 3):
            problem = "whose states were in another order"
        elif is_masked and (self.number >= (2, 2, 3) or self.version.text == "2.1.6-tf"):
            problem = "which put out its first cell's state at a masked step"
        else:
            return
        self.refusals.append(
            CannotRun(
                f"{layer.name!r} is a stack of cells of Keras {self.version.text}, {problem}. "
                "Rebuild it with a layer for each cell"
            )
        )

    def time_distributed(self, layer: Any) -> None:
        """Masks did not go into the wrapped layer or come out of it: at first never, then with a fixed batch size."""
        if self.number >= (2, 3) and not self.version.is_standalone:
            return
        original, compute_mask = layer.call, layer.compute_mask
        shapes = [node.input_shapes for node in layer._inbound_nodes]
        is_fixed = bool(shapes) and isinstance(shapes[0], tuple) and shapes[0][0] is not None
        if self.version.is_standalone:
            goes_in: bool | None = self.number >= (2, 2) and not is_fixed
            comes_out = goes_in
        elif self.version.text == "2.2.4-tf":  # with a fixed batch size, it goes in since TensorFlow 1.14
            goes_in, comes_out = None if is_fixed else True, not is_fixed
        else:  # since TensorFlow 1.10
            goes_in = comes_out = None if self.version.text == "2.1.6-tf" and not is_fixed else False

        def settled(known: bool | None) -> bool:
            return self.choice("time-distributed-mask", layer) == "used" if known is None else known

        def call(x: Any, mask: Any = None, **keywords: Any) -> Any:
            is_read = mask is not None and layer.layer._expects_mask_arg and settled(goes_in)
            return original(x, mask=mask if is_read else None, **keywords)

        def output_mask(x: Any, mask: Any = None) -> Any:
            if comes_out is False:
                return mask
            todays = compute_mask(x, mask)
            is_alike = todays is None or (mask is not None and len(mask.shape) == len(todays.shape) == 2)
            return todays if is_alike or settled(comes_out) else mask

        replace_call(layer, call)
        object.__setattr__(layer, "compute_mask", output_mask)


class _Keras3(_Rules):
    def __init__(self, version: Version, assumed: Mapping[str, str]) -> None:
        super().__init__(version, assumed)
        self.by_class = {
            "Attention": self.attention,
            "Bidirectional": self.bidirectional,
            "Merge": self.merge,
            "Softmax": self.softmax,
            "TimeDistributed": self.wrapper,
            "UpSampling2D": self.upsampling,
        }

    def merge(self, layer: Any) -> None:
        if self.number < (3, 4):
            _drop_masks(layer)

    def upsampling(self, layer: Any) -> None:
        if self.number < (3, 2) and layer.data_format == "channels_first" and layer.interpolation != "nearest":
            problem = f"Keras {self.version.text} resized {layer.name!r} by the wrong axes, as it is channels_first"
            self.refusals.append(CannotRun(f"{problem}. Save the model again with a later Keras"))

    def wrapper(self, layer: Any) -> None:
        layer.supports_masking = self.number < (3, 16)

    def bidirectional(self, layer: Any) -> None:
        self.wrapper(layer)
        count = (1 if layer.merge_mode else 2) if layer.return_sequences else 0
        object.__setattr__(layer, "compute_mask", lambda _, mask: tf.nest.flatten(mask)[:1] * count)

    def softmax(self, layer: Any) -> None:
        """A row that is masked throughout gave equal weights, not zeros. Attention layers hold a Softmax too."""
        if self.number < (3, 10):
            original = layer.call
            replace_call(layer, lambda inputs, mask=None: original(_lowered_where_masked(inputs, mask)))

    def attention(self, layer: Any) -> None:
        """As for Softmax. At first the query's mask was not passed on either."""

        def apply_scores(scores: Any, value: Any, scores_mask: Any = None, **keywords: Any) -> Any:
            mask = scores_mask[:, None] if scores_mask is not None and len(scores_mask.shape) == 2 else scores_mask
            return original(_lowered_where_masked(scores, mask), value, **keywords)

        if self.number < (3, 4):
            layer.supports_masking = False
        if self.number < (3, 16):
            original = layer._apply_scores
            object.__setattr__(layer, "_apply_scores", apply_scores)


def _softmax_may_read(version: Version, x: Any, mask: Any) -> bool:
    """A Softmax that read masks could not have been built with one that does not fit its input."""
    return version.number >= (2, 4) and mask is not None and (mask.shape[-1] == 1 or mask.shape[-1] == x.shape[-1])


def _lowered_where_masked(scores: Any, mask: Any) -> Any:
    penalty = 3e4 if scores.dtype == tf.float16 else 1e9
    return scores if mask is None else scores - penalty * (1 - tf.cast(mask, scores.dtype))


def _without_mask(call: Callable[..., Any], *arguments: Any, mask: Any = None, **keywords: Any) -> Any:
    return call(*arguments, **keywords)


def _drop_masks(layer: Any) -> None:
    """The layer neither sees the masks that its inputs carry, nor gives its result one."""

    def call(*arguments: Any, **keywords: Any) -> Any:
        arguments, keywords = tf.nest.map_structure(
            lambda x: tf.identity(x) if tf.is_tensor(x) else x, (arguments, keywords)
        )
        return original(*arguments, **keywords)

    original, layer.supports_masking = layer.call, False
    replace_call(layer, call)


def _state_until_the_first_step(layer: Any, output: Any, mask: Any, state: Any) -> Any:
    """Puts the initial state, where today's Keras has zeros, at the masked steps that come before any other."""
    kept = tf.cast(mask, tf.int32)
    if layer.return_sequences:
        steps, state = tf.cumsum(tf.reverse(kept, [1]) if layer.go_backwards else kept, 1), tf.expand_dims(state, 1)
    else:
        steps = tf.reduce_sum(kept, 1)
    while len(steps.shape) < len(output.shape):
        steps = tf.expand_dims(steps, -1)
    return tf.compat.v2.where(steps > 0, output, state)


def _upsample_from_the_corner(layer: Any, x: Any) -> Any:
    """Bilinear, without half-pixel centres."""
    is_first = layer.data_format == "channels_first"
    image = tf.transpose(x, [0, 2, 3, 1]) if is_first else x
    y = tf.compat.v1.image.resize_bilinear(image, tf.shape(image)[1:3] * layer.size)
    y = tf.transpose(y, [0, 3, 1, 2]) if is_first else y
    y.set_shape(layer.compute_output_shape(x.shape))
    return y
