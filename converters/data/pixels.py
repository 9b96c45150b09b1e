"""The recipe that turns the pixels of an image file into what a model takes. It never becomes part of the model."""

from __future__ import annotations

from dataclasses import dataclass, field

import numpy as np

from ..core.arrays import Array
from ..core.errors import InputError
from ..core.options import PIXEL_RANGES, DataOptions
from ..core.signature import TensorSpec
from .framing import Framing


@dataclass(frozen=True)
class PixelRecipe:
    """The steps act in the order of these fields. The default leaves RGB values of 0..255."""

    framing: Framing = field(default_factory=Framing)
    bgr: bool = False
    range: str | None = None
    mean: tuple[float, ...] | None = None
    std: tuple[float, ...] | None = None
    needs_range: bool = False
    """True if a wrong range would give a wrong result, and nothing in the model says what it takes."""

    @staticmethod
    def of(options: DataOptions, needs_range: bool = False) -> PixelRecipe:
        if options.pixel_range is None and (options.pixel_mean or options.pixel_std):
            raise InputError("--pixel-mean and --pixel-std need --pixel-range, which says what scale they are on.")
        framing = Framing(options.resize, options.center_crop)
        return PixelRecipe(
            framing, options.bgr, options.pixel_range, options.pixel_mean, options.pixel_std, needs_range
        )

    def check(self, name: str, spec: TensorSpec, channels: int) -> None:
        """Refuses a recipe that does not fit the input, or that leaves its range to a guess."""
        takes_floats = spec.dtype is None or spec.dtype.kind not in "biu"
        if self.needs_range and self.range is None and takes_floats:
            raise InputError(
                f"{name}: nothing says which pixel values {spec.name!r} takes. State what the model was trained on:\n"
                "  --pixel-range 0..255    as stored, or if the model scales them itself\n"
                "  --pixel-range 0..1\n"
                "  --pixel-range -1..1\n"
                "  --pixel-range 0..1 --pixel-mean 0.485,0.456,0.406 --pixel-std 0.229,0.224,0.225    as torchvision\n"
                "Add --bgr for blue first. These leave the model as it is; --mean and --scale become part of it."
            )
        if self._rescales and not takes_floats:
            raise InputError(f"{name}: {spec.name!r} takes {spec.dtype}, so its pixels can only be 0..255 as stored.")
        if self.bgr and channels < 3:
            raise InputError(f"{name}: --bgr needs a colour input, and {spec.name!r} has one channel.")
        for flag, values in {"--pixel-mean": self.mean, "--pixel-std": self.std}.items():
            if values and len(values) not in (1, channels):
                raise InputError(f"{flag} has {len(values)} values. Give one, or one for each channel: {channels}.")

    def apply(self, pixels: Array) -> Array:
        """Returns the model's values for RGB or RGBA bytes whose last axis is the channels."""
        if self.bgr:
            pixels = pixels[..., [2, 1, 0, 3][: pixels.shape[-1]]]
        if not self._rescales:
            return pixels
        low, high = PIXEL_RANGES[str(self.range)]
        values = pixels * np.float32((high - low) / 255) + np.float32(low)
        return np.asarray((values - np.array(self.mean or 0, np.float32)) / np.array(self.std or 1, np.float32))

    @property
    def _rescales(self) -> bool:
        return self.range not in (None, "0..255") or bool(self.mean or self.std)
