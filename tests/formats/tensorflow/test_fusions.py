"""Spelled-out layers become single operators, and convolutional networks keep one Transpose."""

import numpy as np
import pytest
import tensorflow as tf

from tests.support.graphs import noise
from tests.support.tensorflow import check, v1

X, SCALE, SHIFT = noise(2, 7, 6, 5), noise(5), noise(5, seed=1)


def by_moments(x, axes, scale=SCALE, shift=SHIFT):
    return tf.nn.batch_normalization(x, *tf.nn.moments(x, axes, keepdims=True), shift, scale, 1e-3)


def as_in_keras_3(x):
    mean = tf.reduce_mean(x, -1, True)
    centred = x - tf.stop_gradient(mean)
    variance = tf.reduce_mean(tf.square(centred), -1, True) - tf.square(tf.reduce_mean(centred, -1, True))
    return (x - mean) * (tf.math.rsqrt(tf.maximum(variance, 0.0) + 1e-3) * SCALE) + SHIFT


def as_in_keras_2(x):
    rows = tf.reduce_prod(tf.shape(x)[:-1])
    y = v1.nn.fused_batch_norm(
        tf.reshape(x, [1, rows, 5, 1]), tf.fill([rows], 1.0), tf.fill([rows], 0.0), data_format="NCHW"
    )
    return tf.reshape(y[0], tf.shape(x)) * SCALE + SHIFT


FUSED = {
    "layer norm": (lambda x: by_moments(x, [3]), {"LayerNormalization": 1}),
    "layer norm far from zero": (lambda x: by_moments(x + 100, [3]), {"Add": 1, "LayerNormalization": 1}),
    "layer norm of two axes": (lambda x: by_moments(x, [2, 3]), {"LayerNormalization": 1}),
    "layer norm, scaled by row": (
        lambda x: by_moments(x, [3], noise(6, 1)),
        {"LayerNormalization": 1, "Mul": 1, "Add": 1},
    ),
    "layer norm of Keras 3": (as_in_keras_3, {"LayerNormalization": 1}),
    "layer norm of Keras 2": (as_in_keras_2, {"LayerNormalization": 1}),
    "instance norm": (
        lambda x: by_moments(x, [1, 2]),
        {"InstanceNormalization": 1, "BatchNormalization": 1, "Transpose": 2},
    ),
    "gelu": (tf.nn.gelu, {"Div": 1, "Erf": 1, "Add": 1, "Mul": 2}),
    "swish": (tf.nn.silu, {"Sigmoid": 1, "Mul": 1}),
    "hard sigmoid": (lambda x: tf.nn.relu6(x + 3) * (1 / 6), {"HardSigmoid": 1}),
    "hard swish": (lambda x: x * tf.nn.relu6(x + 3) / 6, {"HardSigmoid": 1, "Mul": 1}),
    "nearly a hard sigmoid": (lambda x: tf.nn.relu6(x + 3) * 0.16667, {"Add": 1, "Clip": 1, "Mul": 1}),
    "clip": (lambda x: tf.clip_by_value(x, -1, 2), {"Clip": 1}),
    "crossed clip": (lambda x: tf.maximum(tf.minimum(x, -1), 2), {"Min": 1, "Max": 1}),
    "leaky relu": (lambda x: tf.maximum(x, 0.1 * x), {"LeakyRelu": 1}),
    "steep leak": (lambda x: tf.maximum(x, 2 * x), {"Mul": 1, "Max": 1}),
    "prelu": (lambda x: tf.nn.relu(x) + SCALE * (x - tf.abs(x)) * 0.5, {"PRelu": 1}),
    "prelu of Keras": (lambda x: tf.nn.relu(x) + -SCALE * tf.nn.relu(-x), {"PRelu": 1}),
    "prelu by extremes": (lambda x: tf.maximum(0.0, x) + tf.minimum(0.0, x) * SCALE, {"PRelu": 1}),
    "neutral operands": (lambda x: -((x * np.ones(5, np.float32) + 0.0) / 1.0), {"Neg": 1}),
    "ones that broadcast": (lambda x: x * np.ones((3, 1, 1, 1, 1), np.float32), {"Mul": 1}),
    "a tiny term": (lambda x: x + 1e-10, {"Add": 1}),
    "repeated pixels": (lambda x: tf.repeat(tf.repeat(x, 2, 1), 3, 2), {"Resize": 2, "Transpose": 2}),
    "repeated rows of another shape": (
        lambda x: tf.reshape(tf.tile(tf.expand_dims(x, 2), [1, 1, 2, 1, 1]), [-1, 7, 12, 5]),
        {"Unsqueeze": 1, "Tile": 1, "Reshape": 1},
    ),
    "dense on the last axis": (lambda x: tf.tensordot(x, noise(5, 3), 1), {"MatMul": 1}),
}


@pytest.mark.parametrize("open_axes", [(), [0]])
@pytest.mark.parametrize("name", FUSED)
def test_what_remains(name, open_axes):
    function, remaining = FUSED[name]
    assert check(function, X, open_axes=open_axes, tolerance=2e-5).op_counts() == remaining


def test_an_atrous_convolution_is_one_operator():
    model = check(
        lambda x: tf.nn.atrous_conv2d(tf.nn.max_pool2d(x, 2, 1, "SAME"), noise(3, 3, 5, 4), 2, "SAME") + noise(4),
        X,
        open_axes=[0],
    )
    assert model.op_counts() == {"MaxPool": 1, "Conv": 1, "Transpose": 2}


def test_upsampling_on_open_sizes_needs_no_arithmetic():
    def decoder(x):
        x = tf.image.resize(x, tf.shape(x)[1:3] * 2, "nearest")
        size = tf.shape(x)
        return tf.nn.conv2d_transpose(x, noise(3, 3, 4, 5), [size[0], size[1] * 2, size[2] * 2, 4], 2)

    assert check(decoder, X, open_axes=range(3)).op_counts() == {"Resize": 1, "ConvTranspose": 1, "Transpose": 2}


def test_a_convolutional_network_keeps_one_transpose():
    def network(x):
        x = tf.nn.conv2d(tf.pad(x, [[0, 0], [0, 1], [0, 1], [0, 0]]), noise(3, 3, 5, 8) / 9, 2, "VALID")
        x = tf.nn.silu(v1.nn.fused_batch_norm(x, noise(8), noise(8), noise(8), noise(8) ** 2, is_training=False)[0])
        gate = tf.nn.conv2d(tf.reshape(tf.reduce_mean(x, [1, 2]), [-1, 1, 1, 8]), noise(1, 1, 8, 8), 1, "SAME")
        x = tf.concat([x * tf.sigmoid(gate), tf.nn.avg_pool2d(x, 2, 1, "SAME")], -1)
        return tf.reshape(x, [tf.shape(x)[0], -1]) @ noise(144, 3)

    assert check(network, X, open_axes=[0]).op_counts()["Transpose"] == 1
