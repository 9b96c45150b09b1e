"""Rewrites a layers model that was built in JavaScript, where that differs from the Keras that it was ported from."""

from typing import Any

from ..keras.execution.walking import layers_in, members

PORTED_FROM = "2.2.4"

# In a chain of these, a mask does what it does in Keras.
_MASKED_ALIKE = {
    *("InputLayer", "Embedding", "Masking", "LSTM", "GRU", "SimpleRNN", "Bidirectional", "TimeDistributed"),
    *("Dense", "Flatten", "BatchNormalization", "LayerNormalization", "Dropout", "SpatialDropout1D", "GaussianNoise"),
    *("Activation", "ELU", "LeakyReLU", "PReLU", "ReLU"),
}


def as_keras(model: dict[str, Any]) -> None:
    """Changes the configuration, or raises NotImplementedError."""
    layers = list(layers_in(model))[1:]
    for layer in layers:
        if layer["class_name"] == "DepthwiseConv2D":  # it is saved, but not applied
            layer["config"].pop("dilation_rate", None)
        elif layer["class_name"] == "Reshape":
            layer["config"]["target_shape"] = [-1 if size is None else size for size in layer["config"]["target_shape"]]
    if any(one["class_name"] == "Masking" or one["config"].get("mask_zero") for one in layers if not members(one)):
        _check_masks(model, layers)


def _check_masks(model: dict[str, Any], layers: list[dict[str, Any]]) -> None:
    """TensorFlow.js hands the last mask that it saw to every later layer, of any branch, and its pooling reads none."""
    others = [one["class_name"] for one in layers if one["class_name"] not in _MASKED_ALIKE]
    is_branched = isinstance(model["config"], dict) and len(model["config"].get("output_layers", ())) > 1
    if others or is_branched:
        raise NotImplementedError(
            f"it was built in JavaScript with a mask and {f'a {others[0]} layer' if others else 'several outputs'}, "
            "where TensorFlow.js passes masks otherwise than Keras. Rebuild it in Keras"
        )
