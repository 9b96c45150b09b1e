"""Decides which fork's meaning a layer has, where forks differ."""

from collections.abc import Mapping, Sequence

import numpy as np

from ....core.arrays import Array
from ....core.protobuf.schemas import Message
from ....core.tables import table
from .. import schema


class Undecided(Exception):
    """Forks compute this layer differently, and no `--assume` says which is meant. Its argument is the key."""


class Dialect:
    """What the files and `--assume` tell of the fork that a net was made for."""

    def __init__(self, net: schema.Prototxt, stored: Sequence[schema.StoredLayer], assumed: Mapping[str, str]) -> None:
        signs, layers = table("caffe")["signs"], [layer.message for layer in net.layers]
        self._assumed = assumed
        self.has_raw_blobs = any(layer.is_raw for layer in stored)
        self.is_nvcaffe = self.has_raw_blobs or any(name in net.field_names for name in signs["nvcaffe_fields"])
        self.is_intel = any(name.startswith(signs["intel_engine"]) for name in net.engines)
        self.priors = "ssd"
        self.may_be_hed = not any(layer.HasField("crop_param") for layer in layers)
        self.may_be_deeplab = not any(layer.argmax_param.HasField("axis") for layer in layers) and (
            any(name in net.field_names for name in signs["deeplab_fields"])
            or any(layer.type in signs["deeplab_types"] for layer in layers)
        )

    def choose_priors(self, predicted: float, blocks: Sequence[Message]) -> None:
        """Takes the PriorBox for TextBoxes' or FaceBoxes' if theirs, and not SSD's, make the predicted boxes."""
        sides = [int(side) for block in blocks for side in block.min_size]
        plain = sum(len(block.min_size) * len(aspect_ratios(block)) + len(block.max_size) for block in blocks)
        if predicted != plain and not any(block.offset_h or block.width for block in blocks):
            forks = {plain + 15 * sides.count(32) + 3 * sides.count(64): "faceboxes", 2 * plain: "textboxes"}
            self.priors = next((fork for count, fork in forks.items() if count == predicted), "ssd")

    def reading(self, key: str, default: str | None) -> str:
        """Returns the user's choice, or else `default`, which is None where the files leave a doubt."""
        if (value := self._assumed.get(key, default)) is None:
            raise Undecided(key)
        return value


def aspect_ratios(block: Message) -> list[float]:
    """Returns the distinct ratios of a PriorBox, from 1 on."""
    ratios = [1.0]
    for ratio in filter(None, block.aspect_ratio):
        if not np.isclose(ratios, ratio, rtol=0, atol=1e-6).any():
            ratios += [ratio, 1 / ratio][: 1 + block.flip]
    return ratios


def trace_back(path: Sequence[tuple[Message, Array | None]]) -> Array | None:
    """Returns where the cells (0, 0) and (1, 1) of a top lie in an earlier blob, or None if that is undefined.

    `path` leads from the top's layer back to that blob. Each Crop on it comes with its offsets.
    """
    cells = np.array([[0.0, 0.0], [1.0, 1.0]])
    for layer, offsets in path:
        if layer.type in table("caffe")["rearranges"] or layer.pooling_param.global_pooling:
            return None
        if layer.type in ("Crop", "AutoCrop"):
            if offsets is None:
                return None
            cells = cells + offsets
        elif (name := table("caffe")["blocks"].get(layer.type)) in ("convolution_param", "pooling_param"):
            block = getattr(layer, name)
            kernel = _pair(listed(block, "kernel_size"), block.kernel_h, block.kernel_w, 1)
            stride = _pair(listed(block, "stride"), block.stride_h, block.stride_w, 1)
            pad = _pair(listed(block, "pad"), block.pad_h or block.pad_t, block.pad_w or block.pad_l, 0)
            middle = (kernel - 1) * _pair(getattr(block, "dilation", 1), 0, 0, 1) / 2
            cells = (cells + pad - middle) / stride if layer.type == "Deconvolution" else cells * stride - pad + middle
    return cells


def listed(block: Message, field: str) -> list[int]:
    """Returns the values that a convolution or a pooling states for `kernel_size`, `stride` or `pad`."""
    if isinstance(value := getattr(block, field), int):
        return [value] if block.HasField(field) else list(getattr(block, f"{field}_per_axis"))
    return list(value)


def _pair(both: int | Sequence[int], height: int, width: int, default: int) -> Array:
    return np.resize([height, width] if height and width else both or [height or default, width or default], 2)


def whole_offsets(cells: Array | None, like: Array | None) -> Array | None:
    """Returns how many whole cells `like` starts after `cells`, or None if the two grids do not coincide."""
    if cells is None or like is None or not np.allclose(step := cells[1] - cells[0], like[1] - like[0]):
        return None
    offsets = (like[0] - cells[0]) / step
    whole: Array = offsets.round().astype(int)
    return whole if np.allclose(offsets, whole, rtol=0, atol=1e-6) and whole.min() >= 0 else None
