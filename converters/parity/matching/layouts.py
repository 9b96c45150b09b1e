"""Compares tensors that hold the same values in another layout or shape."""

from ...core.arrays import Array
from ...core.signature import Perm
from ..metric.parts import error_below_gaps
from ..metric.tensor_error import error_of
from ..models.model import TO_NCHW, TO_NHWC, undo_perm
from ..tensor_ids import INNER

SAME = 1e-4
"""Two tensors whose error is no larger are taken to be the same one."""

_COMMON_PERMS: dict[int, tuple[Perm | None, ...]] = {
    2: (None, (1, 0)),
    3: (None, (0, 2, 1), (1, 0, 2)),
    4: (None, TO_NCHW, TO_NHWC),
}


def best_layout(actual: Array, expected: Array, *, is_inner: bool) -> tuple[float, Perm | None]:
    """Returns the error in the layout that suits `actual` best, and its perm. If none agrees, shapes decide.

    An output may only be NHWC for NCHW, or the reverse. An inner tensor may have any common layout, and any shape.
    """
    perms = _COMMON_PERMS.get(actual.ndim, (None,)) if is_inner or actual.ndim == 4 else (None,)
    errors, shape_distances = {}, {}
    for perm in perms:
        moved = undo_perm(actual, perm)
        shaped = shaped_like(moved, expected) if is_inner else moved
        errors[perm] = error_of(shaped, expected)
        if 0 < errors[perm] <= SAME:  # a mask of -1e9 makes any two tensors look alike
            errors[perm] = max(errors[perm], error_below_gaps(shaped, expected))
        if not errors[perm]:
            return 0.0, perm
        shape_distances[perm] = sum(abs(a - b) for a, b in zip(moved.shape, expected.shape, strict=False))
    best = min(perms, key=errors.__getitem__)
    if errors[best] > SAME:
        best = min(perms, key=lambda perm: (shape_distances[perm], errors[perm]))
    return errors[best], best


def are_same(actual: Array, expected: Array) -> bool:
    """True if two tensors hold the same values in some common layout."""
    return actual.size == expected.size and best_layout(actual, expected, is_inner=True)[0] <= SAME


def shaped_like(value: Array, other: Array) -> Array:
    """Returns `value` in the shape of `other`, if their sizes are equal."""
    return value.reshape(other.shape) if value.size == other.size else value


def comparable(tensor_id: str, actual: Array, expected: Array) -> Array:
    """Returns `actual`, reshaped like `expected` if it is an inner tensor. An output's shape counts."""
    return shaped_like(actual, expected) if tensor_id.startswith(INNER) else actual
