"""The layers of BVLC Caffe that slide no window."""

import math
from functools import reduce
from typing import Any

import numpy as np

from ....core.arrays import Array
from ....core.limits import MAX_IMPLIED_BYTES, check_tensor
from ...numpy_kernels import at, dense, sigmoid, softmax
from .call import LAYERS, Call, along, axis_of, check, choice, computes, same_shape

LAYERS["AbsVal"] = lambda call, x: np.abs(x)
LAYERS["BNLL"] = lambda call, x: np.logaddexp(0, x)
LAYERS["Clip"] = lambda call, x: np.clip(x, call.layer.clip_param.min, call.layer.clip_param.max)
LAYERS["ELU"] = lambda call, x: np.maximum(x, 0) + call.layer.elu_param.alpha * np.expm1(np.minimum(x, 0))
LAYERS["Parameter"] = lambda call: call.blobs(call.layer.parameter_param.shape.dim)
LAYERS["SharedMemory"] = lambda call, x, changed: changed.reshape(x.shape)
LAYERS["Sigmoid"] = lambda call, x: sigmoid(x)
LAYERS["Softmax"] = lambda call, x: softmax(x, axis_of(x, call.layer.softmax_param.axis))
LAYERS["Split"] = lambda call, x: [x] * len(call.layer.top)
LAYERS["Swish"] = lambda call, x: x * sigmoid(call.layer.swish_param.beta * x)
LAYERS["TanH"] = lambda call, x: np.tanh(x)
LAYERS["Threshold"] = lambda call, x: x > call.layer.threshold_param.threshold


def leaky(x: Array, slope: Any) -> Any:
    """Returns `x` with its negative values multiplied by `slope`."""
    y = np.maximum(x, 0)
    if np.any(slope) or not x.min(initial=0) > -np.inf:  # 0 times an infinity is NaN
        y += slope * np.minimum(x, 0)
    return y


@computes("ReLU")
def relu(call: Call, x: Array) -> Any:
    return leaky(x, call.layer.relu_param.negative_slope)


@computes("PReLU")
def prelu(call: Call, x: Array) -> Any:
    shared = call.layer.prelu_param.channel_shared
    (slope,) = call.blobs([] if shared else [x.shape[1]], by_count=shared)
    return leaky(x, along(slope, x))


@computes("Dropout")
def dropout(call: Call, x: Array) -> Any:
    block = call.layer.dropout_param
    check(not (call.is_training and block.dropout_ratio), "it is random")
    return x if block.scale_train else x * (1 - block.dropout_ratio)


@computes("Power")
def power(call: Call, x: Array) -> Any:
    block = call.layer.power_param
    inner = x * block.scale + block.shift if block.scale else np.full_like(x, block.shift)
    return inner**block.power


@computes("Exp")
def exp(call: Call, x: Array) -> Any:
    block = call.layer.exp_param
    return (math.e if block.base == -1 else block.base) ** (x.astype(float) * block.scale + block.shift)


@computes("Log")
def log(call: Call, x: Array) -> Any:
    block = call.layer.log_param
    return np.log(x * block.scale + block.shift) / (1 if block.base == -1 else math.log(block.base))


@computes("Eltwise")
def eltwise(call: Call, first: Array, second: Array, *more: Array) -> Any:
    """Combines the bottoms. SUM and MAX start by filling their top, and in place that is their first bottom."""
    block, bottoms = call.layer.eltwise_param, [first, second, *more]
    if len({x.shape for x in bottoms}) > 1:  # OpenCV spreads one number over each plane
        same_shape(*(x for x in bottoms if x.ndim != 4 or x.shape[2:] != (1, 1)))
        check(len({(x.ndim, x.shape[:2]) for x in bottoms}) == 1, "its bottoms do not fit")
        bottoms = list(np.broadcast_arrays(*bottoms))
    operation, start = choice(block, "operation"), int(call.layer.top[0] == call.layer.bottom[0])
    check(not block.coeff or (len(block.coeff) == len(bottoms) and operation != "PROD"), "its coeff does not fit")
    is_plain_sum = operation == "SUM" and all(factor == 1 for factor in block.coeff)
    check(not (start and is_plain_sum and call.dialect.is_nvcaffe), "in place, NVCaffe's releases sum it differently")
    if operation == "PROD":
        return np.prod(bottoms, axis=0)
    if operation == "MAX":  # of a NaN, Caffe keeps only one in the second bottom
        pair = bottoms[1] if start else np.where(bottoms[0] > bottoms[1], bottoms[0], bottoms[1])
        return reduce(lambda top, x: np.where(x > top, x, top), bottoms[2:], pair)
    terms = [factor * x for factor, x in zip(block.coeff, bottoms, strict=True)] if block.coeff else bottoms
    return sum(terms[start + 1 :], terms[start])


