"""Comparing tensors that hold the same values in another layout or shape."""

from ..core.arrays import Array
from ..core.signature import Perm
from .metric import error_of
from .sides import INNER, TO_NCHW, TO_NHWC, restored

SAME = 1e-4
"""Two tensors whose error is no larger are taken to be the same one."""

_COMMON_PERMS: dict[int, tuple[Perm | None, ...]] = {
    2: (None, (1, 0)),
    3: (None, (0, 2, 1), (1, 0, 2)),
    4: (None, TO_NCHW, TO_NHWC),
}


def best_layout(actual: Array, wanted: Array, *, is_inner: bool) -> tuple[float, Perm | None]:
    """The error in the layout that suits `actual` best, and its perm. Where none makes them the same, shapes decide.

    An output may only be NHWC for NCHW, or the reverse. An inner tensor may have any common layout, and any shape.
    """
    perms = _COMMON_PERMS.get(actual.ndim, (None,)) if is_inner or actual.ndim == 4 else (None,)
    errors, misfits = {}, {}
    for perm in perms:
        moved = restored(actual, perm)
        errors[perm] = error_of(shaped_like(moved, wanted) if is_inner else moved, wanted)
        misfits[perm] = sum(abs(a - b) for a, b in zip(moved.shape, wanted.shape, strict=False))
    best = min(perms, key=errors.__getitem__)
    if errors[best] > SAME:
        best = min(perms, key=lambda perm: (misfits[perm], errors[perm]))
    return errors[best], best


def are_same(actual: Array, wanted: Array) -> bool:
    return actual.size == wanted.size and best_layout(actual, wanted, is_inner=True)[0] <= SAME


def shaped_like(value: Array, other: Array) -> Array:
    return value.reshape(other.shape) if value.size == other.size else value


def comparable(key: str, actual: Array, wanted: Array) -> Array:
    """Inside a model, the same elements in another shape are the same tensor. An output's shape counts."""
    return shaped_like(actual, wanted) if key.startswith(INNER) else actual
