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
    sizes = [*(_IMAGE_SIZES if has_image(specs) else _OTHER_SIZES), *_EQUAL_SIZES]
    filled = (_filled(specs, batch, size, channels) for size in sizes for batch in batches for channels in _CHANNELS)
    unique = {tuple(shapes.values()): shapes for shapes in filled}.values()
    least = min(map(elements, unique))
    if least * 4 > MAX_IMPLIED_BYTES:
        raise UnverifiedError(f"Inputs of {least:,} values are too large to make up. Pass smaller --inputs.")
    return [shapes for shapes in unique if elements(shapes) <= max(_MOST_OPEN_ELEMENTS, 2 * least)]


def has_image(specs: Sequence[TensorSpec]) -> bool:
    """True if an input has a height and a width."""
    return any(len(spec.dims or ()) == 4 or _is_bare_image(spec) for spec in specs)


def resized(specs: Sequence[TensorSpec], shapes: Shapes, batch: int | None = None, size: int | None = None) -> Shapes:
    """Returns `shapes` with another open batch, or with `size` for every other open size but an image's channels."""
    batches = {spec.dims[0] for spec in specs if spec.dims and has_open_batch(spec, specs)}

    def chosen(spec: TensorSpec, dim: int | str, old: int) -> int:
        if isinstance(dim, int) or (dim not in batches and len(spec.dims or ()) == 4 and old <= 4):
            return old
        return (batch if dim in batches else size) or old

    return {
        spec.name: tuple(chosen(spec, *pair) for pair in zip(spec.dims or (), shapes[spec.name], strict=True))
        for spec in specs
    }


def has_open_batch(spec: TensorSpec, specs: Sequence[TensorSpec]) -> bool:
    """True if the input's first size is open, and counts examples."""
    dims = spec.dims or ()
    return bool(dims) and isinstance(dims[0], str) and not _is_bare_image(spec) and (len(dims) > 1 or len(specs) > 1)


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
        if has_open_batch(spec, specs):
            chosen.setdefault(dims[axes.pop(0)], batch)
        if len(dims) == 4 and axes == [1, 2, 3]:
            chosen.setdefault(dims[axes.pop(channels[0] - 1)], channels[1])
        for position, axis in enumerate(axes):
            chosen.setdefault(dims[axis], sizes[position % 2])
    return {spec.name: tuple(int(chosen.get(size, size)) for size in spec.dims or ()) for spec in specs}
