"""Operators that move elements without computing."""

from collections.abc import Sequence

import numpy as np

from ....graph import Builder, Ints, Value, dims, ints, rank
from ....graph.values import is_static
from .axes import axis_of, is_channels_last
from .registry import lowers

_END = np.iinfo(np.int64).max


def _channel_axis(order: str) -> int:
    return 3 if is_channels_last(order) else 1


@lowers("Concat")
def concat(
    op: Builder, *parts: Value, axis: int | None = None, add_axis: int = 0, order: str = "NCHW"
) -> Sequence[Value | None]:
    """The second result holds the parts' sizes, for a Split. `add_axis` counts only beside `axis`."""
    if axis is None:
        axis = _channel_axis(order)
    elif add_axis:
        axis = axis_of(parts[0], axis, extra=1)
        parts = tuple(op.Unsqueeze(part, [axis]) for part in parts)
    sizes = [dims(part)[axis_of(part, axis)] for part in parts]
    return op.Concat(*parts, axis=axis), op.constant(sizes, np.int32) if is_static(sizes) else None


@lowers("Split", ignores={"dimensions"})  # a helper for grouped convolution wrote it, but Caffe2 never read it
def split_up(
    op: Builder,
    x: Value,
    sizes: Value | None = None,
    *,
    split: Ints = (),
    axis: int | None = None,
    add_axis: int = 0,
    order: str = "NCHW",
    result_count: int,
) -> Sequence[Value]:
    along = axis_of(x, _channel_axis(order) if axis is None else axis)
    if sizes is not None:
        split = ints(sizes)
    elif not split and isinstance(whole := dims(x)[along], int):
        split = [whole // result_count] * result_count
    parts = op.several("Split", result_count, x, split or None, axis=along, num_outputs=None if split else result_count)
    return [op.Squeeze(part, [along]) for part in parts] if add_axis and axis is not None else parts


@lowers("Reshape")
def reshape(op: Builder, x: Value, target: Value | None = None, *, shape: Ints = ()) -> Sequence[Value]:
    """The second result is the old shape."""
    return op.Reshape(x, list(shape) if target is None else op.cast(target, np.int64)), op.Shape(x)


@lowers("ResizeLike")
def reshape_like(op: Builder, x: Value, like: Value) -> Value:
    return op.Reshape(x, op.Shape(like))


@lowers("Flatten")
def flatten(op: Builder, x: Value, *, axis: int = 1) -> Value:
    return op.Flatten(x, axis=axis)


@lowers("FlattenToVec")
def flatten_to_vector(op: Builder, x: Value) -> Value:
    return op.Reshape(x, [-1])


@lowers("PrependDim")
def prepend_dim(op: Builder, x: Value, *, dim_size: int) -> Value:
    return op.reshape(x, (dim_size, -1, *dims(x)[1:]))


@lowers("MergeDim")
def merge_dim(op: Builder, x: Value) -> Value:
    return op.reshape(x, (-1, *dims(x)[2:]))


@lowers("ExpandDims")
def expand_dims(op: Builder, x: Value, *, dims: Ints) -> Value:
    return op.Unsqueeze(x, sorted(set(dims)))


@lowers("Squeeze")
def squeeze(op: Builder, x: Value, *, dims: Ints) -> Value:
    return op.Squeeze(x, sorted(set(dims)))


@lowers("Transpose")
def transpose(op: Builder, x: Value, *, axes: Ints = ()) -> Value:
    return op.Transpose(x, perm=axes or None)


@lowers("Shape")
def shape_of(op: Builder, x: Value, *, axes: Ints = ()) -> Value:
    return op.Gather(op.Shape(x), axes) if axes else op.Shape(x)


@lowers("Slice")
def slice_of(
    op: Builder, x: Value, first: Value | None = None, last: Value | None = None, *, starts: Ints = (), ends: Ints = ()
) -> Value:
    """A negative bound counts from one past the end, so -1 is the end itself."""

    def bound(index: int) -> int:
        if index == -1:
            return _END
        return index if index >= 0 else index + 1

    if first is not None and last is not None:
        starts, ends = ints(first), ints(last)
    axes = [axis for axis, bounds in enumerate(zip(starts, ends, strict=True)) if bounds != (0, -1)]
    return op.Slice(x, [bound(starts[a]) for a in axes], [bound(ends[a]) for a in axes], axes) if axes else x


@lowers("ScatterAssign")
def scatter_assign(op: Builder, x: Value, indices: Value, rows: Value) -> Value:
    """Nets that came from ONNX build the bounds of each Slice with it."""
    return op.ScatterND(x, op.Unsqueeze(op.cast(indices, np.int64), [-1]), rows)


@lowers("Tile", ignores={"dynamic"})
def tile(
    op: Builder, x: Value, count: Value | None = None, along: Value | None = None, *, tiles: int = 1, axis: int = 0
) -> Value:
    repeats = [1] * rank(x)
    repeats[axis if along is None else ints(along)[0]] = tiles if count is None else ints(count)[0]
    return op.Tile(x, repeats)


@lowers("Expand")
def expand(op: Builder, x: Value, shape: Value) -> Value:
    """A size of -1 keeps the input's."""
    return op.Expand(x, op.Abs(shape) if -1 in (op.contents(shape) or ()) else shape)
