"""The error function in Caffe is as near to the true one as float32 allows."""

import math

import numpy as np

from modelport.formats.caffe.writer.legalize import legalize
from modelport.formats.caffe.writer.legalize.erf import COEFFICIENTS
from tests.support.graphs import build, run_onnx

MAGNITUDES = np.concatenate([np.linspace(0, 8, 80_001), np.geomspace(1e-30, 3e38, 2_000)]).astype(np.float32)
X = np.concatenate([MAGNITUDES, -MAGNITUDES])
EXPECTED = np.array([math.erf(x) for x in X.tolist()])
EPSILON = np.finfo(np.float32).eps


def test_the_formula_is_within_half_an_epsilon():
    x = X.astype(np.float64).clip(-1e9, 1e9)
    assert np.abs(np.tanh(x * np.polyval(COEFFICIENTS[::-1], x * x)) - EXPECTED).max() < EPSILON / 2


def test_the_layers_are_within_four_epsilons_in_float32():
    legalize(model := build(lambda op, x: op.Erf(x), x=(1, len(X))))
    assert "Erf" not in model.op_counts()
    assert np.abs(run_onnx(model, {"x": X[None]})["y"][0] - EXPECTED).max() < 4 * EPSILON
