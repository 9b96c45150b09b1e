"""Layers that move numbers and compute none."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from ....core.errors import InputError, UnsupportedError
from ....graph import Builder, Ints, Value, dims, rank, static_dim
from ....graph.values import is_static
from ..ambiguities import CROP
from ..memory import SHARED_MEMORY
from ..sizes import (
    BATCH,
    BatchIsFixed,
    batch_is_open,
    canonical,
    image_dims,
    measured,
    product,
    require_same,
    reshape_to,
    shown,
)
from ..store import LayerContext
from .registry import lowers

_END = np.iinfo(np.int64).max


@lowers("Split")
def split(op: Builder, x: Value, *, result_count: int) -> list[Value]:
    return [x] * result_count


@lowers(SHARED_MEMORY)
def shared_memory(op: Builder, x: Value, changed: Value, *, layer: LayerContext) -> Value:
    blob, other = layer.source.message.bottom
    layer.note(f"{blob!r} is the same memory as {other!r}, so it is changed in place too, in Caffe and in this model.")
    return op.Reshape(changed, op.Shape(x))


@lowers("Concat")
def concat(op: Builder, first: Value, *others: Value, axis: int | None = None, concat_dim: int | None = None) -> Value:
    axis = _either_axis(first, axis, concat_dim)
    for other in others:
        require_same(op, dims(other)[:axis] + dims(other)[axis + 1 :], dims(first)[:axis] + dims(first)[axis + 1 :])
    return op.Concat(first, *others, axis=axis)


@lowers("Slice")
def slice_(
    op: Builder,
    x: Value,
    *,
    result_count: int,
    axis: int | None = None,
    slice_dim: int | None = None,
    slice_point: Ints = (),
) -> Sequence[Value]:
    axis = _either_axis(x, axis, slice_dim)
    size = dims(x)[axis]
    if result_count == 1 and not slice_point:
        return [x]
    if isinstance(size, str) and batch_is_open(op) and (axis == 0 or size == BATCH):
        raise BatchIsFixed
    if not slice_point:
        if isinstance(size, int) and size % result_count:
            raise InputError(f"{size} does not divide into {result_count} equal parts")
        return op.several("Split", result_count, x, axis=axis, num_outputs=result_count)
    bounds = list(pairwise([0, *slice_point, size if isinstance(size, int) else _END]))
    if len(bounds) != result_count or any(start >= end for start, end in bounds):
        raise InputError(
            f"the slice points {list(slice_point)} do not cut {shown([size])[0]} into {result_count} parts"
        )
    if isinstance(size, int):
        return op.several("Split", result_count, x, [end - start for start, end in bounds], axis=axis)
    return [op.Slice(x, [start], [end], [axis]) for start, end in bounds]


def _either_axis(x: Value, axis: int | None, old_field: int | None) -> int:
    stated = [value for value in (axis, old_field) if value is not None]
    if len(stated) > 1:
        raise InputError("it gives its axis in both the old and the new spelling")
    return canonical(stated[0] if stated else 1, x)


@lowers("Flatten")
def flatten(op: Builder, x: Value, *, axis: int = 1, end_axis: int = -1) -> Value:
    start, end = canonical(axis, x), canonical(end_axis, x) + 1
    if end <= start:
        raise InputError("its end_axis lies before its axis")
    if (start, end) == (1, rank(x)):
        return op.Flatten(x)
    size = product(dims(x)[start:end])
    return op.reshape(x, [*dims(x)[:start], size if isinstance(size, int) else -1, *dims(x)[end:]])


@lowers("Reshape")
def reshape(op: Builder, x: Value, *, shape: Ints = (), axis: int = 0, num_axes: int = -1) -> Value:
    """`shape` replaces `num_axes` axes from `axis` on. A negative axis counts from one past the last."""
    start = axis if axis >= 0 else rank(x) + axis + 1
    end = rank(x) if num_axes == -1 else start + num_axes
    copies_too_far = 0 in shape[max(rank(x) - start, 0) :]
    if not 0 <= start <= end <= rank(x) or copies_too_far or min(shape, default=0) < -1 or list(shape).count(-1) > 1:
        raise InputError(f"{list(shape)} at axis {axis} is no shape for {shown(dims(x))}")
    sizes = [dims(x)[start + index] if size == 0 else size for index, size in enumerate(shape)]
    y = op.reshape(x, [*dims(x)[:start], *sizes, *dims(x)[end:]])
    if batch_is_open(op) and _has_batch(x) and not _has_batch(y):
        raise BatchIsFixed  # a larger batch would fail, or spill into another axis
    return y


def _has_batch(x: Value) -> bool:
    return BATCH in dims(x) or not is_static(dims(x)[:1])


@lowers("Permute")
def permute(op: Builder, x: Value, *, order: Ints = ()) -> Value:
    return op.Transpose(x, perm=[*order, *(axis for axis in range(rank(x)) if axis not in order)])


@lowers("Transpose")
def transpose(op: Builder, x: Value, *, dim: Ints) -> Value:
    if sorted(dim) != list(range(rank(x))):
        raise InputError(f"{list(dim)} is no order for the axes of {shown(dims(x))}")
    return op.Transpose(x, perm=dim)


@lowers("Reverse")
def reverse(op: Builder, x: Value, *, axis: int = 0) -> Value:
    return op.Slice(x, [-1], [-_END], [canonical(axis, x)], [-1])


@lowers("ShuffleChannel")
def shuffle_channel(op: Builder, x: Value, *, group: int = 1) -> Value:
    batch, _, *plane = image_dims(x)
    members, rest = divmod(static_dim(x, 1), group)
    if rest:
        raise InputError(f"{static_dim(x, 1)} channels do not divide into {group} groups")
    shuffled = op.Transpose(op.reshape(x, [batch, group, members, *plane]), perm=(0, 2, 1, 3, 4))
    return op.reshape(shuffled, dims(x))


@lowers("Tile")
def tile(op: Builder, x: Value, *, tiles: int, axis: int = 1) -> Value:
    if tiles < 1:
        raise InputError("tiles must be positive")
    tiled = canonical(axis, x)
    return op.Tile(x, [tiles if index == tiled else 1 for index in range(rank(x))])


@lowers("Crop")
def crop(op: Builder, x: Value, like: Value, *, layer: LayerContext, axis: int = 2, offset: Ints = ()) -> Value:
    """From `axis` on, the top has the sizes of the second bottom."""
    if not layer.source.message.HasField("crop_param") and rank(x) == rank(like) == 4:
        offset = _unstated_offsets(x, like, layer)
    return _cropped(op, x, like, axis, offset)


@lowers("AutoCrop")
def auto_crop(op: Builder, x: Value, like: Value, *, layer: LayerContext) -> Value:
    """HED's Crop under a name of its own: the offsets are those that align the two bottoms."""
    image_dims(x)
    if (offsets := layer.dialect.aligning_offsets.get(layer.source)) is None:
        raise UnsupportedError("no whole offsets align its bottoms: make it a Crop with a crop_param")
    return _cropped(op, x, like, 2, offsets)


