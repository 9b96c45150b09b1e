"""Works out each layer's shape at the cfg's own size. The weights file has no names or sizes, so this splits it.

Each function takes a layer and the shapes of its inputs, and returns the shape of its result. It also fills in the
settings whose defaults follow from others, and the arrays that the layer stores.
"""

import math
from collections.abc import Callable

from ....core.errors import InputError, UnsupportedError
from ....core.op_table import OpTable
from .layer import Layer, Shape

SHAPES = OpTable[Callable[..., Shape]]()

_STATISTICS = ("scales", "rolling_mean", "rolling_variance")


def _image(shape: Shape) -> Shape:
    return shape if len(shape) == 3 else (shape[0], 1, 1)


def _slide(layer: Layer, sizes: Shape, padding: int) -> Shape:
    """Returns the height and width after the layer's window, where `padding` is that of both sides together."""
    settings = layer.settings
    stride = settings.pop("stride")
    settings["strides"] = strides = [max(settings.pop(key) or 0, 0) or stride for key in ("stride_y", "stride_x")]
    lasts = [size + padding - settings["size"] for size in sizes]
    if settings.get("antialiasing") == 2:  # a 2 x 2 blur takes the stride; the usual 3 x 3 one is padded
        lasts = [last - 1 for last in lasts]
    if min(lasts) < 0:
        raise InputError(f"its window of size {settings['size']} does not fit an input of {list(sizes)}.")
    return tuple(last // step + 1 for last, step in zip(lasts, strides, strict=True))


@SHAPES("conv")
def conv(layer: Layer, x: Shape) -> Shape:
    settings, (channels, *sizes) = layer.settings, _image(x)
    filters, groups, size = settings["filters"], settings["groups"], settings["size"]
    if channels % groups or filters % groups:
        raise InputError(f"groups={groups} must divide both its {channels} input channels and its {filters} filters.")
    if settings.pop("pad"):
        settings["padding"] = size // 2
    if size == 1:
        settings["dilation"] = 1
    if settings["dilation"] > 1 and 2 * settings["padding"] != size - 1:
        raise UnsupportedError("Darknet computes a dilated convolution only with an odd size and pad=1")
    if settings["xnor"]:
        _check_xnor(layer, channels)
    is_normalized = any([settings.pop("batch_normalize"), settings.pop("cbn")])
    kernel = (filters, channels // groups, size, size)
    layer.stored = dict.fromkeys(["biases", *(_STATISTICS if is_normalized else ())], (filters,))
    layer.stored["weights"] = (*kernel[1:], filters) if settings["flipped"] else kernel
    return (filters, *_slide(layer, tuple(sizes), 2 * settings["padding"]))


def _check_xnor(layer: Layer, channels: int) -> None:
    """Darknet's kernels on bits compute only these convolutions."""
    settings = layer.settings
    if any(settings[key] for key in ("antialiasing", "flipped", "stride_x", "stride_y")) or (
        (settings["groups"], settings["dilation"], settings["share_index"]) != (1, 1, None)
    ):
        raise UnsupportedError("xnor=1 goes only with filters, size, stride, padding, batch_normalize and activation")
    if channels % 32 and (settings["size"], settings["stride"], settings["padding"]) != (3, 1, 1):
        raise UnsupportedError("xnor=1 needs a multiple of 32 input channels, or else size=3, stride=1 and pad=1")


@SHAPES("connected")
def connected(layer: Layer, x: Shape) -> Shape:
    count = layer.settings.pop("output")
    layer.stored = {"biases": (count,), "weights": (count, math.prod(x))}
    if layer.settings.pop("batch_normalize"):
        layer.stored |= dict.fromkeys(_STATISTICS, (count,))
    return (count,)


@SHAPES("batchnorm")
def batchnorm(layer: Layer, x: Shape) -> Shape:
    layer.stored = dict.fromkeys(["biases", *_STATISTICS], x[:1])
    return x


@SHAPES("maxpool", "local_avgpool")
def pool(layer: Layer, x: Shape) -> Shape:
    settings, (channels, *sizes) = layer.settings, _image(x)
    settings["size"] = settings["size"] or settings["stride"]
    if settings["padding"] is None:
        settings["padding"] = settings["size"] - 1
    pooled = _slide(layer, tuple(sizes), settings["padding"])
    if not settings.get("maxpool_depth"):
        return (channels, *pooled)
    if channels % settings["out_channels"] or settings["antialiasing"]:
        raise UnsupportedError("maxpool_depth needs out_channels that divide the channels, and no antialiasing")
    return (settings["out_channels"], *sizes)


@SHAPES("avgpool")
def avgpool(layer: Layer, x: Shape) -> Shape:
    return (x[0], 1, 1)


@SHAPES("activation", "dropout", "empty", "cost", "contrastive")
def unchanged(layer: Layer, x: Shape) -> Shape:
    return x


@SHAPES("softmax")
def softmax(layer: Layer, x: Shape) -> Shape:
    if math.prod(x) % layer.settings["groups"]:
        raise InputError(f"groups={layer.settings['groups']} must divide its {math.prod(x)} inputs.")
    return (math.prod(x),)


@SHAPES("shortcut")
def shortcut(layer: Layer, x: Shape, *others: Shape) -> Shape:
    if (weights_type := layer.settings.pop("weights_type")) != "none":
        layer.stored = {"weights": (1 + len(others), x[0] if weights_type == "per_channel" else 1)}
    layer.settings["is_weighted"] = bool(layer.stored)
    return _image(x)


@SHAPES("sam", "scale_channels")
def gate(layer: Layer, x: Shape, *others: Shape) -> Shape:
    if len(others) != 1:
        raise InputError("from= must name one layer.")
    scaled = _image(others[0])
    expected = scaled if layer.type == "sam" else (1, *scaled[1:]) if layer.settings["scale_wh"] else (x[0], 1, 1)
    if _image(x) != expected or expected[0] not in (1, scaled[0]):
        raise InputError(f"an input of {list(x)} cannot scale a layer of {list(scaled)}.")
    return scaled


@SHAPES("route")
def route(layer: Layer, *parts: Shape) -> Shape:
    groups, group_id = layer.settings["groups"], layer.settings["group_id"]
    if group_id >= groups or any(part[0] % groups for part in parts):
        raise InputError(f"there is no group {group_id} of {groups} in {[part[0] for part in parts]} channels.")
    if len({part[1:] for part in parts}) > 1:
        raise InputError(
            f"the layers that it joins differ in size: {', '.join(str(list(part)) for part in parts)}. "
            "Do the net's strides divide the width and height in [net]?"
        )
    return (sum(part[0] for part in parts) // groups, *parts[0][1:])


@SHAPES("upsample")
def upsample(layer: Layer, x: Shape) -> Shape:
    stride, (channels, *sizes) = layer.settings["stride"], _image(x)
    if stride < 0 and any(size % stride for size in sizes):
        raise UnsupportedError(f"stride={stride} does not divide an input of {sizes}")
    return (channels, *(size * stride if stride > 0 else size // -stride for size in sizes))


@SHAPES("reorg", "reorg3d")
def reorg(layer: Layer, x: Shape) -> Shape:
    stride, (channels, height, width) = layer.settings["stride"], _image(x)
    if extra := layer.settings.get("extra"):
        return (math.prod(x) + extra,)
    if layer.settings["reverse"]:
        return (channels // stride**2, height * stride, width * stride)
    return (channels * stride**2, height // stride, width // stride)


@SHAPES("crop")
def crop(layer: Layer, x: Shape) -> Shape:
    return (x[0], layer.settings["crop_height"], layer.settings["crop_width"])


@SHAPES("detection")
def detection(layer: Layer, x: Shape) -> Shape:
    settings = layer.settings
    count = settings["side"] ** 2 * (settings["classes"] + settings.pop("num") * (settings.pop("coords") + 1))
    if count != math.prod(x):
        raise InputError(f"its side, classes, num and coords need {count} inputs, but it has {math.prod(x)}.")
    return (count,)


@SHAPES("yolo", "region", "Gaussian_yolo")
def head(layer: Layer, x: Shape) -> Shape:
    """Leaves in `anchors` the width and height of just those that the mask picks."""
    settings, (channels, height, width) = layer.settings, _image(x)
    count, classes = settings.pop("num"), settings["classes"]
    mask = settings.pop("mask", None) or range(count)
    fields = classes + (9 if layer.type == "Gaussian_yolo" else 5)
    if channels != len(mask) * fields:
        raise InputError(
            f"{len(mask)} anchors and classes={classes} need filters={len(mask) * fields} in the layer before it, "
            f"which has {channels}."
        )
    if max(mask) >= count:
        raise InputError(f"its mask picks anchor {max(mask)}, but num={count}.")
    sizes = dict(enumerate(settings["anchors"] or ()))
    settings["anchors"] = [(sizes.get(2 * index, 0.5), sizes.get(2 * index + 1, 0.5)) for index in mask]
    return (height * width * len(mask), 5 + classes)
