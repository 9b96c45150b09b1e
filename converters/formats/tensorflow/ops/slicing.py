"""Slices and splits."""

from collections.abc import Sequence

from ....core.errors import InputError
from ....graph import Builder, Value, dims, ints, rank
from .operands import END, Cut, Size, axis_of, calculate, elements, joined, scalar, size_of, sliced, zipped
from .registry import lowers


@lowers("Slice")
def slice_(op: Builder, x: Value, begin: Value, size: Value) -> Value:
    """A size of -1 reaches to the end."""

    def end(start: Size, length: Size) -> Size:
        if isinstance(length, int):
            return END if length < 0 else calculate(op, "Add", start, length)
        stop = length if start == 0 else op.Add(joined(op, [start]), length)
        is_a_size = op.contents(length) != [None]
        return stop if is_a_size else op.Where(op.Less(length, 0), END, stop)

    extents = zipped("begin and size", elements(op, begin), elements(op, size))
    return sliced(op, x, [Cut(axis, start, end(start, length)) for axis, (start, length) in enumerate(extents)])


@lowers("StridedSlice")
def strided_slice(
    op: Builder,
    x: Value,
    begin: Value,
    end: Value,
    strides: Value,
    *,
    begin_mask: int = 0,
    end_mask: int = 0,
    ellipsis_mask: int = 0,
    new_axis_mask: int = 0,
    shrink_axis_mask: int = 0,
) -> Value:
    """Python's indexing. Bit i of a mask is about entry i of the index, which need not be about axis i."""
    entries = zipped("begin, end and strides", elements(op, begin), elements(op, end), ints(strides))
    consumed = sum(not (ellipsis_mask | new_axis_mask) >> entry & 1 for entry in range(len(entries)))
    if consumed > rank(x) or ellipsis_mask.bit_count() > 1 or 0 in ints(strides):
        raise InputError(f"its index does not fit a tensor of {rank(x)} axes")
    cuts: list[Cut] = []
    picks: dict[int, Size] = {}
    new_axes: list[int] = []
    axis = 0
    for entry, (start, stop, step) in enumerate(entries):
        bit = 1 << entry
        if ellipsis_mask & bit:
            axis += rank(x) - consumed
        elif new_axis_mask & bit:
            new_axes.append(axis - len(picks) + len(new_axes))
        elif shrink_axis_mask & bit:
            picks[axis] = start
            axis += 1
        else:
            cuts.append(_cut(op, x, axis, None if begin_mask & bit else start, None if end_mask & bit else stop, step))
            axis += 1
    y = _picked(op, x, cuts, picks)
    return op.Unsqueeze(y, new_axes) if new_axes else y


def _cut(op: Builder, x: Value, axis: int, start: Size | None, stop: Size | None, step: int) -> Cut:
    if step > 0:
        return Cut(axis, 0 if start is None else start, END if stop is None else stop, step)
    start, stop = -1 if start is None else start, -END if stop is None else stop
    if not isinstance(start, int) or start < -1:
        # Backwards from before the first element there is nothing, but ONNX would start at that element.
        before = op.Less(joined(op, [calculate(op, "Add", start, size_of(op, x, axis))]), 0)
        (stop,) = elements(op, op.Where(before, 0, joined(op, [stop])))
    return Cut(axis, start, stop, step)


def _picked(op: Builder, x: Value, cuts: Sequence[Cut], picks: dict[int, Size]) -> Value:
    """Makes the cuts, and keeps one element of each axis in `picks`, dropping that axis."""
    fixed = {axis: index for axis, index in picks.items() if isinstance(index, int) and rank(x) > 1}
    for axis, index in picks.items():
        if isinstance(index, int) and isinstance(size := dims(x)[axis], int) and not -size <= index < size:
            raise InputError(f"there is no element {index} in an axis of {size}")
    x = sliced(op, x, [*cuts, *(Cut(axis, index, index + 1 or END) for axis, index in fixed.items())])
    for axis, index in sorted(picks.items(), reverse=True):
        x = op.Squeeze(x, [axis]) if axis in fixed else op.Gather(x, scalar(op, joined(op, [index])), axis=axis)
    return x


@lowers("Split")
def split(op: Builder, axis: Value, x: Value, *, num_split: int) -> Sequence[Value]:
    along = axis_of(x, axis)
    if isinstance(size := dims(x)[along], int) and size % num_split:
        raise InputError(f"an axis of {size} does not split into {num_split} equal parts")
    return _parts(op, x, along, [calculate(op, "Div", size_of(op, x, along), num_split)] * num_split)


@lowers("SplitV", ignores={"num_split"})
def split_by_sizes(op: Builder, x: Value, sizes: Value, axis: Value) -> Sequence[Value]:
    """One size may be -1, for all that is left."""
    along, stated = axis_of(x, axis), joined(op, elements(op, sizes))
    rest = op.Sub(joined(op, [size_of(op, x, along)]), op.Add(op.ReduceSum(stated), 1))
    known = elements(op, stated)
    if all(isinstance(size, int) for size in known):
        return _parts(op, x, along, [elements(op, rest)[0] if size == -1 else size for size in known])
    return _parts(op, x, along, elements(op, op.Where(op.Less(stated, 0), rest, stated)))


def _parts(op: Builder, x: Value, axis: int, sizes: Sequence[Size]) -> Sequence[Value]:
    """With sizes that are computed at run time, slices keep more of the shape known than a Split."""
    if len(sizes) > 1 and all(isinstance(size, int) for size in sizes) and op.contents(x) is None:
        return op.several("Split", len(sizes), x, sizes, axis=axis)
    edges: list[Size] = [0]
    for size in sizes[:-1]:
        edges.append(calculate(op, "Add", edges[-1], size))
    return [sliced(op, x, [Cut(axis, *ends)]) for ends in zip(edges, [*edges[1:], END], strict=True)]


@lowers("Unpack")
def unpack(op: Builder, x: Value, *, num: int, axis: int = 0) -> Sequence[Value]:
    axis = axis_of(x, axis)
    return [op.Squeeze(part, [axis]) for part in _parts(op, x, axis, [1] * num)]
