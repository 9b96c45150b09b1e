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
        self.may_be_hed = not any(layer.HasField("crop_param") for layer in layers)
        self.may_be_deeplab = not any(layer.argmax_param.HasField("axis") for layer in layers) and (
            any(name in net.field_names for name in signs["deeplab_fields"])
            or any(layer.type in signs["deeplab_types"] for layer in layers)
        )

    def reading(self, key: str, default: str | None) -> str:
        """Returns the user's choice, or else `default`, which is None where the files leave a doubt."""
        if (value := self._assumed.get(key, default)) is None:
            raise Undecided(key)
        return value


def trace_back(path: Sequence[tuple[Message, Array | None]]) -> Array | None:
    """Returns where the cells (0, 0) and (1, 1) of a top lie in an earlier blob, or None if that is undefined.

    `path` leads from the top's layer back to that blob. Each Crop on it comes with its offsets.
    """
    cells = np.array([[0.0, 0.0], [1.0, 1.0]])
    for layer, offsets in path:
        if layer.type in table("caffe")["rearranges"] or layer.pooling_param.global_pooling:
            return None
        if layer.type == "Crop":
            if offsets is None:
                return None
            cells = cells + offsets
        elif (name := table("caffe")["blocks"].get(layer.type)) in ("convolution_param", "pooling_param"):
            block = getattr(layer, name)
            kernel = _pair(block.kernel_size, block.kernel_h, block.kernel_w, 1)
            stride = _pair(block.stride, block.stride_h, block.stride_w, 1)
            pad = _pair(block.pad, block.pad_h, block.pad_w, 0)
            middle = (kernel - 1) * _pair(getattr(block, "dilation", 1), 0, 0, 1) / 2
            cells = (cells + pad - middle) / stride if layer.type == "Deconvolution" else cells * stride - pad + middle
    return cells


def _pair(both: int | Sequence[int], height: int, width: int, default: int) -> Array:
    return np.resize([height, width] if height and width else both or [height or default, width or default], 2)


def whole_offsets(cells: Array | None, like: Array | None) -> Array | None:
    """Returns how many whole cells `like` starts after `cells`, or None if the two grids do not coincide."""
    if cells is None or like is None or not np.allclose(step := cells[1] - cells[0], like[1] - like[0]):
        return None
    offsets = (like[0] - cells[0]) / step
    whole: Array = offsets.round().astype(int)
    return whole if np.allclose(offsets, whole, rtol=0, atol=1e-6) and whole.min() >= 0 else None
