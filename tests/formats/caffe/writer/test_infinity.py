"""An infinity or a NaN stays in its cell, and is dropped with the branch that is not taken."""

import numpy as np
import pytest

import modelport
from modelport.formats.caffe.writer.legalize.infinity import may_be_spoiled
from tests.formats.caffe.writer.cases import one
from tests.formats.caffe.writer.nets import feeds_for, layer_types, saved
from tests.support.graphs import build, run_onnx

SHAPE = (1, 20, 18, 2)


def swapped(op, x):
    return op.Transpose(x, perm=(0, 2, 1, 3))


SELECTIONS = [
    lambda op, x: op.Where(op.Greater(x, 0), op.Sqrt(x), 0),
    lambda op, x: op.Where(op.LessOrEqual(x, 0), x, op.Log(x)),
    lambda op, x: op.Where(op.Equal(x, 0), 1, op.Div(op.Tanh(x), x)),
    lambda op, x: op.Where(op.Greater(swapped(op, x), 0), swapped(op, op.Reciprocal(x)), 0),
    lambda op, x: op.Where(op.Greater(swapped(op, x), 0), swapped(op, op.Sigmoid(op.Sqrt(x))), 0),
    lambda op, x: op.Where(op.GreaterOrEqual(root := op.Sqrt(x), 0.5), root, 0),
    lambda op, x: op.Where(op.Equal(root := op.Sqrt(x), root), root, 0),
    lambda op, x: op.ThresholdedRelu(op.Log(x), alpha=-1.0),
]


@pytest.mark.parametrize("select", SELECTIONS)
def test_the_branch_that_is_not_taken_leaves_no_trace(select, real_caffe):
    model = build(select, x=SHAPE)
    feeds = feeds_for(model)
    feeds["x"].flat[::7] = 0
    expected = run_onnx(model, feeds)["y"]
    assert np.isfinite(expected).all()
    np.testing.assert_allclose(real_caffe.run(model, feeds)["y"], expected, rtol=1e-5, atol=1e-6)


def test_parity_drops_that_branch_as_caffe_does(tmp_path):
    source = saved(build(SELECTIONS[0], x=SHAPE), tmp_path)
    assert modelport.convert(source, tmp_path / "net.caffemodel").parity.passed


@pytest.mark.parametrize(
    "safe",
    [
        one("Div", 3.0),
        one("Pow", 3.0),
        one("Softsign"),
        one("LpNormalization"),
        one("LayerNormalization", np.ones(2, np.float32)),
        one("InstanceNormalization", np.ones(20, np.float32), np.ones(20, np.float32)),
        lambda op, x: op.Div(x, op.Sqrt(op.Add(op.ReduceMean(op.Pow(x, 2.0), [1]), 1e-5))),
        lambda op, x: op.Div(x, op.Clip(op.ReduceL2(x, [1]), 1e-12)),
    ],
)
def test_a_division_that_cannot_be_by_zero_may_be_masked(safe):
    model = build(lambda op, x: op.Where(np.eye(18, 2, dtype=bool), safe(op, x), x), x=SHAPE)
    assert layer_types(model, "opencv")
    assert not may_be_spoiled(model.graph.outputs[0])
