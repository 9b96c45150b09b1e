"""The arrays of a weights file, with the names and roles that its cfg gives them."""

from ...core.errors import InputError, Problem, UnsupportedError, describe_problems
from ...core.signature import Source
from ...weights import Weights
from ...weights.uses import Use
from .schema import Layer, load_net

_STATISTICS = {"scales": "gamma", "rolling_mean": "mean", "rolling_variance": "variance"}


def read_weights(source: Source) -> Weights:
    """Returns the stored arrays, under names such as `conv_0/weights`."""
    net = load_net(source)
    if problems := [Problem(layer.name, layer.type, str(layer.refusal)) for layer in net.refused]:
        raise UnsupportedError(f"its weights cannot be told apart:\n{describe_problems(problems)}", problems)
    owners = [layer for layer in net.layers if layer.stored and layer.owner == layer.name]
    if owners and not net.stored:
        raise InputError("a cfg holds no weights. Name the .weights file too.")
    return Weights(
        (name, _use(layer, array).weight(net.stored[name], layer.name))
        for layer in owners
        for array, name in layer.weights.items()
    )


def _use(layer: Layer, array: str) -> Use:
    if array == "biases":
        return Use("beta" if "scales" in layer.stored else "bias")
    if array in _STATISTICS:
        return Use(_STATISTICS[array])
    if layer.type == "conv":
        return Use("conv", "IHWO" if layer.settings["flipped"] else "OIHW", groups=layer.settings["groups"])
    return Use("dense", "OI") if layer.type == "connected" else Use(None)