def _span(x: Array, axis: int, count: int) -> tuple[int, tuple[int, ...]]:
    axis = axis_of(x, axis) if count else 0
    check(-1 <= count <= x.ndim - axis, f"{list(x.shape)} has no {count} axes from axis {axis} on")
    return axis, x.shape[axis:] if count == -1 else x.shape[axis : axis + count]


@computes("Scale")
def scale(call: Call, x: Array, second: Array | None = None) -> Any:
    block = call.layer.scale_param
    if second is not None and x.ndim == 4 and second.shape == (*x.shape[:2], 1, 1) and not block.bias_term:
        check(block.axis in (0, 1, -4), "its second bottom does not fit the first")
        return x * second  # as in OpenCV
    axis, shape = _span(x, block.axis, block.num_axes if second is None else second.ndim)
    factor, shift = call.blobs(shape if second is None else None, shape if block.bias_term else None)
    check(second is None or second.shape == shape, "its second bottom does not fit the first")
    y = x * along(factor if second is None else second, x, axis)
    if shift is not None:
        y += along(shift, x, axis)
    return y


@computes("Bias")
def bias(call: Call, x: Array, second: Array | None = None) -> Any:
    block = call.layer.bias_param
    axis, shape = _span(x, block.axis, block.num_axes if second is None else second.ndim)
    (shift,) = call.blobs(shape if second is None else None)
    check(second is None or second.shape == shape, "its second bottom does not fit the first")
    return x + along(shift if second is None else second, x, axis)


def standardized(x: Array, eps: float, mean: Array | None = None, variance: Array | None = None) -> Any:
    """Returns `x` with each channel normalized: by `mean` and `variance`, or else by the batch's own."""
    if mean is None or variance is None:
        others = (0, *range(2, x.ndim))
        mean, variance = x.mean(others, np.float64), x.var(others, np.float64)
    y = x - along(mean.astype(np.float32), x)
    y /= along(np.sqrt(variance + eps), x)
    return y


@computes("BatchNorm")
def batch_norm(call: Call, x: Array) -> Any:
    block = call.layer.batch_norm_param
    if len(call.stored) == 5:
        is_digits = call.stored[2].values.size > 1
        blobs = call.blobs(
            *([1 if index == (4 if is_digits else 2) else x.shape[1]] for index in range(5)), by_count=True
        )
        gain, shift, *statistics = blobs[:4] if is_digits else blobs[3:] + blobs[:2]
        y = standardized(x, max(block.eps, 1e-5), *(() if call.is_training else statistics))
        return y * along(gain, x) + along(shift, x)
    check(not block.scale_bias, "it needs 5 blobs")
    mean, variance, (weight,) = call.blobs([x.shape[1]], [x.shape[1]], [1])
    if call.dialect.is_nvcaffe:
        divisor = weight if weight and not call.dialect.has_raw_blobs else 1
        return standardized(
            x, max(block.eps, 1e-5), *(() if call.is_training else (mean / divisor, variance / divisor))
        )
    if block.use_global_stats if block.HasField("use_global_stats") else not call.is_training:
        return standardized(x, block.eps, *((total / weight if weight else total * 0) for total in (mean, variance)))
    return standardized(x, block.eps)


@computes("MVN")
def mvn(call: Call, x: Array) -> Any:
    block = call.layer.mvn_param
    check(x.ndim <= 4, "it takes at most four axes")
    x = x.reshape(x.shape + (1,) * (4 - x.ndim))
    axes = (1, 2, 3) if block.across_channels else (2, 3)
    centred = x - x.mean(axes, keepdims=True)
    return centred / (x.std(axes, keepdims=True) + block.eps) if block.normalize_variance else centred


