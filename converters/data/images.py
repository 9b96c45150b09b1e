"""Finds the image files in a folder, and decodes them."""

from __future__ import annotations

from collections import deque
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from ..core.arrays import Array
from ..core.errors import InputError, reading
from ..core.signature import Dims
from .framing import Framing

if TYPE_CHECKING:
    from PIL.Image import Image

MODES = {3: "RGB", 1: "L", 4: "RGBA"}
"""Pillow's mode for each number of channels, the commonest first."""

# Pillow recognises these, but has no decoder of its own for them. For EPS it would run Ghostscript on the file.
_NOT_DECODED = {"BUFR", "EPS", "GRIB", "HDF5", "MPEG", "WMF"}
_BITS_PER_SAMPLE, _PHOTOMETRIC, _ORIENTATION, _WHITE_IS_ZERO = 258, 262, 274, 0
_TURNS = {
    2: "FLIP_LEFT_RIGHT",
    3: "ROTATE_180",
    4: "FLIP_TOP_BOTTOM",
    5: "TRANSPOSE",
    6: "ROTATE_270",
    7: "TRANSVERSE",
    8: "ROTATE_90",
}
"""What makes a picture upright, by its EXIF orientation."""


class Listing(NamedTuple):
    """The images of a folder, and the files that were left out."""

    images: list[Path]
    """In the order of their paths."""
    left_out: dict[str, list[Path]]
    """By reason."""


def is_image(path: Path) -> bool:
    """True if Pillow opens files with this suffix."""
    return path.suffix.lower() not in (".npy", ".npz") and path.suffix.lower() in _suffixes()


def list_images(folder: Path) -> Listing:
    """Returns the images under a folder. Links are followed, each folder is read once, and hidden names are ignored."""
    listing, root = Listing([], {}), folder.resolve()
    pending, seen = deque([folder]), set(root.parents)

    def leave_out(path: Path, reason: str) -> None:
        listing.left_out.setdefault(reason, []).append(path.relative_to(folder))

    while pending:
        if (real := (current := pending.popleft()).resolve()) in seen:
            leave_out(current, "links to a folder that is read already, or that holds this one")
            continue
        seen.add(real)
        with reading(current, "folder"):
            entries = sorted(entry for entry in current.iterdir() if not entry.name.startswith("."))
        for entry in entries:
            if entry.is_dir():  # links wait, so that a folder goes by its own name
                (pending.append if entry.is_symlink() else pending.appendleft)(entry)
            elif not entry.exists():
                leave_out(entry, "links that lead nowhere")
            elif entry.is_file() and is_image(entry):
                listing.images.append(entry)
            else:
                leave_out(entry, "files that are not of an image type that Pillow opens")
    listing.images.sort()
    return listing


def read_image(path: Path, channels: int, size: Dims, framing: Framing) -> Array:
    """Returns upright uint8 pixels as (height, width, channels), framed along each axis that `size` fixes."""
    from PIL import Image

    # Given a path, Pillow maps the file, and then scrambles a grey TIFF that lies on its side.
    with reading(path, "image"), path.open("rb") as file, Image.open(file, formats=_formats()) as stored:
        is_deep = stored.mode.startswith(("I", "F"))
        black, white = _levels(stored, path) if is_deep else (0, 255)
        image = _upright(stored)
        if is_deep:  # Pillow would clip these values instead of scaling them
            shares = np.abs(np.asarray(image, np.float32) - black) / (abs(white - black) + 1)
            image = Image.fromarray((shares * 256).astype(np.uint8))
        if channels < 4:  # alpha is dropped, of which Pillow warns for a palette
            image.info.pop("transparency", None)
        return np.atleast_3d(np.asarray(framing.apply(image.convert(MODES[channels]), size, path)))


def _upright(image: Image) -> Image:
    """Returns the picture turned as its EXIF data says. `ImageOps.exif_transpose` fails on other tags of odd types."""
    from PIL.Image import Transpose

    image.load()  # this turns a TIFF, and drops its orientation
    turn = _TURNS.get(image.getexif().get(_ORIENTATION, 1))
    return image.transpose(Transpose[turn]) if turn else image


def _levels(image: Image, path: Path) -> tuple[int, int]:
    """Returns the values of black and white in a grey image of more than 8 bits."""
    from PIL.TiffImagePlugin import TiffImageFile

    if isinstance(image, TiffImageFile) and image.mode.startswith("I;16"):
        top = 2 ** image.tag_v2[_BITS_PER_SAMPLE][0] - 1
        return (top, 0) if image.tag_v2.get(_PHOTOMETRIC) == _WHITE_IS_ZERO else (0, top)
    if image.format in ("JPEG2000", "PNG", "PPM") and image.mode != "F":  # Pillow stretches these to 16 bits
        return 0, 2**16 - 1
    description = "floating-point" if image.mode == "F" else "signed or 32-bit"
    raise InputError(
        f"{path}: its pixels are {description} numbers, and the file does not say which value is white. "
        "Save it with 8 or 16 unsigned bits, or put the values that the model takes in a .npy."
    )


@cache
def _formats() -> list[str]:
    from PIL import Image

    Image.init()
    return [name for name in Image.ID if name not in _NOT_DECODED]


@cache
def _suffixes() -> frozenset[str]:
    from PIL import Image

    opened = {*_formats(), "MPO"}  # the JPEG reader opens an MPO
    return frozenset(suffix for suffix, name in Image.registered_extensions().items() if name in opened)
