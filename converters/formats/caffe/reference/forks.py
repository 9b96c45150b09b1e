"""The layers of Caffe's forks, but for those that deal with boxes."""

import itertools
from typing import Any

import numpy as np

from ....core.arrays import Array
from ...numpy_kernels import interpolate, sigmoid
from .call import LAYERS, Call, along, check, choice, computes, same_shape
from .layers import leaky, standardized

LAYERS["ReLU6"] = lambda call, x: np.minimum(leaky(x, call.layer.relu6_param.negative_slope), 6)
LAYERS["Mish"] = lambda call, x: x * np.tanh(np.logaddexp(0, x))
LAYERS["Reverse"] = lambda call, x: np.flip(x, call.layer.reverse_param.axis)
LAYERS["Transpose"] = lambda call, x: x.transpose(list(call.layer.transpose_param.dim))


@computes("Permute")
def permute(call: Call, x: Array) -> Any:
    order = list(call.layer.permute_param.order)
    return np.moveaxis(x, order, range(len(order)))


@computes("ShuffleChannel")
def shuffle_channel(call: Call, x: Array) -> Any:
    return x[:, np.arange(x.shape[1]).reshape(call.layer.shuffle_channel_param.group, -1).T.ravel()]


@computes("Axpy")
def axpy(call: Call, a: Array, x: Array, y: Array) -> Any:
    same_shape(x, y)
    check(a.shape[:2] == x.shape[:2], "its first bottom needs one number for each item and channel")
    return along(a.reshape(x.shape[:2]), x, 0) * x + y


@computes("CropCenter")
def crop_center(call: Call, x: Array) -> Any:
    margins = zip(call.layer.crop_center_param.crop_size, x.shape, strict=True)
    y = x[tuple(slice(margin, max(size - margin, 0)) for margin, size in margins)]
    check(y.size, "it leaves nothing")
    return y


@computes("ContinuationIndicator")
def continuation_indicator(call: Call) -> Any:
    block = call.layer.continuation_indicator_param
    return np.vstack([np.zeros(block.batch_size), np.ones((block.time_step - 1, block.batch_size))])


@computes("BN")
def fork_batch_norm(call: Call, x: Array) -> Any:
    block = call.layer.bn_param
    gamma, beta, *statistics = call.blobs(*[[x.shape[1]]] * (2 if len(call.stored) == 2 else 4), by_count=True)
    if statistics and call.is_training and not block.frozen:
        x = standardized(x, block.eps)
    elif statistics:
        is_pspnet = call.stored[3].values.shape == (1, x.shape[1], 1, 1)
        if call.dialect.reading("bn", "variance" if is_pspnet else None) == "variance":
            x = standardized(x, block.eps, *statistics)
        else:
            x = (x - along(statistics[0], x)) * along(statistics[1], x)
    elif choice(block, "bn_mode") == "LEARN":  # SegNet's
        x = standardized(x, 1e-9)
    return x * along(gamma, x) + along(beta, x)


@computes("Normalize")
def normalize(call: Call, x: Array) -> Any:
    block = call.layer.norm_param
    (scale,) = call.blobs([1 if block.channel_shared else x.shape[1]], by_count=True)
    squares = np.square(x).sum(tuple(range(1, x.ndim)) if block.across_spatial else 1, keepdims=True)
    return x / np.sqrt(squares + block.eps) * along(scale, x)


@computes("Interp")
def interp(call: Call, x: Array, like: Array | None = None) -> Any:
    block = call.layer.interp_param
    check(x.ndim == 4, "it takes four axes")
    for axis, stated in ((3, block.width), (2, block.height)):  # columns are slow to pick, so while rows are few
        size = x.shape[axis] + block.pad_beg + block.pad_end
        check(size > 0, "its pads leave nothing")
        count = stated or (size - 1) // block.shrink_factor * block.zoom_factor + 1
        positions = np.linspace(0, size - 1, count if like is None else like.shape[axis])
        below = positions.astype(int)
        above, share = np.minimum(below + 1, size - 1), (positions - below).astype(np.float32)
        x = interpolate(x, axis, below - block.pad_beg, above - block.pad_beg, share)
    return x


