"""Derives each transposition from two layout strings.

A letter names an axis, `(..)` is one axis that holds several in row-major order, and `1` is an axis of size one:

    HWIO -> OIHW        a convolution's kernel
    HWCM -> (CM)1HW     a depthwise kernel
    (HWC)O -> O(CHW)    a dense matrix after a flatten
"""

import math
import re
from collections.abc import Sequence
from functools import cache

from ..core.arrays import LazyArray
from ..core.errors import ShapeError
from ..core.tables import table

_SPATIAL = "DHW"


def usual_layout(framework: str | None, role: str | None, rank: int) -> str | None:
    """Returns the layout in which `framework` stores a weight of `role`. The rank only counts spatial axes."""
    is_recurrent = role is not None and role.endswith(("_input", "_recurrent"))
    layout: str | None = table("layouts").get(framework or "", {}).get("recurrent" if is_recurrent else role)
    if layout is not None and 3 <= rank <= 5:
        layout = layout.replace("HW", _SPATIAL[2 - rank :])
    return layout if layout is not None and len(axes(layout)) == rank else None


@cache
def permutation(source: str, target: str) -> tuple[int, ...]:
    """Returns what `numpy.transpose` needs to turn `source` into `target`."""
    if sorted(source) != sorted(target) or len(set(source)) != len(source):
        raise ValueError(f"the layouts {source} and {target} do not name the same axes")
    return tuple(map(source.index, target))


def is_vector(shape: Sequence[object]) -> bool:
    """True if at most one axis is longer than one, so that no layout could change the order of its values."""
    return sum(size != 1 for size in shape) <= 1


def inverse(perm: Sequence[int]) -> tuple[int, ...]:
    """Returns the permutation that undoes `perm`."""
    return tuple(sorted(range(len(perm)), key=perm.__getitem__))


def rearrange(array: LazyArray, source: str, target: str, **sizes: int) -> LazyArray:
    """Returns an array of the layout `source` in the layout `target`.

    `sizes` gives all but one of the letters in each group of `source`.
    """
    groups = axes(source)
    misfit = f"the shape {list(array.shape)} does not fit the layout {source}"
    if len(groups) != len(array.shape):
        raise ShapeError(misfit)
    for group, size in zip(groups, array.shape, strict=True):
        unknown = [letter for letter in group if letter not in sizes]
        if len(unknown) > 1:
            raise ValueError(f"the layout {source} needs the sizes of {', '.join(unknown)}")
        if unknown:
            sizes[unknown[0]] = size // (math.prod(sizes[letter] for letter in group if letter in sizes) or 1)
        if math.prod(sizes[letter] for letter in group) != size:
            raise ShapeError(misfit)
    letters = "".join(groups)
    moved = array.reshape([sizes[letter] for letter in letters]).transpose(permutation(letters, "".join(axes(target))))
    return moved.reshape([math.prod(sizes[letter] for letter in group) for group in axes(target)])


@cache
def axes(layout: str) -> tuple[str, ...]:
    """Returns the letters of each axis."""
    if not re.fullmatch(r"(\([A-Z]+\)|[A-Z1])*", layout):
        raise ValueError(f"{layout!r} is no layout: write capital letters, such as HWIO or (HWC)O")
    return tuple(group.strip("()1") for group in re.findall(r"\(\w+\)|\w", layout))
