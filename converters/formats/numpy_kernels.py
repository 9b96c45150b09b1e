"""The arithmetic that the interpreters share. Arrays are channels-first, with any number of spatial axes.

`pads` is a (before, after) pair for each spatial axis. Shapes that do not fit raise ValueError.
"""

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from ..core.arrays import Array
from ..core.threads import in_parallel, thread_count

Ints: TypeAlias = Sequence[int]
Pads: TypeAlias = Sequence[tuple[int, int]]

_COLUMN_BYTES = 16 << 20
_CACHED_BYTES = 4 << 20
_THREADED_BYTES = 256 << 10  # fewer columns take less time than handing them to a thread


def at(x: Array, *indices: int | slice) -> Array:
    """Returns a view that indexes the last axes."""
    index: Any = (..., *indices)
    return np.asarray(x[index])


def padded(x: Array, pads: Pads, fill: float = 0) -> Array:
    """Returns `x` with `fill` around its spatial axes."""
    if not any(map(any, pads)):
        return x
    sizes = x.shape[2:]
    result = np.full((*x.shape[:2], *(size + sum(pad) for size, pad in zip(sizes, pads, strict=True))), fill, x.dtype)
    at(result, *(slice(before, before + size) for size, (before, _) in zip(sizes, pads, strict=True)))[...] = x
    return result


def windows(x: Array, kernel: Ints, strides: Ints, pads: Pads, dilations: Ints | None = None, fill: float = 0) -> Array:
    """Returns a view of shape (N, C, *positions, *kernel), with every window that fits the padded input."""
    dilations = dilations or [1] * len(kernel)
    if len(kernel) != x.ndim - 2 or min(*kernel, *strides, *dilations) < 1:
        raise ValueError(f"a {list(kernel)} window with strides {list(strides)} does not fit {list(x.shape)}")
    extents = [(size - 1) * dilation + 1 for size, dilation in zip(kernel, dilations, strict=True)]
    view = sliding_window_view(padded(x, pads, fill), extents, tuple(range(2, x.ndim)))
    return at(view, *(slice(None, None, step) for step in (*strides, *dilations)))