@computes("Upsample")
def upsample(call: Call, x: Array, mask: Array | None = None) -> Any:
    block = call.layer.upsample_param
    check(x.ndim == 4 and block.scale % 1 == 0, "it takes four axes and a whole scale")
    if mask is None:
        return x.repeat(int(block.scale), 2).repeat(int(block.scale), 3)
    same_shape(x, mask)
    height = x.shape[2] * int(block.scale_h or block.scale) - block.pad_out_h
    width = x.shape[3] * int(block.scale_w or block.scale) - block.pad_out_w
    if block.upsample_h and block.upsample_w:
        height, width = block.upsample_h, block.upsample_w
    check(np.all((mask >= 0) & (mask < height * width)), "its mask points outside its top")
    y = np.zeros((*x.shape[:2], height * width), np.float32)
    np.put_along_axis(y, mask.reshape(*x.shape[:2], -1).astype(int), x.reshape(*x.shape[:2], -1), 2)
    return y.reshape(*x.shape[:2], height, width)


@computes("DeephiResize")
def deephi_resize(call: Call, x: Array) -> Any:
    block = call.layer.deephi_resize_param
    for axis, stated, scale in ((2, block.new_height, block.scale_h), (3, block.new_width, block.scale_w)):
        size = x.shape[axis]
        count = stated or int(size * scale)
        if choice(block, "resize_type") == "NEAREST":
            x = x.take(np.arange(count) * size // count, axis)
        else:
            places = ((np.arange(count) + 0.5) * size / count - 0.5).clip(0, size - 1)
            share = along((places % 1).astype(np.float32), x, axis)
            x = x.take(places.astype(int), axis) * (1 - share) + x.take(np.ceil(places).astype(int), axis) * share
    return x


@computes("Reorg")
def reorg(call: Call, x: Array) -> Any:
    block, (count, channels, height, width) = call.layer.reorg_param, x.shape
    step = block.stride
    phase, plane = np.divmod(np.arange(channels)[:, None, None], channels // step**2)
    row, column = np.arange(height)[:, None] * step + phase // step, np.arange(width) * step + phase % step
    places = ((plane * height * step + row) * width * step + column).ravel()
    if block.reverse:
        return x.reshape(count, -1)[:, np.argsort(places)].reshape(count, -1, height * step, width * step)
    return x.reshape(count, -1)[:, places].reshape(count, channels * step**2, height // step, width // step)


@computes("Lstm")
def ocr_lstm(call: Call, x: Array) -> Any:
    units, steps = call.layer.lstm_param.num_output, x.reshape(*x.shape[:2], -1)
    w_input, w_hidden, shift = call.blobs([4 * units, steps.shape[2]], [4 * units, units], [4 * units])
    cell = np.zeros((x.shape[1], units), np.float32)
    outputs = [cell]
    for step in steps @ w_input.T + shift:
        enter, forget, leave, candidate = np.hsplit(step + outputs[-1] @ w_hidden.T, 4)
        cell = sigmoid(forget) * cell + sigmoid(enter) * np.tanh(candidate)
        outputs.append(sigmoid(leave) * np.tanh(cell))
    return np.stack(outputs[1:])


@computes("CTCGreedyDecoder")
def ctc_greedy_decoder(call: Call, x: Array, cont: Array | None = None) -> Any:
    block, (steps, count, classes) = call.layer.ctc_decoder_param, x.shape
    uses_last = block.blank_index < 0 if block.HasField("blank_index") else cont is not None
    blank, y = classes - 1 if uses_last else block.blank_index, np.full((count, steps, 1, 1), -1)
    for item in range(count):
        length = steps if cont is None else [*cont[1:, item], 0].index(0) + 1
        labels = x[:length, item].argmax(1).tolist()
        if block.ctc_merge_repeated:
            labels = [label for label, _ in itertools.groupby(labels)]
        labels = [label for label in labels if label != blank]
        y[item, : len(labels), 0, 0] = labels
    return y
