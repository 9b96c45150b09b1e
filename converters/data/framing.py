"""Brings a picture to the size that a model takes: by stretching it, or by its short side and a centre crop."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from ..core.errors import InputError
from ..core.limits import check_tensor
from ..core.signature import Dims

if TYPE_CHECKING:
    from PIL.Image import Image


@dataclass(frozen=True)
class Framing:
    """Sizes and rounding are those of torchvision's Resize and CenterCrop. The default stretches the whole picture."""

    short_side: int | None = None
    crop: tuple[int, int] | None = None

    def size_for(self, name: str, size: Dims) -> Dims:
        """Returns the height and width that pictures get for an input of this `size`. Either may be left open."""
        if self.crop and any(isinstance(fixed, int) and fixed != n for fixed, n in zip(size, self.crop, strict=True)):
            takes = [length if isinstance(length, int) else -1 for length in size]
            raise InputError(f"--center-crop {list(self.crop)} does not fit {name!r}, whose size is {takes}.")
        return self.crop or size

    def apply(self, image: Image, size: Dims, path: Path) -> Image:
        """Returns the picture at the result of `size_for`."""
        from PIL.Image import Resampling

        if self.short_side:
            width, height = (self.short_side * length // min(image.size) for length in image.size)
            check_tensor(f"{path}: the resized picture", (height, width), 4)
            image = image.resize((width, height), Resampling.BILINEAR)
        height, width = (new if isinstance(new, int) else old for new, old in zip(size, image.size[::-1], strict=True))
        if not self.short_side and not self.crop:
            return image.resize((width, height), Resampling.BILINEAR)
        if height > image.height or width > image.width:
            raise InputError(
                f"{path}: a crop of height {height} and width {width} does not fit in {image.height} by {image.width}. "
                f"Pass --resize {max(height, width)} or more."
            )
        top, left = round((image.height - height) / 2), round((image.width - width) / 2)
        return image.crop((left, top, left + width, top + height))
