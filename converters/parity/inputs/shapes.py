"""Chooses shapes for inputs whose sizes are open."""

import math
from collections.abc import Mapping, Sequence
from typing import TypeAlias

from ...core.errors import UnverifiedError
from ...core.limits import MAX_IMPLIED_BYTES
from ...core.signature import TensorSpec

Shape: TypeAlias = tuple[int, ...]
Shapes: TypeAlias = Mapping[str, Shape]

# First of all unequal and of both parities; then the sizes that nets are commonly built for.
_IMAGE_SIZES = ((96, 128), (115, 93), (128, 160), (192, 256), (32, 48), (19, 22))
_OTHER_SIZES = ((12, 10), (7, 9), (32, 16), (96, 128))
_LARGE_SIZES = (96, 100, 112, 128, 160, 300, 320, 384, 416, 512, 640, 784, 1024, 16000)
_EQUAL_SIZES = [(size, size) for size in (224, 256, 299, 227, *range(1, 65), *_LARGE_SIZES)]
_CHANNELS = ((3, 3), (1, 3), (3, 1), (1, 1))  # the axis and its size, for an image that states neither
_MOST_OPEN_ELEMENTS = 1 << 22


def candidates(specs: Sequence[TensorSpec], batches: Sequence[int]) -> list[Shapes]:
    """Returns sets of shapes to try, the likeliest first."""
    is_image = any(len(spec.dims or ()) == 4 or _is_bare_image(spec) for spec in specs)
    sizes = [*(_IMAGE_SIZES if is_image else _OTHER_SIZES), *_EQUAL_SIZES]
    filled = (_filled(specs, batch, size, channels) for size in sizes for batch in batches for channels in _CHANNELS)
    unique = {tuple(shapes.values()): shapes for shapes in filled}.values()
    least = min(map(elements, unique))
    if least * 4 > MAX_IMPLIED_BYTES:
        raise UnverifiedError(f"Inputs of {least:,} values are too large to make up. Pass smaller --inputs.")
    return [shapes for shapes in unique if elements(shapes) <= max(_MOST_OPEN_ELEMENTS, 2 * least)]


def elements(shapes: Shapes) -> int:
    """Returns the number of values in all the inputs together."""
    return sum(map(math.prod, shapes.values()))


def largest_shape(shapes: Shapes) -> Shape:
    """Returns the shape with the most elements."""
    return max(shapes.values(), key=math.prod, default=())


def _is_bare_image(spec: TensorSpec) -> bool:
    """True for height, width and channels, with no batch."""
    dims = spec.dims or ()
    return len(dims) == 3 and dims[2] == 3 and all(isinstance(size, str) for size in dims[:2])


def _filled(specs: Sequence[TensorSpec], batch: int, sizes: tuple[int, int], channels: tuple[int, int]) -> Shapes:
    """Fills open sizes by their position, so that inputs which must agree do, though nothing says that they must."""
    chosen: dict[int | str, int] = {}
    for spec in specs:
        dims = spec.dims or ()
        axes = [axis for axis, size in enumerate(dims) if isinstance(size, str)]
        if axes[:1] == [0] and not _is_bare_image(spec) and (len(dims) > 1 or len(specs) > 1):
            chosen.setdefault(dims[axes.pop(0)], batch)
        if len(dims) == 4 and axes == [1, 2, 3]:
            chosen.setdefault(dims[axes.pop(channels[0] - 1)], channels[1])
        for position, axis in enumerate(axes):
            chosen.setdefault(dims[axis], sizes[position % 2])
    return {spec.name: tuple(int(chosen.get(size, size)) for size in spec.dims or ()) for spec in specs}
