"""Random graphs give the same results in ONNX Runtime as in TensorFlow.

The input's sizes all differ, so that no mix-up of axes can hide. Each step is drawn to fit the tensor before it.
"""

import numpy as np
import tensorflow as tf
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.graphs import noise
from tests.support.tensorflow import check, v1

PADDINGS = st.sampled_from(["SAME", "VALID"])


def weights(*shape):
    """They keep the size of what they multiply."""
    return noise(*shape) / np.float32(2 * np.prod(shape[:-1]) ** 0.5)


def window(draw, shape):
    size = [draw(st.integers(1, min(extent, 4))) for extent in shape[1:3]]
    return size, [1, draw(st.integers(1, 3)), draw(st.integers(1, 3)), 1], draw(PADDINGS)


def convolve(draw, shape):
    size, strides, padding = window(draw, shape)
    kernel = weights(*size, shape[3], draw(st.integers(1, 9)))
    return lambda x: tf.nn.conv2d(x, kernel, strides, padding)


def depthwise(draw, shape):
    size, (_, step, _, _), padding = window(draw, shape)
    kernel = weights(*size, shape[3], draw(st.integers(1, 2)))
    return lambda x: tf.nn.depthwise_conv2d(x, kernel, [1, step, step, 1], padding)


def deconvolve(draw, shape):
    (height, width), strides, _ = window(draw, shape)
    kernel, short = weights(height, width, 3, shape[3]), draw(st.integers(0, strides[1] - 1))
    return lambda x: tf.nn.conv2d_transpose(
        x, kernel, tf.concat([tf.shape(x)[:3] * strides[:3] - [0, short, 0], [3]], 0), strides
    )


def pool(draw, shape):
    how, arguments = draw(st.sampled_from([tf.nn.max_pool2d, tf.nn.avg_pool2d])), window(draw, shape)
    return lambda x: how(x, *arguments)


def normalize(draw, shape):
    scale, offset, mean, spread = (noise(shape[3], seed=seed) for seed in range(4))
    return lambda x: v1.nn.fused_batch_norm(x, scale, offset, mean, 4 + spread**2, is_training=False)[0]


def resize(draw, shape):
    how = draw(st.sampled_from([v1.image.resize_bilinear, v1.image.resize_nearest_neighbor]))
    flags = draw(st.sampled_from([{}, {"align_corners": True}, {"half_pixel_centers": True}]))
    size = [draw(st.integers(1, 16)), draw(st.integers(1, 16))]
    return lambda x: how(x, size, **flags)


def axis_of(draw, shape):
    return draw(st.integers(-len(shape), len(shape) - 1))


def activate(draw, shape):
    return draw(st.sampled_from([tf.nn.relu6, tf.nn.leaky_relu, tf.nn.elu, tf.nn.silu, tf.nn.gelu, tf.abs]))


def broadcast(draw, shape):
    kept = [size if draw(st.booleans()) else 1 for size in shape[draw(st.integers(0, len(shape))) :]]
    how, operand = (
        draw(st.sampled_from([tf.add, tf.subtract, tf.multiply, tf.maximum])),
        np.tanh(noise(*kept, 1)[..., 0]),
    )
    return (lambda x: how(x, operand)) if draw(st.booleans()) else (lambda x: how(operand, x))


def reduce(draw, shape):
    how = draw(st.sampled_from([tf.reduce_mean, tf.reduce_max, tf.reduce_min]))
    axes = draw(st.lists(st.integers(0, len(shape) - 1), unique=True, max_size=len(shape) - 1))
    if draw(st.booleans()):
        return lambda x: how(x, axes)
    return lambda x: x + how(x, [axis - len(shape) for axis in axes], keepdims=True)


def softmax(draw, shape):
    axis = axis_of(draw, shape)
    return lambda x: tf.nn.softmax(x, axis)


def join(draw, shape):
    axis, how = axis_of(draw, shape), draw(st.sampled_from([tf.concat, tf.stack] if len(shape) < 5 else [tf.concat]))
    return lambda x: how([x, tf.tanh(x)], axis)


def cut(draw, shape):
    entries = [
        st.sampled_from([slice(None), slice(None, None, -1), slice(size // 2, None), slice(None, None, 2)])
        for size in shape
    ]
    index = [draw(entry) for entry in entries]
    if len(shape) > 1 and draw(st.booleans()):
        index[axis_of(draw, shape)] = draw(st.sampled_from([0, -1]))
    return lambda x: x[tuple(index)]


def pad(draw, shape):
    sides = [[draw(st.integers(0, min(2, size - 1))) for _ in "ab"] for size in shape]
    mode = draw(st.sampled_from(["CONSTANT", "REFLECT", "SYMMETRIC"]))
    # The Identity keeps oneDNN from merging padded channels into a convolution, which TensorFlow then fails to run.
    return lambda x: tf.identity(tf.pad(x, sides, mode))


def transpose(draw, shape):
    perm = draw(st.permutations(range(len(shape))))
    return lambda x: tf.transpose(x, perm)


def reshape(draw, shape):
    """Joins two neighbouring axes, or adds one."""
    axis = draw(st.integers(0, len(shape) - 1))
    if len(shape) < 4:
        return lambda x: tf.expand_dims(x, axis)
    return lambda x: tf.reshape(x, tf.concat([tf.shape(x)[:axis], [-1], tf.shape(x)[axis + 2 :]], 0))


def gather(draw, shape):
    axis = axis_of(draw, shape)
    indices = draw(st.lists(st.integers(0, shape[axis] - 1), min_size=1, max_size=4))
    return lambda x: tf.gather(x, indices, axis=axis)


def dense(draw, shape):
    matrix = weights(shape[-1], draw(st.integers(1, 9)))
    return lambda x: tf.tensordot(x, matrix, 1)


FOR_IMAGES = [convolve, depthwise, deconvolve, pool, normalize, resize]
FOR_ANY = [activate, broadcast, reduce, softmax, join, cut, pad, transpose, reshape, gather, dense]


@st.composite
def networks(draw):
    x = noise(*draw(st.permutations([2, 3, 5, 7, 11]))[:4])
    steps, shape = [], x.shape
    for _ in range(draw(st.integers(2, 8))):
        steps.append(draw(st.sampled_from(FOR_IMAGES * 2 + FOR_ANY if len(shape) == 4 else FOR_ANY))(draw, shape))
        with tf.Graph().as_default():
            shape = tuple(steps[-1](v1.placeholder(tf.float32, shape)).shape)
    return x, steps, draw(st.integers(0, len(steps) - 1))


@settings(max_examples=150)
@given(networks(), st.sampled_from([(), [0], [0, 1, 2]]))
def test_onnx_runtime_agrees_with_tensorflow(network, open_axes):
    x, steps, tapped = network

    def function(x):
        results = [x := step(x) for step in steps]
        return results[tapped], results[-1]

    check(function, x, open_axes=open_axes, tolerance=1e-4)
