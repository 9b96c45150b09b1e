"""Lowerings of the operators that sample an image at computed places, which came with opsets 19 and 20."""

import numpy as np

from ...core.errors import UnsupportedError
from ...graph import Builder, Ints, Value, dtype, rank, static_dim, static_shape
from .registry import lowers


@lowers("AffineGrid", since=20)
def affine_grid(op: Builder, theta: Value, size: Value, *, align_corners: int = 0) -> Value:
    """Multiplies the coordinates (x, y, .., 1) of each cell by each example's matrix."""
    count, kind = static_dim(theta, 1), dtype(theta)
    cells = op.Slice(size, [2], [2 + count])
    columns = []
    for axis in reversed(range(count)):
        length = op.cast(op.Gather(cells, op.constant(axis)), kind)
        doubled = op.Mul(op.Range(op.constant(0, kind), length, op.constant(1, kind)), 2)
        span = op.Max(op.Sub(length, 1), 1) if align_corners else length
        line = op.Sub(op.Div(doubled if align_corners else op.Add(doubled, 1), span), 1)
        columns.append(op.Reshape(line, [-1] + [1] * (count - axis)))
    shape = op.Concat(cells, [1], axis=0)
    grid = op.Concat(*(op.Expand(column, shape) for column in (*columns, op.constant(1, kind))), axis=-1)
    moved = op.MatMul(op.Reshape(grid, [-1, count + 1]), op.Transpose(theta, perm=(0, 2, 1)))
    return op.Reshape(moved, op.Concat([-1], cells, [count], axis=0))


@lowers("DeformConv", since=19)
def deformable_conv(
    op: Builder,
    x: Value,
    kernel: Value,
    offsets: Value,
    bias: Value | None = None,
    mask: Value | None = None,
    *,
    dilations: Ints = (1, 1),
    group: int = 1,
    kernel_shape: Ints = (),
    offset_group: int = 1,
    pads: Ints = (0, 0, 0, 0),
    strides: Ints = (1, 1),
) -> Value:
    """Samples what each tap of the kernel sees with a GridSample. A 1x1 Conv then sums over channels and taps."""
    if rank(x) != 4:
        raise UnsupportedError("it is supported for images only")
    channels, *image = (static_dim(x, axis) for axis in (1, 2, 3))
    (filters, _, *window), rows, columns = static_shape(kernel), static_dim(offsets, 2), static_dim(offsets, 3)
    taps = window[0] * window[1]
    tap, cell = np.indices(window).reshape(2, taps, 1, 1), np.indices((rows, columns))
    regular = np.stack([tap[i] * dilations[i] + cell[i] * strides[i] - pads[i] for i in (0, 1)], axis=-1)
    moves = op.Transpose(op.Reshape(offsets, [-1, taps, 2, rows, columns]), perm=(0, 1, 3, 4, 2))
    places = op.Add(moves, op.constant(regular + 0.5, dtype(x)))
    grid = op.Gather(op.Sub(op.Mul(places, op.constant(2 / np.array(image), dtype(x))), 1), [1, 0], axis=4)
    groups = op.Reshape(x, [-1, channels // offset_group, *image])
    seen = op.GridSample(groups, op.Reshape(grid, [-1, taps * rows, columns, 2]))
    if mask:
        seen = op.Mul(seen, op.Reshape(mask, [-1, 1, taps * rows, columns]))
    seen = op.Reshape(seen, [-1, channels * taps, rows, columns])
    return op.Conv(seen, op.Reshape(kernel, [filters, -1, 1, 1]), bias, group=group)