def taps(view: Array) -> Iterator[Array]:
    """Yields, for each cell of the kernel in row-major order, what every one of `windows` holds there."""
    kernel = view.shape[1 + view.ndim // 2 :]
    return (at(view, *cell) for cell in itertools.product(*map(range, kernel)))


def max_pool(x: Array, kernel: Ints, strides: Ints, pads: Pads, dilations: Ints | None = None) -> Array:
    """Returns each window's maximum. Padding never wins; a window of nothing else gives the lowest float."""
    return _reduced(np.maximum, windows(x, kernel, strides, pads, dilations, float(np.finfo(x.dtype).min)))


def sum_pool(x: Array, kernel: Ints, strides: Ints, pads: Pads, dilations: Ints | None = None) -> Array:
    """Returns each window's sum. For an average, divide by the `sum_pool` of ones over the cells that count."""
    return _reduced(np.add, windows(x, kernel, strides, pads, dilations))


def _reduced(function: np.ufunc, view: Array) -> Array:
    first_tap = 1 + view.ndim // 2
    if math.prod(view.shape[first_tap:]) > math.prod(view.shape[2:first_tap]):  # few windows, but large ones
        return np.asarray(function.reduce(view, tuple(range(first_tap, view.ndim))))
    cells = taps(view)
    result = next(cells).copy()
    for cell in cells:
        function(result, cell, out=result)
    return result


def convolve(
    x: Array, weight: Array, bias: Array | None, strides: Ints, pads: Pads, dilations: Ints, groups: int = 1
) -> Array:
    """Returns the convolution of `x` with a `weight` of shape (outputs, inputs / groups, *kernel)."""
    if weight.ndim != x.ndim or weight.shape[1] * groups != x.shape[1] or len(weight) % groups:
        raise ValueError(f"a {list(weight.shape)} kernel in {groups} groups does not fit {list(x.shape)}")
    view = windows(x, weight.shape[2:], strides, pads, dilations)
    positions = view.shape[2 : x.ndim]
    # (N, C, *kernel, *positions): a copy of some of its rows is a matrix with a column for each position.
    view = view.transpose(0, 1, *range(x.ndim, view.ndim), *range(2, x.ndim))
    matrices = weight.reshape(groups, len(weight) // groups, -1)
    depth, row = matrices.shape[2], math.prod(positions[1:])
    result = np.empty((len(x), *matrices.shape[:2], math.prod(positions)), np.result_type(x, weight))
    column_bytes = groups * depth * math.prod(positions) * x.itemsize

    def columns_of(item: int, rows: slice) -> Array:
        return np.ascontiguousarray(at(view[item], rows, *[slice(None)] * (x.ndim - 3))).reshape(groups, depth, -1)

    def by_rows(piece: tuple[int, slice]) -> None:
        item, rows = piece
        np.matmul(matrices, columns_of(item, rows), out=result[item, :, :, rows.start * row : rows.stop * row])

    def by_channels(channels: slice) -> None:
        np.matmul(_aligned(matrices[:, channels]), columns, out=result[:, :, channels])

    # The larger operand is cut up. Few columns stay in the cache, but a large weight should not be read many times.
    if len(x) and weight.nbytes > max(len(x) * column_bytes, _COLUMN_BYTES):
        columns = np.stack([columns_of(item, slice(None)) for item in range(len(x))])
        in_parallel(by_channels, _pieces(matrices.shape[1], weight.nbytes, _COLUMN_BYTES))
    elif column_bytes < _THREADED_BYTES:
        matrices = _aligned(matrices)
        for item in range(len(x)):
            by_rows((item, slice(0, positions[0])))
    else:
        matrices = _aligned(matrices)
        budget = min(max(weight.nbytes, _CACHED_BYTES), 2 * _COLUMN_BYTES)
        in_parallel(by_rows, list(itertools.product(range(len(x)), _pieces(positions[0], column_bytes, budget))))
    return _biased(result.reshape(len(x), len(weight), *positions), bias)


def _pieces(length: int, total_bytes: int, piece_bytes: int) -> list[slice]:
    """Returns slices that cut an axis into even pieces of at most `piece_bytes`, and as many for each thread."""
    count = math.ceil(total_bytes / piece_bytes)
    if count > 1:
        count += -count % thread_count()
    count = max(1, min(count, length))
    return [slice(index * length // count, (index + 1) * length // count) for index in range(count)]


def convolve_transposed(
    x: Array,
    weight: Array,
    bias: Array | None,
    strides: Ints,
    pads: Pads,
    dilations: Ints,
    groups: int = 1,
    output_padding: Ints | None = None,
) -> Array:
    """Returns the transposed convolution of `x` with a `weight` of shape (inputs, outputs / groups, *kernel).

    `pads` come off the result, and `output_padding` adds to its end.
    """
    if weight.ndim != x.ndim or len(weight) != x.shape[1] or len(weight) % groups:
        raise ValueError(f"a {list(weight.shape)} kernel in {groups} groups does not fit {list(x.shape)}")
    sizes, kernel, channels = x.shape[2:], weight.shape[2:], weight.shape[1] * groups
    extents = [(size - 1) * stride + 1 for size, stride in zip(sizes, strides, strict=True)]
    axes = zip(extents, kernel, dilations, output_padding or [0] * len(sizes), strict=True)
    full = [extent + (size - 1) * dilation + extra for extent, size, dilation, extra in axes]
    if any(sum(pad) >= size for pad, size in zip(pads, full, strict=True)):
        raise ValueError(f"the padding leaves nothing of a {full} result")
    # (*strides, N, C, *cells): each tap adds to one contiguous block, and the blocks are interleaved at the end.
    cells = [-(-size // stride) for size, stride in zip(full, strides, strict=True)]
    phases = np.zeros((*strides, len(x), channels, *cells), np.result_type(x, weight))
    grouped = np.ascontiguousarray(x).reshape(len(x), groups, len(weight) // groups, math.prod(sizes))
    for cell in itertools.product(*map(range, kernel)):
        matrices = np.ascontiguousarray(at(weight, *cell)).reshape(groups, -1, weight.shape[1]).swapaxes(1, 2)
        starts, phase = np.divmod(np.multiply(cell, dilations), strides)
        target = at(phases[tuple(phase)], *map(slice, starts, starts + sizes))
        target += _product(matrices, grouped).reshape(target.shape)
    count = len(sizes)
    order = [count, count + 1, *(axis for index in range(count) for axis in (count + 2 + index, index))]
    result = phases.transpose(order).reshape(len(x), channels, *np.multiply(cells, strides))
    kept = [slice(before, size - after) for (before, after), size in zip(pads, full, strict=True)]
    return _biased(at(result, *kept), bias)


def _product(left: Array, right: Array) -> Array:
    """Returns `left @ right`. NumPy's own is slow if each sum has one term, as in a depthwise layer."""
    return np.asarray(left * right if left.shape[-1] == 1 else left @ right)


def dense(x: Array, weight: Array) -> Array:
    """Returns `x @ weight.T`. The weight is read a piece at a time, since it may be most of a model."""
    rows = max(1, _COLUMN_BYTES // max(weight[:1].nbytes, 1))
    return np.hstack([x @ _aligned(weight[start : start + rows]).T for start in range(0, len(weight), rows)])


def _aligned(weight: Array) -> Array:
    """Returns the weight in aligned memory, as BLAS needs. In its file it lies at any offset."""
    return np.require(weight, requirements="A")


def _biased(result: Array, bias: Array | None) -> Array:
    if bias is not None:
        result += bias.reshape(result.shape[1], *[1] * (result.ndim - 2))
    return result


def interpolate(x: Array, axis: int, below: Array, above: Array, share: Array) -> Array:
    """Returns `x[below] * (1 - share) + x[above] * share` along a spatial axis, a few channels at a time."""
    planes, share = x.reshape(-1, *x.shape[2:]), share.reshape(-1, *[1] * (x.ndim - 1 - axis))
    result = np.empty((*x.shape[:axis], len(share), *x.shape[axis + 1 :]), x.dtype)
    filled = result.reshape(-1, *result.shape[2:])

    def fill(channels: slice) -> None:
        some, out = planes[channels], filled[channels]
        np.multiply(some.take(below, axis - 1), 1 - share, out=out)
        upper = some.take(above, axis - 1)
        upper *= share
        out += upper

    in_parallel(fill, _pieces(len(planes), result.nbytes, _CACHED_BYTES))
    return result


def softmax(x: Array, axis: int) -> Array:
    """Returns the softmax along one axis."""
    powers = np.exp(x - x.max(axis, keepdims=True))
    return np.asarray(powers / powers.sum(axis, keepdims=True))


def sigmoid(x: Array) -> Array:
    """Returns the logistic function, without overflow."""
    return np.asarray(np.exp(-np.logaddexp(0, -x)))


def lrn(x: Array, size: int, alpha: float, beta: float, bias: float) -> Array:
    """Returns `x / (bias + alpha / size * sum of squares over the nearest channels) ** beta`."""
    before = (size - 1) // 2
    squares = np.square(x).reshape(len(x), 1, x.shape[1], -1)
    sums = sum_pool(squares, (size, 1), (1, 1), [(before, size - 1 - before), (0, 0)]).reshape(x.shape)
    return np.asarray(x * (bias + alpha / size * sums) ** -beta)


def tile_anchors(anchors: Array, plane: Ints, stride: float) -> Array:
    """Returns a copy of the anchors for each cell, row by row. A box is left, top, right and bottom."""
    rows, columns = np.indices(plane, np.float32).reshape(2, -1, 1) * np.float32(stride)
    return np.asarray((np.stack([columns, rows, columns, rows], -1) + anchors).reshape(-1, 4))


def move_boxes(boxes: Array, deltas: Array, extra: int) -> Array:
    """Returns boxes after Faster R-CNN's regression. `extra` is 1 where a box includes its last pixel."""
    sizes = boxes[..., 2:] - boxes[..., :2] + extra
    centres, sizes = deltas[..., :2] * sizes + (boxes[..., :2] + sizes / 2), np.exp(deltas[..., 2:]) * sizes
    return np.concatenate([centres - sizes / 2, centres + sizes / 2], -1)


def clip_boxes(boxes: Array, bottom: float, right: float) -> Array:
    """Returns the boxes with each corner between the origin and the given edges."""
    return np.asarray(np.minimum(boxes, np.array([right, bottom] * 2, boxes.dtype)).clip(0))


def suppress_boxes(boxes: Array, order: Array, overlap: float, extra: int = 0, count: int = 0) -> list[int]:
    """Returns those of `order` that overlap no earlier one that is kept by more than `overlap`. At most `count`."""
    areas, kept = np.prod(boxes[:, 2:] - boxes[:, :2] + extra, axis=1), list[int]()
    while len(order) and not 0 < count <= len(kept):
        best, order = order[0], order[1:]
        kept.append(best)
        sides = np.minimum(boxes[order, 2:], boxes[best, 2:]) - np.maximum(boxes[order, :2], boxes[best, :2]) + extra
        shared = np.prod(np.maximum(sides, 0), axis=1)
        order = order[~(shared / (areas[best] + areas[order] - shared) > overlap)]
    return kept
