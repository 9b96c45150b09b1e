"""The layers that are no head."""

import numpy as np

from ....core.arrays import Array
from ... import numpy_kernels as kernels
from .activations import ACTIVATIONS
from .call import LAYERS, Call, image


@LAYERS("activation")
def activated(call: Call, x: Array) -> Array:
    return ACTIVATIONS[call.settings["activation"]](x)


@LAYERS("batchnorm")
def biased(call: Call, x: Array) -> Array:
    """Adds the biases, after batch normalization if the layer has one."""
    vectors = {name: array.reshape(-1, *[1] * (x.ndim - 2)) for name, array in call.weights.items() if array.ndim == 1}
    if "scales" in vectors:
        x = (x - vectors["rolling_mean"]) / np.sqrt(vectors["rolling_variance"] + 0.00001) * vectors["scales"]
    return np.asarray(x + vectors["biases"])


def _strides(call: Call) -> list[int]:
    return [1, 1] if call.settings.get("antialiasing") else list(call.settings["strides"])


def _antialiased(call: Call, x: Array) -> Array:
    if not (mode := call.settings["antialiasing"]):
        return x
    cells = np.ones((2, 2)) if mode == 2 else np.array([[1, 2, 1], [2, 4, 2], [1, 2, 1]])
    kernel = np.tile(cells / cells.sum(), (x.shape[1], 1, 1, 1)).astype(x.dtype)
    pads = [(0, 0) if mode == 2 else (1, 1)] * 2
    return kernels.convolve(x, kernel, None, call.settings["strides"], pads, (1, 1), x.shape[1])


@LAYERS("conv")
def conv(call: Call, x: Array) -> Array:
    settings, kernel = call.settings, call.weights["weights"]
    kernel = np.moveaxis(kernel, -1, 0) if settings["flipped"] else kernel
    pad, dilations = settings["padding"] * settings["dilation"], [settings["dilation"]] * 2
    if settings["xnor"]:
        x, pad = np.pad(image(x), [(0, 0), (0, 0), (pad, pad), (pad, pad)]), 0
        size = np.abs(kernel).mean((1, 2, 3), keepdims=True)
        x, kernel = np.where(x > 0, 1, -1).astype(x.dtype), np.where(kernel > 0, size, -size)
    y = kernels.convolve(image(x), kernel, None, _strides(call), [(pad, pad)] * 2, dilations, settings["groups"])
    return _antialiased(call, activated(call, biased(call, y)))


@LAYERS("connected")
def connected(call: Call, x: Array) -> Array:
    return activated(call, biased(call, kernels.dense(x.reshape(len(x), -1), call.weights["weights"])))


def _pool_window(call: Call) -> tuple[kernels.Ints, kernels.Ints, kernels.Pads]:
    padding = call.settings["padding"]
    return [call.settings["size"]] * 2, _strides(call), [(padding // 2, (padding + 1) // 2)] * 2


@LAYERS("maxpool")
def maxpool(call: Call, x: Array) -> Array:
    x = image(x)
    if call.settings["maxpool_depth"]:
        return np.asarray(x.reshape(len(x), -1, call.settings["out_channels"], *x.shape[2:]).max(1))
    return _antialiased(call, kernels.max_pool(x, *_pool_window(call)))


@LAYERS("local_avgpool")
def local_avgpool(call: Call, x: Array) -> Array:
    x, window = image(x), _pool_window(call)
    return np.asarray(kernels.sum_pool(x, *window) / kernels.sum_pool(np.ones_like(x[:1, :1]), *window))


@LAYERS("avgpool")
def avgpool(call: Call, x: Array) -> Array:
    return np.asarray(image(x).mean((2, 3), keepdims=True))


@LAYERS("dropout", "empty")
def unchanged(call: Call, x: Array) -> Array:
    return x


@LAYERS("softmax")
def softmax(call: Call, x: Array) -> Array:
    groups = x.reshape(len(x), call.settings["groups"], -1)
    return kernels.softmax(groups / call.settings["temperature"], 2).reshape(len(x), -1)


@LAYERS("route")
def route(call: Call, *parts: Array) -> Array:
    return np.concatenate([np.split(part, call.settings["groups"], 1)[call.settings["group_id"]] for part in parts], 1)


@LAYERS("sam", "scale_channels")
def product(call: Call, x: Array, other: Array) -> Array:
    return activated(call, image(x) * image(other))


@LAYERS("shortcut")
def shortcut(call: Call, *terms: Array) -> Array:
    weights = call.weights.get("weights", np.ones((len(terms), 1), np.float32))
    if call.weights and (method := call.settings["weights_normalization"]) != "none":
        weights = np.exp(weights - weights.max(0)) if method == "softmax" else weights.clip(0.001)
        weights = weights / (0.0001 + weights.sum(0))
    total = np.zeros_like(image(terms[0]))
    _, channels, height, width = total.shape
    for term, factors in zip(map(image, terms), weights, strict=True):
        step = term.shape[3] // width
        part = term[:, :channels, : height * step : step, : width * step : step]
        total[:, : part.shape[1]] += part * factors[: part.shape[1], None, None]
    return activated(call, total)


@LAYERS("upsample")
def upsample(call: Call, x: Array) -> Array:
    x, stride = image(x) * call.settings["scale"], call.settings["stride"]
    if stride < 0:
        return kernels.sum_pool(x, [-stride] * 2, [-stride] * 2, [(0, 0)] * 2)
    return np.asarray(x.repeat(stride, 2).repeat(stride, 3))


@LAYERS("crop")
def crop(call: Call, x: Array) -> Array:
    x, height, width = image(x), call.settings["crop_height"], call.settings["crop_width"]
    top, left = (x.shape[2] - height) // 2, (x.shape[3] - width) // 2
    middle = x[:, :, top : top + height, left : left + width]
    return middle if call.settings["noadjust"] else middle * 2 - 1


@LAYERS("reorg")
def reorg(call: Call, x: Array) -> Array:
    if extra := call.settings["extra"]:
        return np.hstack([x.reshape(len(x), -1), np.zeros((len(x), extra), x.dtype)])
    return _reorganized(call, image(x), counts_over_result=False)


@LAYERS("reorg3d")
def reorg3d(call: Call, x: Array) -> Array:
    return _reorganized(call, image(x), counts_over_result=True)


def _reorganized(call: Call, x: Array, counts_over_result: bool) -> Array:
    """Pairs each cell of one shape with a place in memory. The two sections differ in which shape that is."""
    stride, reverse, (batch, c, h, w) = call.settings["stride"], call.settings["reverse"], x.shape
    shape = (c // stride**2, h * stride, w * stride) if reverse else (c * stride**2, h // stride, w // stride)
    channels, height, width = shape if counts_over_result else (c, h, w)
    channel, row, column = np.indices((channels, height, width)).reshape(3, -1)
    cell, plane = np.divmod(channel, channels // stride**2)
    places = (
        column * stride + cell % stride + width * stride * (row * stride + cell // stride + height * stride * plane)
    )
    return x.reshape(batch, -1)[:, np.argsort(places) if reverse else places].reshape(batch, *shape)
