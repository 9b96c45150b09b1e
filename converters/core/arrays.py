"""Arrays that are read or computed only when somebody needs their numbers."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from .errors import ShapeError

Array: TypeAlias = NDArray[Any]
Tensors: TypeAlias = Mapping[str, Array]

BLOCK_BYTES = 4 << 20
_EAGER_ELEMENTS = 4096
_MAX_DEPTH = 16
_TILE_ELEMENTS = 64


@dataclass(frozen=True, slots=True, eq=False)
class LazyArray:
    """An immutable array of known shape and type. Nothing is cached, so memory holds one weight at a time."""

    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    elements: Callable[[], Array]
    """Gives the elements in row-major order, but in any shape: so a reshape never forces a copy."""
    depth: int = 0
    scaling: tuple[LazyArray, Array] | None = None
    """The array and the factors whose product this is, if it is one: a product is written a block at a time."""

    @staticmethod
    def of(values: ArrayLike, dtype: DTypeLike | None = None) -> LazyArray:
        """Wraps values that are in memory already."""
        array = np.asarray(values, dtype)
        return LazyArray(array.shape, array.dtype, lambda: array)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def nbytes(self) -> int:
        return self.size * self.dtype.itemsize

    def numpy(self) -> Array:
        """Reads or computes the array. It may be a read-only view of a file."""
        return self.elements().reshape(self.shape)

    def reshape(self, shape: Sequence[int]) -> LazyArray:
        """Returns the same elements in another shape, or raises a ShapeError."""
        if math.prod(shape) != self.size or any(size < 0 for size in shape):
            raise ShapeError(f"{self.size} values do not fill the shape {list(shape)}")
        if tuple(shape) == self.shape:
            return self
        return LazyArray(tuple(shape), self.dtype, self.elements, self.depth)

    def transpose(self, perm: Sequence[int]) -> LazyArray:
        """Returns the array with its axes permuted."""
        if self.scaling:
            return self.scaling[0].transpose(perm).scaled(self.scaling[1].transpose(perm))
        shape = tuple(self.shape[axis] for axis in perm)
        moved = [axis for axis in perm if self.shape[axis] != 1]
        if moved == sorted(moved):
            return self.reshape(shape)
        return _deferred(shape, self.dtype, lambda: _transposed_view(self.elements(), self.shape, perm), self.depth + 1)

    def scaled(self, factors: Array) -> LazyArray:
        """Returns the array times `factors`, which broadcast to its shape.

        Repeated scalings combine before any weight is rounded.
        """
        base, earlier = self.scaling or (self, np.ones((1,) * len(self.shape)))
        combined = earlier * factors
        product = derive(lambda array: array * combined.astype(array.dtype), base)
        return replace(product, scaling=(base, combined))

    def astype(self, dtype: DTypeLike) -> LazyArray:
        """Returns the array in another element type."""
        return self if self.dtype == dtype else derive(lambda array: array, self, dtype=dtype)

    def blocks(self) -> Iterator[Array]:
        """Yields the elements in order, as flat contiguous pieces of a few megabytes."""
        base, factors = self.scaling or (self, None)
        elements = base.elements()
        if factors is None:
            return (_packed(piece).ravel() for piece in _pieces(elements))
        spread = np.broadcast_to(factors.astype(self.dtype), self.shape).reshape(elements.shape)  # still a view
        pairs = zip(_pieces(elements), _pieces(spread), strict=True)
        return ((_packed(piece) * scale).ravel() for piece, scale in pairs)


def derive(
    function: Callable[..., Array],
    *arrays: LazyArray,
    shape: Sequence[int] | None = None,
    dtype: DTypeLike | None = None,
) -> LazyArray:
    """Returns `function(*arrays)` as a lazy array, by default with the shape and type of the first."""
    result_type = np.dtype(arrays[0].dtype if dtype is None else dtype)

    def compute() -> Array:
        with np.errstate(all="ignore"):  # infinities and NaN are results like any other
            return np.asarray(function(*(array.numpy() for array in arrays)), result_type)

    depth = 1 + max((array.depth for array in arrays), default=0)
    return _deferred(tuple(arrays[0].shape if shape is None else shape), result_type, compute, depth)


def _deferred(shape: tuple[int, ...], dtype: np.dtype[Any], compute: Callable[[], Array], depth: int) -> LazyArray:
    """Small results, and the ends of long chains, are computed at once: that bounds recursion and repeated work."""
    if depth > _MAX_DEPTH or math.prod(shape) <= _EAGER_ELEMENTS:
        return LazyArray.of(compute().reshape(shape))
    return LazyArray(shape, dtype, compute, depth)


def _transposed_view(elements: Array, shape: tuple[int, ...], perm: Sequence[int]) -> Array:
    """Where each axis of `shape` is a run of the elements' own axes, moves those runs and copies nothing."""
    runs: list[range] = []
    start = 0
    for size in shape:
        stop = start
        while stop < elements.ndim and math.prod(elements.shape[start:stop]) < size:
            stop += 1
        if math.prod(elements.shape[start:stop]) != size:
            return elements.reshape(shape).transpose(perm)
        runs.append(range(start, stop))
        start = stop
    return elements.transpose([axis for run in perm for axis in runs[run]] + list(range(start, elements.ndim)))


def _pieces(array: Array) -> Iterator[Array]:
    if array.nbytes <= BLOCK_BYTES:
        yield array
    elif rows := BLOCK_BYTES * len(array) // array.nbytes:
        for start in range(0, len(array), rows):
            yield array[start : start + rows]
    else:
        for row in array:
            yield from _pieces(row)


def _packed(view: Array) -> Array:
    """Contiguous. A transposed view is copied in strips that stay in the cache, which is about three times as fast."""
    if view.flags.c_contiguous or view.ndim < 2 or view.nbytes < BLOCK_BYTES // 32 or view.strides[-1] == view.itemsize:
        return np.ascontiguousarray(view)
    packed = np.empty(view.shape, view.dtype)
    axis = max(range(1, view.ndim), key=view.shape.__getitem__)
    width = max(1, _TILE_ELEMENTS * view.shape[axis] // view[0].size)
    for start in range(0, view.shape[axis], width):
        strip = (slice(None),) * axis + (slice(start, start + width),)
        packed[strip] = view[strip]
    return packed
