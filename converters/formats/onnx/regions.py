"""MaxRoiPool from common operators. Hardly any runtime but ONNX Runtime has it."""

import numpy as np

from ...graph import Builder, Ints, Value, dims, dtype, static_dim
from ...graph.rewriting import Rules
from ...graph.values import is_static, known_dims

rewrites = Rules()


@rewrites("MaxRoiPool")
def roi_pooling_by_lookups(
    op: Builder, x: Value, rois: Value, *, pooled_shape: Ints, spatial_scale: float = 1.0
) -> Value | None:
    """MaxRoiPool(x, rois)  ->  the Max of four cells of a table, which holds the maxima of all 2**i by 2**j windows.

    Four such windows, one in each corner, cover a bin of any size. The table needs the size of the image.
    """
    if known_dims(x) is None or not is_static(dims(x)[1:]) or dtype(x) != np.float32:
        return None
    channels, height, width = (static_dim(x, axis) for axis in (1, 2, 3))
    table = _with_window_maxima(op, _with_window_maxima(op, op.Transpose(x, perm=(0, 2, 3, 1)), 1), 2)
    image, left, top, right, bottom = (op.Slice(rois, [column], [column + 1], [1]) for column in range(5))
    rows, has_rows = _windows(op, top, bottom, spatial_scale, pooled_shape[0], height)
    columns, has_columns = _windows(op, left, right, spatial_scale, pooled_shape[1], width)

    first_row = op.Mul(op.cast(image, np.int64), static_dim(table, 1))
    starts = [op.Unsqueeze(op.Mul(op.Add(first_row, row), static_dim(table, 2)), [2]) for row in rows]
    cells = op.Reshape(table, [-1, channels])
    corners = [op.Gather(cells, op.Add(start, op.Unsqueeze(column, [1]))) for start in starts for column in columns]
    has_cells = op.And(op.Unsqueeze(has_rows, [2, 3]), op.Unsqueeze(has_columns, [1, 3]))
    largest = op.Max(op.Max(*corners[:2]), op.Max(*corners[2:]))
    return op.Transpose(op.Where(has_cells, largest, np.float32(0)), perm=(0, 3, 1, 2))


def _with_window_maxima(op: Builder, x: Value, axis: int) -> Value:
    """Joins along an axis the maxima of the 1, 2, 4, .. cells that start at each cell."""
    size, levels = static_dim(x, axis), [x]
    for level in range(size.bit_length() - 1):
        later = np.minimum(np.arange(size) + 2**level, size - 1)
        levels.append(op.Max(levels[-1], op.Gather(levels[-1], later, axis=axis)))
    return op.Concat(*levels, axis=axis)


def _windows(op: Builder, low: Value, high: Value, scale: float, bins: int, size: int) -> tuple[list[Value], Value]:
    """Returns where in the table the two windows that cover each bin lie, and whether the bin has any cell."""
    low, high = (_rounded(op, op.Mul(edge, scale)) for edge in (low, high))
    step = op.Div(op.Max(op.Add(op.Sub(high, low), 1), 1), bins)
    edges = np.arange(bins + 1, dtype=np.float32)
    start, stop = (
        op.cast(op.Clip(op.Add(edge, low), 0, size), np.int64)
        for edge in (op.Floor(op.Mul(step, edges[:-1])), op.Ceil(op.Mul(step, edges[1:])))
    )
    length = op.Sub(stop, start)
    levels = np.array([max(count.bit_length() - 1, 0) for count in range(size + 1)])
    # An empty bin may start just past the end. Its cell is not used, but has to exist.
    first = op.Add(op.Gather(np.minimum(np.arange(size + 1), size - 1), start), op.Gather(levels * size, length))
    rest = np.maximum(np.arange(size + 1) - 2**levels, 0)
    return [first, op.Add(first, op.Gather(rest, length))], op.Greater(length, 0)


def _rounded(op: Builder, x: Value) -> Value:
    """Rounds a half away from zero, as C does. ONNX's Round takes it to the even number."""
    whole = op.Floor(op.Abs(x))
    return op.Mul(op.Sign(x), op.Add(whole, op.Floor(op.Mul(op.Sub(op.Abs(x), whole), 2))))