@computes("InnerProduct")
def inner_product(call: Call, x: Array) -> Any:
    block = call.layer.inner_product_param
    axis = axis_of(x, block.axis)
    shape = [block.num_output, math.prod(x.shape[axis:])]
    weight, shift = call.blobs(shape[::-1] if block.transpose else shape, shape[:1] if block.bias_term else None)
    y = dense(x.reshape(-1, shape[1]), weight.T if block.transpose else weight).reshape(*x.shape[:axis], shape[0])
    return y if shift is None else y + shift


def _indices(x: Array, count: int) -> Array:
    check(np.all((x > -1) & (x < count)), f"an index is not between 0 and {count - 1}")
    return x.astype(np.int64)


@computes("Embed")
def embed(call: Call, x: Array) -> Any:
    block = call.layer.embed_param
    rows, shift = call.blobs([block.input_dim, block.num_output], [block.num_output] if block.bias_term else None)
    return rows[_indices(x, len(rows))] + (0 if shift is None else shift)


@computes("BatchReindex")
def batch_reindex(call: Call, x: Array, order: Array) -> Any:
    check(order.ndim == 1, "its second bottom must have one axis")
    return x[_indices(order, len(x))]


@computes("Filter")
def filter_items(call: Call, *bottoms: Array) -> Any:
    return [x[bottoms[-1].reshape(len(x)) != 0] for x in bottoms[:-1]]


@computes("Reduction")
def reduction(call: Call, x: Array) -> Any:
    block = call.layer.reduction_param
    rows, operation = x.reshape(*x.shape[: axis_of(x, block.axis)], -1), choice(block, "operation")
    terms = np.abs(rows) if operation == "ASUM" else np.square(rows) if operation == "SUMSQ" else rows
    return block.coeff * (terms.mean(-1) if operation == "MEAN" else terms.sum(-1))


@computes("ArgMax")
def argmax(call: Call, x: Array) -> Any:
    block = call.layer.argmax_param
    has_axis = block.HasField("axis")
    default = None if call.dialect.may_be_deeplab and math.prod(x.shape[2:]) > 1 else "per-image"
    per_pixel = not has_axis and x.ndim == 4 and call.dialect.reading("argmax", default) == "per-pixel"
    axis = axis_of(x, block.axis) if has_axis else 1
    rows = np.moveaxis(x, axis, -1) if has_axis or per_pixel else x.reshape(len(x), -1)
    check(1 <= block.top_k <= rows.shape[-1], "its top_k does not fit")
    indices = np.argsort(rows, kind="stable")[..., ::-1][..., : block.top_k]
    values = np.take_along_axis(rows, indices, -1)
    if has_axis:
        return np.moveaxis(values if block.out_max_val else indices, -1, block.axis)
    if per_pixel:
        return np.moveaxis(np.concatenate([indices, values], -1) if block.out_max_val else indices, -1, 1)
    result = np.stack([indices, values] if block.out_max_val else [indices], axis=1)
    return result.reshape(result.shape + (1,) * (x.ndim - 3))


@computes("Concat")
def concat(call: Call, *bottoms: Array) -> Any:
    block = call.layer.concat_param
    return np.concatenate(bottoms, block.concat_dim if block.HasField("concat_dim") else block.axis)


@computes("Slice")
def slice_blob(call: Call, x: Array) -> Any:
    block, count = call.layer.slice_param, len(call.layer.top)
    axis = block.slice_dim if block.HasField("slice_dim") else block.axis
    parts = np.split(x, list(block.slice_point) or count, axis)
    check(len(parts) == count and all(part.size for part in parts), "its slice points do not fit")
    return parts


@computes("Flatten")
def flatten(call: Call, x: Array) -> Any:
    block = call.layer.flatten_param
    first, last = axis_of(x, block.axis), axis_of(x, block.end_axis)
    return x.reshape(*x.shape[:first], math.prod(x.shape[first : last + 1]), *x.shape[last + 1 :])


@computes("Reshape")
def reshape(call: Call, x: Array) -> Any:
    block = call.layer.reshape_param
    first = block.axis + (x.ndim + 1) * (block.axis < 0)
    after = x.ndim if block.num_axes == -1 else first + block.num_axes
    check(0 <= first <= after <= x.ndim, "its axes do not fit")
    middle = [size or x.shape[first + offset] for offset, size in enumerate(block.shape.dim)]
    return x.reshape([*x.shape[:first], *middle, *x.shape[after:]])