def _cropped(op: Builder, x: Value, like: Value, axis: int, offset: Ints) -> Value:
    axes = range(canonical(axis, x), rank(x))
    if rank(like) != rank(x) or len(offset) not in (0, 1, len(axes)):
        raise InputError("its bottoms need as many axes, and it needs one offset, or one for each cropped axis")
    starts = list(offset) if len(offset) == len(axes) else [offset[0] if offset else 0] * len(axes)
    for start, size, cropped in zip(starts, dims(x)[axes.start :], dims(like)[axes.start :], strict=True):
        if BATCH in (size, cropped) and (size != cropped or start):
            raise BatchIsFixed
        if isinstance(size, int) and isinstance(cropped, int) and start + cropped > size:
            raise InputError(f"{shown(dims(like))} at the offsets {starts} does not lie within {shown(dims(x))}")
    sizes = measured(op, like, axes.start)
    y = op.Slice(x, starts, op.Add(sizes, starts), axes)
    # With open sizes, this tells what they are, and fails as Caffe does if the crop does not fit.
    return reshape_to(op, y, measured(op, x, 0, axes.start) if axes.start else [], sizes)


def _unstated_offsets(x: Value, like: Value, layer: LayerContext) -> Ints:
    """BVLC Caffe crops at 0. HED's fork has no crop_param, and aligns the two bottoms."""
    dialect, aligned = layer.dialect, layer.dialect.aligning_offsets[layer.source]
    if CROP.key not in dialect.assumed:
        if not dialect.may_be_hed or not aligned or not any(aligned):
            return ()
        for start, size, cropped in zip(aligned, dims(x)[2:], dims(like)[2:], strict=True):
            if isinstance(size, int) and isinstance(cropped, int) and start + cropped > size:
                return ()
    if dialect.choose(CROP, "it has no crop_param, so forks crop it at different offsets") == "origin":
        return ()
    if aligned is None:
        raise UnsupportedError("no offsets align its bottoms, as --assume crop=aligned asks: give it a crop_param")
    return aligned


@lowers("CropCenter")
def crop_center(op: Builder, x: Value, *, crop_size: Ints) -> Value:
    if len(crop_size) != rank(x):
        raise InputError(f"it has {len(crop_size)} crop_size values for {rank(x)} axes")
    return trimmed(op, x, {axis: (size, size) for axis, size in enumerate(crop_size)})


def trimmed(op: Builder, x: Value, margins: dict[int, tuple[int, int]]) -> Value:
    """Cuts so many cells off the start and the end of each axis."""
    margins = {axis: sides for axis, sides in margins.items() if any(sides)}
    for axis, sides in margins.items():
        if (size := dims(x)[axis]) == BATCH:
            raise BatchIsFixed
        if isinstance(size, int) and size <= sum(sides):
            raise InputError(f"it leaves nothing of {shown(dims(x))}")
    starts, ends = [start for start, _ in margins.values()], [-end or _END for _, end in margins.values()]
    return op.Slice(x, starts, ends, list(margins)) if margins else x


@lowers("BatchReindex")
def batch_reindex(op: Builder, x: Value, indices: Value) -> Value:
    if rank(indices) != 1:
        raise InputError("its second bottom must have one axis")
    return op.Gather(x, op.cast(indices, np.int64))


@lowers("Filter")
def filter_(op: Builder, *bottoms: Value) -> list[Value]:
    """Keeps the items for which the last bottom is not zero."""
    *blobs, selector = bottoms
    for blob in blobs:
        require_same(op, dims(selector), (dims(blob)[0], *[1] * (rank(selector) - 1)))
    chosen = op.Reshape(op.NonZero(op.Reshape(selector, [-1])), [-1])
    return [op.Gather(blob, chosen) for blob in blobs]
