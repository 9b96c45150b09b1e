from itertools import pairwise

import numpy as np
import onnx
import pytest
from hypothesis import given
from hypothesis import strategies as st

import modelport
from modelport.compression.pruning import remove_dead_units
from tests.support.graphs import assert_close, build, noise, run_onnx
from tests.support.running import initializers, weight

X = noise(7, 6)


def holed(*shape, rows=(), columns=(), seed=0):
    w = weight(*shape, seed=seed)
    w[list(rows)], w[:, list(columns)] = 0, 0
    return w


def removed_exactly(function, shape=("n", 6), x=X):
    model = build(function, x=shape)
    before = run_onnx(model, {"x": x})
    remove_dead_units(model)
    assert_close(run_onnx(model, {"x": x}), before)
    return model.facts.get("dead_units_removed", 0)


def test_small_dense_weights_become_zero_and_others_stay(shrink):
    w, kernel = weight(3, 8), weight(2, 1, 3) / 100
    _, result, report = shrink(
        lambda op, x: op.Gemm(op.Flatten(op.Conv(x, kernel)), w, transB=1), ["n", 1, 6], prune=0.1, budget=0.5
    )
    stored = {array.ndim: array for array in initializers(result).values()}
    np.testing.assert_array_equal(stored[2], np.where(np.abs(w) < 0.1, 0, w))
    np.testing.assert_array_equal(stored[3], kernel)
    assert report.facts["pruned"].startswith(f"{(np.abs(w) < 0.1).sum()} of 24")


ACTIVATIONS = {
    "relu": lambda op, y: op.Relu(y),
    "sigmoid": lambda op, y: op.Sigmoid(y),
    "swish": lambda op, y: op.Mul(y, op.Sigmoid(y)),
    "prelu": lambda op, y: op.PRelu(y, noise(5)),
    "clip": lambda op, y: op.Clip(y, None, 0.5),
    "batch norm": lambda op, y: op.BatchNormalization(
        op.Tanh(y), noise(5), noise(5, seed=1), noise(5, seed=2), noise(5) ** 2
    ),
}


@pytest.mark.parametrize("name", ACTIVATIONS)
def test_a_unit_without_inputs_goes_into_the_next_bias(name):
    def net(op, x):
        hidden = op.Gemm(x, holed(5, 6, rows=[0, 3]), np.float32([1, 2, 3, -4, 5]), transB=1, beta=0.5)
        active = ACTIVATIONS[name](op, hidden)
        return op.Gemm(active, weight(5, 2), alpha=3.0), op.Gemm(active, weight(4, 5), noise(4), transB=1, beta=2.0)

    assert removed_exactly(net) == 2


def test_a_unit_goes_only_if_no_reader_needs_it():
    def net(op, x):
        hidden = op.Relu(op.Add(op.MatMul(x, weight(6, 5)), noise(5)))
        return op.MatMul(hidden, holed(5, 2, rows=[1, 2])), op.MatMul(hidden, holed(5, 3, rows=[2, 4]))

    assert removed_exactly(net, ["n", "t", 6], noise(2, 3, 6)) == 1


@pytest.mark.parametrize(
    "between",
    [
        lambda op, y: [op.Softmax(y)],
        lambda op, y: [y, op.Neg(y)],
        lambda op, y: [op.Add(y, op.ReduceMax(y, [1]))],
    ],
    ids=["softmax", "also an output", "read by a reduction"],
)
def test_units_that_matter_elsewhere_stay(between):
    def net(op, x):
        hidden, *others = between(op, op.Gemm(x, holed(6, 5, columns=[0]), noise(5)))
        return op.Gemm(hidden, holed(5, 2, rows=[1])), *others

    assert removed_exactly(net) == 0


@given(st.integers(0, 1000), st.sampled_from([0, 0.15, 0.3]))
def test_removal_is_exact_and_leaves_nothing_dead(seed, density):
    random = np.random.default_rng(seed)

    def net(op, x):
        for layer in range(4):
            x = op.Tanh(op.Gemm(x, noise(6, 6, seed=layer) * (random.random((6, 6)) < density), noise(6, seed=layer)))
        return x

    model = build(net, x=["n", 6])
    before = run_onnx(model, {"x": X})
    remove_dead_units(model)
    assert_close(run_onnx(model, {"x": X}), before, 1e-4)
    weights = [node.inputs[1].const_value.numpy() for node in model.graph if node.op_type == "Gemm"]
    for into, out_of in pairwise(weights):
        assert len(out_of) == 1 or (into.any(axis=0) & out_of.any(axis=1)).all()


def test_a_net_that_came_pruned_is_stored_sparsely_and_exactly(shrink):
    first, last = weight(64, 200), weight(200, 10)
    first[np.abs(first) < np.quantile(np.abs(first), 0.9)] = 0
    dead = int((~first.any(axis=0)).sum()) + 1
    last[first.any(axis=0).argmax()] = 0
    source, result, report = shrink(lambda op, x: op.Gemm(op.Relu(op.Gemm(x, first)), last), ["n", 64], sparse=True)

    assert (report.facts["sparse_constants"], report.facts["dead_units_removed"]) == (1, dead)
    assert report.parity.passed and not report.tables
    assert result.stat().st_size < 0.31 * first.nbytes + last.nbytes + 500
    onnx.checker.check_model(result, full_check=True)
    x = noise(3, 64)
    assert_close(run_onnx(result, {"x": x}), run_onnx(source, {"x": x}))
    assert_close(modelport.Predictor(result).predict(x), np.maximum(x @ first, 0) @ last)


@pytest.mark.parametrize(("zeros", "count"), [(60, 0), (70, 1), (100, 1)])
def test_a_constant_is_sparse_only_where_that_is_smaller(shrink, zeros, count):
    w = noise(100)
    w[:zeros] = 0
    _, result, report = shrink(lambda op, x: op.Max(x, w), [100], sparse=True)
    assert report.facts["sparse_constants"] == count
    assert_close(run_onnx(result, {"x": -np.ones(100, np.float32)})["y"], np.maximum(w, -1))


@pytest.mark.parametrize("precision", ["fp16", "int8"])
def test_pruning_goes_with_a_lower_precision(shrink, precision):
    w, x = weight(100, 40), noise(50, 100)
    w[np.abs(w) < np.quantile(np.abs(w), 0.95)] *= 1e-3
    options = {"prune": 0.001, "sparse": True, "precision": precision, "calibration": x}
    _, result, report = shrink(lambda op, x: op.Gemm(x, w), ["n", 100], **options)
    assert report.facts["sparse_constants"] == 1
    assert_close(run_onnx(result, {"x": x})["y"], x @ w, 0.02)


def test_a_model_without_dense_layers_is_refused(shrink):
    with pytest.raises(modelport.UnsupportedError, match="nothing to prune"):
        shrink(lambda op, x: op.Conv(x, weight(2, 1, 3)), [1, 1, 6], prune=0.1)