@computes("Tile")
def tile(call: Call, x: Array) -> Any:
    return np.concatenate([x] * call.layer.tile_param.tiles, call.layer.tile_param.axis)


@computes("Crop")
def crop(call: Call, x: Array, like: Array) -> Any:
    block = call.layer.crop_param
    first = axis_of(x, block.axis)
    offsets = np.broadcast_to(block.offset or 0, x.ndim - first)
    if not call.layer.HasField("crop_param") and x.ndim == like.ndim == 4:
        aligned, room = call.aligning_offsets, np.subtract(x.shape[2:], like.shape[2:])
        is_in_doubt = call.dialect.may_be_hed and aligned is not None and aligned.any() and (aligned <= room).all()
        if call.dialect.reading("crop", None if is_in_doubt else "origin") == "aligned":
            check(aligned is not None, "no offsets align its bottoms")
            offsets = np.asarray(aligned)
    y = at(x, *(slice(start, start + size) for start, size in zip(offsets, like.shape[first:], strict=True)))
    check(y.shape[first:] == like.shape[first:], "the crop does not fit")
    return y


@computes("AutoCrop")
def auto_crop(call: Call, x: Array, like: Array) -> Any:
    check(call.aligning_offsets is not None, "no offsets align its bottoms")
    row, column = np.asarray(call.aligning_offsets)
    y = x[:, :, row : row + like.shape[2], column : column + like.shape[3]]
    check(y.shape[2:] == like.shape[2:], "the crop does not fit")
    return y


@computes("DummyData")
def dummy_data(call: Call) -> Any:
    block, count = call.layer.dummy_data_param, len(call.layer.top)
    check(all(filler.type == "constant" for filler in block.data_filler), "it is random")
    legacy = np.stack(np.broadcast_arrays(block.num, block.channels, block.height, block.width), axis=1).tolist()
    shapes = [shape.dim for shape in block.shape] or legacy
    values = [filler.value for filler in block.data_filler] or [0]
    for shape in shapes:
        check_tensor("a DummyData top", shape, 4, MAX_IMPLIED_BYTES)
    return [np.full(shapes[top % len(shapes)], values[top % len(values)], np.float32) for top in range(count)]


@computes("LSTM", "RNN")
def recurrent(call: Call, x: Array, cont: Array, *more: Array) -> Any:
    block, is_lstm = call.layer.recurrent_param, call.layer.type == "LSTM"
    units, states = block.num_output, 2 if is_lstm else 1
    check(x.ndim >= 2 and cont.shape == x.shape[:2], "cont must have the first two sizes of the sequence")
    static = more[:-states] if block.expose_hidden else more
    check(len(static) <= 1, "it has too many bottoms")
    initial = more[len(static) :] or [np.zeros((1, x.shape[1], units), np.float32)] * states
    check([part.shape for part in initial] == [(1, x.shape[1], units)] * states, "its first state does not fit")
    rows, steps = units * (4 if is_lstm else 1), x.reshape(*cont.shape, -1)
    w_input, shift, w_static, w_hidden, w_output, output_shift = call.blobs(
        [rows, steps.shape[2]],
        [rows],
        [rows, static[0][0].size] if static else None,
        [rows, units],
        *([None, None] if is_lstm else [[units, units], [units]]),
    )
    if static:
        check(len(static[0]) == x.shape[1], "its static input does not fit")
        shift = shift + static[0].reshape(x.shape[1], -1) @ w_static.T
    hidden, cell, outputs = initial[0][0], initial[-1][0], []
    for step, goes_on in zip(steps, cont[..., None], strict=True):
        total = step @ w_input.T + (goes_on * hidden) @ w_hidden.T + shift
        if is_lstm:
            enter, forget, leave, candidate = np.split(total, 4, axis=1)
            cell = goes_on * sigmoid(forget) * cell + sigmoid(enter) * np.tanh(candidate)
            hidden = sigmoid(leave) * np.tanh(cell)
            outputs.append(hidden)
        else:
            hidden = np.tanh(total)
            outputs.append(np.tanh(hidden @ w_output.T + output_shift))
    return [np.stack(outputs), *([hidden[None], cell[None]][:states] if block.expose_hidden else [])]
