"""Each composite against its definition."""

import math

import numpy as np
import pytest

from modelport.graph import composites
from tests.support.graphs import assert_close, build, noise, run_onnx

X = noise(2, 6, 3, 4)
GAMMA, BETA = noise(2, 6, seed=1)


def computed(function, shape=X.shape):
    return run_onnx(build(function, x=shape), {"x": X})["y"]


def test_epsilon_lies_under_the_root_or_outside_it():
    centered, variance = X - X.mean((0, 2), keepdims=True), X.var((0, 2), keepdims=True)
    assert_close(computed(lambda op, x: composites.standardize(op, x, [0, 2], 0.5)), centered / np.sqrt(variance + 0.5))
    actual = computed(lambda op, x: composites.mean_variance_norm(op, x, [0, 2], 0.5))
    assert_close(actual, centered / (np.sqrt(variance) + 0.5))


def test_group_norm_scales_each_channel():
    groups = X.reshape(2, 3, -1)
    normal = (groups - groups.mean(2, keepdims=True)) / np.sqrt(groups.var(2, keepdims=True) + 0.5)
    actual = computed(lambda op, x: composites.group_norm(op, x, 3, op.constant(GAMMA), op.constant(BETA), 0.5))
    assert_close(actual, normal.reshape(X.shape) * GAMMA[:, None, None] + BETA[:, None, None])


def test_gelu_and_its_approximation():
    assert_close(computed(composites.gelu), X * (1 + np.vectorize(math.erf)(X / math.sqrt(2))) / 2, 1e-6)
    expected = X * (1 + np.tanh(math.sqrt(2 / math.pi) * (X + 0.044715 * X**3))) / 2
    assert_close(computed(lambda op, x: composites.gelu(op, x, approximate=True)), expected, 1e-6)


@pytest.mark.parametrize("shape", [X.shape, ("n", 6, 3, 4), ("n", 6, "h", "w")])
@pytest.mark.parametrize("axis", [0, 1, 2, -2, -1])
def test_flattened_softmax_sums_to_one_over_the_last_axes(axis, shape):
    expected = np.exp(X) / np.exp(X).sum(tuple(range(axis % 4, 4)), keepdims=True)
    assert_close(computed(lambda op, x: composites.flattened_softmax(op, x, axis), shape), expected)
